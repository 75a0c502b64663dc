%% Making and ending connections: listen, accept, handshake, connect, half-close, and the errors of each.
-module(connection_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0, message/0, messages/0]).
-import(test_stream, [recv/3]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [host_forms, next_address, sends_sni, source_address, refused, bad_host_or_port, connect_timeout, port_option,
     dual_stack, port_in_use, reuseaddr, backlog, bad_key_files, unknown_options, listener_options, accept_timeout,
     many_acceptors, acceptor_killed, closing_a_listener, listener_owner_exits, listener_changes_owner,
     listen_again_at_once, reuseport, handshake_timeout, before_the_handshake, no_client_certificate, half_close,
     half_close_active, close_with_unread_input, errors_have_sentences, not_started, listener_is_no_connection,
     raw_options].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

%% A host may be a string, a binary, an atom or a tuple, and a name or an address.
host_forms(Config) ->
    Trust = test_certs:trust(?config(root, Config)),
    [begin
         {Client, _} = test_pair:connect(Config, #{server => ssl, ip => Ip, host => Host, client_options => Trust}),
         ?assertMatch({ok, {Ip, _}}, ssl2:peername(Client))
     end || {Ip, Hosts} <- [{?LOOPBACK, ["localhost", <<"localhost">>, localhost, "127.0.0.1", <<"127.0.0.1">>]},
                            {?LOOPBACK6, [?LOOPBACK6, "::1", <<"::1">>]}], Host <- Hosts].

%% When one address of a name refuses, the next is tried, of either family.
next_address(Config) ->
    Addresses = [{127, 0, 0, 2}, {127, 0, 0, 3}, ?LOOPBACK6],
    with_host("several.test", Addresses, fun() ->
        [begin
             Spec = #{ip => Ip, host => "several.test", client_options => [{verify, verify_none}]},
             {Client, _} = test_pair:connect(Config, Spec),
             ?assertMatch({ok, {Ip, _}}, ssl2:peername(Client))
         end || Ip <- Addresses]
    end).

%% A name is sent as SNI, and an address is not.
sends_sni(Config) ->
    [begin
         {_, Server} = test_pair:connect(Config, #{server => ssl, host => Host}),
         {ok, Information} = ssl:connection_information(Server, [sni_hostname]),
         ?assertEqual(Expected, proplists:get_value(sni_hostname, Information))
     end || {Host, Expected} <- [{"localhost", "localhost"}, {"127.0.0.1", undefined}, {?LOOPBACK, undefined}]].

%% `ip' and `port' choose a client's own address.
source_address(Config) ->
    {Holder, Port} = unused_port(),
    {_, Server} = test_pair:connect(Config, #{server => ssl, client_options => [{ip, {127, 0, 0, 9}}, {port, Port}]}),
    ?assertEqual({ok, {{127, 0, 0, 9}, Port}}, ssl:peername(Server)),
    socket:close(Holder).

%% A port where nothing listens gives econnrefused.
refused(_) ->
    {Holder, Port} = unused_port(),
    ?assertEqual({error, econnrefused}, ssl2:connect(?LOOPBACK, Port, [])),
    socket:close(Holder).

%% An unknown name is nxdomain, and a malformed host or port is an error rather than a connection to somewhere else.
bad_host_or_port(Config) ->
    {_, Port} = test_pair:listen(Config, #{}),
    with_host("known.test", [?LOOPBACK], fun() ->
        ?assertEqual({error, nxdomain}, ssl2:connect("unknown.test", Port, [], bound())),
        [?assertMatch({Tag, Reason} when (Tag == error orelse Tag == 'EXIT') andalso Reason /= timeout,
                      catch ssl2:connect(Host, Number, [], 2000))
         || {Host, Number} <- [{{127, 0, 0, 257}, Port}, {{127, 0, 1}, Port}, {?LOOPBACK, Port + 65536},
                               {?LOOPBACK, -1}, {"", Port}]]
    end).

%% connect gives up on a server that never answers the ClientHello, and closes its socket.
connect_timeout(_) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(Listener),
    ?assertEqual({error, timeout}, ssl2:connect(?LOOPBACK, Port, [], 1000)),
    {ok, Tcp} = gen_tcp:accept(Listener, bound()),
    ?assertMatch({_, closed}, test_stream:drain(gen_tcp, Tcp)),
    ?assertEqual([], messages()).

%% listen takes its port from the argument or the option, and its address from `ip'.
port_option(Config) ->
    {Holder, Port} = unused_port(),
    {ok, First} = ssl2:listen(Port, [{ip, {127, 0, 0, 2}} | identity(Config)]),
    {ok, Second} = ssl2:listen(0, [{ip, {127, 0, 0, 3}}, {port, Port} | identity(Config)]),
    ?assertEqual([{ok, {{127, 0, 0, 2}, Port}}, {ok, {{127, 0, 0, 3}, Port}}],
                 [ssl2:sockname(First), ssl2:sockname(Second)]),
    socket:close(Holder).

%% Without `ip' a listener takes every IPv4 address, or with inet6 every IPv6 one.
dual_stack(Config) ->
    [begin
         {ok, Listener} = ssl2:listen(0, Options ++ identity(Config)),
         ?assertMatch({ok, {Any, _}}, ssl2:sockname(Listener)),
         assert_serves(Listener, #{ip => Ip}),
         ok = ssl2:close(Listener)
     end || {Options, Any, Ip} <- [{[], {0, 0, 0, 0}, ?LOOPBACK}, {[inet6], {0, 0, 0, 0, 0, 0, 0, 0}, ?LOOPBACK6}]].

%% A port in use is eaddrinuse, also with reuseaddr, and the first listener is unharmed.
port_in_use(Config) ->
    Options = [{ip, ?LOOPBACK}, {reuseaddr, true}],
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options}),
    ?assertEqual({error, eaddrinuse}, ssl2:listen(Port, Options ++ identity(Config))),
    assert_serves(Listener, #{}).

%% While an old connection holds a closed listener's port, only reuseaddr can have it again.
reuseaddr(Config) ->
    Ip = {ip, {127, 0, 0, 77}},
    {Listener, Port} = test_pair:listen(Config, #{server_options => [Ip, {reuseaddr, true}]}),
    assert_serves(Listener, #{ip => element(2, Ip)}),
    ok = ssl2:close(Listener),
    ?assertEqual({error, eaddrinuse}, ssl2:listen(Port, [Ip | identity(Config)])),
    ?assertMatch({ok, _}, ssl2:listen(Port, [Ip, {reuseaddr, true} | identity(Config)])).

%% With no accept waiting, the kernel's backlog is all that lets connections in.
backlog(Config) ->
    [begin
         {_, Port} = test_pair:listen(Config, #{server_options => [{backlog, Backlog}]}),
         [test_tcp:dial(Port) || _ <- lists:seq(1, Backlog + 1)],
         ?assertEqual({error, timeout}, gen_tcp:connect(?LOOPBACK, Port, [], 100))
     end || Backlog <- [2, 20]].

%% A missing, unreadable or mismatched file fails in listen, with a sentence that names the file and the cause.
bad_key_files(Config) ->
    #{certfile := Cert, keyfile := Key, dir := Dir} = ?config(server, Config),
    #{keyfile := OtherKey} = ?config(client, Config),
    Missing = filename:join(Dir, "missing.pem"),
    Text = test_certs:write(Dir, "not a certificate"),
    [begin
         {error, Reason} = ssl2:listen(0, Options),
         Sentence = ssl2:format_error(Reason),
         ?assertNotEqual(nomatch, string:find(Sentence, File), Sentence),
         ?assertMatch({match, _}, re:run(string:replace(Sentence, File, ""), Cause, [caseless, unicode]), Sentence)
     end || {Options, File, Cause} <- [{[{certfile, Missing}, {keyfile, Key}], Missing, "no such file"},
                                       {[{certfile, Cert}, {keyfile, Missing}], Missing, "no such file"},
                                       {[{certfile, Cert}, {keyfile, Dir}], Dir, "directory"},
                                       {[{certfile, Cert}, {keyfile, OtherKey}], OtherKey, "match|belong"},
                                       {[{certfile, Cert}], Cert, "key"},
                                       {[{certfile, Text}, {keyfile, Key}], Text, "certificate"}]].

%% listen and connect name an unknown option or a bad value, and connect makes no connection.
unknown_options(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    [begin
         ?assertEqual({error, {options, Bad}}, ssl2:listen(0, identity(Config) ++ [Bad])),
         ?assertEqual({error, {options, Bad}}, ssl2:connect(?LOOPBACK, Port, [Bad], bound()))
     end || Bad <- [{colour, red}, {packet, 3}, {active, maybe_later}, {ip, "localhost"}, {port, 65536}, {backlog, -1},
                    {reuseaddr, yes}, {sndbuf, -1}, {send_timeout, soon}]],
    ?assertMatch({error, {options, _}}, ssl2:listen(0, [colour | identity(Config)])),
    ?assertEqual({error, timeout}, ssl2:accept(Listener, 50)).

%% Options set on a listener read back, and reach the sockets accepted afterwards.
listener_options(Config) ->
    {Listener, _} = test_pair:listen(Config, #{server_options => [{packet, 2}]}),
    Options = [{exit_on_close, false}, {keepalive, true}, {packet, 0}],
    ok = ssl2:setopts(Listener, Options),
    [?assertEqual({ok, [Option]}, ssl2:getopts(Socket, [element(1, Option)]))
     || Socket <- [Listener, assert_serves(Listener, #{})], Option <- Options].

%% However accept's timeouts fall among arriving connections, each connection is accepted exactly once.
accept_timeout(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{server_options => [{backlog, 256}]}),
    ?assertEqual({error, timeout}, ssl2:accept(Listener, 10)),
    Dialer = async(fun() -> [begin timer:sleep(N rem 3), inet:sockname(test_tcp:dial(Port)) end
                             || N <- lists:seq(1, 100)] end),
    Accepted = [test_wait:until(fun() -> {ok, Socket} = ssl2:accept(Listener, N rem 2), ssl2:peername(Socket) end)
                || N <- lists:seq(1, 100)],
    ?assertEqual(lists:sort(await(Dialer)), lists:sort(Accepted)),
    ?assertEqual([], messages()).

%% Many processes wait on one listener, and each gets its own connection.
many_acceptors(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Acceptors = [async(fun() -> {ok, Socket} = ssl2:accept(Listener), ssl2:peername(Socket) end)
                 || _ <- lists:seq(1, 50)],
    Clients = [inet:sockname(test_tcp:dial(Port)) || _ <- Acceptors],
    ?assertEqual(lists:sort(Clients), lists:sort(lists:map(fun test_wait:await/1, Acceptors))).

%% Acceptors that were killed while waiting take no connection with them.
acceptor_killed(Config) ->
    {Listener, _} = test_pair:listen(Config, #{}),
    Acceptors = [async(fun() -> ssl2:accept(Listener) end) || _ <- lists:seq(1, 4)],
    lists:foreach(fun test_wait:blocked/1, Acceptors),
    lists:foreach(fun test_wait:kill/1, Acceptors),
    [assert_serves(Listener, #{}) || _ <- Acceptors].

%% Closing a listener ends its accept calls and frees its port at once, and leaves its connections alone.
closing_a_listener(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{ip => {127, 0, 0, 78}}),
    {Client, Server} = serve(Listener, #{ip => {127, 0, 0, 78}}),
    Acceptors = [async(fun() -> ssl2:accept(Listener) end) || _ <- lists:seq(1, 4)],
    lists:foreach(fun test_wait:blocked/1, Acceptors),
    ?assertEqual([ok, ok], [ssl2:close(Listener), ssl2:close(Listener)]),
    ?assertEqual({error, econnrefused}, gen_tcp:connect({127, 0, 0, 78}, Port, [])),
    [?assertEqual({error, closed}, Result)
     || Result <- [ssl2:accept(Listener), ssl2:sockname(Listener) | lists:map(fun test_wait:await/1, Acceptors)]],
    test_stream:ping({ssl, Client}, {ssl2, Server}).

%% A listener closes when its owner exits.
listener_owner_exits(Config) ->
    {Listener, _} = await(async(fun() -> test_pair:listen(Config, #{}) end)),
    ?assertEqual({error, closed}, ssl2:accept(Listener, bound())).

%% Whoever sees a listener's owner die can have its port, however slow the listener's process is to hear of it.
listen_again_at_once(Config) ->
    Spec = #{ip => {127, 0, 0, 80}},
    Owner = spawn(timer, sleep, [infinity]),
    {{_, Process} = Listener, Port} = test_pair:listen(Config, Spec),
    ok = ssl2:controlling_process(Listener, Owner),
    true = erlang:suspend_process(Process),
    test_wait:kill(Owner),
    Next = async(fun() -> test_pair:listen(Config, Spec#{server_options => [{port, Port}]}) end),
    %% Its configuration may still be loading, so other messages can wait there too.
    test_wait:equal([stop_if_orphan], fun() ->
        {messages, Messages} = process_info(Process, messages),
        [Request || {'$gen_call', _, Request} <- Messages]
    end),
    true = erlang:resume_process(Process),
    ?assertMatch({_, Port}, await(Next)).

%% Listeners that all ask for reuseport share a port, and keep out one that does not.
reuseport(Config) ->
    Options = [{ip, ?LOOPBACK}, {reuseport, true} | identity(Config)],
    {ok, First} = ssl2:listen(0, Options),
    Port = test_pair:port(First),
    {ok, Second} = ssl2:listen(Port, Options),
    ?assertEqual({ok, [{reuseport, true}]}, ssl2:getopts(Second, [reuseport])),
    ?assertEqual({error, eaddrinuse}, ssl2:listen(Port, Options ++ [{reuseport, false}])),
    ok = ssl2:close(First),
    assert_serves(Second, #{}).

%% A listener that was given away outlives the process that made it.
listener_changes_owner(Config) ->
    Test = self(),
    Maker = async(fun() ->
        {Listener, _} = test_pair:listen(Config, #{}),
        {ssl2:controlling_process(Listener, Test), Listener}
    end),
    {ok, Listener} = await(Maker),
    test_wait:down(Maker),
    assert_serves(Listener, #{}).

%% A handshake with a silent client times out and closes the connection.
handshake_timeout(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener),
    ?assertEqual({error, timeout}, ssl2:handshake(Socket, 50)),
    ?assertMatch({_, closed}, test_stream:drain(gen_tcp, Tcp)),
    ?assertEqual(ok, ssl2:close(Socket)),
    ?assertEqual([], messages()).

%% Before its handshake a socket has addresses and options but moves no plaintext, and handshake/1 then returns ok.
before_the_handshake(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener),
    ?assertEqual(inet:sockname(Tcp), ssl2:peername(Socket)),
    ?assertMatch({error, _}, ssl2:recv(Socket, 0, 0)),
    ?assertMatch({error, _}, ssl2:peercert(Socket)),
    ok = ssl2:setopts(Socket, [{active, once}, {packet, 1}]),
    Handshake = async(fun() -> ssl2:handshake(Socket) end),
    {ok, Client} = test_tcp:handshake(Tcp),
    ?assertEqual(ok, await(Handshake)),
    ok = ssl:send(Client, <<1, "a">>),
    ?assertEqual({ssl2, Socket, <<"a">>}, message()).

%% A server that was shown no certificate says so.
no_client_certificate(Config) ->
    {_, Server} = test_pair:connect(Config, #{client => ssl}),
    ?assertEqual([{error, no_peercert}, {error, no_peercert}], [ssl2:peercert(Server), ssl2:certificate_chain(Server)]).

%% With {exit_on_close, false}, a side that has read the end of the stream can still send a long reply.
half_close(Config) ->
    Reply = test_stream:data(2 * ?MiB),
    [begin
         Spec = #{version => Version, server_options => [{exit_on_close, false}]},
         {Client, Server} = test_pair:connect(Config, Spec),
         ok = ssl2:send(Client, "request"),
         ok = ssl2:shutdown(Client, write),
         ?assertEqual({<<"request">>, closed}, test_stream:drain(ssl2, Server)),
         Sender = async(fun() -> ok = ssl2:send(Server, Reply), ssl2:close(Server) end),
         {Got, closed} = test_stream:drain(ssl2, Client),
         test_stream:same(Reply, Got),
         ok = await(Sender)
     end || Version <- ['tlsv1.2', 'tlsv1.3']].

%% An active owner is told of a half-close by ssl, and can answer it.
half_close_active(Config) ->
    {Client, Server} = test_pair:connect(Config, #{client => ssl, version => 'tlsv1.3',
                                                   server_options => [{exit_on_close, false}, {active, true}]}),
    ok = ssl:shutdown(Client, write),
    ?assertEqual({ssl2_closed, Server}, message()),
    ok = ssl2:send(Server, "reply"),
    ?assertEqual({ok, <<"reply">>}, recv(ssl, Client, 5)).

%% Closing with input unread does not reset the connection under the last bytes sent.
close_with_unread_input(Config) ->
    {Client, Server} = test_pair:connect(Config),
    test_stream:fill(Client),
    Data = test_stream:data(2 * ?MiB),
    Sender = async(fun() -> ok = ssl2:send(Server, Data), ssl2:close(Server) end),
    {Got, _} = test_stream:drain(ssl2, Client),
    test_stream:same(Data, Got),
    ok = await(Sender).

%% format_error gives a sentence of its own for each kind of error, bare or in its tuple.
errors_have_sentences(_) ->
    Reasons = [closed, timeout, econnrefused, eaddrinuse, emsgsize, einval, nxdomain, not_owner, no_peercert,
               {options, {packet, 3}}, {tls_alert, {unknown_ca, "the issuer is not trusted"}}],
    Sentences = lists:map(fun ssl2:format_error/1, Reasons),
    [?assert(io_lib:printable_unicode_list(Sentence) andalso lists:member($\s, Sentence), Sentence)
     || Sentence <- Sentences],
    ?assertEqual(length(Reasons), length(lists:usort(Sentences))),
    ?assertEqual(Sentences, [ssl2:format_error({error, Reason}) || Reason <- Reasons]).

%% Before the application is started, listen and connect return an error that says so.
not_started(Config) ->
    {_, Port} = test_pair:listen(Config, #{}),
    Vm = test_vm:start(#{start => false}),
    [begin
         {error, Reason} = test_vm:call(Vm, ssl2, Function, Args),
         ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "start"), Reason)
     end || {Function, Args} <- [{listen, [0, identity(Config)]}, {connect, [?LOOPBACK, Port, [], bound()]}]],
    test_vm:stop(Vm).

%% Calls that need a connection say so when given a listener.
listener_is_no_connection(Config) ->
    {Listener, _} = test_pair:listen(Config, #{}),
    [?assertEqual({Function, {error, enotconn}}, {Function, apply(ssl2, Function, [Listener | Args])})
     || {Function, Args} <- [{send, ["a"]}, {recv, [0]}, {shutdown, [write]}, {peername, []}, {peercert, []},
                             {certificate_chain, []}, {connection_information, []}, {negotiated_protocol, []},
                             {handshake, []}]].

%% A raw option reaches the kernel, unless it is one that could use the engine's privileges, such as SO_MARK.
raw_options(Config) ->
    {Client, _} = test_pair:connect(Config, #{client_options => [{raw, 6, 4, <<77:32/native>>}]}),
    ?assertEqual({ok, [{keepidle, 77}, {raw, 6, 4, <<77:32/native>>}]},
                 ssl2:getopts(Client, [keepidle, {raw, 6, 4, 4}])),
    ?assertEqual({error, enoprotoopt}, ssl2:setopts(Client, [{keepidle, 88}, {raw, 1, 36, <<1:32/native>>}])),
    ?assertEqual({ok, [{keepidle, 77}]}, ssl2:getopts(Client, [keepidle])).

identity(Config) -> test_certs:identity(?config(server, Config)).

%% A port that is bound, so that nothing else takes it, and not listening.
unused_port() ->
    {ok, Socket} = socket:open(inet, stream),
    ok = socket:bind(Socket, #{family => inet, addr => ?LOOPBACK, port => 0}),
    {ok, #{port := Port}} = socket:sockname(Socket),
    {Socket, Port}.

%% Runs Fun while this VM's resolver knows this one name, and asks no name server.
with_host(Name, Addresses, Fun) ->
    Lookup = inet_db:res_option(lookup),
    ok = inet_db:set_lookup([file]),
    [ok = inet_db:add_host(Ip, [Name]) || Ip <- Addresses],
    try
        Fun()
    after
        lists:foreach(fun inet_db:del_host/1, Addresses),
        inet_db:set_lookup(Lookup)
    end.

serve(Listener, Spec) ->
    Test = self(),
    Dialer = async(fun() ->
        {ok, Client} = test_pair:dial(test_pair:port(Listener), Spec#{client => ssl}),
        ok = ssl:controlling_process(Client, Test),
        Client
    end),
    {ok, Server} = test_pair:accept(ssl2, Listener),
    {await(Dialer), Server}.

assert_serves(Listener, Spec) ->
    {Client, Server} = serve(Listener, Spec),
    test_stream:ping({ssl, Client}, {ssl2, Server}),
    Server.
