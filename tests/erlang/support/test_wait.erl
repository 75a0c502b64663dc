%% Waiting on conditions, with bounds generous enough for a loaded machine. Each function raises when its bound passes.
%%
%%   until(Fun[, Ms])          polls until Fun() is not `false', and returns its value. A failed match or assertion
%%                             in Fun counts as `false', and the last one is raised at the end.
%%   equal(Expected, Fun)      polls until Fun() is Expected
%%   message()                 the next message
%%   messages()                empties the mailbox without waiting
%%   async(Fun), await(Pid)    runs Fun in a linked process; its result
%%   blocked(Pid)              until Pid sits in a receive
%%   down(Pid), kill(Pid)      until Pid is gone; unlinks and kills it first
%%   bound()                   the default bound in milliseconds, to pass as a timeout
-module(test_wait).

-export([until/1, until/2, equal/2, message/0, messages/0, async/1, await/1, blocked/1, down/1, kill/1, bound/0]).

bound() -> 30000.

until(Fun) -> until(Fun, bound()).
until(Fun, Timeout) -> poll(Fun, erlang:monotonic_time(millisecond) + Timeout, 1).

equal(Expected, Fun) ->
    until(fun() ->
        Value = Fun(),
        Value =:= Expected orelse error({expected, Expected, got, Value})
    end),
    ok.

message() ->
    receive Message -> Message after bound() -> error(no_message) end.

messages() ->
    receive Message -> [Message | messages()] after 0 -> [] end.

%% The result is held until it is asked for, so that it never mixes with the messages under test.
async(Fun) ->
    spawn_link(fun() ->
        Result = Fun(),
        hand_over(Result)
    end).

await(Pid) ->
    Ref = make_ref(),
    Pid ! {?MODULE, self(), Ref},
    receive {Ref, Result} -> Result
    after 2 * bound() -> error({no_result, process_info(Pid, current_stacktrace)})
    end.

blocked(Pid) ->
    until(fun() ->
        [{status, waiting}, {current_function, {Module, _, _}}] = process_info(Pid, [status, current_function]),
        not lists:member(Module, [?MODULE, code_server])
    end),
    ok.

down(Pid) ->
    Ref = monitor(process, Pid),
    receive {'DOWN', Ref, _, _, _} -> ok after bound() -> error({still_alive, Pid}) end.

kill(Pid) ->
    unlink(Pid),
    exit(Pid, kill),
    down(Pid).

hand_over(Result) ->
    receive {?MODULE, From, Ref} -> From ! {Ref, Result} end.

poll(Fun, Deadline, Pause) ->
    Last = erlang:monotonic_time(millisecond) >= Deadline,
    try Fun() of
        false when Last -> error({never_true, Fun});
        false -> retry(Fun, Deadline, Pause);
        Value -> Value
    catch
        error:_ when not Last -> retry(Fun, Deadline, Pause)
    end.

retry(Fun, Deadline, Pause) ->
    timer:sleep(Pause),
    poll(Fun, Deadline, min(2 * Pause, 50)).
