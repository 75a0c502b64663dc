%% @private
%% Decides what is measured, takes the measurements in turn, and shows progress on standard error.
-module(ssl2_bench_schedule).

-export([run/1]).

-spec run(ssl2_bench_flags:t()) -> ssl2_bench_results:t().
run(#{workloads := Chosen} = Flags) ->
    Workloads = lists:append([ssl2_bench_workloads:apply_flags(Workload, Flags) || Workload <- Chosen]),
    Servers = ssl2_bench_remote:servers(Flags),
    Cells = [
        {Workload, Peer, server(Peer, Workload, Servers, Flags)}
     || #{peers := Peers} = Workload <- Workloads, Peer <- Peers, ssl2_bench_peers:suits(Peer, Workload)
    ],
    Absent = [{Peer, Reason} || {_, Peer, {absent, Reason}} <- Cells],
    Present = [{Workload, Peer, Server} || {Workload, Peer, {ok, Server}} <- Cells],
    Present =:= [] andalso
        ssl2_bench_error:fail("no chosen peer can run these workloads~s", [[["; ", R] || {_, R} <- Absent]]),
    Environment = ssl2_bench_results:environment(Flags),
    Turns = [
        Cell
     || #{runs := Runs} = Workload <- Workloads, Run <- lists:seq(0, Runs - 1), Cell <- rotate(Run, Workload, Present)
    ],
    {Outcomes, Rigs} = lists:mapfoldl(
        fun({Index, Cell}, Rigs) -> take_turn(Cell, {Index, length(Turns)}, Rigs, Flags) end,
        #{},
        lists:enumerate(Turns)
    ),
    lists:foreach(fun ssl2_bench_rig:stop/1, maps:values(Rigs)),
    ssl2_bench_results:new(Environment, Outcomes, lists:usort(Absent)).

server(_, #{kind := alone}, _, #{vms := Vms} = Flags)
        when Vms > 1; is_map_key(engine, Flags); is_map_key(connect, Flags) ->
    {absent, <<"a server is not alone on a core with --vms, --engine or --connect">>};
server(_, #{kind := cluster}, _, #{vms := Vms} = Flags) when Vms > 1; is_map_key(connect, Flags) ->
    {absent, <<"a cluster is two nodes on this host, so it takes neither --vms nor --connect">>};
server(Peer, #{kind := Kind} = Workload, Servers, #{vms := Vms}) ->
    case {ssl2_bench_peers:absence(Peer, Kind), ssl2_bench_peers:shortage(Peer, Workload, Vms)} of
        {none, none} -> ssl2_bench_remote:server(Peer, Kind, Servers);
        {none, Reason} -> {absent, Reason};
        {Reason, _} -> {absent, Reason}
    end.

%% Each run starts with another peer, so that none always follows the same one.
rotate(Run, Workload, Present) ->
    Cells = [Cell || {Of, _, _} = Cell <- Present, Of =:= Workload],
    {Front, Back} = lists:split(Run rem max(1, length(Cells)), Cells),
    Back ++ Front.

take_turn({#{name := Name} = Workload, Peer, Server}, {Index, Total}, Rigs, Flags) ->
    io:format(standard_error, "[~b/~b] ~s, ~s: ", [Index, Total, Name, Peer]),
    {Outcome, NextRigs} =
        case needs_own_rig(Workload) of
            true ->
                {Result, Used} = measure(Workload, Peer, Server, #{}, maps:merge(Flags, rig_flags(Workload))),
                lists:foreach(fun ssl2_bench_rig:stop/1, maps:values(Used)),
                {Result, Rigs};
            false ->
                measure(Workload, Peer, Server, Rigs, Flags)
        end,
    io:format(standard_error, "~ts~n", [progress(Workload, Outcome)]),
    {{Workload, Peer, Outcome}, NextRigs}.

needs_own_rig(#{kind := Kind} = Workload) -> Kind =:= alone orelse ssl2_bench_measure:weighs_memory(Workload).

%% A scheduler that spins would count as work, and would keep the engine or the proxy off the one core.
rig_flags(#{kind := alone}) -> #{core => hd(ssl2_bench_proc:outer_cores()), vm_flags => ["+sbwt", "none"]};
%% The VM would keep a cache of the segments that a burst's own messages were in, whichever peer carried them.
rig_flags(#{tuning := idle}) -> #{vm_flags => ["+MMmcs", "0"]};
rig_flags(#{}) -> #{}.

%% A rig is kept for its peer's next turn, unless it has failed.
measure(#{kind := cluster} = Workload, Peer, local, Rigs, Flags) ->
    {attempt(fun() -> ssl2_bench_cluster:measure(Workload, Peer, Flags) end), Rigs};
measure(Workload, Peer, Server, Rigs, _) when is_map_key(Peer, Rigs) ->
    Rig = maps:get(Peer, Rigs),
    case attempt(fun() -> ssl2_bench_measure:run(Rig, Workload, Server) end) of
        {ok, _} = Outcome ->
            {Outcome, Rigs};
        Failure ->
            ssl2_bench_rig:stop(Rig),
            {Failure, maps:remove(Peer, Rigs)}
    end;
measure(Workload, Peer, Server, Rigs, Flags) ->
    case attempt(fun() -> ssl2_bench_rig:start(Peer, Flags) end) of
        {ok, Rig} -> measure(Workload, Peer, Server, Rigs#{Peer => Rig}, Flags);
        Failure -> {Failure, Rigs}
    end.

attempt(Fun) ->
    try
        {ok, Fun()}
    catch
        throw:{failed, Text} -> {failed, Text};
        _:Reason -> {failed, io_lib:format("~0tP", [Reason, 30])}
    end.

progress(#{metrics := [Metric | _]}, {ok, Sample}) ->
    [ssl2_bench_number:format(ssl2_bench_metrics:value(Metric, Sample)), " ", ssl2_bench_metrics:unit(Metric)];
progress(_, {failed, Text}) ->
    ["failed: ", Text].
