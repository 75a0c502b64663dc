%% Notes down what goes wrong in one VM of a chaos run. It appends to a file, since the VM may be killed at any time.
%% Time is counted in ticks of this VM, so a call is not late merely because the whole VM was stopped or starved.
-module(chaos_watch).

-export([start/1, timed/2, fault/1, count/2, counts/0]).

-define(TICK_MS, 50).
-define(GRACE_TICKS, 20).

start(File) ->
    persistent_term:put(?MODULE, File),
    ok = logger:add_handler(?MODULE, logger_std_h, #{level => error, config => #{file => File}}),
    ok = logger:remove_handler(default),
    Starter = self(),
    spawn(fun() ->
        [ets:new(Name, [named_table, public]) || Name <- [chaos_calls, chaos_counts]],
        Starter ! started,
        tick()
    end),
    receive started -> ok end.

%% Runs Call(Timeout). It is reported while it still hangs, so killing its caller hides nothing.
timed(Timeout, Call) ->
    ets:insert(chaos_calls, {self(), count(ticks, 0) + Timeout div ?TICK_MS + ?GRACE_TICKS}),
    Result = Call(Timeout),
    ets:delete(chaos_calls, self()),
    count(timeouts, length([1 || Result == {error, timeout}])),
    Result.

fault(What) -> ok = file:write_file(persistent_term:get(?MODULE), io_lib:format("~0P~n", [What, 40]), [append]).

count(Name, Amount) -> ets:update_counter(chaos_counts, Name, Amount, {Name, 0}).
counts() -> maps:remove(ticks, maps:from_list(ets:tab2list(chaos_counts))).

tick() ->
    timer:sleep(?TICK_MS),
    Now = count(ticks, 1),
    [begin
         ets:delete_object(chaos_calls, Call),
         [fault({outlived_its_timeout, Where}) || {_, Where} <- [process_info(Pid, current_stacktrace)]]
     end || {Pid, Due} = Call <- ets:tab2list(chaos_calls), Due < Now],
    tick().
