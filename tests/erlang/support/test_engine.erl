%% Engines as OS processes. An Engine is `embedded' (this VM's), {embedded, VmOsPid}, or what start/0,1 returned.
%%
%%   #{socket := Path, process := P} = Engine = test_engine:start(#{args => ["--workers", "2"]}),
%%   {0, Json} = test_engine:ctl(Engine, ["status", "--json"]),
%%   test_engine:stop(Engine).
%%
%% start/1 returns once ssl2d accepts on its socket. It takes test_os's options, `socket' and `args'; the log is
%% test_os:output(P). pids/1 gives the supervisor and then its workers, for test_proc and test_os:signal/2.
%% `program' replaces ssl2d, and `through' is a command, such as prlimit, that executes it.
%% frozen(Engine, Fun) runs Fun while all of them are stopped.
-module(test_engine).

-export([start/0, start/1, stop/1, ctl/2, pids/1, supervisor/1, workers/1, descriptors/1, memory/1, frozen/2]).
-export([footprint/1, footprint/2]).

start() -> start(#{}).
start(Options) ->
    Socket = maps:get(socket, Options, filename:join(test_os:temp_dir(), "engine.sock")),
    Args = ["--socket", Socket | maps:get(args, Options, ["--workers", "2"])],
    Command = maps:get(through, Options, []) ++ [maps:get(program, Options, test_os:build("bin/ssl2d")) | Args],
    Process = test_os:start(hd(Command), tl(Command), Options),
    test_wait:until(fun() ->
        case gen_tcp:connect({local, Socket}, 0, [local]) of
            {ok, Probe} -> gen_tcp:close(Probe);
            {error, Reason} -> error({Reason, test_os:output(Process)})
        end
    end),
    #{socket => Socket, process => Process}.

stop(#{process := Process} = Engine) ->
    Pids = pids(Engine),
    test_os:stop(Process),
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Pids) end).

ctl(#{socket := Socket}, Args) -> test_os:run(test_os:build("bin/ssl2ctl"), ["--socket", Socket | Args]).

pids(embedded) ->
    pids({embedded, test_proc:self()});
pids({embedded, Vm}) ->
    %% The VM's programs are children of its helper process. Leave out shared engines and other VMs.
    Tree = test_proc:descendants(Vm),
    Helpers = [Pid || Pid <- Tree, test_proc:name(Pid) == "erl_child_setup"],
    Foreign = [Pid || Root <- Tree, is_shared(Root) orelse lists:member(Root, tl(Helpers)),
                      Pid <- [Root | test_proc:descendants(Root)]],
    engine_processes([Pid || Pid <- Tree, not lists:member(Pid, Foreign)]);
pids(#{process := Process}) ->
    Supervisor = test_os:os_pid(Process),
    engine_processes([Supervisor | test_proc:descendants(Supervisor)]).

supervisor(Engine) -> hd(pids(Engine)).
workers(Engine) -> tl(pids(Engine)).
descriptors(Engine) -> test_proc:descriptors(pids(Engine)).
memory(Engine) -> test_proc:memory(pids(Engine)).

%% This VM's memory of a Kind, with that of its embedded engine if it has one. Under scripts/sanitize a VM keeps no
%% account and freed memory is held back, so there it is 0, and a case checks all but its cost.
footprint(Kind) -> footprint(Kind, pids(embedded)).
footprint(Kind, Pids) ->
    try erlang:memory(Kind) of
        Bytes -> Bytes + test_proc:memory(Pids)
    catch
        error:notsup -> 0
    end.

frozen(Engine, Fun) ->
    [_ | _] = Pids = pids(Engine),
    try
        [test_os:signal(Pid, "STOP") || Pid <- Pids],
        [test_wait:equal("T", fun() -> test_proc:state(Pid) end) || Pid <- Pids],
        Fun()
    after
        [test_os:signal(Pid, "CONT") || Pid <- Pids]
    end.

engine_processes(Pids) -> [Pid || Pid <- Pids, lists:prefix("ssl2d", test_proc:name(Pid))].

is_shared(Pid) -> lists:prefix([test_os:build("bin/ssl2d"), "--socket"], test_proc:command(Pid)).
