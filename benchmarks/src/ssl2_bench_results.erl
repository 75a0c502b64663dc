%% @private
%% The results of one invocation. Keys are atoms and text is binary, so they read back from JSON as they were.
-module(ssl2_bench_results).

-export([environment/1, new/3, read/1, read_file/1, write_file/3, peers/1, ratio/2]).
-export_type([t/0, row/0]).

-type t() :: #{environment := map(), rows := [row()], absent := [map()], failures := [map()]}.
-type row() :: #{title := binary(), unit := binary(), better := binary(), peers := #{atom() => map()}, atom() => _}.
-type outcome() :: {ok, ssl2_bench_measure:sample()} | {failed, unicode:chardata()}.

-spec environment(ssl2_bench_flags:t()) -> map().
environment(#{arguments := Arguments, runs := Runs, vms := Vms} = Flags) ->
    #{
        command => text(lists:join(" ", ["ssl2-bench" | without_outputs(Arguments)])),
        otp => text(erlang:system_info(otp_release)),
        engine => ssl2_bench_engine:version(Flags),
        processor => ssl2_bench_proc:processor(),
        cores => erlang:system_info(schedulers_online),
        kernel => ssl2_bench_proc:kernel(),
        tls => ssl2_bench_tls:pinned(),
        cipher_cost => ssl2_bench_floor:cipher_cost(),
        runs => Runs,
        vms => Vms
    }.

without_outputs([Flag, _ | Rest]) when Flag =:= "--json"; Flag =:= "--svg" -> without_outputs(Rest);
without_outputs([Argument | Rest]) -> [Argument | without_outputs(Rest)];
without_outputs([]) -> [].

-spec new(map(), [{ssl2_bench_workloads:t(), ssl2_bench_peers:t(), outcome()}], [{atom(), binary()}]) -> t().
new(Environment, Outcomes, Absent) ->
    Workloads = lists:uniq([Workload || {Workload, _, {ok, _}} <- Outcomes]),
    #{
        environment => Environment,
        rows => [
            row(Workload, Metric, Outcomes, Environment)
         || #{metrics := Metrics} = Workload <- Workloads, Metric <- Metrics
        ],
        absent => [#{peer => atom_to_binary(Peer), reason => Reason} || {Peer, Reason} <- Absent],
        failures => [
            #{workload => atom_to_binary(Name), peer => atom_to_binary(Peer), reason => text(Reason)}
         || {#{name := Name}, Peer, {failed, Reason}} <- Outcomes
        ]
    }.

row(#{name := Name, mode := Mode} = Workload, Metric, Outcomes, Environment) ->
    Samples = maps:groups_from_list(
        fun({Peer, _}) -> Peer end,
        fun({_, Sample}) -> Sample end,
        [{Peer, Sample} || {Of, Peer, {ok, Sample}} <- Outcomes, Of =:= Workload, has_metric(Peer, Metric)]
    ),
    Cells = maps:map(fun(_, Runs) -> cell(Metric, Runs) end, Samples),
    #{
        workload => atom_to_binary(Name),
        metric => atom_to_binary(Metric),
        mode => text(io_lib:format("~w", [Mode])),
        title => ssl2_bench_workloads:describe(Workload),
        unit => ssl2_bench_metrics:unit(Metric),
        better => atom_to_binary(ssl2_bench_metrics:better(Metric)),
        peers => Cells,
        floor => ssl2_bench_floor:of_row(Workload, Metric, Cells, Environment)
    }.

has_metric(Peer, engine_cpu) -> Peer =:= ssl2 orelse Peer =:= cpp;
has_metric(_, _) -> true.

cell(Metric, Samples) ->
    Runs = [maps:remove(latencies_ns, Run#{value => ssl2_bench_metrics:value(Metric, Run)}) || Run <- Samples],
    (ssl2_bench_metrics:summary([Value || #{value := Value} <- Runs]))#{samples => Runs}.

text(Characters) -> unicode:characters_to_binary(Characters).

-spec read(file:filename()) -> t().
read(File) ->
    case ssl2_bench_json:decode(read_file(File)) of
        {ok, #{environment := #{}, rows := _, absent := _, failures := _} = Results} -> Results;
        _ -> ssl2_bench_error:fail("~ts does not hold results of ssl2-bench", [File])
    end.

-spec read_file(file:filename()) -> binary().
read_file(File) -> expect(file:read_file(File), "read", File).

-spec write_file(file:filename(), unicode:chardata(), [append]) -> ok.
write_file(File, Content, Modes) -> expect(file:write_file(File, text(Content), Modes), "write", File).

expect(ok, _, _) ->
    ok;
expect({ok, Value}, _, _) ->
    Value;
expect({error, Reason}, Verb, File) ->
    ssl2_bench_error:fail("cannot ~s ~ts: ~ts", [Verb, File, file:format_error(Reason)]).

%% The peers that have a figure in any row.
-spec peers([row()]) -> [ssl2_bench_peers:t()].
peers(Rows) ->
    [Peer || Peer <- ssl2_bench_peers:all(), lists:any(fun(#{peers := Cells}) -> is_map_key(Peer, Cells) end, Rows)].

%% A peer's median over ssl's.
-spec ratio(ssl2_bench_peers:t(), row()) -> float() | none.
ratio(Peer, #{peers := Cells}) ->
    case Cells of
        #{Peer := #{median := Own}, ssl := #{median := Ssl}} when Own > 0, Ssl > 0 -> Own / Ssl;
        #{} -> none
    end.
