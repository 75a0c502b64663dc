%% @private
%% One measurement: one workload, on one peer's rig, once.
-module(ssl2_bench_measure).

-export([run/3, weighs_memory/1]).
-export_type([sample/0]).

-type sample() :: #{atom() => number() | [integer()] | #{vm | engine := integer()}}.

-define(LOOPBACK, {127, 0, 0, 1}).
%% One port takes only as many connections from one address as there are ephemeral ports.
-define(CONNECTIONS_PER_LISTENER, 10000).
-define(IDLE_MS, 2000).
-define(AFTER_TRAFFIC_MS, 3000).

-spec run(ssl2_bench_rig:t(), ssl2_bench_workloads:t(), local | {inet:ip_address(), inet:port_number()}) -> sample().
run(Rig, #{kind := alone, connections := Connections} = Workload, local) ->
    [{Ip, [Port]}] = targets(Rig, Workload, local),
    %% One second loads the code that a connection takes.
    _ = ssl2_bench_rig:load(Rig, Workload#{limit := {seconds, 1}}, {Ip, Port}),
    Traffic = with_cpu(Rig, fun() -> ssl2_bench_rig:load(Rig, Workload, {Ip, Port}) end),
    _ = ssl2_bench_rig:step(Rig, close),
    Traffic#{connections => Connections};
run(Rig, #{connections := PerVm} = Workload, Server) ->
    Targets = targets(Rig, Workload, Server),
    Step = fun(Name) -> step(Rig, Name, Workload, Targets) end,
    lists:foreach(fun ssl2_bench_tls:check/1, Step(probe)),
    Weigh = scales(Rig, Workload),
    {Opening, _} = timer:tc(fun() -> Step(open) end),
    Idle = Weigh(idle_memory, idle_kib, ?IDLE_MS),
    warm_up(Rig, Workload, Targets),
    Traffic = with_cpu(Rig, fun() -> combine(Step(run)) end),
    Later = Weigh(later_memory, later_kib, ?AFTER_TRAFFIC_MS),
    _ = ssl2_bench_rig:step(Rig, close),
    Connections = PerVm * length(Targets),
    maps:merge(maps:merge(Idle, Later), Traffic#{
        connections => Connections, endpoints => Connections * ends(Server), opening_seconds => Opening / 1.0e6
    }).

step(Rig, Name, Workload, Targets) ->
    ssl2_bench_rig:steps(Rig, [{Name, Workload, Ip, Ports} || {Ip, Ports} <- Targets]).

%% Thousands of connections each get few turns in a run. Their first, which grows heaps and buffers, must not count.
warm_up(Rig, #{tuning := many} = Workload, Targets) ->
    _ = step(Rig, run, Workload#{limit := {count, 2}}, Targets),
    ok;
%% Only one worker has compiled all the hosts by the time that the port is open.
warm_up(Rig, #{variant := {hosts, _}, limit := {seconds, Seconds}} = Workload, Targets) ->
    _ = step(Rig, run, Workload#{limit := {seconds, 3 * Seconds}}, Targets),
    ok;
warm_up(_, _, _) ->
    ok.

%% Whether the workload measures memory. If it does, it needs a new rig, since a used one has freed memory that would
%% hide growth.
-spec weighs_memory(ssl2_bench_workloads:t()) -> boolean().
weighs_memory(#{metrics := Metrics}) -> lists:member(idle_memory, Metrics).

column(Key, Maps) -> [maps:get(Key, Map) || Map <- Maps].

combine(Runs) ->
    Nanoseconds = lists:max(column(ended_ns, Runs)) - lists:min(column(started_ns, Runs)),
    (ssl2_bench_client:add_up(Runs))#{seconds => Nanoseconds / 1.0e9}.

ends(local) -> 2;
ends(_) -> 1.

targets(Rig, #{kind := Kind, connections := Connections} = Workload, local) ->
    Listeners = if Kind =:= http; Kind =:= alone -> 1; true -> ceil(Connections / ?CONNECTIONS_PER_LISTENER) end,
    Rounds = [ssl2_bench_rig:step(Rig, {serve, Workload, ?LOOPBACK, 0}) || _ <- lists:seq(1, Listeners)],
    [{?LOOPBACK, [bound(lists:nth(Vm, Round)) || Round <- Rounds]} || Vm <- lists:seq(1, length(hd(Rounds)))];
targets(Rig, _, {Ip, Port}) ->
    [{Ip, [Port]} || _ <- ssl2_bench_rig:vm_pids(Rig)].

bound({ok, Port}) -> Port;
bound({error, Reason}) -> ssl2_bench_error:fail("cannot listen: ~0tp", [Reason]).

%% Returns a function that says how far memory has grown since now, if the workload has the metric.
scales(Rig, #{metrics := Metrics, tuning := Tuning} = Workload) ->
    Before = weighs_memory(Workload) andalso memory_kib(Rig, all, ?IDLE_MS),
    Whose = if Tuning =:= idle -> own; true -> all end,
    fun(Metric, Key, PauseMs) ->
        maps:from_list([{Key, growth(Before, memory_kib(Rig, Whose, PauseMs))} || lists:member(Metric, Metrics)])
    end.

growth(Before, Now) -> maps:map(fun(Where, KiB) -> KiB - maps:get(Where, Before) end, Now).

%% At first all processes drop what the VM's start has left, which would hide growth if it went later. After that the
%% benchmark's own let go of their messages, and the peer's are left to hibernate. Where hibernating would slow the
%% run that follows, they are collected too.
memory_kib(Rig, Whose, PauseMs) ->
    _ = ssl2_bench_rig:step(Rig, {collect_garbage, Whose}),
    timer:sleep(PauseMs),
    #{
        vm => ssl2_bench_proc:memory_kib(ssl2_bench_rig:vm_pids(Rig)),
        engine => ssl2_bench_proc:memory_kib(ssl2_bench_rig:engine_pids(Rig))
    }.

with_cpu(Rig, Run) ->
    Groups = [{vm_cpu_seconds, ssl2_bench_rig:vm_pids(Rig)}, {engine_cpu_seconds, ssl2_bench_rig:engine_pids(Rig)}],
    Before = [{Key, Pids, ssl2_bench_proc:cpu_seconds(Pids)} || {Key, Pids} <- Groups],
    Result = Run(),
    maps:merge(Result, maps:from_list([{Key, ssl2_bench_proc:cpu_seconds(Pids) - Was} || {Key, Pids, Was} <- Before])).
