%% TLS on a socket that is already connected. Each group has another kind of socket under it.
-module(upgrade_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

-define(LOOPBACK, {127, 0, 0, 1}).
-define(WAIT, test_wait:bound()).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [{group, Kind} || {Kind, _, _} <- groups()] ++
        [hello_in_the_port_buffer, queued_plaintext_goes_first, queue_never_drains,
         descriptor_leaves_the_vm, only_the_owner_upgrades, bad_options_leave_the_socket_alone, not_a_socket,
         unix_domain_socket, socket_module, checks_the_address_without_a_name, paused_upgrade,
         cb_info_client_and_server, cb_info_of_gen_tcp, bad_cb_info, cb_info_listener, cb_info_listener_renews,
         cb_info_keeps_tls_options, worker_dies_under_a_carrier, many_upgrades_leave_nothing, opened_by_gen_tcp].

groups() ->
    Cases = [as_client, as_server, options_carry_over, last_bytes_and_close, owner_exit_closes, half_close,
             refusal_reaches_the_peer, silent_peer, back_pressure, no_timeout_with_a_reading_peer,
             hello_in_the_mailbox],
    [{Kind, [], Cases} || Kind <- [port, inet_backend_socket, cb_info, inside_ssl2, inside_ssl]].

init_per_suite(Config) -> test_pair:start(Config).

end_per_suite(_) -> test_pair:stop().

init_per_group(Kind, Config) -> [{kind, Kind} | Config].

end_per_group(_, _) -> ok.

init_per_testcase(_, Config) -> put(earlier, processes()), Config.

end_per_testcase(_, _) -> ok.

%% A client upgrades, verifies an ssl server, and moves megabytes both ways.
as_client(Config) ->
    {Socket, Peer} = upgraded(client, Config, []),
    ?assertEqual({ok, maps:get(der, proplists:get_value(server, Config))}, ssl2:peercert(Socket)),
    transfer(Socket, Peer).

%% The wait for the engine is not the peer's doing.
no_timeout_with_a_reading_peer(Config) ->
    {Socket, Peer} = upgraded(client, Config, [{send_timeout, 0}]),
    ?assertEqual(lists:duplicate(20, ok), [ssl2:send(Socket, "x") || _ <- lists:seq(1, 20)]),
    ?assertEqual({ok, binary:copy(<<"x">>, 20)}, ssl:recv(Peer, 20, ?WAIT)).

%% A server upgrades, and moves megabytes both ways.
as_server(Config) ->
    {Socket, Peer} = upgraded(server, Config, []),
    transfer(Socket, Peer).

%% The socket's options and addresses carry over, given options win, and socket options can still be set.
options_carry_over(Config) ->
    {Socket, Peer} = upgraded(client, Config, [{packet, 2}], [list, {active, once}, {keepalive, true}]),
    ?assertEqual({ssl:peername(Peer), ssl:sockname(Peer)}, {ssl2:sockname(Socket), ssl2:peername(Socket)}),
    ok = ssl:send(Peer, <<2:16, "hi">>),
    ?assertEqual({ssl2, Socket, "hi"}, test_wait:message()),
    ?assertEqual({ok, [{keepalive, true}]}, ssl2:getopts(Socket, [keepalive])),
    ok = ssl2:setopts(Socket, [{keepalive, false}]),
    ?assertEqual({ok, [{keepalive, false}]}, ssl2:getopts(Socket, [keepalive])).

%% What was sent before a close arrives, whichever side closes.
last_bytes_and_close(Config) ->
    Data = rand:bytes(1000000),
    [begin
         {Socket, Peer} = upgraded(client, Config, []),
         #{Sender := From, Receiver := To} = #{ssl2 => Socket, ssl => Peer},
         Closer = test_wait:async(fun() -> [Sender:send(From, Data), Sender:close(From)] end),
         ?assert({ok, Data} =:= Receiver:recv(To, byte_size(Data), ?WAIT)),
         ?assertEqual({error, closed}, Receiver:recv(To, 0, ?WAIT)),
         ?assertEqual([ok, ok], test_wait:await(Closer))
     end || {Sender, Receiver} <- [{ssl2, ssl}, {ssl, ssl2}]].

%% When the owner exits, the connection closes and no process that carried it stays behind.
owner_exit_closes(Config) ->
    {Socket, Peer} = upgraded(client, Config, []),
    Owner = spawn(fun() -> test_wait:message(), ssl2:send(Socket, "bye") end),
    ok = ssl2:controlling_process(Socket, Owner),
    Owner ! go,
    ?assertEqual({ok, <<"bye">>}, ssl:recv(Peer, 3, ?WAIT)),
    ?assertEqual({error, closed}, ssl:recv(Peer, 0, ?WAIT)),
    test_wait:equal([], fun carriers/0).

%% After a shutdown for writing, the other direction still works.
half_close(Config) ->
    {Ours, #{options := TheyNeed} = Theirs} = connected(Config, [{exit_on_close, false}]),
    Server = on_peer(Theirs, fun(Plain) ->
        {ok, Socket} = ssl2:handshake(Plain, [{exit_on_close, false} | TheyNeed ++ identity(Config)], ?WAIT),
        [ssl2:recv(Socket, 3, ?WAIT), ssl2:recv(Socket, 0, ?WAIT), ssl2:send(Socket, "reply"), ssl2:close(Socket)]
    end),
    {ok, Client} = ssl2:connect(maps:get(socket, Ours), maps:get(options, Ours) ++ trust(Config), ?WAIT),
    ok = ssl2:send(Client, "ask"),
    ok = ssl2:shutdown(Client, write),
    ?assertEqual({ok, <<"reply">>}, ssl2:recv(Client, 5, ?WAIT)),
    ?assertEqual([{ok, <<"ask">>}, {error, closed}, ok, ok], test_wait:await(Server)).

%% A client that refuses the server says why, to its caller and to the server.
refusal_reaches_the_peer(Config) ->
    Stranger = test_certs:trust(test_certs:root(test_os:temp_dir(), #{})),
    ?assertMatch({{error, {tls_alert, {unknown_ca, _}}}, {error, {tls_alert, {unknown_ca, _}}}},
                 attempt(client, Config, Stranger, [])),
    test_wait:equal([], fun carriers/0).

%% The timeout holds against a silent peer, which then sees the connection end.
silent_peer(Config) ->
    {#{socket := Socket, options := Options}, #{socket := Theirs, module := Module}} = connected(Config, []),
    ?assertEqual({error, timeout}, ssl2:handshake(Socket, Options ++ identity(Config), 100)),
    ?assertEqual({error, closed}, Module:recv(Theirs, 0, ?WAIT)),
    test_wait:equal([], fun carriers/0).

%% A peer that does not read stops the sender, instead of filling the VM's memory.
back_pressure(Config) ->
    {Socket, _Peer} = upgraded(client, Config, [{send_timeout, 500}]),
    Block = rand:bytes(1000000),
    ?assertMatch({_, [_ | _]}, lists:splitwith(fun(_) -> ssl2:send(Socket, Block) =:= ok end, lists:seq(1, 100))).

%% A ClientHello that the port read along with the last line of plaintext is not lost.
hello_in_the_port_buffer(Config) ->
    {Tcp, Client} = hello_after(<<"STARTTLS\n">>, [{packet, line}], Config),
    {ok, <<"STARTTLS\n">>} = gen_tcp:recv(Tcp, 0, ?WAIT),
    finish_hello(Tcp, [], Client, Config).

%% Nor is one that an active socket has already put in the mailbox.
hello_in_the_mailbox(Config) ->
    {#{socket := Ours, options := Needed}, #{options := TheyNeed} = Theirs} = connected(Config, [list, {active, once}]),
    Client = on_peer(Theirs, fun(Socket) ->
        {ok, Tls} = ssl:connect(Socket, [binary, {active, false} | TheyNeed ++ trust(Config)], ?WAIT),
        ssl:recv(Tls, 2, ?WAIT)
    end),
    self() ! test_wait:message(),
    finish_hello(Ours, Needed, Client, Config).

%% Plaintext that the port has not yet written goes out whole, before the ClientHello.
queued_plaintext_goes_first(Config) ->
    {Tcp, Theirs, Plain} = with_a_queue(),
    Self = self(),
    Server = on_peer(#{module => gen_tcp, socket => Theirs}, fun(Socket) ->
        test_wait:blocked(Self),
        {gen_tcp:recv(Socket, byte_size(Plain), ?WAIT) =:= {ok, Plain}, ssl:handshake(Socket, identity(Config), ?WAIT)}
    end),
    ?assertMatch({ok, _}, ssl2:connect(Tcp, trust(Config), ?WAIT)),
    ?assertMatch({true, {ok, _}}, test_wait:await(Server)).

%% If that queue never drains, the upgrade times out.
queue_never_drains(Config) ->
    {Tcp, _Theirs, _Plain} = with_a_queue(),
    ?assertEqual({error, timeout}, ssl2:connect(Tcp, trust(Config), 100)),
    ?assertEqual(undefined, erlang:port_info(Tcp)).

%% The engine takes the descriptor: no port and no process stays on the connection's path.
descriptor_leaves_the_vm(Config) ->
    {#{socket := Tcp}, Theirs} = connected(Config, []),
    Server = on_peer(Theirs, fun(Socket) -> ssl:handshake(Socket, identity(Config), ?WAIT) end),
    {ok, _} = ssl2:connect(Tcp, trust(Config)),
    {ok, _} = test_wait:await(Server),
    ?assertEqual(undefined, erlang:port_info(Tcp)),
    test_wait:equal([], fun carriers/0),
    ?assertEqual([], test_wait:messages()).

%% Another process cannot take the socket from its owner, or change it by trying.
only_the_owner_upgrades(Config) ->
    [begin
         {#{socket := Tcp}, #{socket := Theirs}} = connected(Kind, Config, [list, {packet, line}, {active, true}]),
         ?assertEqual({error, not_owner}, test_wait:await(test_wait:async(fun() -> ssl2:connect(Tcp, [], ?WAIT) end))),
         ok = gen_tcp:send(Theirs, "plain\ntext"),
         ?assertEqual({tcp, Tcp, "plain\n"}, test_wait:message())
     end || Kind <- [port, inet_backend_socket]].

%% An option error comes before anything is done to the socket.
bad_options_leave_the_socket_alone(Config) ->
    {#{socket := Tcp}, _} = Pair = connected(Config, []),
    [?assertEqual({error, {options, Bad}}, ssl2:connect(Tcp, [Bad], ?WAIT)) || Bad <- [{depth, deep}, {packet, 3}]],
    still_plain(Pair).

%% What is not a connected socket gets an error.
not_a_socket(Config) ->
    {ok, Listener} = gen_tcp:listen(0, [{ip, ?LOOPBACK}]),
    ?assertEqual({error, enotconn}, ssl2:connect(Listener, trust(Config), ?WAIT)),
    ?assertEqual({error, enotsock}, ssl2:connect(nonsense, trust(Config), ?WAIT)).

%% A Unix domain socket upgrades too.
unix_domain_socket(Config) ->
    Address = {local, filename:join(test_os:temp_dir(), "tls")},
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ifaddr, Address}]),
    {ok, Ours} = gen_tcp:connect(Address, 0, [binary, {active, false}]),
    {ok, Theirs} = gen_tcp:accept(Listener),
    ping(Ours, #{module => gen_tcp, socket => Theirs}, Config).

%% So does a socket of the `socket' module.
socket_module(Config) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, ?LOOPBACK}]),
    {ok, Ours} = socket:open(inet, stream),
    ok = socket:connect(Ours, #{family => inet, addr => ?LOOPBACK, port => test_pair:port(inet, Listener)}),
    {ok, Theirs} = gen_tcp:accept(Listener),
    ping(Ours, #{module => gen_tcp, socket => Theirs}, Config).

%% With no name to check, a verifying client checks the peer's address.
checks_the_address_without_a_name(Config) ->
    Root = proplists:get_value(root, Config),
    [begin
         {#{socket := Tcp}, Theirs} = connected(Config, []),
         Identity = test_certs:identity(test_certs:leaf(Root, #{names => [Name]})),
         on_peer(Theirs, fun(Socket) -> ssl:handshake(Socket, [{log_level, none} | Identity], ?WAIT) end),
         ?assertMatch({Outcome, _}, ssl2:connect(Tcp, test_certs:trust(Root), ?WAIT))
     end || {Name, Outcome} <- [{?LOOPBACK, ok}, {"localhost", error}]].

%% An upgrade can pause after the ClientHello.
paused_upgrade(Config) ->
    {#{socket := Tcp}, Theirs} = connected(Config, []),
    Client = on_peer(Theirs, fun(Socket) -> ssl:connect(Socket, trust(Config), ?WAIT) end),
    {ok, Paused, #{sni := "localhost"}} = ssl2_compat:handshake(Tcp, [{handshake, hello} | identity(Config)], ?WAIT),
    ?assertEqual({ok, Paused}, ssl2_compat:handshake_continue(Paused, [], ?WAIT)),
    ?assertMatch({ok, _}, test_wait:await(Client)).

%% connect/4 and listen/2 open their sockets through cb_info's module, which gets the options that TLS does not know.
cb_info_client_and_server(Config) ->
    Options = [test_transport:cb_info(), {wrapped, true}, {packet, 1}],
    {Client, Server} = test_pair:connect(Config, #{client => ssl2_compat, client_options => Options ++ trust(Config),
                                                   server => ssl2_compat, server_options => Options}),
    ?assertMatch([_ | _], carriers()),
    ?assertEqual(ssl2_compat:sockname(Client), ssl2_compat:peername(Server)),
    ok = ssl2_compat:setopts(Server, [{active, true}]),
    ok = ssl2_compat:send(Client, "hi"),
    ok = ssl2_compat:close(Client),
    ?assertEqual([{ssl, Server, <<"hi">>}, {ssl_closed, Server}], [test_wait:message(), test_wait:message()]),
    test_wait:equal([], fun carriers/0).

%% A cb_info that names gen_tcp changes nothing: the engine has the socket.
cb_info_of_gen_tcp(Config) ->
    Options = [{cb_info, {gen_tcp, tcp, tcp_closed, tcp_error, tcp_passive}}],
    test_pair:connect(Config, #{client => ssl2_compat, client_options => Options,
                                server => ssl2_compat, server_options => Options}),
    test_wait:equal([], fun carriers/0).

%% A cb_info of the wrong shape is an option error.
bad_cb_info(Config) ->
    Bad = {cb_info, gen_tcp},
    ?assertEqual({error, {options, Bad}}, ssl2_compat:listen(0, [Bad | identity(Config)])),
    ?assertEqual({error, {options, Bad}}, ssl2_compat:connect(?LOOPBACK, 1, [Bad | trust(Config)])).

%% A cb_info listener has options, a new owner, and an end.
cb_info_listener(Config) ->
    Options = [test_transport:cb_info(), {wrapped, true}],
    {Listener, _} = test_pair:listen(Config, #{server => ssl2_compat, server_options => Options}),
    ok = ssl2_compat:setopts(Listener, [{packet, 4}, {keepalive, true}]),
    ?assertEqual({ok, [{packet, 4}, {keepalive, true}]}, ssl2_compat:getopts(Listener, [packet, keepalive])),
    ?assertEqual({error, timeout}, ssl2_compat:transport_accept(Listener, 0)),
    ?assertEqual({error, enotconn}, ssl2_compat:peername(Listener)),
    Owner = spawn(fun test_wait:message/0),
    ok = ssl2_compat:controlling_process(Listener, Owner),
    Acceptor = test_wait:async(fun() -> ssl2_compat:transport_accept(Listener, ?WAIT) end),
    test_wait:blocked(Acceptor),
    test_wait:kill(Owner),
    ?assertEqual({error, closed}, test_wait:await(Acceptor)),
    test_wait:equal({error, closed}, fun() -> ssl2_compat:getopts(Listener, [packet]) end).

%% It also takes up a certificate that was renewed on disk.
cb_info_listener_renews(Config) ->
    [Old, New] = [test_certs:leaf(proplists:get_value(root, Config), #{}) || _ <- [1, 2]],
    Served = test_tls:serve(Config, #{server => ssl2_compat, cert => Old,
                                      server_options => [test_transport:cb_info(), {wrapped, true}]}),
    Presented = fun() ->
        Server = test_wait:async(fun() -> test_pair:accept(ssl2_compat, maps:get(listener, Served)) end),
        {ok, Client} = test_pair:dial(maps:get(port, Served), #{}),
        Certificate = ssl2:peercert(Client),
        {ok, _} = test_wait:await(Server),
        Certificate
    end,
    ?assertEqual({ok, maps:get(der, Old)}, Presented()),
    [{ok, _} = file:copy(maps:get(File, New), maps:get(File, Old)) || File <- [certfile, keyfile]],
    %% The files are read at most once a second. The first connection after that waits up to 2 s for their check.
    timer:sleep(1001),
    {Microseconds, Next} = timer:tc(Presented),
    ?assert(Next =:= {ok, maps:get(der, New)} orelse Microseconds >= 2000000),
    test_wait:equal({ok, maps:get(der, New)}, Presented).

%% A TLS option that is refused is not passed on to a transport, which might ignore it.
cb_info_keeps_tls_options(Config) ->
    Options = [test_transport:cb_info(), {wrapped, true} | trust(Config)],
    [?assertEqual({error, {options, Bad}}, ssl2_compat:connect(?LOOPBACK, 1, [Bad | Options]))
     || Bad <- [{stapling, staple}, {depth, deep}, {crl_check, true}]].

%% With an address or an option that only gen_tcp knows, it opens the socket, and the engine still gets the descriptor.
opened_by_gen_tcp(Config) ->
    Local = {local, filename:join(test_os:temp_dir(), "tls")},
    [begin
         {ok, Listener} = ssl2_compat:listen(0, [{active, false}, {ifaddr, Address} | Options ++ identity(Config)]),
         Server = test_wait:async(fun() ->
             {ok, Socket} = test_pair:accept(ssl2_compat, Listener),
             ssl2_compat:send(Socket, "hi")
         end),
         Port = case ssl2_compat:sockname(Listener) of {ok, {local, _}} -> 0; {ok, {_, Number}} -> Number end,
         {ok, Client} = ssl2_compat:connect(Address, Port, Options ++ trust(Config), ?WAIT),
         ?assertEqual({ssl, Client, "hi"}, test_wait:message()),
         ?assertEqual([], carriers()),
         ok = test_wait:await(Server),
         ?assertEqual({ssl_closed, Client}, test_wait:message())
     end || {Address, Options} <- [{Local, []}, {?LOOPBACK, [{priority, 1}, {tcp_module, inet_tcp}]}]].

%% When the engine dies under a carried connection, both ends see it closed and the carrier ends.
worker_dies_under_a_carrier(Config) ->
    {Socket, Peer} = upgraded(client, [{kind, cb_info} | Config], [{active, true}]),
    [test_os:signal(Worker, "KILL") || Worker <- test_engine:workers(embedded)],
    ?assertEqual({ssl2_closed, Socket}, test_wait:message()),
    ?assertEqual({error, closed}, ssl:recv(Peer, 0, ?WAIT)),
    test_wait:equal([], fun carriers/0),
    ok = application:stop(ssl2),
    ok = application:start(ssl2).

%% Upgrades that succeed, and those that time out, leave no descriptor in the VM and no connection in the engine.
many_upgrades_leave_nothing(Config) ->
    Held = fun() -> {test_proc:descriptors(test_proc:self()), maps:get(connections, ssl2:stats())} end,
    {Descriptors, Connections} = Held(),
    test_wait:await(test_wait:async(fun() ->
        [begin
             upgraded(server, [{kind, Kind} | Config], []),
             {#{socket := Ours, options := Needed}, _} = connected(Kind, Config, []),
             {error, timeout} = ssl2:connect(Ours, Needed ++ trust(Config), Timeout)
         end || Kind <- [port, cb_info], Timeout <- lists:seq(0, 9)]
    end)),
    test_wait:until(fun() -> {Now, Open} = Held(), Now =< Descriptors andalso Open =< Connections end).

identity(Config) -> test_certs:identity(proplists:get_value(server, Config)).

trust(Config) -> [{server_name_indication, "localhost"} | test_certs:trust(proplists:get_value(root, Config))].

%% Those of this case. An earlier one may still be waiting for a peer that does not read.
carriers() ->
    [Pid || Pid <- processes() -- get(earlier), {ssl2_carrier, _, _} <- [proc_lib:translate_initial_call(Pid)]].

%% Our end and the peer's, each with its module and the options that an upgrade of it needs.
connected(Config, Options) ->
    connected(proplists:get_value(kind, Config, port), Config, Options).

connected(port, _Config, Options) ->
    tcp_pair([], Options);
connected(inet_backend_socket, _Config, Options) ->
    tcp_pair([{inet_backend, socket}], Options);
connected(cb_info, _Config, Options) ->
    {#{socket := Tcp}, Theirs} = tcp_pair([], Options),
    {#{socket => test_transport:wrap(Tcp), options => [test_transport:cb_info()]}, Theirs};
connected(Kind, Config, Options) ->
    CbInfo = {cb_info, {ssl, ssl, ssl_closed, ssl_error, ssl_passive}},
    {Module, Needed} = maps:get(Kind, #{inside_ssl2 => {ssl2, []}, inside_ssl => {ssl, [CbInfo]}}),
    {Ours, Theirs} = test_pair:connect(Config, #{client => Module, client_options => Options, server => ssl}),
    %% OTP's server does not upgrade a socket that it knows for one of its own.
    Wrapped = #{module => test_transport, socket => test_transport:wrap(Theirs), options => [test_transport:cb_info()]},
    {#{socket => Ours, options => Needed}, Wrapped}.

tcp_pair(Backend, Options) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, ?LOOPBACK}]),
    Port = test_pair:port(inet, Listener),
    {ok, Ours} = gen_tcp:connect(?LOOPBACK, Port, Backend ++ [binary, {active, false} | Options]),
    {ok, Theirs} = gen_tcp:accept(Listener),
    ok = gen_tcp:close(Listener),
    {#{socket => Ours, options => []}, #{module => gen_tcp, socket => Theirs, options => []}}.

%% Runs Fun in a process that owns the peer's socket.
on_peer(#{module := Module, socket := Socket}, Fun) ->
    Pid = test_wait:async(fun() -> receive owner -> Fun(Socket) end end),
    ok = Module:controlling_process(Socket, Pid),
    Pid ! owner,
    Pid.

upgraded(Role, Config, Options) -> upgraded(Role, Config, Options, []).
upgraded(Role, Config, Options, SocketOptions) ->
    {{ok, Socket}, {ok, Peer}} = attempt(Role, Config, Options, SocketOptions),
    {Socket, Peer}.

attempt(Role, Config, Options, SocketOptions) ->
    {#{socket := Ours, options := Needed}, #{options := TheyNeed} = Theirs} = connected(Config, SocketOptions),
    Sides = [{connect, trust(Config)}, {handshake, identity(Config)}],
    [{Open, Own}, {TheyOpen, TheirOwn}] = case Role of client -> Sides; server -> lists:reverse(Sides) end,
    Self = self(),
    Peer = on_peer(Theirs, fun(Socket) ->
        Result = ssl:TheyOpen(Socket, [binary, {active, false}, {log_level, none} | TheyNeed ++ TheirOwn], ?WAIT),
        [ssl:controlling_process(Opened, Self) || {ok, Opened} <- [Result]],
        Result
    end),
    {ssl2:Open(Ours, Needed ++ Own ++ Options, ?WAIT), test_wait:await(Peer)}.

transfer(Socket, Peer) ->
    Data = rand:bytes(4000000),
    Senders = [test_wait:async(fun() -> Module:send(From, Data) end)
               || {Module, From} <- [{ssl2, Socket}, {ssl, Peer}]],
    [?assert({ok, Data} =:= Module:recv(To, byte_size(Data), ?WAIT)) || {Module, To} <- [{ssl2, Socket}, {ssl, Peer}]],
    ?assertEqual([ok, ok], lists:map(fun test_wait:await/1, Senders)).

ping(Ours, Theirs, Config) ->
    Server = on_peer(Theirs, fun(Plain) ->
        {ok, Socket} = ssl2:handshake(Plain, identity(Config), ?WAIT),
        ssl2:recv(Socket, 4, ?WAIT)
    end),
    {ok, Client} = ssl2:connect(Ours, [{active, false} | trust(Config)], ?WAIT),
    ok = ssl2:send(Client, "ping"),
    ?assertEqual({ok, <<"ping">>}, test_wait:await(Server)).

still_plain({#{socket := Ours}, #{socket := Theirs}}) ->
    ok = gen_tcp:send(Theirs, "plain"),
    ?assertEqual({ok, <<"plain">>}, gen_tcp:recv(Ours, 5, ?WAIT)).

with_a_queue() ->
    {#{socket := Tcp}, #{socket := Theirs}} = tcp_pair([], [{sndbuf, 4096}, {high_watermark, 1 bsl 30}]),
    Plain = rand:bytes(8000000),
    ok = gen_tcp:send(Tcp, Plain),
    ?assertMatch({ok, [{send_pend, Pending}]} when Pending > 0, inet:getstat(Tcp, [send_pend])),
    {Tcp, Theirs, Plain}.

%% A client whose ClientHello shares one segment with the plaintext before it. A relay joins the two.
hello_after(Plain, Options, Config) ->
    {#{socket := Tcp}, #{socket := Far}} = tcp_pair([], Options),
    {#{socket := Near}, Theirs} = tcp_pair([], []),
    Client = on_peer(Theirs, fun(Socket) ->
        {ok, Tls} = ssl:connect(Socket, trust(Config), ?WAIT),
        ssl:recv(Tls, 2, ?WAIT)
    end),
    {ok, Hello} = gen_tcp:recv(Near, 0, ?WAIT),
    ok = gen_tcp:send(Far, [Plain, Hello]),
    [spawn_link(fun() -> copy(From, To) end) || {From, To} <- [{Near, Far}, {Far, Near}]],
    {Tcp, Client}.

copy(From, To) ->
    case gen_tcp:recv(From, 0) of
        {ok, Data} -> gen_tcp:send(To, Data), copy(From, To);
        {error, _} -> ok
    end.

finish_hello(Ours, Needed, Client, Config) ->
    {ok, Socket} = ssl2:handshake(Ours, [{packet, raw}, {active, false} | Needed ++ identity(Config)], ?WAIT),
    ok = ssl2:send(Socket, "hi"),
    ?assertEqual({ok, <<"hi">>}, test_wait:await(Client)),
    ?assertEqual([], test_wait:messages()).
