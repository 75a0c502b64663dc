%% Five nodes in network namespaces, two of them on inet_tls, with no epmd. cluster_member is their traffic.
-module(cluster_SUITE).

-include("test.hrl").
-import(test_vm, [call/2, call/4]).

-define(HOSTS, [1, 2, 3, 4, 5]).
-define(ON_INET_TLS, [2, 5]).
-define(STRANGER, 6).

suite() -> [{timetrap, {minutes, 4}}].

all() -> [survives_faults].

init_per_suite(Config) ->
    case test_user:available() of
        true -> test_certs:standard(Config);
        false -> {skip, "network namespaces need root, or sudo without a password"}
    end.

end_per_suite(_) -> ok.

survives_faults(Config) ->
    Empty = #{network => test_network:lan(?STRANGER), root => ?config(root, Config), rows => []},
    Steps = [fun form/1, fun partition/1, fun kill_worker/1, fun refuse_stranger/1]
        ++ [fun(Cluster) -> restart(Host, Cluster) end || Host <- ?HOSTS],
    lists:foldl(fun(Step, Cluster) -> assert_whole(Step(Cluster)) end, Empty, Steps).

form(Empty) ->
    Cluster = lists:foldl(fun boot/2, Empty, ?HOSTS),
    await_views(?HOSTS, Cluster),
    [ok = member(Host, join_table, [[name(1)]], Cluster) || Host <- ?HOSTS],
    ok = member(1, create_table, [names(?HOSTS)], Cluster),
    Cluster.

%% Each side has both kinds of node, and goes on by itself. Only the majority may write.
partition(#{network := Network} = Cluster) ->
    test_network:split(Network, [4, 5]),
    [await_views(Side, Cluster) || Side <- [[1, 2, 3], [4, 5]]],
    [await_traffic(Side, Cluster) || Side <- [[1, 2, 3], [4, 5]]],
    ?assertMatch({aborted, {no_majority, rows}}, member(4, write, [lost], Cluster)),
    Written = write([1, 2, 3], Cluster),
    test_network:split(Network, []),
    rejoin([4, 5], Written).

%% Its node has one worker, so every link goes. `global' may then cut others, to keep partitions from overlapping.
kill_worker(#{3 := Vm} = Cluster) ->
    Links = fun() -> call(Vm, fun() -> [Owner || {_, Info} <- element(2, net_kernel:nodes_info()),
                                                 {owner, Owner} <- Info] end) end,
    [_, _, _, _] = Before = Links(),
    call(Vm, fun() -> [Worker] = test_engine:workers(embedded), test_os:signal(Worker, "KILL") end),
    test_wait:equal(Before, fun() -> Before -- Links() end),
    rejoin(?HOSTS -- [1], Cluster).

%% It has the cookie and trusts anyone, so only its certificate keeps it out: with one of the cluster's it gets in.
refuse_stranger(#{root := Root} = Cluster) ->
    Own = certificate(?STRANGER, test_certs:root(test_os:temp_dir(), #{})),
    Options = test_node:options(Own, [{verify, verify_none}], [{verify, verify_none}]),
    Stranger = start(?STRANGER, #{options => Options, args => ["-hidden"]}, Cluster),
    Members = [map_get(Host, Cluster) || Host <- ?HOSTS],
    ?assertEqual([], [Vm || Vm <- Members, test_node:connect(Stranger, Vm) orelse test_node:connect(Vm, Stranger)]),
    test_node:await_log(map_get(1, Cluster), "unknown_ca"),
    Trusted = certificate(?STRANGER, Root),
    [ok = file:rename(map_get(File, Trusted), map_get(File, Own)) || File <- [certfile, keyfile]],
    ?assertEqual(Members, [Vm || Vm <- Members, test_node:connect(Stranger, Vm)]),
    stop(Stranger),
    Cluster.

%% The others write while it is away.
restart(Host, Cluster) ->
    assert_no_faults(Cluster),
    stop(map_get(Host, Cluster)),
    Others = ?HOSTS -- [Host],
    await_views(Others, Cluster),
    Restarted = boot(Host, write(Others, Cluster)),
    await_views(?HOSTS, Restarted),
    ok = member(Host, join_table, [names(Others)], Restarted),
    Restarted.

%% The traffic makes the links again. Mnesia does not mend a partition by itself, so these take node 1's table.
rejoin(Hosts, Cluster) ->
    [stopped = call(map_get(Host, Cluster), mnesia, stop, []) || Host <- Hosts],
    await_views(?HOSTS, Cluster),
    await_traffic(?HOSTS, Cluster),
    [ok = member(Host, join_table, [[name(1)]], Cluster) || Host <- Hosts],
    Cluster.

assert_whole(Before) ->
    await_views(?HOSTS, Before),
    await_traffic(?HOSTS, Before),
    [member(Host, rows, [], Before) || Host <- ?HOSTS],
    #{rows := Rows} = Cluster = write(?HOSTS, Before),
    [test_wait:equal({Host, Rows}, fun() -> {Host, member(Host, rows, [], Cluster)} end) || Host <- ?HOSTS],
    assert_no_faults(Cluster),
    Cluster.

assert_no_faults(Cluster) -> ?assertEqual([], lists:append([member(Host, faults, [], Cluster) || Host <- ?HOSTS])).

await_views(Hosts, Cluster) ->
    Views = fun() -> lists:usort(lists:append([member(Host, view, [], Cluster) || Host <- Hosts])) end,
    test_wait:equal([names(Hosts)], Views).

%% Until each has had two more bursts confirmed by each other.
await_traffic(Hosts, Cluster) ->
    Counts = fun() ->
        [maps:get(Node, Bursts, 0) || Host <- Hosts, Bursts <- [member(Host, bursts, [], Cluster)],
                                      Node <- names(Hosts -- [Host])]
    end,
    Before = Counts(),
    test_wait:until(fun() -> lists:all(fun({Was, Is}) -> Is >= Was + 2 end, lists:zip(Before, Counts())) end).

write(Hosts, #{rows := Rows} = Cluster) ->
    Keys = [{Host, length(Rows)} || Host <- Hosts],
    [?assertEqual({atomic, ok}, member(Host, write, [Key], Cluster)) || {Host, _} = Key <- Keys],
    Cluster#{rows := lists:sort(Keys ++ Rows)}.

boot(Host, #{root := Root} = Cluster) ->
    Cert = certificate(Host, Root),
    Verify = [{verify, verify_peer}],
    Plan =
        case lists:member(Host, ?ON_INET_TLS) of
            true -> #{proto => "inet_tls", options => test_node:options(Cert, [{fail_if_no_peer_cert, true} | Verify],
                                                                        Verify)};
            false -> #{options => test_node:options(Cert)}
        end,
    Booted = Cluster#{Host => start(Host, Plan, Cluster)},
    ok = member(Host, start, [names(?HOSTS)], Booted),
    Booted.

start(Host, Plan, #{network := Network}) ->
    Args = ["-erl_epmd_port", "4370", "-kernel", "net_ticktime", "6", "logger_level", "warning", "-ssl2", "workers", "1"
            | maps:get(args, Plan, [])],
    test_node:start(Plan#{name => name(Host), exec => test_network:exec(Network, Host, [test_vm:erl()]), args => Args}).

stop(Vm) ->
    unlink(Vm),
    peer:cast(Vm, init, stop, []),
    test_wait:down(Vm).

%% OTP 25's inet_tls looks for an address among the DNS names.
certificate(Host, Root) ->
    Ip = test_network:address(Host),
    test_certs:leaf(Root, #{names => [Ip, inet:ntoa(Ip)]}).

member(Host, Function, Args, Cluster) -> call(map_get(Host, Cluster), cluster_member, Function, Args).

names(Hosts) -> lists:map(fun name/1, Hosts).

name(Host) -> list_to_atom("node@" ++ inet:ntoa(test_network:address(Host))).
