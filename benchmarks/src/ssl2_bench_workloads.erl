%% @private
%% What each workload does, and which figures it gives.
-module(ssl2_bench_workloads).

-export([named/1, apply_flags/2, describe/1]).
-export_type([t/0, limit/0]).

-type limit() :: {count, pos_integer()} | {seconds, number()}.
-type t() :: #{
    name := atom(),
    kind := stream | echo | round_trip | ping | storm | handshake | http | alone | cluster,
    connections := pos_integer(),
    size := non_neg_integer(),
    limit := limit(),
    metrics := [atom()],
    peers := [ssl2_bench_peers:t()],
    tuning := ssl2_bench_peers:tuning(),
    mode => ssl2_bench_socket:mode(),
    %% What each connection's handshake does beyond the least, or that each reply has a connection of its own.
    %% For a cluster, what its processes send.
    variant => ssl2_bench_tls:variant() | new_connections | messages | calls | timed_calls,
    runs => pos_integer()
}.

-define(MB, 1000000).
-define(MOST_CONNECTIONS, 50000).
-define(SPARE_DESCRIPTORS, 400).

%% A workload's or a group's name. The list is empty if there is none such.
-spec named(string()) -> [t()].
named("table") -> table();
named("scale") -> scale();
named("all") -> table() ++ scale() ++ hosts();
named("hosts") -> hosts();
named("cluster") -> cluster();
named(Text) -> [Workload || #{name := Name} = Workload <- named("all") ++ cluster(), atom_to_list(Name) =:= Text].

%% Most run for a time, not for a count, since the peers' speeds are up to a hundred times apart.
table() ->
    Http = #{peers => [ssl2, ssl, gen_tcp]},
    Alone = #{peers => [ssl2, ssl, gen_tcp, haproxy], limit => {seconds, 3}},
    Idle = #{limit => {count, 1}, tuning => idle},
    [
        workload(reference, stream, 10, 100 * ?MB, [throughput, vm_cpu, engine_cpu], #{limit => {count, 10}}),
        workload(stream_1mb, stream, 10, ?MB, [throughput], #{}),
        workload(single, stream, 1, ?MB, [throughput], #{}),
        workload(stream_1400, stream, 10, 1400, [throughput], #{}),
        workload(stream_100, stream, 10, 100, [messages], #{}),
        workload(echo, echo, 100, 64, [echoes], #{}),
        workload(round_trip, round_trip, 1, 64, [median_latency], #{}),
        workload(ping, ping, 4, ?MB, [p99_latency], #{}),
        workload(handshakes, handshake, 16, 0, [handshakes], #{}),
        workload(resumed, handshake, 16, 0, [handshakes], #{peers => [ssl2, ssl], variant => resumed}),
        workload(verified, handshake, 16, 0, [handshakes], #{peers => [ssl2, ssl], variant => verified}),
        workload(storm, storm, 64, 0, [p99_latency], #{}),
        workload(http_small, http, 16, 100, [requests], Http),
        workload(http_1mb, http, 16, ?MB, [throughput], Http),
        workload(alone_100, alone, 64, 100, [reply_cpu], Alone),
        workload(alone_1mb, alone, 8, ?MB, [reply_cpu], Alone),
        workload(alone_new, alone, 64, 100, [reply_cpu], Alone#{variant => new_connections}),
        workload(alone_round_trip, alone, 1, 100, [median_latency], Alone),
        workload(idle, echo, 1000, 256 * 1024, [idle_memory, later_memory], Idle)
    ].

scale() ->
    Most = min(?MOST_CONNECTIONS, max(1, (ssl2_bench_proc:descriptor_limit() - ?SPARE_DESCRIPTORS) div 2)),
    [
        workload(Name, echo, Connections, 64, [echoes, opened, idle_memory], #{peers => [ssl2, ssl], tuning => many})
     || {Name, Connections} <- [{scale_100, 100}, {scale_1000, 1000}, {scale_max, Most}]
    ].

hosts() ->
    [workload(Name, handshake, 16, 0, [handshakes], #{peers => [ssl2], variant => {hosts, Count}})
     || {Name, Count} <- [{hosts_1, 1}, {hosts_10000, 10000}]].

cluster() ->
    [workload(Name, cluster, Senders, Size, [Metric], #{peers => [ssl2, ssl, gen_tcp], variant => Variant})
     || {Name, Variant, Senders, Size, Metric} <- [{cluster_100, messages, 1, 100, messages},
                                                   {cluster_1mb, messages, 1, ?MB, throughput},
                                                   {cluster_calls, calls, 64, 100, calls},
                                                   {cluster_round_trip, timed_calls, 1, 100, median_latency}]].

workload(Name, Kind, Connections, Size, Metrics, Special) ->
    Usual = #{limit => {seconds, 2}, peers => ssl2_bench_peers:all(), tuning => throughput},
    maps:merge(
        Usual#{name => Name, kind => Kind, connections => Connections, size => Size, metrics => Metrics}, Special
    ).

%% One workload per receive mode. Cowboy chooses its own, and a handshake or a cluster has none.
-spec apply_flags(t(), ssl2_bench_flags:t()) -> [t()].
apply_flags(#{kind := alone} = Workload, #{count := _} = Flags) ->
    %% wrk cannot stop at a count.
    apply_flags(Workload, maps:remove(count, Flags));
apply_flags(#{kind := Kind, limit := Limit} = Workload, #{mode := Modes} = Flags) ->
    Scaled = Workload#{limit := limit(Limit, Flags), runs => runs(Workload, Flags)},
    Sized = maps:merge(Scaled, maps:with([connections, size, peers], Flags)),
    case Kind of
        _ when Kind =:= http; Kind =:= handshake; Kind =:= cluster -> [Sized#{mode => passive}];
        _ -> [Sized#{mode => Mode} || Mode <- Modes]
    end.

%% Weighing memory takes seconds that cannot be scaled, and gives much the same figure each time.
runs(#{tuning := throughput}, #{runs := Runs}) -> Runs;
runs(_, #{runs := Runs, scale := Scale}) -> max(1, round(Runs * min(1, Scale))).

limit(_, #{count := Count}) -> {count, Count};
limit(_, #{seconds := Seconds}) -> {seconds, Seconds};
limit({count, Count}, #{scale := Scale}) -> {count, max(1, round(Count * Scale))};
limit({seconds, Seconds}, #{scale := Scale}) -> {seconds, Seconds * Scale}.

-spec describe(t()) -> binary().
describe(#{kind := cluster, variant := Variant, connections := Senders, size := Size, limit := Limit}) ->
    What = case Variant of messages -> " messages"; calls -> " calls"; timed_calls -> " round trip of a call" end,
    From = case Senders of 1 -> "1 process"; _ -> [ssl2_bench_number:format(Senders), " processes"] end,
    iolist_to_binary(["Two nodes, ", times(Limit), bytes(Size), What, " from ", From]);
describe(#{kind := Kind, connections := Connections, size := Size, limit := Limit} = Workload) ->
    iolist_to_binary([
        ["Scale: " || maps:get(tuning, Workload) =:= many],
        activity(maps:get(variant, Workload, Kind), [times(Limit), bytes(Size)], connections(Connections)),
        case maps:get(mode, Workload, passive) of
            passive -> "";
            Mode -> io_lib:format(", active ~w", [Mode])
        end
    ]).

activity(stream, Messages, Connections) -> [Messages, " messages on ", Connections];
activity(echo, Messages, Connections) -> [Messages, " echo on ", Connections];
activity(round_trip, Messages, Connections) -> [Messages, " round trip on ", Connections];
activity(ping, Messages, Connections) -> ["Ping beside ", Messages, " messages on ", Connections];
activity(storm, _, Connections) -> ["Ping beside handshakes, ", Connections, " at a time"];
activity(handshake, _, Connections) -> ["Full handshakes, ", Connections, " at a time"];
activity(resumed, _, Connections) -> ["Resumed handshakes, ", Connections, " at a time"];
activity(verified, _, Connections) -> ["Full handshakes with a verified chain, ", Connections, " at a time"];
activity({hosts, Count}, _, _) -> ["Full handshakes, with ", ssl2_bench_number:format(Count), " in sni_hosts"];
activity(new_connections, Messages, _) -> ["Server alone on a core, a new connection for each ", Messages, " reply"];
activity(http, Messages, Connections) -> ["Cowboy, ", Messages, " replies on ", Connections];
activity(alone, Messages, Connections) -> ["Server alone on a core, ", Messages, " replies on ", Connections].

times({count, Count}) -> [integer_to_list(Count), " x "];
times({seconds, _}) -> "".

connections(1) -> "1 connection";
connections(Count) -> [ssl2_bench_number:format(Count), " connections"].

bytes(Size) when Size >= ?MB, Size rem ?MB =:= 0 -> [integer_to_list(Size div ?MB), " MB"];
bytes(Size) when Size >= 1024, Size rem 1024 =:= 0 -> [integer_to_list(Size div 1024), " KiB"];
bytes(Size) -> [ssl2_bench_number:format(Size), " B"].
