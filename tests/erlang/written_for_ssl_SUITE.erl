%% What programs that were written for ssl do, and the engine carries.
-module(written_for_ssl_SUITE).

-include("test.hrl").
-import(test_certs, [identity/1, trust/1, leaf/2]).
-import(test_wait, [async/1, await/1, bound/0, message/0]).

-define(COMPAT, #{client => ssl2_compat, server => ssl2_compat}).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [inside_the_socket, proxy_header_from_the_port, transport_that_holds_back, options_that_ask_for_nothing,
     late_socket_options, late_reuseport, nested_lists, crlfile, crl_folder, active_on_a_listener, session_id,
     wrong_password, nothing_in_common, best_key, ranch_on_a_unix_socket, ranch_with_other_options,
     cowboy_on_ranch_1].

init_per_suite(Config) -> test_libraries:with([cowboy], fun() -> test_pair:start(Config) end).
end_per_suite(_) -> test_pair:stop().

%% As RabbitMQ does it, with the socket of a message.
inside_the_socket(Config) ->
    {Client, Server} = test_pair:connect(Config, ?COMPAT#{server_options => [{active, true}]}),
    ok = ssl2_compat:send(Client, "hello"),
    {ssl, Server, <<"hello">>} = message(),
    Port = port(Server),
    ?assertEqual({ok, [{recv_oct, 5}]}, inet:getstat(Port, [recv_oct])),
    ?assertEqual([ssl2_compat:sockname(Client), ssl2_compat:peername(Client)],
                 [inet:peername(Port), inet:sockname(Port)]),
    ok = inet:setopts(Port, [{keepalive, true}, {active, false}]),
    ?assertEqual({ok, [{active, true}, {keepalive, true}]}, ssl2_compat:getopts(Server, [keepalive, active])),
    ?assertEqual({ok, [{keepalive, true}, {active, false}]}, inet:getopts(Port, [keepalive, active])),
    ?assertEqual({error, einval}, inet:setopts(Port, [{packet, 4}])),
    ?assertMatch([{error, _}, {error, _}], [gen_tcp:recv(Port, 0, 1000), gen_tcp:send(Port, "plain")]),
    ok = gen_tcp:close(Port),
    ?assertEqual({error, einval}, inet:getstat(Port, [recv_oct])).

%% As ranch_ssl does it. The header comes in one segment with the hello.
proxy_header_from_the_port(Config) ->
    {Listener, Port} = test_pair:listen(Config, ?COMPAT),
    Curl = async(fun() -> test_http:curl(Config, test_http:url(Port, "/"), ["--haproxy-protocol"]) end),
    {ok, Socket} = ssl2_compat:transport_accept(Listener, bound()),
    {ok, <<"PRO">>} = gen_tcp:recv(port(Socket), 3, bound()),
    ok = gen_tcp:unrecv(port(Socket), "PRO"),
    ?assertMatch({ok, #{dest_port := Port}}, ranch_tcp:recv_proxy_header(port(Socket), bound())),
    {ok, Socket} = ssl2_compat:handshake(Socket, bound()),
    {ok, <<"GET", _/binary>>} = ssl2_compat:recv(Socket, 0, bound()),
    ok = ssl2_compat:send(Socket, "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi"),
    ?assertEqual({0, <<"hi">>}, await(Curl)).

%% As the SQL Server driver's, this module passes on fewer messages than it gets. More follow than one request allows.
transport_that_holds_back(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Acceptor = async(fun() ->
        {ok, Socket} = test_pair:accept(ssl2, Listener),
        [begin {ok, Byte} = ssl2:recv(Socket, 1, bound()), ok = ssl2:send(Socket, Byte) end || _ <- lists:seq(1, 250)]
    end),
    Tcp = test_tcp:dial(Port),
    ok = inet:setopts(Tcp, [{buffer, 64}]),
    Options = [binary, {active, false}, {verify, verify_none}, test_transport:cb_info()],
    {ok, Client} = ssl2_compat:connect(test_transport:wrap(Tcp, whole_records), Options, 5000),
    [{ok, <<N>>} = begin ok = ssl2_compat:send(Client, <<N>>), ssl2_compat:recv(Client, 1, bound()) end
     || N <- lists:seq(1, 250)],
    await(Acceptor).

options_that_ask_for_nothing(Config) ->
    [{_, _} = test_pair:connect(Config, #{client => Module, server => Module, server_options => [Option]})
     || Module <- [ssl2, ssl2_compat],
        Option <- [{dhfile, "dh.pem"}, {client_renegotiation, true}, {crl_check, best_effort}, {show_econnreset, true},
                   {crl_cache, {ssl_crl_cache, {internal, [{http, 5000}]}}}]].

%% Programs pass the listener's whole list again.
late_socket_options(Config) ->
    Whole = [binary, {active, false}, {reuseaddr, true}, {backlog, 5} | identity(?config(server, Config))],
    [{_, _} = test_pair:connect(Config, ?COMPAT#{cert => none, host => "localhost", server_options => [Option]})
     || Option <- [{sni_fun, fun(_) -> Whole end}, {sni_hosts, [{"localhost", Whole}]}]],
    {Listener, Port} = test_pair:listen(Config, ?COMPAT#{server_options => [{handshake, hello}]}),
    _ = async(fun() -> test_pair:dial(Port, #{}) end),
    {ok, Socket, _} = test_pair:accept(ssl2_compat, Listener),
    ?assertEqual({ok, Socket}, ssl2_compat:handshake_continue(Socket, Whole, bound())).

%% It means nothing once a socket is connected.
late_reuseport(Config) ->
    {Listener, Port} = test_pair:listen(Config, ?COMPAT),
    Dialer = async(fun() ->
        ssl2_compat:connect(test_tcp:dial(Port), [{reuseport, true}, {verify, verify_none}], bound())
    end),
    {ok, Socket} = ssl2_compat:transport_accept(Listener, bound()),
    ?assertEqual({ok, Socket}, ssl2_compat:handshake(Socket, [{reuseport, true}], bound())),
    ?assertMatch({ok, _}, await(Dialer)).

nested_lists(Config) ->
    Verdict = fun(#{der := Root}) ->
        {_, Port} = Served = listen(Config),
        _ = async(fun() -> test_pair:accept(ssl2, element(1, Served)) end),
        ssl2_compat:connect("localhost", Port, [[{verify, verify_peer}, [{cacerts, [[Root]]}]], binary], bound())
    end,
    ?assertMatch({ok, _}, Verdict(?config(root, Config))),
    ?assertMatch({error, {tls_alert, {unknown_ca, _}}}, Verdict(test_certs:root(none, #{}))).

%% A listener takes up a new version of the file.
crlfile(Config) ->
    Root = ?config(root, Config),
    [#{file := File}, #{file := Newer}] = [test_certs:crl(Root, Revoked) || Revoked <- [[], [?config(client, Config)]]],
    Visit = visitor(Config, [{crlfile, File}]),
    ?assertEqual(ok, Visit()),
    ok = file:rename(Newer, File),
    test_wait:equal(certificate_revoked, Visit),
    ?assertEqual({error, {options, {crlfile, {"no.pem", enoent}}}},
                 ssl2:listen(0, [{crlfile, "no.pem"} | trust(Root)])),
    ?assertMatch({error, {options, {crlfile, _}}}, ssl2:listen(0, [{crlfile, File}])).

%% As RabbitMQ's manual gives it. Under `best_effort' a CRL that has expired keeps nobody out, as with ssl.
crl_folder(Config) ->
    Root = ?config(root, Config),
    Dir = test_os:temp_dir(),
    Put = fun(Name, Revoked, Options) ->
        ok = file:rename(maps:get(file, test_certs:crl(Root, Revoked, Options)), filename:join(Dir, Name))
    end,
    [Strict, Lenient] = [visitor(Config, [{crl_check, Mode}, {crl_cache, {ssl_crl_hash_dir, {internal, [{dir, Dir}]}}}])
                         || Mode <- [peer, best_effort]],
    ?assertEqual([bad_certificate, ok], [Strict(), Lenient()]),
    Put("0123abcd.r0", [], #{}),
    test_wait:equal(ok, Strict),
    Put("0123abcd.r0", [], #{valid => {-9, -1}}),
    test_wait:equal(bad_certificate, Strict),
    ?assertEqual(ok, (visitor(Config, [{crl_check, best_effort},
                                       {crl_cache, {ssl_crl_hash_dir, {internal, [{dir, Dir}]}}}]))()),
    Put("0123abcd.r1", [?config(client, Config)], #{}),
    [test_wait:equal(certificate_revoked, Visit) || Visit <- [Strict, Lenient]].

active_on_a_listener(Config) ->
    [begin
         {Listener, _} = test_pair:listen(Config, #{server => Module, server_options => [{active, 1}]}),
         ok = Module:setopts(Listener, [{active, 2}]),
         ?assertEqual({ok, [{active, 3}]}, Module:getopts(Listener, [active])),
         ok = Module:setopts(Listener, [{active, -3}]),
         ?assertEqual({ok, [{active, false}]}, Module:getopts(Listener, [active])),
         {Spent, _} = test_pair:listen(Config, #{server => Module, server_options => [{active, 0}]}),
         ?assertEqual({ok, [{active, false}]}, Module:getopts(Spent, [active])),
         ?assertEqual([{Tag, Listener}, {Tag, Spent}], test_wait:messages())
     end || {Module, Tag} <- [{ssl, ssl_passive}, {ssl2_compat, ssl_passive}, {ssl2, ssl2_passive}]].

%% After a full handshake and after a resumed one.
session_id(Config) ->
    Served = test_tls:serve(Config, #{version => 'tlsv1.2'}),
    [begin
         {Client, Server} = test_tls:visit(Served, #{}),
         [Id, Id] = [ssl2:connection_information(End, [session_resumption, session_id]) || End <- [Client, Server]],
         ?assertMatch({ok, [{session_resumption, Resumed}, {session_id, <<_:32/binary>>}]}, Id)
     end || Resumed <- [false, true]].

%% The shapes are OTP 29's.
wrong_password(Config) ->
    #{keyfile := Plain, certfile := Certfile} = ?config(server, Config),
    File = filename:join(test_os:temp_dir(), "key.pem"),
    {0, _} = test_os:run("openssl", ["pkey", "-aes128", "-passout", "pass:right", "-in", Plain, "-out", File]),
    Own = [{certfile, Certfile}, {keyfile, File}],
    [?assertEqual({error, {options, {keyfile, {File, wrong_password}}}}, ssl2_compat:listen(0, Password ++ Own))
     || Password <- [[], [{password, "wrong"}]]],
    ?assertEqual({error, {options, {certfile, {File, no_certs}}}}, ssl2_compat:listen(0, [{certfile, File}])),
    {_, Port} = listen(Config),
    Dial = fun(Options) -> test_pair:dial(Port, #{client => ssl2_compat, client_options => Options}) end,
    ?assertMatch({error, {options, {keyfile, File, {error, _}}}}, Dial([{password, "wrong"} | Own])),
    ?assertEqual({error, {options, {cacertfile, "/no.pem", {error, enoent}}}}, Dial([{cacertfile, "/no.pem"}])).

%% Both ends get the alert that ssl's server gives.
nothing_in_common(Config) ->
    [?assertMatch({{error, {tls_alert, {insufficient_security, _}}}, {error, {tls_alert, {insufficient_security, _}}}},
                  test_pair:attempt(Config, ?COMPAT#{version => Version, server_options => Server,
                                                     client_options => [Client]}), {Version, Client})
     || Version <- ['tlsv1.2', 'tlsv1.3'],
        {Server, Client} <- [{[], {signature_algs, [rsa_pss_rsae_sha256]}},
                             {[{ciphers, "TLS_AES_128_GCM_SHA256:ECDHE-ECDSA-AES128-GCM-SHA256"}],
                              {ciphers, "TLS_AES_256_GCM_SHA384:ECDHE-ECDSA-AES256-GCM-SHA384"}}]].

%% Ed25519 in TLS 1.3 and ECDSA in TLS 1.2, in whichever order they are given.
best_key(Config) ->
    [Edwards, Ecdsa] = Both = [leaf(?config(root, Config), #{key => Key}) || Key <- [ed25519, p256]],
    [begin
         Keys = [{certs_keys, [maps:with([certfile, keyfile], Cert) || Cert <- Certs]}],
         {Client, _} = test_pair:connect(Config, #{cert => none, version => Version, server_options => Keys}),
         ?assertEqual({ok, Der}, ssl2:peercert(Client))
     end || Certs <- [Both, lists:reverse(Both)],
            {Version, #{der := Der}} <- [{'tlsv1.3', Edwards}, {'tlsv1.2', Ecdsa}]].

%% Its file goes when the listener stops.
ranch_on_a_unix_socket(Config) ->
    Path = filename:join(test_os:temp_dir(), "socket"),
    start_ranch(Config, [{ip, {local, Path}}]),
    assert_echoes(ranch_ssl2:connect({local, Path}, 0, [{verify, verify_none}])),
    ok = ranch:stop_listener(?MODULE),
    ?assertEqual({error, enoent}, file:read_file_info(Path)).

ranch_with_other_options(Config) ->
    start_ranch(Config, [{ip, ?LOOPBACK}, {priority, 1}, {server_name_indication, "a.test"}, {fallback, true},
                         {alpn_advertised_protocols, [<<"h2">>]}, {versions, ['tlsv1.3']}, {psk_identity, "me"}]),
    assert_echoes(ranch_ssl2:connect(?LOOPBACK, ranch:get_port(?MODULE), [])),
    ok = ranch:stop_listener(?MODULE).

%% Debian has no Ranch 1.x. This VM's gets the export by which that is known, so Cowboy sees three message tags.
cowboy_on_ranch_1(Config) ->
    Vm = test_vm:start(),
    Port = test_vm:call(Vm, fun() ->
        test_libraries:with([cowboy], fun() -> ok end),
        {ok, {_, [{abstract_code, {_, [File, Module | Forms]}}]}} =
            beam_lib:chunks(filename:join(code:lib_dir(ranch), "ebin/ranch.beam"), [abstract_code]),
        Old = {function, 1, start_listener, 6, [{clause, 1, lists:duplicate(6, {var, 1, '_'}), [], [{atom, 1, ok}]}]},
        Own = [Form || Form <- Forms, element(1, Form) == function orelse element(3, Form) == module],
        {ok, ranch, Beam} = compile:noenv_forms([File, Module | Own] ++ [Old], [export_all]),
        {module, ranch} = code:load_binary(ranch, "ranch.beam", Beam),
        {_, _, _} = ranch_ssl2:messages(),
        {ok, _} = ssl2_cowboy:start_tls(?MODULE, [{ip, ?LOOPBACK} | identity(?config(server, Config))],
                                        (test_http:site())#{active_n => 2}),
        ranch:get_port(?MODULE)
    end),
    Url = test_http:url(Port, "/"),
    [?assertEqual({0, binary:copy(Reply, 10)},
                  test_http:curl(Config, Url, [Http, "--max-time", "4" | lists:duplicate(9, Url)]))
     || {Http, Reply} <- [{"--http1.1", <<"https HTTP/1.1">>}, {"--http2", <<"https HTTP/2">>}]],
    ?assertEqual(2, test_vm:call(Vm, fun test_http:handshakes/0)),
    test_vm:stop(Vm).

port({sslsocket, {gen_tcp, Port, _, _}, _}) -> Port;
port(Socket) -> element(2, Socket).

listen(Config) -> test_pair:listen(Config, #{}).

%% A fun that gives the server's verdict on Config's client.
visitor(Config, Options) ->
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options ++ trust(?config(root, Config))}),
    fun() ->
        Dialer = async(fun() -> test_pair:dial(Port, #{client_options => identity(?config(client, Config))}) end),
        Result = test_pair:accept(ssl2, Listener),
        _ = await(Dialer),
        case Result of
            {ok, Socket} -> ssl2:close(Socket);
            {error, {tls_alert, {Alert, _}}} -> Alert
        end
    end.

start_ranch(Config, Options) ->
    {ok, _} = ranch:start_listener(?MODULE, ranch_ssl2, Options ++ identity(?config(server, Config)),
                                   echo_protocol, []).

assert_echoes({ok, Socket}) ->
    ok = ranch_ssl2:send(Socket, "ping"),
    ?assertEqual({ok, <<"ping">>}, ranch_ssl2:recv(Socket, 4, bound())).
