%% How long any process holds a normal scheduler. This is what the `long_schedule' monitor reports, but in the
%% scheduler thread's CPU time: by the wall clock, a loaded machine makes every process look guilty.
%%
%%   test_schedule:assert_short(fun() -> ... end)
-module(test_schedule).

-export([longest/1, assert_short/1]).

%% Microseconds. Ten times the aim, and a tenth of what one copy of a huge message takes.
-define(LIMIT, 10000).

%% A stall that the code causes is there in every run; one from a stolen CPU or a slow page fault is not.
assert_short(Fun) -> assert_short(Fun, []).

assert_short(_Fun, [_, _, _, _] = Stalls) ->
    error({long_schedule, Stalls});
assert_short(Fun, Stalls) ->
    case longest(Fun) of
        {Time, _} when Time < ?LIMIT -> ok;
        Stall -> assert_short(Fun, [Stall | Stalls])
    end.

%% {Microseconds, {FunctionAtStart, FunctionAtEnd}} for the longest turn of any process while Fun runs.
longest(Fun) ->
    Tracer = spawn_link(fun() -> measure(#{}, {0, none}) end),
    erlang:trace(all, true, [running, scheduler_id, timestamp, cpu_timestamp, {tracer, Tracer}]),
    erlang:trace(Tracer, false, [all]),
    try
        %% A turn is measured only if its start and its end are both traced.
        erlang:yield(),
        Fun(),
        erlang:yield()
    after
        erlang:trace(all, false, [all, cpu_timestamp])
    end,
    Delivered = erlang:trace_delivered(all),
    receive {trace_delivered, all, Delivered} -> Tracer ! {finish, self()} end,
    receive {Tracer, Longest} -> Longest end.

%% Dirty schedulers have the id 0.
measure(Running, Longest) ->
    receive
        {trace_ts, Pid, in, From, Scheduler, Time} when Scheduler > 0 ->
            measure(Running#{Pid => {Scheduler, From, Time}}, Longest);
        {trace_ts, Pid, out, To, Scheduler, Time} ->
            case maps:take(Pid, Running) of
                {{Scheduler, From, Start}, Rest} ->
                    measure(Rest, max(Longest, {timer:now_diff(Time, Start), {From, To}}));
                _ ->
                    measure(maps:remove(Pid, Running), Longest)
            end;
        {finish, Caller} ->
            Caller ! {self(), Longest};
        _ ->
            measure(Running, Longest)
    end.
