%% What one user's VMs may hold together, and what happens when the engine itself runs out of descriptors.
-module(quota_SUITE).

-include("test.hrl").
-import(test_host, [metric/2, await_metric/3, own_rule/1]).
-import(test_wait, [bound/0]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [connections, accepts_wait_in_the_backlog, workers_race_for_the_last_place, listeners, tls_configurations, memory,
     vms, vms_with_a_slow_engine, dead_worker_is_not_charged, descriptor_limit_is_raised, worker_out_of_descriptors,
     listener_without_descriptors, supervisor_out_of_descriptors].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% The quota holds across workers and VMs, names itself, and is given back by a close or raised by a reload.
connections(Config) ->
    Engine = attached(own_rule("connections = 3")),
    Port = peer(Config),
    {[First | _] = Sockets, {quota, {connections, _}} = Reason} = dial_until_refused(Port),
    ?assertEqual(3, length(Sockets)),
    ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "connections = 3")),
    ?assertEqual({error, Reason}, test_vm:call(test_host:vm(Engine), test_pair, dial, [Port, #{}])),
    [ok = test_service:echo(ssl2, Socket) || Socket <- Sockets],
    ok = ssl2:close(First),
    await_metric(Engine, "ssl2_connections", 2),
    ?assertMatch({[_], Reason}, dial_until_refused(Port)),
    {0, _} = test_host:reload(Engine, own_rule("connections = 5")),
    ?assertMatch({[_, _], _}, dial_until_refused(Port)).

%% An accept past the quota waits for room, with the connection in the backlog, and one line in the log says so.
accepts_wait_in_the_backlog(Config) ->
    Engine = attached(own_rule("connections = 1")),
    Log = test_log:capture(),
    {Listener, Port} = test_pair:listen(Config, #{}),
    [{ok, _}, {ok, Second}] = [gen_tcp:connect(?LOOPBACK, Port, []) || _ <- [1, 2]],
    {ok, First} = ssl2:accept(Listener, bound()),
    Waiting = test_wait:async(fun() -> {ok, Socket} = ssl2:accept(Listener), ssl2:peername(Socket) end),
    test_wait:until(fun() -> string:find(test_log:text(Log), "connections = 1") /= nomatch end),
    ?assertEqual({error, timeout}, ssl2:accept(Listener, 200)),
    ?assertEqual(1, metric(Engine, "ssl2_listener_backlog")),
    ok = ssl2:close(First),
    ?assertEqual(inet:sockname(Second), test_wait:await(Waiting)),
    ?assertMatch([_, _], string:split(test_log:text(Log), "connections = 1", all)),
    test_log:stop(Log).

%% Workers that all see room for one more connection do not each take one from the backlog, and drop all but one.
workers_race_for_the_last_place(Config) ->
    attached(["workers = 4\n", own_rule("connections = 1")]),
    {Listener, Port} = test_pair:listen(Config, #{}),
    [{ok, _} = gen_tcp:connect(?LOOPBACK, Port, []) || _ <- lists:seq(1, 600)],
    Count = counters:new(1, []),
    Accept = fun Again() ->
        case ssl2:accept(Listener) of
            {ok, Socket} -> counters:add(Count, 1, 1), ssl2:close(Socket), Again();
            {error, closed} -> ok
        end
    end,
    [spawn_link(Accept) || _ <- lists:seq(1, 8)],
    test_wait:equal(600, fun() -> counters:get(Count, 1) end).

%% A listener past the quota is refused until another has closed.
listeners(Config) ->
    attached(own_rule("listeners = 2")),
    Listen = fun() -> ssl2:listen(0, test_certs:identity(?config(server, Config))) end,
    [{ok, First}, {ok, _}, Third] = [Listen() || _ <- [1, 2, 3]],
    ?assertMatch({error, {quota, {listeners, _}}}, Third),
    ok = ssl2:close(First),
    ?assertMatch({ok, _}, Listen()).

%% A configuration counts once however many workers use it, and one too many displaces none.
tls_configurations(Config) ->
    Engine = attached(own_rule("tls_configurations = 2")),
    Port = peer(Config),
    Dial = fun(Depth) ->
        test_pair:dial(Port, #{client_options => [{depth, Depth} | test_certs:trust(?config(root, Config))]})
    end,
    [{ok, _} = Dial(Depth) || Depth <- [1, 1, 2, 2]],
    [?assertMatch({error, {quota, {tls_configurations, _}}}, Dial(3)) || _ <- [1, 2, 3, 4]],
    [{ok, _} = Dial(Depth) || Depth <- [1, 1, 2, 2]],
    test_host:attach(Engine),
    test_wait:until(fun() -> {ok, _} = Dial(3) end).

%% Under a small memory quota the rings shrink, bulk data still flows, and the connections are limited.
memory(Config) ->
    Engine = attached(own_rule("memory = \"2 MiB\"")),
    {Sockets, Reason} = dial_until_refused(peer(Config)),
    ?assertMatch({quota, {memory, _}}, Reason),
    ?assert(length(Sockets) >= 20),
    Data = test_stream:data(262144),
    Transfer = fun(Socket) ->
        spawn_link(fun() -> ok = ssl2:send(Socket, Data) end),
        ?assert({ok, Data} == test_stream:recv(ssl2, Socket, byte_size(Data)))
    end,
    lists:foreach(fun test_wait:await/1, [test_wait:async(fun() -> Transfer(Socket) end) || Socket <- Sockets]),
    ?assert(metric(Engine, "ssl2_ring_bytes") =< 2 * ?MiB),
    ?assert(metric(Engine, "ssl2_charged_bytes") =< 2 * ?MiB).

%% A VM past the quota does not start, and says why.
vms(_) ->
    #{socket := Path} = attached(own_rule("vms = 1")),
    Vm = test_vm:start(#{env => [{engine, Path}, {attach_timeout, 500}], start => false}),
    ?assertMatch({error, {{engine_unavailable, Path, {quota, {vms, _}}}, _}},
                 test_vm:call(Vm, application, start, [ssl2])).

%% It says so too if its time runs out while it is trying again.
vms_with_a_slow_engine(_) ->
    {Listener, Path} = test_mock_engine:listen(),
    Vm = test_vm:start(#{env => [{engine, Path}, {attach_timeout, 3000}], start => false}),
    Starting = test_wait:async(fun() -> test_vm:call(Vm, application, start, [ssl2]) end),
    {ok, Link} = socket:accept(Listener, bound()),
    test_mock_engine:answer(Link, attach, #{error => #{kind => quota, option => <<"vms">>}}),
    ?assertMatch({error, {{engine_unavailable, Path, {quota, {vms, _}}}, _}}, test_wait:await(Starting)).

%% What a killed worker held no longer counts.
dead_worker_is_not_charged(Config) ->
    Engine = attached(["workers = 1\n", own_rule("connections = 2")]),
    Port = peer(Config),
    {[_, _], _} = dial_until_refused(Port),
    [test_os:signal(Worker, "KILL") || Worker <- test_engine:workers(Engine)],
    await_metric(Engine, "ssl2_worker_deaths_total", 1),
    ?assertMatch({[_, _], {quota, _}}, dial_until_refused(Port)).

%% Every process of the engine may open as many files as the hard limit allows.
descriptor_limit_is_raised(_) ->
    Engine = test_host:start("", #{through => ["prlimit", "--nofile=64:999"]}),
    await_metric(Engine, "ssl2_workers", 2),
    [begin
         {ok, Limits} = file:read_file(io_lib:format("/proc/~b/limits", [Pid])),
         ?assertMatch({match, _}, re:run(Limits, "Max open files +999 +999 "))
     end || Pid <- test_engine:pids(Engine)].

%% A full worker says `emfile' to a connect, keeps its connections and its backlog, and still takes a VM and a listener.
worker_out_of_descriptors(Config) ->
    Engine = test_host:start("workers = 1\n", #{through => ["prlimit", "--nofile=80"]}),
    test_host:attach(Engine),
    {Sockets, Reason} = dial_until_refused(peer(Config)),
    ?assertEqual(emfile, Reason),
    {_, Port} = test_service:start(test_host:vm(Engine), 0, test_certs:identity(?config(server, Config))),
    Client = test_wait:async(fun() -> test_service:request(Port) end),
    await_metric(Engine, "ssl2_listener_backlog", 1),
    [ok = test_service:echo(ssl2, Socket) || Socket <- Sockets],
    [ok = ssl2:close(Socket) || Socket <- Sockets],
    ?assertEqual(ok, test_wait:await(Client)),
    ?assertEqual(0, metric(Engine, "ssl2_worker_deaths_total")).

%% A listener that finds a worker with no room for its descriptors, or for only some, works once there is room.
listener_without_descriptors(Config) ->
    Identity = test_certs:identity(?config(server, Config)),
    [begin
         Engine = attached("workers = 1\n"),
         {_, Earlier} = test_service:start(here, 0, Identity),
         [Worker] = test_engine:workers(Engine),
         Unused = lists:seq(0, 99) -- test_proc:descriptor_numbers(Worker),
         limit_descriptors(Worker, lists:nth(Room + 1, Unused)),
         {_, Port} = test_service:start(here, 0, [{shared, Shared} | Identity]),
         test_host:expect(Engine, "taking a listener: Too many open files"),
         limit_descriptors(Worker, 999),
         [?assertEqual(ok, test_service:request(Each)) || Each <- [Port, Earlier]],
         ?assertEqual(0, metric(Engine, "ssl2_worker_deaths_total")),
         test_host:detach()
     end || {Shared, Room} <- [{false, 0}, {true, 2}]].

%% A full supervisor refuses listeners and makes callers wait. Traffic goes on, and all is well afterwards.
supervisor_out_of_descriptors(Config) ->
    #{socket := Path} = Engine = test_host:start("", #{through => ["prlimit", "--nofile=80"]}),
    test_host:attach(Engine),
    Identity = test_certs:identity(?config(server, Config)),
    {_, Port} = test_service:start(here, 0, Identity),
    Callers = [begin {ok, Caller} = gen_tcp:connect({local, Path}, 0, [local]), Caller end || _ <- lists:seq(1, 100)],
    test_host:expect(Engine, "callers must wait: accept: Too many open files"),
    ?assertEqual({error, emfile}, ssl2:listen(0, Identity)),
    ok = test_service:request(Port),
    [ok = gen_tcp:close(Caller) || Caller <- Callers],
    {_, Other} = test_service:start(test_host:vm(Engine), 0, Identity),
    ?assertEqual(ok, test_service:request(Other)).

attached(Toml) ->
    Engine = test_host:start(Toml),
    test_host:attach(Engine),
    Engine.

limit_descriptors(Pid, Soft) ->
    {0, _} = test_os:run("prlimit", ["--pid", integer_to_list(Pid), lists:concat(["--nofile=", Soft, ":"])]).

%% An echo service on an engine of its own, so that its connections are charged to nobody here.
peer(Config) ->
    {_, Port} = test_service:start(test_vm:start(), 0, test_certs:identity(?config(server, Config))),
    Port.

dial_until_refused(Port) -> dial_until_refused(Port, []).
dial_until_refused(Port, Sockets) when length(Sockets) < 200 ->
    case test_pair:dial(Port, #{}) of
        {ok, Socket} -> dial_until_refused(Port, [Socket | Sockets]);
        {error, Reason} -> {Sockets, Reason}
    end.
