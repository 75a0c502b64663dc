%% The end of a stream and of the engine, where other TLS layers have lost bytes, messages or callers.
-module(ending_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0, message/0, messages/0]).
-import(test_stream, [data/1, recv/3, same/2]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [slow_once_reader, busy_mailbox, slow_reader_after_close, slow_reader_after_owner_exit, passive_until_asked,
     no_send_after_the_closed_message, refused_after_connect, slot_is_not_reused_early, stopped_engine,
     killed_workers, killed_supervisor].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

%% The peer sends 1 MiB and closes while the reader re-arms slowly: every byte, then exactly one closed message.
slow_once_reader(Config) ->
    Data = data(?MiB),
    [begin
         {Ours, Peer} = test_pair:connect(Config, #{server => Module}),
         Sender = async(fun() -> ok = Module:send(Peer, Data), Module:close(Peer) end),
         same(Data, iolist_to_binary(read_once_by_once(Ours))),
         ?assertEqual({error, closed}, ssl2:setopts(Ours, [{active, once}])),
         ok = await(Sender),
         ?assertEqual([], messages())
     end || Module <- [ssl, ssl2]].

%% A contended `off_heap' mailbox gets a buffer for each sender. Packets, which the dispatcher and the callers of
%% setopts all deliver, still come in order and before the closed message. Which buffer is read first varies.
busy_mailbox(Config) ->
    Numbers = lists:seq(1, 20000),
    _ = erts_debug:set_internal_state(available_internal_state, true),
    Read = fun(Rearm) ->
        process_flag(message_queue_data, off_heap),
        _ = erts_debug:set_internal_state(proc_sig_buffers, true),
        {Ours, Peer} = test_pair:connect(Config, #{client_options => [{packet, 1}]}),
        ok = ssl2:send(Peer, <<<<4, N:32>> || N <- Numbers>>),
        ok = ssl2:close(Peer),
        self() ! {ssl2_passive, Ours},
        read_in_batches(Ours, Rearm)
    end,
    Own = fun(Socket) -> ssl2:setopts(Socket, [{active, 1000}]) end,
    Another = fun(Socket) -> spawn(fun() -> Own(Socket) end) end,
    [?assert(Numbers == await(async(fun() -> Read(Rearm) end))) || Rearm <- [Own, Another], _ <- lists:seq(1, 12)],
    _ = erts_debug:set_internal_state(available_internal_state, false).

%% 4 MiB sent to a slow reader all arrive after close.
slow_reader_after_close(Config) ->
    assert_slow_reader_gets_all(Config, fun(Socket) -> ok = ssl2:close(Socket) end).

%% 4 MiB sent to a slow reader all arrive after the owner has exited.
slow_reader_after_owner_exit(Config) ->
    assert_slow_reader_gets_all(Config, fun(_) -> ok end).

%% A passive socket whose peer has sent and closed says nothing until asked, and then one thing for each `once'.
passive_until_asked(Config) ->
    {Ours, Peer, Tcp} = test_tcp:connect(Config, []),
    ok = ssl:send(Peer, "abc"),
    ok = ssl:close(Peer),
    test_wait:equal(undefined, fun() -> erlang:port_info(Tcp) end),
    {ok, _} = ssl2:getopts(Ours, [recbuf]),
    ?assertEqual([], messages()),
    ok = ssl2:setopts(Ours, [{active, once}]),
    ?assertEqual({ssl2, Ours, <<"abc">>}, message()),
    ok = ssl2:setopts(Ours, [{active, once}]),
    ?assertEqual({ssl2_closed, Ours}, message()),
    ?assertEqual({error, closed}, ssl2:setopts(Ours, [{active, once}])),
    ?assertEqual([], messages()).

%% However soon after the closed message the owner sends, it is refused. The owner is on another scheduler than the
%% dispatcher only now and then, hence the rounds.
no_send_after_the_closed_message(Config) ->
    Round = fun() ->
        {Ours, Peer} = test_pair:connect(Config, #{client_options => [{active, true}]}),
        ok = ssl2:close(Peer),
        receive {ssl2_closed, Ours} -> ok after bound() -> error(not_told) end,
        ssl2:send(Ours, <<"late">>)
    end,
    Owners = [async(fun() -> [Round() || _ <- lists:seq(1, 100)] end) || _ <- lists:seq(1, 4)],
    ?assertEqual([{error, closed}], lists:usort(lists:flatmap(fun test_wait:await/1, Owners))).

%% A TLS 1.3 server's refusal of the client's certificate reaches the next recv, or the error message.
refused_after_connect(Config) ->
    Demand = [{fail_if_no_peer_cert, true} | test_certs:trust(?config(root, Config))],
    [begin
         Spec = #{server => Module, version => 'tlsv1.3', server_options => Demand},
         {{ok, Passive}, {error, _}} = test_pair:attempt(Config, Spec),
         ?assertMatch({error, {tls_alert, {certificate_required, _}}}, recv(ssl2, Passive, 0)),
         {{ok, Active}, {error, _}} = test_pair:attempt(Config, Spec#{client_options => [{active, true}]}),
         ?assertMatch([{ssl2_error, Active, {tls_alert, {certificate_required, _}}}, {ssl2_closed, Active}],
                      [message(), message()])
     end || Module <- [ssl, ssl2]].

%% The engine ends a connection and accepts another before the VM has heard of either. The VM's sweep of the old ring
%% must not meet the new connection's cursors there.
slot_is_not_reused_early(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    {Ours, Peer, Tcp} = test_tcp:connect(Config, []),
    Dispatcher = test_pair:dispatcher(Ours),
    Workers = length(test_engine:workers(embedded)),
    Acceptors = [async(fun() -> ssl2:accept(Listener) end) || _ <- lists:seq(1, Workers)],
    lists:foreach(fun test_wait:blocked/1, Acceptors),
    {ok, _} = ssl2:sockname(Listener),
    ok = ssl2:setopts(Ours, [{linger, {true, 0}}]),
    [test_stream:ping({ssl2, Ours}, {ssl, Peer}) || _ <- [1, 2]],
    test_engine:frozen(embedded, fun() ->
        ok = ssl2:close(Ours),
        ok = sys:suspend(Dispatcher),
        [Dispatcher ! sweep || _ <- [1, 2]]
    end),
    test_wait:equal(undefined, fun() -> erlang:port_info(Tcp) end),
    Opened = fun() -> map_get(connections_opened, ssl2:stats()) end,
    Before = Opened(),
    [test_tcp:dial(Port) || _ <- Acceptors],
    test_wait:equal(Before + Workers, Opened),
    1 = erlang:trace_pattern({ssl2_nif, channel_sweep, 1}, true),
    1 = erlang:trace(Dispatcher, true, [call, arity]),
    ok = sys:resume(Dispatcher),
    [?assertMatch({ok, _}, await(Acceptor)) || Acceptor <- Acceptors],
    _ = sys:get_state(Dispatcher),
    1 = erlang:trace_pattern({ssl2_nif, channel_sweep, 1}, false),
    Delivered = erlang:trace_delivered(Dispatcher),
    receive {trace_delivered, _, Delivered} -> ok end,
    [receive {trace, Dispatcher, call, _} -> ok after 0 -> error(no_sweep) end || _ <- [1, 2]],
    ?assert(is_process_alive(Dispatcher)).

%% With the engine stopped, calls time out; once it continues no byte is missing and no late reply comes.
stopped_engine(Config) ->
    {Ours, Peer} = test_pair:connect(Config, #{server => ssl}),
    {Listener, Port} = test_pair:listen(Config, #{}),
    Tcp = test_tcp:dial(Port),
    {ok, Accepted} = ssl2:accept(Listener),
    test_engine:frozen(embedded, fun() ->
        ok = ssl:send(Peer, "abc"),
        ok = ssl2:send(Ours, "def"),
        [begin
             {Micros, Result} = timer:tc(ssl2, Function, Args ++ [200]),
             ?assertEqual({Function, {error, timeout}}, {Function, Result}),
             ?assert(Micros >= 200000 andalso Micros < 4000000, {Function, Micros})
         end || {Function, Args} <- [{recv, [Ours, 0]}, {accept, [Listener]}, {handshake, [Accepted]},
                                     {connect, [?LOOPBACK, Port, []]}]]
    end),
    ?assertEqual([{ok, <<"abc">>}, {ok, <<"def">>}], [recv(ssl2, Ours, 3), recv(ssl, Peer, 3)]),
    ?assertMatch({_, closed}, test_stream:drain(gen_tcp, Tcp)),
    test_stream:ping({ssl2, Ours}, {ssl, Peer}),
    ?assertEqual([], messages()).

%% When the workers are killed their sockets behave as reset, and new connections work.
killed_workers(Config) -> assert_reset_by_killing(Config, test_engine:workers(embedded)).

%% The same holds when the supervisor is killed.
killed_supervisor(Config) -> assert_reset_by_killing(Config, [test_engine:supervisor(embedded)]).

read_once_by_once(Socket) ->
    ok = ssl2:setopts(Socket, [{active, once}]),
    timer:sleep(5),
    case message() of
        {ssl2, Socket, Part} -> [Part | read_once_by_once(Socket)];
        {ssl2_closed, Socket} -> []
    end.

read_in_batches(Socket, Rearm) ->
    receive
        {ssl2, Socket, <<N:32>>} -> [N | read_in_batches(Socket, Rearm)];
        {ssl2_passive, Socket} -> _ = Rearm(Socket), erlang:yield(), read_in_batches(Socket, Rearm);
        {ssl2_closed, Socket} -> []
    end.

assert_slow_reader_gets_all(Config, Finish) ->
    Data = data(4 * ?MiB),
    {Ours, Peer} = test_pair:connect(Config, #{client_options => [{sndbuf, 65536}],
                                               server_options => [{recbuf, 65536}]}),
    Owner = spawn_link(fun() -> receive go -> ok = ssl2:send(Ours, Data), Finish(Ours) end end),
    ok = ssl2:controlling_process(Ours, Owner),
    Owner ! go,
    same(Data, iolist_to_binary(read_once_by_once(Peer))).

assert_reset_by_killing(Config, [_ | _] = Victims) ->
    [Reading, Sending, Active] = [element(1, test_pair:connect(Config, #{server => ssl})) || _ <- [1, 2, 3]],
    ok = ssl2:setopts(Active, [{active, true}]),
    ok = ssl2:send(Sending, data(32 * ?MiB)),
    Callers = [async(fun() -> ssl2:recv(Reading, 0) end), async(fun() -> ssl2:send(Sending, "more") end)],
    lists:foreach(fun test_wait:blocked/1, Callers),
    [test_os:signal(Victim, "KILL") || Victim <- Victims],
    ?assertEqual([{error, closed}, {error, closed}], lists:map(fun test_wait:await/1, Callers)),
    ?assertEqual({ssl2_closed, Active}, message()),
    ?assertEqual([ok, ok, ok], [ssl2:close(Socket) || Socket <- [Reading, Sending, Active]]),
    {Client, Server} = test_pair:connect(Config),
    test_stream:ping({ssl2, Client}, {ssl2, Server}),
    ?assertEqual([], messages()).
