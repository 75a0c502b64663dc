%% Two network namespaces, `near' and `far', joined by a link that can be slow and lossy. It needs root or sudo.
%% They end with the caller and the programs in them.
%%
%%   Network = test_network:start(#{kbit => 500, loss_percent => 1}),      % both apply from near to far
%%   Vm = test_vm:start(#{exec => test_network:exec(Network, far, [test_vm:erl()])}),
%%   test_network:cut(Network), test_network:mend(Network).
%%
%% lan(Count) instead gives the namespaces 1 to Count on one switch. split/2 puts some on a switch of their own, and
%% split(Network, []) joins all again.
-module(test_network).

-export([start/1, exec/3, address/1, cut/1, mend/1, lan/1, split/2]).

start(Link) ->
    #{far := Far} = Network = maps:from_list([{Side, hold_namespace()} || Side <- [near, far]]),
    run(Network, near, ["ip link add link0 type veth peer name link0 netns ", Far]),
    [run(Network, Side, ["ip link set lo up && ip link set link0 gso_max_segs 1 up && ip address add ",
                         inet:ntoa(address(Side)), "/24 dev link0"]) || Side <- [near, far]],
    [run(Network, near, ["tc qdisc add dev link0 root tbf burst 4kb latency 200ms rate ",
                         integer_to_list(Kbit), "kbit"])
     || #{kbit := Kbit} <- [Link]],
    [drop(Network, "loss", ["numgen random mod 100 lt ", integer_to_list(Percent)])
     || #{loss_percent := Percent} <- [Link]],
    Network.

lan(Count) ->
    Hosts = lists:seq(1, Count),
    Network = maps:from_list([{Side, hold_namespace()} || Side <- [switch | Hosts]]),
    run(Network, switch, ["ip link add main up type bridge && ip link add apart up type bridge"
                          | [[" && ip link add ", port(Host), " up master main type veth peer name link0 netns ",
                              map_get(Host, Network)] || Host <- Hosts]]),
    [run(Network, Host, ["ip link set lo up && ip link set link0 up && ip address add ", inet:ntoa(address(Host)),
                         "/24 dev link0"]) || Host <- Hosts],
    Network.

split(Network, Apart) ->
    Switch = fun(Host) -> case lists:member(Host, Apart) of true -> "apart"; false -> "main" end end,
    run(Network, switch, lists:join(" && ", [["ip link set ", port(Host), " master ", Switch(Host)]
                                             || Host <- maps:keys(Network) -- [switch]])).

port(Host) -> "port" ++ integer_to_list(Host).

%% {Program, Args} that run a command on one side.
exec(Network, Side, Command) ->
    Libraries = "ERL_LIBS=" ++ os:getenv("ERL_LIBS", ""),
    test_user:command(root, [Libraries, "nsenter", "--net", "--target", map_get(Side, Network) | Command]).

address(near) -> {192, 0, 2, 1};
address(far) -> {192, 0, 2, 2};
address(Host) -> {192, 0, 2, Host}.

cut(Network) -> drop(Network, "outage", "").
mend(Network) -> run(Network, far, "nft delete table ip outage").

drop(Network, Table, Condition) ->
    run(Network, far, ["nft 'add table ip ", Table, "; add chain ip ", Table,
                       " in { type filter hook input priority 0; }",
                       "; add rule ip ", Table, " in iifname link0 ", Condition, " drop'"]).

hold_namespace() ->
    {Program, Args} = test_user:command(root, ["unshare", "--net", "sh", "-c", "echo pid $$; exec cat"]),
    [Pid] = test_os:expect(test_os:start(Program, Args), "pid (\\d+)\n"),
    Pid.

run(Network, Side, Script) ->
    {Program, Args} = exec(Network, Side, ["sh", "-c", lists:flatten(["PATH=$PATH:/usr/sbin; " | Script])]),
    {0, _} = test_os:run(Program, Args),
    ok.
