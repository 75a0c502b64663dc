%% Several VMs on one engine: they come and go, cannot reach each other's sockets, and share listeners.
-module(sharing_SUITE).

-include("test.hrl").
-import(test_host, [metric/2, await_metric/3, vm/1]).
-import(test_service, [request/1]).
-import(test_wait, [async/1, await/1, bound/0]).

-define(MANY, 700).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [vms_come_and_go, dead_vm_is_flushed, work_is_spread, busy_vm_leaves_room, handshakes_leave_room,
     foreign_names_mean_nothing, only_shared_listeners_are_shared, given_back_on_close, given_back_by_a_dead_vm,
     given_back_after_an_upgrade, given_back_by_a_draining_worker, many_given_back_at_once, many_given_back_move,
     many_given_back_to_nobody, rolling_restart].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% One VM serves without a failure while others attach, leave and are killed. Their ports and memory come back.
vms_come_and_go(Config) ->
    Engine = test_host:start(),
    {_, Steady} = serve(vm(Engine), 0, [], Config),
    Held = test_service:connect(Steady),
    Load = test_service:load(2, fun() -> request(Steady) end),
    [begin
         Vm = vm(Engine),
         {_, Port} = serve(Vm, 0, [], Config),
         Socket = test_service:connect(Port),
         ok = test_service:echo(Socket),
         Leave(Vm),
         ?assertEqual({error, closed}, test_stream:recv(ssl, Socket, 0)),
         ok = ssl:close(Socket),
         test_wait:until(fun() -> {ok, Mine} = gen_tcp:listen(Port, [{reuseaddr, true}]), gen_tcp:close(Mine) end),
         test_service:advance(Load)
     end || Leave <- [fun test_vm:stop/1, fun test_vm:kill/1]],
    test_service:finish(Load),
    ok = test_service:echo(Held),
    await_metric(Engine, "ssl2_connections", 1),
    ?assertEqual(1, metric(Engine, "ssl2_vms")),
    test_wait:equal(true, fun() -> metric(Engine, "ssl2_ring_bytes") == metric(Engine, "ssl2_vm_ring_bytes") end).

%% What a VM had put in its ring is sent after it is killed, and then all of its memory is freed.
dead_vm_is_flushed(Config) ->
    Engine = test_host:start(),
    Vm = vm(Engine),
    {Listener, Port} = test_pair:listen(Config, #{server => ssl}),
    Owner = test_vm:spawn(Vm, fun() -> receive never -> ok end end),
    Dial = fun() -> {ok, S} = test_pair:dial(Port, #{}), ok = ssl2:controlling_process(S, Owner), put_socket(S) end,
    Dialling = async(fun() -> test_vm:call(Vm, Dial) end),
    {ok, Peer} = test_pair:accept(ssl, Listener),
    ok = await(Dialling),
    Data = test_stream:data(3000),
    test_engine:frozen(Engine, fun() ->
        ok = test_vm:call(Vm, fun() -> ssl2:send(persistent_term:get(socket), Data) end),
        test_vm:kill(Vm)
    end),
    ?assertEqual({Data, closed}, test_stream:drain(ssl, Peer)),
    [await_metric(Engine, Name, 0) || Name <- ["ssl2_connections", "ssl2_ring_bytes", "ssl2_charged_bytes"]],
    ?assertEqual(3000, metric(Engine, "ssl2_sent_bytes_total")).

%% Both workers get a fair part of the accepted and of the opened connections.
work_is_spread(Config) ->
    Engine = test_host:start(),
    test_host:attach(Engine),
    {_, Port} = serve(here, 0, [], Config),
    {_, Other} = serve(vm(Engine), 0, [], Config),
    _Accepted = [test_service:connect(Port) || _ <- lists:seq(1, 20)],
    Counts = fun() -> [metric(Engine, "ssl2_worker_connections{pid=\"" ++ integer_to_list(Pid) ++ "\"")
                       || Pid <- test_engine:workers(Engine)] end,
    ?assertMatch([A, B] when A >= 5 andalso B >= 5, Counts()),
    [{ok, _} = test_pair:dial(Other, #{}) || _ <- lists:seq(1, 20)],
    ?assertMatch([A, B] when A >= 20 andalso B >= 20, Counts()).

%% On a single worker, a VM that keeps 32 bulk streams full does not stop another's handshakes and round trips.
busy_vm_leaves_room(Config) ->
    Engine = test_host:start("workers = 1\n"),
    [Busy, Quiet] = [vm(Engine), vm(Engine)],
    {_, Port} = serve(Quiet, 0, [], Config),
    test_vm:spawn(Busy, fun() -> [flood(Config) || _ <- lists:seq(1, 32)], receive never -> ok end end),
    Sent = fun() -> maps:get(bytes_sent, test_vm:call(Busy, ssl2, stats, [])) end,
    await_metric(Engine, "ssl2_handshakes_total", 64),
    Before = Sent(),
    [ok = request(Port) || _ <- lists:seq(1, 10)],
    ?assert(Sent() > Before + ?MiB),
    test_vm:kill(Busy).

%% On a single worker, an open connection keeps echoing while 64 clients make one handshake after another.
handshakes_leave_room(Config) ->
    Engine = test_host:start("workers = 1\n"),
    test_host:attach(Engine),
    {_, Port} = serve(here, 0, [], Config),
    Dial = fun() -> {ok, Socket} = test_pair:dial(Port, #{}), Socket end,
    Open = Dial(),
    Storm = test_service:load(64, fun() -> ssl2:close(Dial()) end),
    test_service:advance(Storm),
    [ok = test_service:echo(ssl2, Open) || _ <- lists:seq(1, 20)],
    test_service:finish(Storm).

%% A VM that sends another's handle or listener id is told that there is no such thing, and the owner notices nothing.
foreign_names_mean_nothing(Config) ->
    Engine = test_host:start("workers = 1\n"),
    test_host:attach(Engine),
    {Listener, Port} = test_pair:listen(Config, #{server_options => [{shared, true}]}),
    {ok, #{id := Id}} = gen_server:call(element(2, Listener), describe),
    {Client, Server} = test_pair:connect(Config),
    Handles = [test_pair:handle(Socket) || Socket <- [Client, Server]],
    Replies = test_vm:call(vm(Engine), fun() ->
        Deadline = ssl2_deadline:new(bound()),
        {ok, Channel} = ssl2_engine:channel(Deadline),
        [ssl2_channel:call(Channel, #{Verb => #{handle => Handle}}, Deadline)
         || Handle <- Handles, Verb <- [close, shutdown, read_plain, get_options, set_options, command]]
        ++ [ssl2_channel:call(Channel, #{accept => #{listener => Id}}, Deadline)]
        ++ [ssl2_engine:call(#{close_listener => #{listener => Id}}, Deadline)]
    end),
    ?assertEqual(lists:duplicate(14, closed), [Kind || {engine_error, #{kind := Kind}} <- Replies]),
    test_stream:ping({ssl2, Client}, {ssl2, Server}),
    {ok, _} = gen_tcp:connect(?LOOPBACK, Port, []),
    ?assertMatch({ok, _}, ssl2:accept(Listener, bound())).

%% Two VMs both serve a port if both ask for that. It stays open until the last has closed it.
only_shared_listeners_are_shared(Config) ->
    Engine = test_host:start(),
    [A, B] = [vm(Engine), vm(Engine)],
    {_, Private} = serve(A, 0, [], Config),
    ?assertEqual({error, eaddrinuse}, serve(B, Private, [{shared, true}], Config)),
    {First, Port} = serve(A, 0, [{shared, true}], Config),
    ?assertEqual({error, eaddrinuse}, serve(B, Port, [], Config)),
    {Second, Port} = serve(B, Port, [{shared, true}], Config),
    test_wait:until(fun() ->
        ok = request(Port),
        lists:all(fun(Vm) -> maps:get(handshakes, test_vm:call(Vm, ssl2, stats, [])) >= 3 end, [A, B])
    end),
    test_service:stop(A, First),
    ok = request(Port),
    test_service:stop(B, Second),
    ?assertEqual({error, econnrefused}, gen_tcp:connect(?LOOPBACK, Port, [])).

%% A connection that was accepted for a VM which then closes its listener is served by another VM.
given_back_on_close(Config) ->
    assert_given_back(Config, fun(_) -> ok end, fun(Vm, Holder) -> test_vm:call(Vm, erlang, send, [Holder, close]) end).

%% So is one that was accepted for a VM which is then killed.
given_back_by_a_dead_vm(Config) ->
    assert_given_back(Config, fun(_) -> ok end, fun(Vm, _) -> test_vm:kill(Vm) end).

%% So is one that an upgrade has moved.
given_back_after_an_upgrade(Config) ->
    Upgrade = fun(Engine) -> {0, _} = test_engine:ctl(Engine, ["upgrade"]) end,
    assert_given_back(Config, Upgrade, fun(Vm, Holder) -> test_vm:call(Vm, erlang, send, [Holder, close]) end).

%% So is one on a worker that an upgrade has left to drain, which the second VM has never met.
given_back_by_a_draining_worker(Config) ->
    assert_given_back(Config, fun test_upgrade:drain/1,
                      fun(Vm, Holder) -> test_vm:call(Vm, erlang, send, [Holder, close]) end).

%% More than the kernel's queue between the workers holds are given back, by a worker that would then exit.
many_given_back_at_once(Config) ->
    {Engine, Listener} = give_back_many(Config, fun test_upgrade:drain/1),
    accept_many(Listener),
    await_metric(Engine, "ssl2_workers", 1).

%% Those that wait for room in that queue move in an upgrade.
many_given_back_move(Config) ->
    {Engine, Listener} = give_back_many(Config, fun(_) -> ok end),
    {0, _} = test_engine:ctl(Engine, ["upgrade"]),
    accept_many(Listener).

%% A draining worker does not wait for ever if the last VM closes the listener instead.
many_given_back_to_nobody(Config) ->
    {Engine, Listener} = give_back_many(Config, fun test_upgrade:drain/1),
    ok = ssl2:close(Listener),
    await_metric(Engine, "ssl2_workers", 1).

%% Two VMs on one port are each replaced twice under load, and no request fails.
rolling_restart(Config) ->
    Engine = test_host:start(),
    Start = fun(Port) ->
        Vm = vm(Engine),
        {Service, Bound} = serve(Vm, Port, [{shared, true}], Config),
        {Vm, Service, Bound}
    end,
    {_, _, Port} = First = Start(0),
    Load = test_service:load(8, fun() -> request(Port) end),
    Replace = fun(_, [{Vm, Service, _}, Other]) ->
        test_service:advance(Load),
        test_service:stop(Vm, Service),
        ?assertMatch(#{handshakes := N} when N > 0, test_vm:call(Vm, ssl2, stats, [])),
        test_vm:stop(Vm),
        [Other, Start(Port)]
    end,
    lists:foldl(Replace, [First, Start(Port)], lists:seq(1, 4)),
    test_service:finish(Load).

%% The first VM accepts a connection and does nothing with it.
assert_given_back(Config, Meanwhile, StopListening) ->
    Engine = test_upgrade:start(""),
    [Leaving, Staying] = [vm(Engine), vm(Engine)],
    {Holder, Port} = test_vm:call(Leaving, fun() ->
        Caller = self(),
        Pid = spawn(fun() ->
            {Listener, Bound} = test_pair:listen(Config, #{server_options => [{shared, true}]}),
            Caller ! {port, Bound},
            {ok, _} = ssl2:accept(Listener),
            receive close -> ssl2:close(Listener) end
        end),
        receive {port, Bound} -> {Pid, Bound} end
    end),
    Client = async(fun() -> request(Port) end),
    await_metric(Engine, "ssl2_connections", 1),
    Meanwhile(Engine),
    {_, Port} = serve(Staying, Port, [{shared, true}], Config),
    StopListening(Leaving, Holder),
    ?assertEqual(ok, await(Client)),
    ?assertMatch(#{handshakes := 1}, test_vm:call(Staying, ssl2, stats, [])).

accept_many(Listener) ->
    [?assertMatch({_, {ok, _}}, {N, ssl2:accept(Listener, bound())}) || N <- lists:seq(1, ?MANY)].

give_back_many(Config, Meanwhile) ->
    Engine = test_upgrade:start("workers = 1\n"),
    test_host:attach(Engine),
    Options = [{ip, ?LOOPBACK}, {shared, true} | test_certs:identity(?config(server, Config))],
    Leaving = vm(Engine),
    Port = test_vm:call(Leaving, fun() ->
        {ok, Theirs} = ssl2:listen(0, Options),
        Hold = fun() -> ssl2:accept(Theirs), receive never -> ok end end,
        [Holder | _] = [spawn(Hold) || _ <- lists:seq(1, ?MANY)],
        ok = ssl2:controlling_process(Theirs, Holder),
        test_pair:port(Theirs)
    end),
    [{ok, _} = gen_tcp:connect(?LOOPBACK, Port, []) || _ <- lists:seq(1, ?MANY)],
    await_metric(Engine, "ssl2_connections", ?MANY),
    Meanwhile(Engine),
    {ok, Listener} = ssl2:listen(Port, Options),
    test_vm:kill(Leaving),
    await_metric(Engine, "ssl2_connections", 0),
    {Engine, Listener}.

serve(Vm, Port, Options, Config) ->
    test_service:start(Vm, Port, Options ++ test_certs:identity(?config(server, Config))).

put_socket(Socket) -> persistent_term:put(socket, Socket).

flood(Config) ->
    {Client, Server} = test_pair:connect(Config),
    Block = test_stream:data(262144),
    spawn(fun Send() -> ssl2:send(Client, Block) == ok andalso Send() end),
    spawn(fun Receive() -> element(1, ssl2:recv(Server, 0)) == ok andalso Receive() end).
