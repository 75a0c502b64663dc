%% Other programs. Each is killed when the process that started it ends (unless `keep => true', for init_per_suite),
%% and in any case when this VM ends. Output is stdout and stderr together, as a binary.
%%
%%   {0, Output} = test_os:run("openssl", ["version"]),
%%   P = test_os:start("openssl", ["s_server", "-accept", "127.0.0.1:0" | More]),
%%   [Port] = test_os:expect(P, "ACCEPT .*:(\\d+)\n"),     % waits for a regular expression; returns its groups
%%   test_os:write(P, "text\n"), test_os:signal(P, "TERM"), {Status, Output} = test_os:wait(P).
%%
%% Options: env => [{Name, Value | false}], cd => Dir, keep => true; run/3 also takes timeout => Ms.
%% A program's stdin stays open; for a closed one, or for pipes, use run("sh", ["-c", ...]).
%% root/1 and build/1 give a path in the checkout and in the build folder; temp_dir/0 makes a folder with a name
%% short enough for a Unix socket, which scripts/test removes.
-module(test_os).

-export([run/2, run/3, start/2, start/3, write/2, output/1, expect/2, os_pid/1, signal/2, wait/1, wait/2, stop/1]).
-export([root/1, build/1, temp_dir/0, free_port/0]).

run(Program, Args) -> run(Program, Args, #{}).
run(Program, Args, Options) ->
    Process = start(Program, Args, Options),
    try wait(Process, maps:get(timeout, Options, 2 * test_wait:bound())) after stop(Process) end.

start(Program, Args) -> start(Program, Args, #{}).
start(Program, Args, Options) ->
    Path = os:find_executable(Program),
    is_list(Path) orelse error({no_such_program, Program}),
    Owner = self(),
    spawn(fun() ->
        [monitor(process, Owner) || not maps:get(keep, Options, false)],
        process_flag(trap_exit, true),
        Settings = maps:to_list(maps:with([env, cd], Options)),
        Port = open_port({spawn_executable, os:find_executable("setpriv")},
                         [{args, ["--pdeathsig", "KILL", Path | Args]}, binary, exit_status, stderr_to_stdout, eof
                          | Settings]),
        {os_pid, OsPid} = erlang:port_info(Port, os_pid),
        watch(#{port => Port, os_pid => OsPid, output => <<>>, status => running})
    end).

write(Process, Data) ->
    Process ! {write, Data},
    ok.

output(Process) -> maps:get(output, state(Process)).

expect(Process, Pattern) ->
    test_wait:until(fun() ->
        Output = output(Process),
        case re:run(Output, Pattern, [{capture, all_but_first, list}]) of
            {match, Groups} -> Groups;
            nomatch -> error({expected, Pattern, got, Output})
        end
    end).

os_pid(Process) -> maps:get(os_pid, state(Process)).

%% Takes what start/3 returned, or an OS pid. Signal is a name such as "KILL".
signal(Process, Signal) when is_pid(Process) -> signal(os_pid(Process), Signal);
signal(OsPid, Signal) when is_integer(OsPid), OsPid > 1 ->
    _ = os:cmd(io_lib:format("kill -~s ~b", [Signal, OsPid])),
    ok.

%% {ExitStatus, Output}, once the program has ended.
wait(Process) -> wait(Process, test_wait:bound()).
wait(Process, Timeout) ->
    test_wait:until(fun() ->
        case state(Process) of
            #{status := running, output := Output} -> error({still_running, Output});
            #{status := Status, output := Output} -> {Status, Output}
        end
    end, Timeout).

stop(Process) ->
    Process ! stop,
    test_wait:down(Process).

root(Path) -> filename:join(os:getenv("SSL2_TEST_ROOT"), Path).
build(Path) -> filename:join(os:getenv("SSL2_TEST_BUILD"), Path).

temp_dir() ->
    Name = io_lib:format("~s-~b", [os:getpid(), erlang:unique_integer([positive, monotonic])]),
    Dir = filename:join(os:getenv("SSL2_TEST_TEMP"), Name),
    ok = file:make_dir(Dir),
    Dir.

%% Below the kernel's own range, so that no other suite takes it before the caller does.
free_port() ->
    Port = 20000 + rand:uniform(10000),
    case gen_tcp:listen(Port, []) of
        {ok, Probe} -> ok = gen_tcp:close(Probe), Port;
        {error, eaddrinuse} -> free_port()
    end.

state(Process) ->
    Ref = monitor(process, Process),
    Process ! {state, self(), Ref},
    receive
        {Ref, State} -> demonitor(Ref, [flush]), State;
        {'DOWN', Ref, _, _, Reason} -> exit({program_stopped, Reason})
    end.

watch(#{port := Port, output := Output} = State) ->
    receive
        {Port, {data, Data}} -> watch(State#{output := <<Output/binary, Data/binary>>});
        {Port, {exit_status, Status}} -> watch(State#{status := Status});
        {write, Data} -> Port ! {self(), {command, Data}}, watch(State);
        {state, From, Ref} -> From ! {Ref, State}, watch(State);
        {'DOWN', _, _, _, _} -> finish(State);
        stop -> finish(State)
    end.

finish(#{status := running, os_pid := OsPid}) -> signal(OsPid, "KILL");
finish(_) -> ok.
