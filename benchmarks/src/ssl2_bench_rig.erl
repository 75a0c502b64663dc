%% @private
%% The operating system processes that one peer is measured in. This VM only directs them, and carries no traffic.
-module(ssl2_bench_rig).

-export([start/2, stop/1, step/2, steps/2, load/3, vm_pids/1, engine_pids/1]).
-export_type([t/0]).

-record(rig, {
    peer :: ssl2_bench_peers:t(),
    scratch :: file:filename(),
    members :: [{vm, pid(), pos_integer()} | {native, port(), pos_integer()}],
    engine :: ssl2_bench_engine:t() | none,
    timeout_ms :: timeout()
}).
-opaque t() :: #rig{}.

-define(BOOT_TIMEOUT_MS, 60000).

-spec start(ssl2_bench_peers:t(), ssl2_bench_flags:t()) -> t().
start(Peer, #{vms := Count, timeout := Seconds, scratch := Scratch} = Flags) ->
    Engine =
        case Peer =:= cpp orelse Peer =:= ssl2 andalso (Count > 1 orelse is_map_key(engine, Flags)) of
            true -> ssl2_bench_engine:start(Flags);
            false -> none
        end,
    Members = [start_member(Peer, Engine, Flags) || _ <- lists:seq(1, Count)],
    #rig{peer = Peer, scratch = Scratch, members = Members, engine = Engine, timeout_ms = Seconds * 1000}.

start_member(cpp, #{path := Path}, #{scratch := Scratch}) ->
    {Port, Pid} = ssl2_bench_native:start(Path, ssl2_bench_tls:certfile(Scratch)),
    {native, Port, Pid};
start_member(Peer, Engine, #{scratch := Scratch} = Flags) ->
    {ok, Vm, _} = peer:start(#{
        connection => standard_io,
        exec => on_core(filename:join([code:root_dir(), "bin", "erl"]), Flags),
        args => ["+P", "1048576", "+Q", "262144" | maps:get(vm_flags, Flags, [])],
        env => ssl2_bench_tls:environment(Peer, Scratch),
        wait_boot => ?BOOT_TIMEOUT_MS
    }),
    ok = peer:call(Vm, ssl2_bench_driver, start, [Peer, Scratch, ssl2_environment(Engine, Flags)], ?BOOT_TIMEOUT_MS),
    {vm, Vm, list_to_integer(peer:call(Vm, os, getpid, [], ?BOOT_TIMEOUT_MS))}.

on_core(Program, #{core := Core}) -> {os:find_executable("taskset"), ["-c", integer_to_list(Core), Program]};
on_core(Program, #{}) -> Program.

ssl2_environment(#{path := Path}, _) -> [{engine, Path}];
ssl2_environment(none, Flags) -> maps:to_list(maps:with([workers], Flags)).

-spec stop(t()) -> ok.
stop(#rig{members = Members, engine = Engine}) ->
    lists:foreach(fun stop_member/1, Members),
    Engine =:= none orelse ssl2_bench_engine:stop(Engine),
    ok.

stop_member({native, Port, _}) ->
    ssl2_bench_native:stop(Port);
stop_member({vm, Vm, _}) ->
    try
        peer:stop(Vm)
    catch
        exit:noproc -> ok
    end.

%% The same step in every member at once.
-spec step(t(), ssl2_bench_driver:step()) -> [term()].
step(#rig{members = Members} = Rig, Step) -> steps(Rig, [Step || _ <- Members]).

%% One step for each member, all at once.
-spec steps(t(), [ssl2_bench_driver:step()]) -> [term()].
steps(#rig{members = Members, timeout_ms = Timeout}, Steps) ->
    Requests = [request(Member, Step, Timeout) || {Member, Step} <- lists:zip(Members, Steps)],
    try
        [reply(Request, Timeout) || Request <- Requests]
    catch
        exit:timeout -> ssl2_bench_error:fail("the step '~s' took more than ~b s", [name(hd(Steps)), Timeout div 1000])
    end.

%% Puts the rig's server under an outside client.
-spec load(t(), ssl2_bench_workloads:t(), {inet:ip_address(), inet:port_number()}) -> map().
load(#rig{peer = Peer, scratch = Scratch}, Workload, {Ip, Port}) ->
    ssl2_bench_wrk:load(Peer, Workload, Ip, Port, Scratch).

name(Step) when is_tuple(Step) -> element(1, Step);
name(Step) -> Step.

request({native, Port, _}, Step, _) ->
    ssl2_bench_native:request(Port, Step),
    Port;
request({vm, Vm, _}, Step, Timeout) ->
    erpc:send_request(node(), peer, call, [Vm, ssl2_bench_driver, step, [Step], Timeout]).

reply(Port, Timeout) when is_port(Port) ->
    ssl2_bench_native:reply(Port, Timeout);
reply(Request, _) ->
    try
        erpc:receive_response(Request)
    catch
        exit:{exception, {Reason, {gen_server, call, _}}} -> exit(Reason)
    end.

-spec vm_pids(t()) -> [pos_integer()].
vm_pids(#rig{members = Members}) -> [Pid || {_, _, Pid} <- Members].

-spec engine_pids(t()) -> [pos_integer()].
engine_pids(#rig{engine = #{pid := Pid}}) -> ssl2_bench_proc:engines([Pid]);
engine_pids(Rig) -> ssl2_bench_proc:engines(vm_pids(Rig)).
