%% ranch_ssl2 under real Ranch 2.x with OTP's ssl as the client, and the callbacks that only Ranch 1.x uses.
-module(ranch_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0, message/0]).
-import(test_stream, [recv/3]).

-define(V1, <<"PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n">>).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [every_callback, echo, defaults, listen_errors, suspend_and_resume, several_listen_sockets, bad_clients,
     as_a_client, sendfile, proxy_header_with_the_hello, proxy_header_in_pieces, proxy_header_timeout,
     bad_proxy_headers, no_proxy_header_and_the_owner_dies, paused_handshake, cancelled_handshake, handshake_options,
     starttls, engine_killed, version_1_listen_and_accept_ack, version_1_messages].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ranch),
    test_pair:start(Config).

end_per_suite(_) -> test_pair:stop().

init_per_testcase(_, Config) -> Config.
end_per_testcase(_, _) -> ranch:stop_listener(?MODULE), ok.

%% Every callback of this Ranch's transport behaviour is exported.
every_callback(_) ->
    ?assertEqual([], ranch_transport:behaviour_info(callbacks) -- ranch_ssl2:module_info(exports)),
    ?assert(ranch_ssl2:secure()).

%% Many clients are echoed at once, and their connection processes end when they close.
echo(Config) ->
    Port = start(Config, [], []),
    Data = test_stream:data(300000),
    Clients = [async(fun() -> ssl:close(assert_echoes(dial(Port), Data)) end) || _ <- lists:seq(1, 20)],
    lists:foreach(fun test_wait:await/1, Clients),
    test_wait:equal([], fun() -> ranch:procs(?MODULE, connections) end).

%% A protocol's socket has ranch_ssl's defaults, which options override, but is always passive, raw and binary.
defaults(Config) ->
    Port = start(Config, [{send_timeout, 1234}, {active, true}, {packet, 4}, list], reporting(fun(Name) ->
        {ok, Socket} = ranch:handshake(Name),
        {ok, Options} = ranch_ssl2:getopts(Socket, [active, mode, nodelay, send_timeout, send_timeout_close]),
        {lists:sort(Options), ranch_ssl2:recv(Socket, 0, bound())}
    end)),
    ok = ssl:send(dial(Port), "abc"),
    ?assertEqual({[{active, false}, {mode, binary}, {nodelay, true}, {send_timeout, 1234}, {send_timeout_close, true}],
                  {ok, <<"abc">>}}, message()).

%% A port in use, a missing file and a missing certificate each stop the listener from starting.
listen_errors(Config) ->
    %% Ranch forgets a failed listener's options only a moment later, so each has a name of its own.
    Start = fun(Options) ->
        ranch:start_listener(make_ref(), ranch_ssl2, [{ip, ?LOOPBACK} | Options], echo_protocol, [])
    end,
    ?assertEqual({error, eaddrinuse}, Start([{port, start(Config, [], [])} | identity(Config)])),
    ?assertNotEqual(nomatch, string:find(io_lib:format("~0p", [{error, _} = Start([{certfile, "no.pem"}])]), "no.pem")),
    ?assertEqual({error, no_cert}, Start([])).

%% A suspended listener frees its port and keeps its connections, and takes new ones once resumed.
suspend_and_resume(Config) ->
    Ip = {127, 0, 0, 79},
    Port = start(Config, [{ip, Ip}], []),
    {ok, Old} = test_pair:dial(Port, #{client => ssl, ip => Ip}),
    ok = ranch:set_transport_options(?MODULE, [{ip, Ip}, {port, Port} | identity(Config)]),
    [begin
         ok = ranch:suspend_listener(?MODULE),
         assert_echoes(Old, <<"old">>),
         ok = ranch:resume_listener(?MODULE),
         ok = ranch:suspend_listener(?MODULE),
         ok = ranch:resume_listener(?MODULE),
         {ok, New} = test_pair:dial(Port, #{client => ssl, ip => Ip}),
         assert_echoes(New, <<"new">>)
     end || _ <- lists:seq(1, 10)],
    ok = ranch:suspend_listener(?MODULE),
    test_wait:equal({error, econnrefused}, fun() -> gen_tcp:connect(Ip, Port, []) end).

%% num_listen_sockets works with SO_REUSEPORT given as Ranch's manual gives it.
several_listen_sockets(Config) ->
    Options = [{ip, ?LOOPBACK}, {raw, 1, 15, <<1:32/native>>} | identity(Config)],
    {ok, _} = ranch:start_listener(?MODULE, ranch_ssl2, #{num_listen_sockets => 3, socket_opts => Options},
                                   echo_protocol, []),
    [assert_echoes(dial(ranch:get_port(?MODULE)), <<"abc">>) || _ <- lists:seq(1, 12)].

%% A client that sends plaintext or leaves ends its connection process normally, so Ranch logs nothing.
bad_clients(Config) ->
    Port = start(Config, [], reporting(fun(Name) -> catch ranch:handshake(Name) end)),
    [begin
         ok = Misbehave(test_tcp:dial(Port)),
         ?assertEqual({'EXIT', normal}, message())
     end || Misbehave <- [fun(Tcp) -> gen_tcp:send(Tcp, "GET / HTTP/1.1\r\n\r\n") end, fun gen_tcp:close/1]].

%% The transport also connects, and its socket calls reach the connection.
as_a_client(Config) ->
    Port = start(Config, [], []),
    {ok, Socket} = ranch_ssl2:connect("localhost", Port, test_certs:trust(?config(root, Config))),
    ok = ranch_ssl2:send(Socket, "abc"),
    ?assertEqual({ok, <<"abc">>}, recv(ranch_ssl2, Socket, 3)),
    ?assertEqual({ok, {?LOOPBACK, Port}}, ranch_ssl2:peername(Socket)),
    ?assertMatch({ok, [{send_oct, Sent}]} when Sent >= 3, ranch_ssl2:getstat(Socket, [send_oct])),
    ?assertMatch({ok, [_, _ | _]}, ranch_ssl2:getstat(Socket)),
    ok = ranch_ssl2:shutdown(Socket, write),
    ?assertEqual({error, closed}, recv(ranch_ssl2, Socket, 0)).

%% sendfile sends a whole file or a range, by name or from an open file, whose position it keeps.
sendfile(Config) ->
    Size = 3 * ?MiB + 5,
    Data = test_stream:data(Size),
    Name = test_certs:write(?config(priv_dir, Config), Data),
    {ok, File} = file:open(Name, [read, raw, binary]),
    {ok, 7} = file:position(File, 7),
    {Peer, Socket} = test_pair:connect(Config, #{client => ssl}),
    [begin
         Reader = async(fun() -> recv(ssl, Peer, Length) end),
         ?assertEqual({ok, Length}, apply(ranch_ssl2, sendfile, [Socket | Args])),
         test_stream:same(binary:part(Data, From, Length), element(2, await(Reader)))
     end || {Args, From, Length} <- [{[Name], 0, Size}, {[Name, 10, 0], 10, Size - 10}, {[File, 100, 50], 100, 50},
                                     {[File, Size - 3, 99], Size - 3, 3}, {[Name, 1, 999, [{chunk_size, 7}]], 1, 999}]],
    ?assertEqual({ok, 7}, file:position(File, cur)),
    ?assertEqual({error, enoent}, ranch_ssl2:sendfile(Socket, Name ++ ".missing")),
    ok = ssl2:close(Socket),
    ?assertEqual({error, closed}, ranch_ssl2:sendfile(Socket, Name)).

%% A header of either version that shares one segment with the ClientHello is parsed, and the handshake follows.
proxy_header_with_the_hello(Config) ->
    Test = self(),
    Port = start(Config, [], fun(Name) ->
        Test ! {connection, self()},
        receive both_sent -> Test ! ranch:recv_proxy_header(Name, bound()) end,
        handshake_and_echo(Name)
    end),
    [begin
         Tcp = test_tcp:dial(Port),
         ok = gen_tcp:send(Tcp, Header),
         {connection, Connection} = message(),
         %% The server reads only when both are in its socket's buffer.
         async(fun() ->
             test_wait:until(fun() -> {ok, [{_, Count}]} = inet:getstat(Tcp, [send_cnt]), Count >= 2 end),
             Connection ! both_sent
         end),
         {ok, Client} = test_tcp:handshake(Tcp),
         ?assertMatch({ok, #{src_address := {192, 0, 2, 1}, dest_port := 2222}}, message()),
         assert_echoes(Client, <<"abc">>)
     end || Header <- [?V1, version_2(10), version_2(60000)]].

%% A header that comes a byte at a time is put together.
proxy_header_in_pieces(Config) ->
    [begin
         {Tcp, Socket} = accepted(Config),
         Reader = async(fun() -> ranch_ssl2:recv_proxy_header(Socket, bound()) end),
         [begin timer:sleep(1), ok = gen_tcp:send(Tcp, [Byte]) end || <<Byte>> <= Header],
         ?assertMatch({ok, #{src_port := 1111}}, await(Reader)),
         Handshake = async(fun() -> ranch_ssl2:handshake(Socket, bound()) end),
         {ok, Client} = test_tcp:handshake(Tcp),
         ?assertEqual({ok, Socket}, await(Handshake)),
         test_stream:ping({ssl, Client}, {ssl2, Socket})
     end || Header <- [?V1, version_2(3)]].

%% A header that is not complete in time closes the connection.
proxy_header_timeout(Config) ->
    {Tcp, Socket} = accepted(Config),
    ok = gen_tcp:send(Tcp, "PROXY TCP4"),
    ?assertEqual({error, timeout}, ranch_ssl2:recv_proxy_header(Socket, 50)),
    ?assertEqual({<<>>, closed}, test_stream:drain(gen_tcp, Tcp)).

%% A missing, malformed or overlong header is refused without waiting for more, and one cut short is `closed'.
bad_proxy_headers(Config) ->
    <<Signature:12/binary, _/binary>> = version_2(0),
    [begin
         {Tcp, Socket} = accepted(Config),
         ok = gen_tcp:send(Tcp, Header),
         ?assertMatch({error, protocol_error, _}, ranch_ssl2:recv_proxy_header(Socket, bound()), Header)
     end || Header <- [<<22>>, "PROXX", "PROXY TCP4 nonsense\r\n", ["PROXY UNKNOWN ", lists:duplicate(93, $x)],
                       ["PROXY UNKNOWN ", lists:duplicate(92, $x), "\r\n"], [Signature, <<16#31, 16#11, 0:16>>],
                       [Signature, <<16#21, 16#11, 2:16, 0, 0>>], [Signature, <<16#21, 16#11, 14:16, 0:96, 1, 9>>]]],
    {Tcp, Socket} = accepted(Config),
    ok = gen_tcp:send(Tcp, "PROXY TCP4"),
    ok = gen_tcp:close(Tcp),
    ?assertEqual({error, closed}, ranch_ssl2:recv_proxy_header(Socket, bound())).

%% When no header comes and the connection process dies, the peer sees the end of the stream.
no_proxy_header_and_the_owner_dies(Config) ->
    Test = self(),
    Tcp = test_tcp:dial(start(Config, [], fun(Name) -> Test ! self(), ranch:recv_proxy_header(Name, infinity) end)),
    Connection = message(),
    %% It first waits for Ranch to hand it the socket, and only then for the engine.
    test_wait:equal({current_function, {ssl2_channel, reply, 3}},
                    fun() -> process_info(Connection, current_function) end),
    exit(Connection, shutdown),
    ?assertEqual({<<>>, closed}, test_stream:drain(gen_tcp, Tcp)).

%% {handshake, hello} shows the client's extensions, and continues with or without another certificate.
paused_handshake(Config) ->
    Other = test_certs:leaf(?config(root, Config), #{}),
    Port = start(Config, [{handshake, hello}], fun(Name) ->
        {ok, Socket} = case ranch:handshake(Name) of
            {continue, #{sni := "other.test"}} -> ranch:handshake_continue(Name, test_certs:identity(Other));
            {continue, #{sni := "usual.test"}} -> ranch:handshake_continue(Name)
        end,
        echo_protocol:echo(ranch_ssl2, Socket)
    end),
    [begin
         {ok, Client} = test_pair:dial(Port, #{client => ssl, client_options => [{server_name_indication, Host}]}),
         ?assertEqual({ok, Der}, ssl:peercert(assert_echoes(Client, <<"abc">>)))
     end || {Host, #{der := Der}} <- [{"other.test", Other}, {"usual.test", ?config(server, Config)}]].

%% A cancelled handshake fails for the client.
cancelled_handshake(Config) ->
    Port = start(Config, [{handshake, hello}], reporting(fun(Name) ->
        {continue, _} = ranch:handshake(Name),
        ranch:handshake_cancel(Name)
    end)),
    ?assertMatch({error, Reason} when Reason /= timeout, test_pair:dial(Port, #{client => ssl})),
    ?assertEqual(ok, message()).

%% TLS and stream options given to ranch:handshake/2 are added to the listener's.
handshake_options(Config) ->
    #{der := Der} = Cert = ?config(client, Config),
    Port = start(Config, [], reporting(fun(Name) ->
        {ok, Socket} = ranch:handshake(Name, [{packet, 1} | test_certs:trust(Cert)]),
        {ssl2:peercert(Socket), recv(ssl2, Socket, 0)}
    end)),
    {ok, Client} = test_pair:dial(Port, #{client => ssl, client_options => test_certs:identity(Cert)}),
    ok = ssl:send(Client, <<1, "a">>),
    ?assertEqual({{ok, Der}, {ok, <<"a">>}}, message()).

%% A ranch_tcp connection is upgraded by this transport's handshake.
starttls(Config) ->
    Protocol = fun(Name) ->
        {ok, Plain} = ranch:handshake(Name),
        ok = ranch_tcp:send(Plain, "go"),
        {ok, Socket} = ranch_ssl2:handshake(Plain, identity(Config), bound()),
        echo_protocol:echo(ranch_ssl2, Socket)
    end,
    {ok, _} = ranch:start_listener(?MODULE, ranch_tcp, [{ip, ?LOOPBACK}], echo_protocol, Protocol),
    Tcp = test_tcp:dial(ranch:get_port(?MODULE)),
    {ok, <<"go">>} = recv(gen_tcp, Tcp, 2),
    {ok, Client} = test_tcp:handshake(Tcp),
    assert_echoes(Client, <<"abc">>).

%% When the whole engine is killed, connections end and the listener serves on.
engine_killed(Config) ->
    Spec = #{client => ssl, ip => {127, 0, 0, 81}},
    Port = start(Config, [{ip, {127, 0, 0, 81}}], []),
    ok = ranch:stop_listener(?MODULE),
    Port = start(Config, [{ip, {127, 0, 0, 81}}, {port, Port}], []),
    [begin
         Client = test_wait:until(fun() -> {ok, New} = test_pair:dial(Port, Spec), assert_echoes(New, <<"abc">>) end),
         [test_os:signal(Pid, "KILL") || Kill, Pid <- test_engine:pids(embedded)],
         [?assertEqual({error, closed}, recv(ssl, Client, 0)) || Kill]
     end || Kill <- [true, false]].

%% listen takes a list, and accept_ack shakes hands or, for a bad or silent client, exits normally.
version_1_listen_and_accept_ack(Config) ->
    {Good, GoodSocket} = accepted(Config),
    Ack = async(fun() -> ranch_ssl2:accept_ack(GoodSocket, bound()) end),
    {ok, Client} = test_tcp:handshake(Good),
    ?assertEqual(ok, await(Ack)),
    test_stream:ping({ssl, Client}, {ranch_ssl2, GoodSocket}),
    [begin
         {Tcp, Socket} = accepted(Config),
         ok = gen_tcp:send(Tcp, Bytes),
         ?assertExit(normal, ranch_ssl2:accept_ack(Socket, Timeout)),
         ?assertMatch({_, closed}, test_stream:drain(gen_tcp, Tcp))
     end || {Bytes, Timeout} <- [{"GET / HTTP/1.1\r\n\r\n", bound()}, {"", 10}]].

%% There are four message tags, and three in a VM whose `ranch' has 1.x's start_listener/6.
version_1_messages(Config) ->
    ?assertEqual({ssl2, ssl2_closed, ssl2_error, ssl2_passive}, ranch_ssl2:messages()),
    Source = filename:join(?config(priv_dir, Config), "ranch.erl"),
    ok = file:write_file(Source, "-module(ranch). -export([start_listener/6]). start_listener(_,_,_,_,_,_) -> ok."),
    {ok, ranch, Beam} = compile:file(Source, [binary]),
    Vm = test_vm:start(#{start => false}),
    {module, ranch} = test_vm:call(Vm, code, load_binary, [ranch, Source, Beam]),
    ?assertEqual({ssl2, ssl2_closed, ssl2_error}, test_vm:call(Vm, ranch_ssl2, messages, [])),
    test_vm:stop(Vm).

identity(Config) -> test_certs:identity(?config(server, Config)).

start(Config, Options, Protocol) ->
    All = [{ip, ?LOOPBACK} | identity(Config)] ++ Options,
    {ok, _} = ranch:start_listener(?MODULE, ranch_ssl2, All, echo_protocol, Protocol),
    ranch:get_port(?MODULE).

%% A protocol that sends Fun's result to the test.
reporting(Fun) ->
    Test = self(),
    fun(Name) -> Test ! Fun(Name) end.

handshake_and_echo(Name) ->
    {ok, Socket} = ranch:handshake(Name),
    echo_protocol:echo(ranch_ssl2, Socket).

%% A plain client and its socket before the handshake, made as Ranch 1.x makes one.
accepted(Config) ->
    {ok, Listener} = ranch_ssl2:listen([{ip, ?LOOPBACK}, {port, 0} | identity(Config)]),
    Tcp = test_tcp:dial(test_pair:port(ranch_ssl2, Listener)),
    {ok, Socket} = ranch_ssl2:accept(Listener, bound()),
    ok = ranch_ssl2:close(Listener),
    {Tcp, Socket}.

dial(Port) ->
    {ok, Client} = test_pair:dial(Port, #{client => ssl}),
    Client.

assert_echoes(Client, Data) ->
    ok = ssl:send(Client, Data),
    {ok, Got} = recv(ssl, Client, byte_size(Data)),
    test_stream:same(Data, Got),
    Client.

version_2(Padding) ->
    Info = #{version => 2, command => proxy, transport_family => ipv4, transport_protocol => stream,
             src_address => {192, 0, 2, 1}, src_port => 1111, dest_address => {192, 0, 2, 2}, dest_port => 2222},
    iolist_to_binary(ranch_proxy_header:header(Info, [{padding, Padding} || Padding >= 3])).
