%% Other VMs, of this OTP and with this code path. They need no distribution and no epmd.
%%
%%   Vm = test_vm:start(#{env => [{engine, Path}]}),     % linked to the caller, with ssl2 started
%%   test_vm:call(Vm, fun() -> ... end),                 % each call runs in a new process, which then ends
%%   Pid = test_vm:spawn(Vm, fun() -> ... end),          % for something that must own a socket
%%   test_vm:stop(Vm).                                   % or kill/1, with SIGKILL
%%
%% Options: env => ssl2's application environment, start => false to leave ssl2 stopped, args => more `erl' arguments.
%% test_user also sets exec => {Program, Args}, and path => the `-pa' arguments.
%% eval/2,3 instead runs a fresh `erl -eval Code' that then halts, and returns it as test_os:start/3 does.
-module(test_vm).

-compile({no_auto_import, [spawn/2]}).
-export([start/0, start/1, call/2, call/4, spawn/2, os_pid/1, stop/1, kill/1, eval/1, eval/2, erl/0]).

start() -> start(#{}).
start(Options) ->
    Args = arguments(Options) ++ maps:get(args, Options, []),
    {ok, Vm, _} = peer:start_link(#{connection => standard_io, exec => maps:get(exec, Options, erl()), args => Args,
                                    wait_boot => test_wait:bound()}),
    ok = call(Vm, application, set_env, [[{ssl2, maps:get(env, Options, [])}], [{persistent, true}]]),
    [ok = call(Vm, application, start, [ssl2]) || maps:get(start, Options, true)],
    Vm.

%% peer:call/5 returns the reason if a link kills the call's process, which would pass for a result.
call(Vm, Fun) ->
    {returned, Result} = call(Vm, erlang, apply, [fun() -> {returned, Fun()} end, []]),
    Result.
call(Vm, Module, Function, Args) -> peer:call(Vm, Module, Function, Args, 4 * test_wait:bound()).

spawn(Vm, Fun) -> call(Vm, erlang, spawn, [Fun]).

os_pid(Vm) -> list_to_integer(call(Vm, os, getpid, [])).

stop(Vm) -> finish(Vm, fun(_) -> peer:stop(Vm) end).
kill(Vm) -> finish(Vm, fun(OsPid) -> test_os:signal(OsPid, "KILL") end).

finish(Vm, End) ->
    OsPid = os_pid(Vm),
    unlink(Vm),
    End(OsPid),
    test_wait:until(fun() -> not test_proc:alive(OsPid) end),
    ok.

eval(Code) -> eval(Code, #{}).
eval(Code, Options) ->
    Args = arguments(Options) ++ maps:get(args, Options, []) ++ ["-noshell", "-eval", Code, "-s", "erlang", "halt"],
    test_os:start(erl(), Args, Options).

erl() -> filename:join([code:root_dir(), "bin", "erl"]).

arguments(Options) ->
    ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"
     | maps:get(path, Options, ["-pa", filename:dirname(code:which(?MODULE))])].
