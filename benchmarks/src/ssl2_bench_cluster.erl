%% @private
%% One measurement of Erlang distribution: two new nodes on this host, each of which verifies the other.
-module(ssl2_bench_cluster).

-export([measure/3]).

-define(BOOT_TIMEOUT_MS, 60000).
-define(WARM_UP, {seconds, 0.3}).

-spec measure(ssl2_bench_workloads:t(), ssl2 | ssl | gen_tcp, ssl2_bench_flags:t()) -> ssl2_bench_measure:sample().
measure(Workload, Peer, #{timeout := Seconds} = Flags) ->
    Arguments = arguments(Peer, Flags),
    with_node(receiver, Arguments, fun(_, Receiver) ->
        with_node(sender, ["-dist_listen", "false" | Arguments], fun(Vm, _) ->
            Run = fun(Each) -> peer:call(Vm, ssl2_bench_cluster_traffic, run, [Receiver, Each], 1000 * Seconds) end,
            _ = Run(Workload#{limit := ?WARM_UP}),
            Run(Workload)
        end)
    end).

with_node(Name, Arguments, Fun) ->
    {ok, Vm, Node} = peer:start(#{name => Name, host => "localhost", longnames => false, connection => standard_io,
                                  exec => filename:join([code:root_dir(), "bin", "erl"]), args => Arguments,
                                  wait_boot => ?BOOT_TIMEOUT_MS}),
    try
        Fun(Vm, Node)
    after
        peer:stop(Vm)
    end.

%% Only the receiver listens. An epmd that runs on this host must not hear of the nodes, whose names may be taken.
arguments(Peer, #{scratch := Scratch} = Flags) ->
    File = filename:join(Scratch, "distribution.conf"),
    Sections = [{Role, options(Role, Scratch)} || Role <- [client, server]],
    ok = file:write_file(File, io_lib:format("~w.~n", [Sections])),
    Settings = [["-ssl2", atom_to_list(Name), lists:flatten(io_lib:format("~0p", [Value]))]
                || {Name, Value} <- maps:to_list(maps:with([engine, workers], Flags))],
    ["-proto_dist", protocol(Peer), "-ssl_dist_optfile", File, "-start_epmd", "false", "-epmd_port", "0",
     "-erl_epmd_port", integer_to_list(free_port()), "-kernel", "inet_dist_use_interface", "{127,0,0,1}",
     "-setcookie", binary_to_list(binary:encode_hex(crypto:strong_rand_bytes(16))) | lists:append(Settings)].

protocol(ssl2) -> "inet_ssl2";
protocol(ssl) -> "inet_tls";
protocol(gen_tcp) -> "inet_tcp".

%% Each end has the certificate of a verified server, and the roots of a verifying client.
options(Role, Scratch) ->
    Both = [Option || Each <- [client, server], Option <- ssl2_bench_tls:options(ssl, Each, verified, Scratch)],
    [{fail_if_no_peer_cert, true} || Role =:= server] ++ lists:keydelete(server_name_indication, 1, lists:uniq(Both)).

free_port() ->
    {ok, Probe} = gen_tcp:listen(0, [{ip, loopback}]),
    {ok, Port} = inet:port(Probe),
    ok = gen_tcp:close(Probe),
    Port.
