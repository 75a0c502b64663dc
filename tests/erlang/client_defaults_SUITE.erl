%% A client that is told nothing about verification verifies every server but a local one. All traffic is on loopback:
%% a remote host is a name that this VM's own table resolves, or a transport that reports another address.
-module(client_defaults_SUITE).
-include("test.hrl").

-import(test_certs, [leaf/2]).
-import(test_tls, [serve/2]).

-define(REMOTE, "db.example.test").

all() ->
    [remote_host, advice, local_hosts, any_option_verifies, local_needs_no_system_roots, no_warning, ranch, upgrades,
     local_name_with_a_remote_address, unix_sockets, codec, paused_client].

init_per_suite(Config0) ->
    Config = test_pair:start(Config0),
    ok = inet_db:set_lookup([file]),
    ok = inet_db:add_host(?LOOPBACK, [?REMOTE, "localhost.example.test", "localhost", "LocalHost", "localhost."]),
    [{server, leaf(?config(root, Config), #{names => [?REMOTE]})} | Config].

end_per_suite(_) -> test_pair:stop().

end_per_testcase(_, _) -> os:unsetenv("SSL_CERT_FILE").

%% The chain is checked against the system's roots, and the name against the host, whatever it resolves to.
remote_host(Config) ->
    ?assertEqual(unknown_ca, verdict(Config, ?REMOTE, [])),
    ?assertEqual(ok, verdict(Config, ?REMOTE, [{verify, verify_none}])),
    trust_as_system(Config),
    ?assertEqual(ok, verdict(Config, ?REMOTE, [])),
    ?assertEqual(bad_certificate, verdict(Config, "localhost.example.test", [])).

%% The refusal says how to trust a private authority, unless the client named its roots or was itself refused.
advice(Config) ->
    Dir = ?config(priv_dir, Config),
    Stranger = test_certs:root(Dir, #{}),
    IsAdvised = fun(Spec) ->
        {{tls_alert, _} = Reason, _} = test_tls:outcome(Config, Spec#{host => ?REMOTE}),
        string:find(ssl2:format_error(Reason), "{cacertfile, Path}") /= nomatch
    end,
    ?assert(IsAdvised(#{})),
    ?assert(IsAdvised(#{cert => test_certs:self_signed(Dir, #{names => [?REMOTE]})})),
    ?assertNot(IsAdvised(#{client_options => test_certs:trust(Stranger)})),
    trust_as_system(Config),
    ?assertNot(IsAdvised(#{version => 'tlsv1.2', server_options => test_certs:trust(Stranger)})).

local_hosts(Config) ->
    [?assertEqual(ok, verdict(Config, Host, []), Host)
     || Host <- ["localhost", <<"localhost">>, localhost, "LocalHost", "localhost.", loopback, ?LOOPBACK, "127.0.0.1",
                 {0, 0, 0, 0, 0, 16#ffff, 16#7f00, 1}]],
    [?assertEqual(ok, test_tls:alert(Config, #{ip => Ip}), Ip) || Ip <- [{127, 8, 9, 10}, ?LOOPBACK6]].

%% An option about verification is never left without effect.
any_option_verifies(Config) ->
    [?assertEqual(unknown_ca, verdict(Config, "localhost", [Option]), Option)
     || Option <- [{verify, verify_peer}, {depth, 3}, {signature_algs_cert, [ecdsa_secp256r1_sha256]},
                   {partial_chain, fun(_) -> unknown_ca end}, {rfc2818_verification_hostname, ?REMOTE}]].

local_needs_no_system_roots(Config) ->
    os:putenv("SSL_CERT_FILE", filename:join(?config(priv_dir, Config), "absent.pem")),
    ?assertEqual(ok, verdict(Config, "localhost", [])),
    #{port := Port} = serve(Config, #{}),
    ?assertMatch({error, {options, {cacertfile, {_, enoent}}}}, ssl2:connect(?REMOTE, Port, [], test_wait:bound())).

no_warning(Config) ->
    Vm = test_vm:start(),
    Spec = #{cert => ?config(server, Config)},
    ?assertEqual(<<>>, test_vm:call(Vm, fun() ->
        logger:remove_handler(default),
        Log = test_log:capture(),
        test_pair:connect([], Spec),
        iolist_to_binary(test_log:text(Log))
    end)),
    test_vm:stop(Vm).

ranch(Config) ->
    ?assertEqual(unknown_ca, against(Config, fun(Port) -> ranch_ssl2:connect(?REMOTE, Port, []) end)).

%% An open socket's host is the name in server_name_indication, or else its peer's address.
upgrades(Config) ->
    Upgrade = fun(Options) -> against(Config, fun(Port) -> ssl2:connect(tcp(Port), Options) end) end,
    ?assertEqual(ok, Upgrade([])),
    ?assertEqual(ok, Upgrade([{server_name_indication, "localhost"}])),
    ?assertEqual(unknown_ca, Upgrade([{server_name_indication, ?REMOTE}])),
    trust_as_system(Config),
    ?assertEqual(ok, Upgrade([{server_name_indication, ?REMOTE}])).

local_name_with_a_remote_address(Config) ->
    Distant = {cb_info, {?MODULE, tcp, tcp_closed, tcp_error}},
    [?assertEqual(unknown_ca, against(Config, fun(Port) -> ssl2:connect(tcp(Port), [Distant | Options]) end), Options)
     || Options <- [[], [{server_name_indication, "localhost"}], [{server_name_indication, disable}]]].

unix_sockets(Config) ->
    Path = filename:join(test_os:temp_dir(), "tls"),
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ifaddr, {local, Path}}]),
    {ok, Port} = gen_tcp:connect({local, Path}, 0, [binary, {active, false}]),
    {ok, Socket} = socket:open(local, stream),
    ok = socket:connect(Socket, #{family => local, path => Path}),
    [begin
         Server = test_wait:async(fun() ->
             {ok, Accepted} = gen_tcp:accept(Listener),
             {ok, Tls} = ssl2:handshake(Accepted, test_certs:identity(?config(server, Config)), test_wait:bound()),
             ssl2:recv(Tls, 2, test_wait:bound())
         end),
         {ok, Client} = ssl2:connect(Connected, [], test_wait:bound()),
         ok = ssl2:send(Client, "hi"),
         ?assertEqual({ok, <<"hi">>}, test_wait:await(Server))
     end || Connected <- [Port, Socket]].

%% A codec has only its host to go by.
codec(Config) ->
    Verdict = fun(Host) -> against(Config, fun(Port) -> carry(ssl2_codec:client(Host, []), tcp(Port)) end) end,
    ?assertEqual(ok, Verdict("localhost")),
    ?assertEqual(unknown_ca, Verdict(?REMOTE)),
    {ok, Nameless} = ssl2_codec:client(undefined, []),
    ?assertMatch({error, {options, {server_name_indication, _}}},
                 ssl2_codec:await_handshake(Nameless, test_wait:bound())).

%% The default holds across a pause, unless options given there change it.
paused_client(Config) ->
    Verdict = fun(Host, Options) ->
        against(Config, fun(Port) ->
            {ok, Socket, _} = ssl2:connect(Host, Port, [{handshake, hello}]),
            ssl2:handshake_continue(Socket, Options)
        end)
    end,
    Roots = fun(Root) -> [{cacerts, [maps:get(der, Root)]}] end,
    ?assertEqual([unknown_ca, ok], [Verdict(?REMOTE, Options) || Options <- [[], Roots(?config(root, Config))]]),
    Stranger = test_certs:root(?config(priv_dir, Config), #{}),
    ?assertEqual([ok, unknown_ca], [Verdict("localhost", [{fallback, false}]), Verdict("localhost", Roots(Stranger))]).

verdict(Config, Host, Options) -> test_tls:alert(Config, #{host => Host, client_options => Options}).

%% What becomes of a client that Connect makes for a server's port: `ok' or its alert.
against(Config, Connect) ->
    #{listener := Listener, port := Port} = serve(Config, #{}),
    Server = test_wait:async(fun() -> test_pair:accept(ssl2, Listener), timer:sleep(infinity) end),
    Result = Connect(Port),
    test_wait:kill(Server),
    case Result of
        ok -> ok;
        {ok, _} -> ok;
        {error, {tls_alert, {Alert, _}}} -> Alert
    end.

trust_as_system(Config) -> os:putenv("SSL_CERT_FILE", maps:get(rootfile, ?config(root, Config))).

tcp(Port) ->
    {ok, Socket} = gen_tcp:connect(?LOOPBACK, Port, [binary, {active, false}]),
    Socket.

carry({ok, Codec}, Tcp) ->
    Pump = fun Pump(Take, Give) -> [Pump(Take, Give) || {ok, Bytes} <- [Take()], ok <- [Give(Bytes)]] end,
    spawn(fun() -> Pump(fun() -> ssl2_codec:pull_ciphertext(Codec, infinity) end, fun(B) -> send(Tcp, B) end) end),
    spawn(fun() -> Pump(fun() -> gen_tcp:recv(Tcp, 0) end, fun(B) -> ssl2_codec:push_ciphertext(Codec, B) end) end),
    ssl2_codec:await_handshake(Codec, test_wait:bound()).

%% A transport that is gen_tcp, but for the address that it reports.
peername(_) -> {ok, {{198, 51, 100, 7}, 443}}.
send(Socket, Data) -> gen_tcp:send(Socket, Data).
recv(Socket, Length, Timeout) -> gen_tcp:recv(Socket, Length, Timeout).
setopts(Socket, Options) -> inet:setopts(Socket, Options).
getopts(Socket, Names) -> inet:getopts(Socket, Names).
controlling_process(Socket, Pid) -> gen_tcp:controlling_process(Socket, Pid).
shutdown(Socket, How) -> gen_tcp:shutdown(Socket, How).
close(Socket) -> gen_tcp:close(Socket).
