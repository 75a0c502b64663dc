%% Under replace_ssl, what the engine cannot carry goes to OTP's ssl, and nothing else does.
-module(hand_back_SUITE).

-include("test.hrl").
-import(test_certs, [identity/1, trust/1, leaf/2]).
-import(test_wait, [async/1, await/1, bound/0]).

%% OTP's own module, which plays the peers that the engine cannot.
-define(OTP, ssl2_otp_ssl).
-define(CBC, #{key_exchange => ecdhe_ecdsa, cipher => aes_128_cbc, mac => sha, prf => default_prf}).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [common_options_stay_on_the_engine, pre_shared_keys, keys_that_the_engine_lacks, generated_certificates,
     upgrades_with_such_keys, own_listener, others_name_the_cause, bad_options_are_errors, no_option_is_dropped,
     no_later_option_is_dropped, unknown_option_on_an_upgrade, raw_options, crl_cache,
     options_that_the_engine_ignores, old_server, old_certificates, excused_flaws, no_retry_after_a_verdict,
     retry_keeps_the_options, retry_keeps_the_timeout, peers_are_forgotten, upgrade_names_the_setting, keep_on_otp,
     bad_keep_on_otp, renegotiation_names_the_setting, late_options_name_the_setting, late_start].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    ok = application:load(ssl2),
    test_certs:standard(Config).

end_per_suite(_) -> ok.

init_per_testcase(_, Config) ->
    application:set_env(ssl2, replace_ssl, true),
    ok = application:start(ssl2),
    Config.

end_per_testcase(_, _) ->
    _ = application:stop(ssl2),
    application:unset_env(ssl2, keep_on_otp).

%% Long lists, and options that ask for nothing, are no reason to leave.
common_options_stay_on_the_engine(Config) ->
    Lists = [{versions, ['tlsv1.3', 'tlsv1.2', 'tlsv1.1', tlsv1]}, {ciphers, ssl:cipher_suites(all, 'tlsv1.3')},
             {eccs, ssl:eccs()}, {crl_check, best_effort}, {show_econnreset, true} | trust(?config(root, Config))],
    Server = [{dhfile, "dh.pem"}, {client_renegotiation, true}, {next_protocols_advertised, [<<"h2">>]},
              {alpn_preferred_protocols, [<<"h2">>]}, {fail_if_no_peer_cert, false}],
    exchange(pair(Config, #{host => "localhost", client_options => Lists, server_options => Server ++ Lists})),
    ?assertMatch(#{handshakes := 2}, ssl2:stats()),
    ?assertEqual(#{}, on_otp()).

%% Every connection is counted by its cause, and the cause is logged once, without the secret.
pre_shared_keys(Config) ->
    Log = test_log:capture(),
    Options = [{user_lookup_fun, {fun(psk, _, Secret) -> {ok, Secret} end, <<"sesame">>}},
               {ciphers, [#{key_exchange => psk, cipher => aes_128_gcm, mac => aead, prf => sha256}]}],
    [exchange(pair(Config, #{cert => none, version => 'tlsv1.2', server_options => Options,
                             client_options => [{psk_identity, "me"} | Options]})) || _ <- [1, 2, 3]],
    ?assertEqual(6, lists:sum(maps:values(on_otp()))),
    Text = test_log:text(Log),
    test_log:stop(Log),
    ?assertEqual(map_size(on_otp()), length(string:split(Text, "to OTP's ssl", all)) - 1),
    ?assertEqual(nomatch, string:find(Text, "sesame")).

%% As a listener's key and as a client's.
keys_that_the_engine_lacks(Config) ->
    [begin
         Before = maps:get(key, on_otp(), 0),
         Own = openssl_identity(Key),
         Pin = [{fail_if_no_peer_cert, true}, {verify_fun, {fun(_, _, S) -> {valid, S} end, []}},
                {certificate_authorities, false} | trust(?config(root, Config))],
         exchange(pair(Config, #{cert => none, server_options => Own ++ Pin, client_options => Own})),
         ?assertEqual(#{key => Before + 2}, on_otp(), Key)
     end || Key <- ["rsa-pss", "rsa:1024", "ed448"]].

%% Those of public_key:pkix_test_data/1. The engine reads its form of an Ed25519 key.
generated_certificates(Config) ->
    Verified = fun(Key) ->
        #{server_config := Server, client_config := Client} = generated(Key),
        Verify = [{verify, verify_peer}],
        exchange(pair(Config, #{cert => none, server_options => Server ++ Verify,
                                client_options => [{server_name_indication, disable} | Client ++ Verify]}))
    end,
    Verified({namedCurve, {1, 3, 101, 112}}),
    ?assertEqual(#{}, on_otp()),
    Verified(public_key:generate_key({rsa, 2048, 65537})).

%% The choice is made before the engine has taken the descriptor.
upgrades_with_such_keys(_) ->
    Own = openssl_identity("rsa-pss"),
    {Client, Server} = tcp_pair(),
    Dialer = async(fun() -> receive go -> ssl:connect(Client, [{verify, verify_none} | Own], bound()) end end),
    ok = gen_tcp:controlling_process(Client, Dialer),
    Dialer ! go,
    ?assertMatch({ok, _}, ssl:handshake(Server, Own, bound())),
    ?assertMatch({ok, _}, await(Dialer)),
    ?assertEqual(#{key => 2}, on_otp()).

%% A client knows that this node's listener needs OTP, so a server that accepts once is enough, and so is an upgrade.
own_listener(Config) ->
    Spec = #{server => ssl, cert => none, server_options => openssl_identity("rsa-pss")},
    exchange(pair(Config, Spec)),
    {Listener, Port} = test_pair:listen(Config, Spec),
    _ = async(fun() -> test_pair:accept(ssl, Listener) end),
    ?assertMatch({ok, _}, test_tcp:handshake(test_tcp:dial(Port))),
    test_wait:equal(#{key => 2, peer_algorithms => 2}, fun on_otp/0).

%% ssl2 and ssl2_compat go on refusing.
others_name_the_cause(Config) ->
    Root = ?config(root, Config),
    [begin
         {error, Reason} = Module:listen(0, Options),
         ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), Cause), Reason)
     end || {Cause, Options} <- [{"RSA-PSS", openssl_identity("rsa-pss")},
                                 {"NULL", identity(leaf(Root, #{key => {rsa, 2048}, null => false}))},
                                 {"PSK", [{psk_identity, "me"}]}],
            Module <- [ssl2, ssl2_compat]].

bad_options_are_errors(Config) ->
    #{certfile := Certfile} = Server = ?config(server, Config),
    #{keyfile := OtherKey} = ?config(client, Config),
    Damaged = test_certs:write(test_os:temp_dir(), "nothing"),
    [?assertMatch({error, {options, _}}, ssl:listen(0, identity(Server) ++ Bad), Bad)
     || Bad <- [[{verify, perhaps}], [{depth, -1}], [{verfy, verify_peer}], [{certfile, "missing.pem"}],
                [{keyfile, OtherKey}], [{keyfile, Damaged}], [{keyfile, Certfile}]]],
    ?assertMatch({error, {options, _, _}},
                 ssl:listen(0, [{versions, ['tlsv1.3']}, {secure_renegotiate, true} | identity(Server)])),
    ?assertEqual(#{}, on_otp()).

%% OTP would pass over the options that only ssl2 has.
no_option_is_dropped(Config) ->
    #{der := Der, file := File} = test_certs:crl(?config(root, Config), [?config(server, Config)]),
    [begin
         {Tcp, _} = tcp_pair(),
         ?assertEqual({error, {options, {psk_identity, "me"}}},
                      ssl:connect(Tcp, [{psk_identity, "me"}, Option | trust(?config(root, Config))], 1000))
     end || Option <- [{crls, [Der]}, {crlfile, File}, {rfc2818_verification_hostname, "a.test"}]],
    Host = {sni_hosts, [{"localhost", [{crlfile, File} | trust(?config(root, Config))]}]},
    Server = identity(?config(server, Config)),
    ?assertMatch({error, {options, _}}, ssl:listen(0, [{renegotiate_at, 9999}, Host | Server])),
    ok = application:stop(ssl2),
    ?assertEqual({error, {options, {crlfile, File}}},
                 ssl:connect(element(1, tcp_pair()), [{crlfile, File} | trust(?config(root, Config))], 1000)).

%% They may also come when OTP has the connection already. The client is revoked, and must not get in.
no_later_option_is_dropped(Config) ->
    Root = ?config(root, Config),
    #{file := File} = test_certs:crl(Root, [?config(client, Config)]),
    Strict = [{crlfile, File} | trust(Root)],
    [begin
         Options = [{renegotiate_at, 9999} | Own],
         {Listener, Port} = test_pair:listen(Config, #{server => ssl, server_options => Options}),
         Spec = #{client => ?OTP, host => "localhost", client_options => identity(?config(client, Config))},
         _ = spawn(fun() -> [ssl:recv(Client, 0, bound()) || {ok, Client} <- [test_pair:dial(Port, Spec)]] end),
         {ok, Socket} = ssl:transport_accept(Listener, bound()),
         ?assertNotMatch({ok, _}, catch Handshake(Socket), Own)
     end || {Own, Handshake} <- [{[], fun(S) -> ssl:handshake(S, Strict, bound()) end},
                             {[{sni_fun, fun(_) -> Strict end}], fun(S) -> ssl:handshake(S, bound()) end},
                             {[{handshake, hello}], fun(S) ->
                                 {ok, Paused, _} = ssl:handshake(S, bound()),
                                 ssl:handshake_continue(Paused, Strict, bound())
                             end}]].

%% OTP passes over it. It may be a misspelt `verify', so only the operator can send it there.
unknown_option_on_an_upgrade(Config) ->
    Upgrade = fun(Options) ->
        {Port, _} = serve(Config, ?config(server, Config), []),
        ssl:connect(test_tcp:dial(Port), [{verify, verify_none} | Options], bound())
    end,
    [begin
         ?assertEqual({error, {options, {verfy, verify_peer}}}, Upgrade([{verfy, verify_peer} | Others])),
         ?assertNotEqual(nomatch, string:find(ssl:format_error({options, {verfy, verify_peer}}), "keep_on_otp"))
     end || Others <- [[], [{max_fragment_length, 512}]]],
    application:set_env(ssl2, keep_on_otp, [?LOOPBACK]),
    ?assertMatch({ok, _}, Upgrade([{timeout, 5000}])).

%% The engine passes on only some of the kernel's options. This one is SO_RCVLOWAT.
raw_options(Config) ->
    Raw = [{raw, 1, 18, <<1:32/native>>}],
    exchange(pair(Config, #{server_options => Raw, client_options => Raw})),
    ?assertEqual(#{raw => 2}, on_otp()).

%% As Hackney's README gives it. A CRL that is inserted also binds `best_effort', which stays on the engine.
crl_cache(Config) ->
    Root = ?config(root, Config),
    [Good, Revoked] = [leaf(Root, #{}) || _ <- [1, 2]],
    #{der := Crl} = test_certs:crl(Root, [Revoked]),
    ok = ssl_crl_cache:insert({der, [Crl]}),
    Dial = fun(Cert, Options) ->
        outcome(attempt(Config, #{cert => Cert, host => "localhost", client_options => Options ++ trust(Root)}))
    end,
    ?assertEqual([ok, certificate_revoked], [Dial(Cert, [{crl_check, best_effort}]) || Cert <- [Good, Revoked]]),
    ?assertEqual(#{}, on_otp()),
    Hackney = [{crl_check, peer}, {crl_cache, {ssl_crl_cache, {internal, [{http, 5000}]}}}],
    ?assertEqual([ok, certificate_revoked], [Dial(Cert, Hackney) || Cert <- [Good, Revoked]]),
    ?assertEqual(#{crl_cache => 1}, on_otp()),
    ok = ssl_crl_cache:delete({der, [Crl]}).

options_that_the_engine_ignores(Config) ->
    {Client, _} = pair(Config, #{version => 'tlsv1.2', server_options => [{next_protocols_advertised, [<<"a">>]}],
                                 client_options => [{client_preferred_next_protocols, {client, [<<"a">>]}}]}),
    ?assertEqual({ok, <<"a">>}, ssl:negotiated_protocol(Client)),
    %% OTP 29.0's own client fails on this option if it offers two versions.
    {Short, _} = pair(Config, #{server => ?OTP, version => 'tlsv1.3', client_options => [{max_fragment_length, 512}]}),
    ?assertEqual({ok, [{max_fragment_length, 512}]}, ssl:connection_information(Short, [max_fragment_length])).

%% A client that lists every suite reaches a server with only CBC, only RSA key exchange or only TLS 1.1. The second
%% connection goes to OTP at once.
old_server(Config) ->
    Rsa = leaf(?config(root, Config), #{key => {rsa, 2048}}),
    All = [{versions, ['tlsv1.2', 'tlsv1.1']}, {ciphers, ssl:cipher_suites(all, 'tlsv1.2')}],
    [begin
         Server = serve(Config, Cert, Options),
         ?assertEqual([{ok, 2}, {ok, 3}], [visit(Config, Server, All) || _ <- [1, 2]], Options)
     end || {Cert, Options} <- [{?config(server, Config), cbc_only()},
                                {Rsa, [{versions, ['tlsv1.2']}, {ciphers, ["AES128-GCM-SHA256"]}]},
                                {?config(server, Config), [{versions, ['tlsv1.1']}]}]],
    ?assertEqual(#{peer_algorithms => 6}, on_otp()).

%% A weak key or an odd encoding, in the server's own certificate or above it.
old_certificates(Config) ->
    Root = ?config(root, Config),
    Odd = test_certs:root(test_os:temp_dir(), #{key => {rsa, 2048}, null => false}),
    Roots = [{cacerts, [maps:get(der, Each) || Each <- [Root, Odd]]}],
    Relay = {verify_fun, {fun(_, {bad_cert, _} = Why, _) -> {fail, Why}; (_, {extension, _}, S) -> {unknown, S};
                             (_, _, S) -> {valid, S} end, []}},
    %% OTP 25 and 27 cannot check a signature by a key without its NULL either.
    Below = [leaf(Odd, #{}) || erlang:system_info(otp_release) > "27"],
    [?assertEqual({ok, 2}, visit(Config, serve(Config, Cert, []), Roots ++ Fun))
     || Cert <- [leaf(Root, #{key => {rsa, 1024}}), leaf(Root, #{key => {rsa, 2048}, null => false}),
                 leaf(test_certs:intermediate(Root, #{key => {rsa, 1024}}), #{}) | Below],
        Fun <- [[], [Relay]]].

%% An old device's self-signed certificate, which the client's fun lets in. It refuses every other flaw.
excused_flaws(Config) ->
    Fun = fun(_, {bad_cert, selfsigned_peer}, S) -> {valid, S}; (_, {bad_cert, _} = Why, _) -> {fail, Why};
             (_, {extension, _}, S) -> {unknown, S}; (_, _, S) -> {valid, S} end,
    Visit = fun(Cert) -> visit(Config, serve(Config, Cert, []), [{verify_fun, {Fun, []}}]) end,
    ?assertEqual({ok, 2}, Visit(test_certs:self_signed(test_os:temp_dir(), #{key => {rsa, 1024}}))),
    ?assertEqual({unknown_ca, 1}, Visit(leaf(test_certs:root(test_os:temp_dir(), #{}), #{key => {rsa, 1024}}))).

%% Not even if the certificate has a weak key as well, and not after the server's verdict on the client.
no_retry_after_a_verdict(Config) ->
    Root = ?config(root, Config),
    Stranger = test_certs:root(test_os:temp_dir(), #{}),
    Weak = test_certs:intermediate(Root, #{key => {rsa, 1024}}),
    Pinning = {verify_fun, {fun(_, valid_peer, _) -> {fail, not_pinned}; (_, _, S) -> {valid, S} end, []}},
    [?assertMatch({Alert, 1} when Alert /= ok, visit(Config, serve(Config, Cert, Server), Client), {Server, Client})
     || {Cert, Server, Client} <- [{leaf(Stranger, #{}), [], []}, {leaf(Stranger, #{key => {rsa, 1024}}), [], []},
                                   {leaf(Weak, #{valid => {-9, -1}}), [], []},
                                   {leaf(Weak, #{names => ["other.test"]}), [], []}, {leaf(Weak, #{}), [], [Pinning]},
                                   {leaf(Root, #{}), [{versions, ['tlsv1.2']}, {fail_if_no_peer_cert, true}
                                                      | trust(Root)], []}]],
    ?assertEqual(#{}, on_otp()).

retry_keeps_the_options(Config) ->
    Untrusted = leaf(test_certs:root(test_os:temp_dir(), #{}), #{}),
    ?assertEqual({unknown_ca, 2}, visit(Config, serve(Config, Untrusted, cbc_only()), [{ciphers, all_suites()}])),
    Strict = [{ciphers, ["TLS_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"]}],
    ?assertMatch({insufficient_security, _}, visit(Config, serve(Config, ?config(server, Config), cbc_only()), Strict)).

%% The server refuses the engine's hello, and never answers OTP's.
retry_keeps_the_timeout(_) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, ?LOOPBACK}, {active, false}]),
    {ok, Port} = inet:port(Listener),
    Server = async(fun() ->
        {ok, First} = gen_tcp:accept(Listener),
        {ok, _} = gen_tcp:recv(First, 0),
        ok = gen_tcp:send(First, <<21, 3, 3, 0, 2, 2, 40>>),
        gen_tcp:accept(Listener, bound())
    end),
    ?assertEqual({error, timeout}, ssl:connect(?LOOPBACK, Port, [{verify, verify_none}], 2000)),
    ?assertMatch({ok, _}, await(Server)).

%% A crawler meets any number of them.
peers_are_forgotten(_) ->
    Peers = [{peer, "localhost", Port, undefined} || Port <- lists:seq(1, 20000)],
    [ssl2_tls_cache:put_note(Peer, 0) || Peer <- Peers],
    ?assertEqual(2048, length(lists:flatmap(fun ssl2_tls_cache:get_note/1, Peers))).

%% An open socket cannot be tried twice.
upgrade_names_the_setting(Config) ->
    {Port, _} = serve(Config, ?config(server, Config), cbc_only()),
    Upgrade = fun() ->
        Options = [{server_name_indication, "localhost"}, {ciphers, all_suites()} | trust(?config(root, Config))],
        ssl:connect(test_tcp:dial(Port), Options, bound())
    end,
    {error, {tls_alert, {_, Text}}} = Upgrade(),
    ?assertNotEqual(nomatch, string:find(Text, "keep_on_otp")),
    [begin
         application:set_env(ssl2, keep_on_otp, [Entry]),
         ?assertMatch({ok, _}, Upgrade(), Entry)
     end || Entry <- ["localhost", {?LOOPBACK, Port}]].

keep_on_otp(Config) ->
    {Port, _} = Server = serve(Config, ?config(server, Config), []),
    IsKept = fun(Entry) ->
        application:set_env(ssl2, keep_on_otp, [Entry]),
        Before = on_otp(),
        {ok, _} = visit(Config, Server, []),
        on_otp() /= Before
    end,
    ?assertEqual([true, true, true, false, false, false],
                 lists:map(IsKept, ["LocalHost.", localhost, {<<"localhost">>, Port}, {"localhost", Port + 1},
                                    "other.test", {listen, Port}])),
    Own = test_os:free_port(),
    application:set_env(ssl2, keep_on_otp, [{listen, Own}]),
    {ok, Listener} = ssl:listen(0, [{ip, ?LOOPBACK}, {port, Own} | identity(?config(server, Config))]),
    Dialer = async(fun() ->
        {ok, Client} = test_pair:dial(Own, #{client => ?OTP, version => 'tlsv1.2'}),
        ?OTP:renegotiate(Client)
    end),
    {ok, _} = test_pair:accept(ssl, Listener),
    ?assertEqual(ok, await(Dialer)),
    ?assertEqual(#{keep_on_otp => 4}, on_otp()).

bad_keep_on_otp(_) ->
    ok = application:stop(ssl2),
    [begin
         application:set_env(ssl2, keep_on_otp, Bad),
         ?assertMatch({error, {{options, {keep_on_otp, Bad}}, _}}, application:start(ssl2))
     end || Bad <- ["localhost", all, [{"localhost", "443"}], [{listen, 70000}]]].

renegotiation_names_the_setting(Config) ->
    {Client, Server} = pair(Config, #{server => ?OTP, version => 'tlsv1.2'}),
    ?assertNotEqual(nomatch, string:find(ssl:format_error(ssl:renegotiate(Client)), "keep_on_otp")),
    _ = spawn(fun() -> ?OTP:renegotiate(Server) end),
    {error, {tls_alert, {no_renegotiation, Text}}} = ssl:recv(Client, 0, bound()),
    ?assertNotEqual(nomatch, string:find(Text, "keep_on_otp")).

%% The engine has the socket by the time that `sni_fun' is called, so the error stands.
late_options_name_the_setting(Config) ->
    Log = test_log:capture(),
    {Client, Server} = tcp_pair(),
    Dialer = spawn(fun() ->
        receive go -> ?OTP:connect(Client, [{verify, verify_none}, {server_name_indication, "a.test"}], bound()) end
    end),
    ok = gen_tcp:controlling_process(Client, Dialer),
    Dialer ! go,
    Options = [{sni_fun, fun(_) -> [{versions, ['tlsv1.1']}] end} | identity(?config(server, Config))],
    ?assertEqual({error, {options, {versions, ['tlsv1.1']}}}, ssl:handshake(Server, Options, bound())),
    ?assertNotEqual(nomatch, string:find(test_log:text(Log), "keep_on_otp")),
    test_log:stop(Log).

%% The warning says how to start earlier, and that listener's connections are counted.
late_start(Config) ->
    ok = application:stop(ssl2),
    {Listener, Port} = test_pair:listen(Config, #{server => ssl}),
    Log = test_log:capture(),
    ok = application:start(ssl2),
    ?assertNotEqual(nomatch, string:find(test_log:text(Log), "-s ssl2_replace")),
    test_log:stop(Log),
    _ = async(fun() -> test_pair:dial(Port, #{client => ssl}) end),
    {ok, _} = test_pair:accept(ssl, Listener),
    ?assertEqual(#{opened_earlier => 1}, on_otp()).

on_otp() -> maps:get(on_otp, ssl2:stats()).

pair(Config, Spec) ->
    {{ok, Client}, {ok, Server}} = attempt(Config, Spec),
    {Client, Server}.

attempt(Config, Spec) -> test_pair:attempt(Config, maps:merge(#{client => ssl, server => ssl}, Spec)).

outcome({{ok, _}, _}) -> ok;
outcome({{error, {tls_alert, {Alert, _}}}, _}) -> Alert.

exchange({Client, Server}) ->
    ok = ssl:send(Client, "ping"),
    ?assertEqual({ok, <<"ping">>}, ssl:recv(Server, 4, bound())).

all_suites() -> ssl:cipher_suites(all, 'tlsv1.3').

cbc_only() -> [{versions, ['tlsv1.2']}, {ciphers, [?CBC]}].

%% A server on OTP's ssl that counts its TCP connections.
serve(Config, Cert, Options) ->
    {Listener, Port} = test_pair:listen(Config, #{server => ?OTP, cert => Cert, server_options => Options}),
    Count = counters:new(1, []),
    spawn(fun Loop() ->
        [begin
             counters:add(Count, 1, 1),
             _ = ?OTP:handshake(Socket, bound()),
             Loop()
         end || {ok, Socket} <- [?OTP:transport_accept(Listener)]]
    end),
    {Port, Count}.

%% A verifying client's outcome, and how many connections that server has had.
visit(Config, {Port, Count}, Options) ->
    Result = ssl:connect("localhost", Port, trust(?config(root, Config)) ++ Options, bound()),
    {outcome({Result, none}), counters:get(Count, 1)}.

tcp_pair() ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, ?LOOPBACK}, {active, false}]),
    Client = test_tcp:dial(element(2, inet:port(Listener))),
    {ok, Server} = gen_tcp:accept(Listener),
    {Client, Server}.

openssl_identity(Key) ->
    [Certfile, Keyfile] = [filename:join(test_os:temp_dir(), Name) || Name <- ["cert.pem", "key.pem"]],
    Pss = [Word || Key == "rsa-pss", Option <- ["md:sha256", "mgf1_md:sha256", "saltlen:32"],
                   Word <- ["-pkeyopt", "rsa_pss_keygen_" ++ Option]],
    {0, _} = test_os:run("openssl", ["req", "-x509", "-nodes", "-subj", "/CN=localhost", "-out", Certfile, "-keyout",
                                     Keyfile, "-newkey", Key | Pss], #{env => [{"OPENSSL_CONF", "/dev/null"}]}),
    [{certfile, Certfile}, {keyfile, Keyfile}].

generated(Key) ->
    Options = [{key, Key}, {digest, sha256}],
    Chain = #{root => Options, peer => Options},
    public_key:pkix_test_data(#{server_chain => Chain, client_chain => Chain}).
