%% The end of the application and of the VM, and the limits on peers that take nothing. slow_ending_SUITE has the
%% endings that take a minute.
-module(exit_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1]).

suite() -> [{timetrap, {minutes, 3}}].

all() -> [stop_leaks_nothing, {group, all}].

groups() ->
    [{all, [parallel],
      [unread_bytes_after_stop, unread_bytes_after_detachment, close_stall_limit, carried_close_stall_limit,
       stalled_peer_holds_an_exit_briefly, halt_without_flush, halt_with_both_ends, halt_before_close_is_sent,
       stalled_transport_holds_a_stop_briefly, inner_connection_closes_first,
       service_signals, engine_ends_with_its_vm]}].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

%% Connections with a full ring of `x' are closed by the application's stop. As soon as one is, idle connections send
%% `y', for which they need storage. No peer of the first kind sees a `y'. One scheduler makes the two take turns.
stop_leaks_nothing(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{server => ssl, server_options => [{recbuf, 16384}, {backlog, 64}]}),
    Vm = test_vm:start(#{env => [{workers, 1}, {exit_stall_seconds, 1}], args => ["+S", "1"]}),
    Dial = fun() -> {ok, Socket} = test_pair:dial(Port, #{client_options => [{sndbuf, 16384}]}), Socket end,
    Sender = test_vm:spawn(Vm, fun() ->
        {Full, Idle} = lists:split(50, [Dial() || _ <- lists:seq(1, 350)]),
        [ok = ssl2:send(Socket, binary:copy(<<"x">>, 700000)) || Socket <- Full],
        Other = binary:copy(<<"y">>, 250000),
        Stopper = async(fun() -> application:stop(ssl2) end),
        await_any_closed(Full),
        [ssl2:send(Socket, Other) || Socket <- Idle],
        ok = await(Stopper)
    end),
    Peers = [element(2, test_pair:accept(ssl, Listener)) || _ <- lists:seq(1, 350)],
    ok = test_vm:call(Vm, test_wait, down, [Sender]),
    Received = [element(1, test_stream:drain(ssl, Peer)) || Peer <- lists:sublist(Peers, 50)],
    ?assertEqual([], [byte_size(Bytes) || Bytes <- Received, Bytes /= binary:copy(<<"x">>, byte_size(Bytes))]),
    ?assert(lists:min(lists:map(fun byte_size/1, Received)) > 0),
    test_vm:stop(Vm).

unread_bytes_after_stop(Config) ->
    assert_unread_bytes_stay(Config, fun() -> ok = application:stop(ssl2) end).

%% The engine detaches the VM, whose dispatcher does not hear of it.
unread_bytes_after_detachment(Config) ->
    assert_unread_bytes_stay(Config, fun() ->
        [ok = sys:suspend(Process) || Process <- [ssl2_sup | ssl2_group:members(ssl2_channel_sup)]],
        exit(whereis(ssl2_engine), kill)
    end).

%% A closed connection counts against the quota until the operator's limit resets it.
close_stall_limit(Config) ->
    Rule = test_host:own_rule("connections = 1"),
    Engine = test_host:start(["workers = 1\n", Rule]),
    Vm = test_sender:vm(#{env => [{engine, map_get(socket, Engine)}]}),
    {Sink, Port} = stalled(Vm, Config, #{then => []}),
    test_wait:equal([<<"closing">>], fun() -> test_host:query(Engine, "connections", ".[].state") end),
    ?assertMatch({error, {quota, {connections, _}}}, test_vm:call(Vm, test_pair, dial, [Port, #{}])),
    {0, _} = test_host:reload(Engine, ["workers = 1\nclose_stall_seconds = 1\n", Rule]),
    test_host:await_metric(Engine, "ssl2_connections", 0),
    test_sink:resume(Sink),
    ?assertMatch({_, reset}, test_sink:result(Sink)).

%% The VM's setting does the same for an embedded engine, and for a transport in the VM.
carried_close_stall_limit(Config) ->
    Vm = test_sender:vm(#{env => [{close_stall_seconds, 1}]}),
    Sinks = [element(1, stalled(Vm, Config, #{over => Over, then => []})) || Over <- [engine, cb_info]],
    Open = fun() -> {map_get(connections, ssl2:stats()), [Port || Port <- erlang:ports(), is_tcp(Port)]} end,
    test_wait:equal({0, []}, fun() -> test_vm:call(Vm, Open) end),
    lists:foreach(fun test_sink:resume/1, Sinks),
    ?assertMatch([{_, reset}, {_, reset}], lists:map(fun test_sink:result/1, Sinks)).

stalled_peer_holds_an_exit_briefly(Config) ->
    [begin
         Vm = test_sender:vm(#{env => [{exit_stall_seconds, 1}]}),
         stalled(Vm, Config, #{then => Steps}),
         test_sender:await_exit(Vm)
     end || Steps <- [[halt], [init_stop], [stop, halt]]].

%% The transport's port has a queue, with which it would hold the VM for ever.
stalled_transport_holds_a_stop_briefly(Config) ->
    Vm = test_sender:vm(#{env => [{exit_stall_seconds, 1}]}),
    stalled(Vm, Config, #{over => cb_info, then => [init_stop]}),
    test_sender:await_exit(Vm).

%% TLS inside TLS has accepted a message that its transport has yet to take when the application stops.
inner_connection_closes_first(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{server => ssl, server_options => [{recbuf, 16384}]}),
    Vm = test_sender:vm(#{}),
    Sending = async(fun() ->
        test_vm:call(Vm, fun() ->
            {ok, Outer} = test_pair:dial(Port, #{client_options => [{sndbuf, 16384}]}),
            {ok, Inner} = ssl2:connect(Outer, [{verify, verify_none}]),
            Accepted = test_stream:fill(Inner),
            Stopper = spawn(application, stop, [ssl2]),
            ok = ssl2:controlling_process(Inner, Stopper),
            await_any_closed([Inner]),
            {byte_size(Accepted), erlang:md5(Accepted)}
        end)
    end),
    {ok, Outer} = test_pair:accept(ssl, Listener),
    Options = [binary, {active, false}, test_transport:cb_info() | test_certs:identity(?config(server, Config))],
    {ok, Inner} = ssl:handshake(test_transport:wrap(Outer), Options, test_wait:bound()),
    ok = ssl:setopts(Outer, [{active, false}]),
    Sent = await(Sending),
    ok = ssl:setopts(Outer, [{active, true}]),
    {Received, closed} = test_stream:drain(ssl, Inner),
    ?assertEqual(Sent, {byte_size(Received), erlang:md5(Received)}).

%% Neither a peer that is stalled nor one that would take minutes is waited for.
halt_without_flush(Config) ->
    [begin
         {_, Port} = test_sink:start(Config, Pace),
         Vm = test_sender:vm(#{env => [{exit_stall_seconds, 900}]}),
         test_sender:send(Vm, #{port => Port, size => 20 * ?MiB, then => [halt_now], options => [{sndbuf, 16384}]}),
         test_sender:await_exit(Vm)
     end || Pace <- [#{pause => infinity}, #{rate => 100000}]].

%% A VM that halts reads no more, so it must not wait for itself.
halt_with_both_ends(Config) ->
    Vm = test_sender:vm(#{env => [{exit_stall_seconds, 900}]}),
    test_vm:spawn(Vm, fun() ->
        [ok = ssl2:send(Socket, test_stream:data(20 * ?MiB)) || Socket <- tuple_to_list(test_pair:connect(Config))],
        halt()
    end),
    test_sender:await_exit(Vm).

%% The peer gets close_notify even though the dispatcher never told the engine of the close.
halt_before_close_is_sent(Config) ->
    {Sink, Port} = test_sink:start(Config, #{}),
    test_vm:spawn(test_sender:vm(#{}), fun() ->
        {ok, Socket} = test_pair:dial(Port, #{}),
        ok = ssl2:send(Socket, test_sender:data(1000)),
        [ok = sys:suspend(Dispatcher) || Dispatcher <- ssl2_group:members(ssl2_channel_sup)],
        ok = ssl2:close(Socket),
        halt(0, [{flush, false}])
    end),
    ?assertEqual({1000, close_notify}, test_sink:result(Sink)).

%% A service manager signals every process, and the VM, which handles it, goes on serving.
service_signals(Config) ->
    Vm = test_vm:start(),
    test_vm:call(Vm, fun() ->
        ok = os:set_signal(sigterm, ignore),
        {Listener, Port} = test_pair:listen(Config, #{}),
        {Client, Server} = test_pair:connect(Config),
        Engine = test_engine:pids(embedded),
        [test_os:signal(Pid, "TERM") || Pid <- [test_proc:self() | test_proc:descendants(test_proc:self())]],
        [test_os:signal(Pid, Signal) || Signal <- ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"], Pid <- Engine],
        Acceptor = async(fun() -> test_pair:accept(ssl2, Listener) end),
        ?assertMatch({{ok, _}, {ok, _}}, {test_pair:dial(Port, #{}), await(Acceptor)}),
        test_stream:ping({ssl2, Client}, {ssl2, Server}),
        ?assertEqual(Engine, test_engine:pids(embedded))
    end),
    test_vm:stop(Vm).

%% A stalled peer does not keep the engine of a killed VM alive, and still gets what the kernel held.
engine_ends_with_its_vm(Config) ->
    Vm = test_sender:vm(#{}),
    {Sink, _} = stalled(Vm, Config, #{then => [wait], options => [{sndbuf, 200000}]}),
    Engine = test_engine:pids({embedded, test_vm:os_pid(Vm)}),
    test_wait:until(fun() -> map_get(bytes_sent, test_vm:call(Vm, ssl2, stats, [])) > 400000 end),
    test_vm:kill(Vm),
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Engine) end),
    test_sink:resume(Sink),
    ?assertMatch({Size, eof} when Size > 200000, test_sink:result(Sink)).

stalled(Vm, Config, Plan) ->
    {Sink, Port} = test_sink:start(Config, #{pause => infinity}),
    test_sender:send(Vm, Plan#{port => Port, size => 8 * ?MiB}),
    test_sink:await_data(Sink),
    {Sink, Port}.

is_tcp(Port) -> erlang:port_info(Port, name) == {name, "tcp_inet"}.

%% A stalled connection keeps the channel alive in the engine, which frees idle storage within three seconds.
assert_unread_bytes_stay(Config, End) ->
    #{socket := Path} = test_engine:start(#{args => ["--workers", "1"]}),
    Vm = test_sender:vm(#{env => [{engine, Path}, {exit_stall_seconds, 0}]}),
    stalled(Vm, Config, #{then => [wait]}),
    test_vm:call(Vm, fun() ->
        {ok, _} = application:ensure_all_started(ssl),
        {Ours, Peer} = test_pair:connect(Config, #{server => ssl}),
        Data = test_stream:data(4000),
        ok = ssl:send(Peer, Data),
        test_wait:equal(4000, fun() -> map_get(bytes_received, ssl2:stats()) end),
        End(),
        timer:sleep(4000),
        ?assertEqual({ok, Data}, ssl2:recv(Ours, 4000, 0))
    end).

await_any_closed(Sockets) ->
    lists:any(fun(Socket) -> ssl2:sockname(Socket) == {error, closed} end, Sockets) orelse await_any_closed(Sockets).
