%% What a handshake settles and what can be asked about it afterwards, on both TLS versions, with OTP's ssl as the peer.
-module(negotiation_SUITE).
-include("test.hrl").

-import(test_certs, [leaf/2, identity/1, trust/1]).
-import(test_tls, [alert/2, info/2, pair/3, spec/3]).
-import(test_wait, [async/1, await/1, bound/0]).

all() -> test_tls:all(test_tls:sides()) ++ [default_version, no_common_version, ciphers_decide_the_version, fallback].

groups() ->
    Both = [information, ciphers, forms_of_ciphers, groups, signature_algs, alpn, no_common_protocol, exported_keys,
            key_log, key_log_fun],
    Client = Both ++ [server_name, client_chooses_a_certificate, client_pauses, client_tightens_after_a_pause],
    Server = Both ++ [cipher_order, no_weak_suites, npn_is_harmless, sni_hosts, sni_fun, sni_fun_fails, only_sni_hosts,
                      rsa_beside_ecdsa, server_pauses, server_cancels, bad_options_after_a_pause],
    Tls13 = [update_keys, automatic_key_updates],
    [{client_tls12, [], [no_key_updates | Client]}, {client_tls13, [], Client ++ Tls13},
     {server_tls12, [], [no_key_updates | Server]}, {server_tls13, [], Server ++ Tls13}].

init_per_suite(Config0) ->
    Config = test_pair:start(Config0),
    [{rsa, leaf(?config(root, Config), #{key => {rsa, 2048}})} | Config].

end_per_suite(_) -> test_pair:stop().

init_per_group(Name, Config) -> test_tls:enter(Name, Config).
end_per_group(_, _) -> ok.

%% Left alone, both roles speak TLS 1.3, and TLS 1.2 with a peer that has nothing better.
default_version(Config) ->
    [begin
         {Ours, _} = pair([{role, Role} | Config], [], [{versions, Theirs}]),
         ?assertEqual(hd(Theirs), info(Ours, protocol))
     end || Role <- [client, server], Theirs <- [['tlsv1.3', 'tlsv1.2'], ['tlsv1.2']]].

%% A version that was left out is refused. TLS 1.1 is refused even if it is listed.
no_common_version(Config) ->
    [?assertMatch(Alert when Alert == protocol_version; {Role, Alert} == {client, insufficient_security},
                  alert(Config, spec([{role, Role}], [{versions, Ours}], [{versions, [Theirs]}])))
     || Role <- [client, server],
        {Ours, Theirs} <- [{['tlsv1.3'], 'tlsv1.2'}, {['tlsv1.2'], 'tlsv1.3'}, {['tlsv1.2', 'tlsv1.1'], 'tlsv1.1'}]].

%% A version for which `ciphers' leaves no suite is not offered.
ciphers_decide_the_version(Config) ->
    {Ours, _} = pair([{role, server} | Config], [{ciphers, "ECDHE-ECDSA-AES256-GCM-SHA384"}], []),
    ?assertEqual('tlsv1.2', info(Ours, protocol)).

%% A client that says it is falling back is refused by a server that could do better.
fallback(Config) ->
    Client = [{versions, ['tlsv1.2']}, {fallback, true}],
    ?assertEqual(inappropriate_fallback, alert(Config, #{client_options => Client})),
    ?assertEqual(ok, alert(Config, #{client_options => Client, server_options => [{versions, ['tlsv1.2']}]})).

%% Both ends tell the same story, and secrets come only by name.
information(Config) ->
    {Ours, Theirs} = pair(Config, [], []),
    {ok, All} = ssl2:connection_information(Ours),
    Secrets = [client_random, server_random, master_secret],
    ?assertEqual(?config(version, Config), ?config(protocol, All)),
    ?assertEqual([], [Name || Name <- [keylog, session_data | Secrets], lists:keymember(Name, 1, All)]),
    Names = [protocol, selected_cipher_suite, session_resumption | [Name || not is_tls13(Config), Name <- Secrets]],
    [?assertEqual(info(Theirs, Name), info(Ours, Name), Name) || Name <- Names],
    ?assertEqual({ok, []}, ssl2:connection_information(Ours, [no_such_item])).

%% Each suite is used when it is the only one in common, and one that was left out never is.
ciphers(Config) ->
    [begin
         Suite = suite(Config, Exchange, Cipher),
         Spec = (spec(Config, [{ciphers, [Suite]}], [{ciphers, [Suite]}]))#{cert => ?config(Cert, Config)},
         {Client, Server} = test_tls:connect(Config, Spec),
         ?assertEqual([Suite, Suite], [info(End, selected_cipher_suite) || End <- [Client, Server]])
     end || {Exchange, Cert} <- [{ecdhe_ecdsa, server}, {ecdhe_rsa, rsa}],
            Cipher <- [aes_128_gcm, aes_256_gcm, chacha20_poly1305]],
    Only = fun(Cipher) -> [{ciphers, [suite(Config, ecdhe_ecdsa, Cipher)]}] end,
    assert_no_agreement(Config, Only(aes_256_gcm), Only(aes_128_gcm)),
    ?assertMatch(#{cipher := chacha20_poly1305},
                 info(element(1, pair(Config, Only(chacha20_poly1305), [])), selected_cipher_suite)).

%% `ciphers' takes ssl's forms, and passes over the suites of a long list that the engine lacks.
forms_of_ciphers(Config) ->
    Suite = suite(Config, ecdhe_ecdsa, aes_256_gcm),
    Name = ssl:suite_to_openssl_str(Suite),
    [?assertEqual(Suite, info(element(1, pair(Config, [{ciphers, Form}], [{ciphers, [Suite]}])), selected_cipher_suite))
     || Form <- [[Name], "DES-CBC3-SHA:" ++ Name, [ssl:suite_to_str(Suite)], ssl:cipher_suites(all, 'tlsv1.3')]].

%% The client's order decides, unless the server is told to honour its own.
cipher_order(Config) ->
    [Small, Large] = [suite(Config, ecdhe_ecdsa, Cipher) || Cipher <- [aes_128_gcm, aes_256_gcm]],
    Chosen = fun(Flag) ->
        {Ours, _} = pair(Config, [{ciphers, [Small, Large]}, {honor_cipher_order, Flag}], [{ciphers, [Large, Small]}]),
        info(Ours, selected_cipher_suite)
    end,
    ?assertEqual(Large, Chosen(false)),
    ?assertEqual(Small, Chosen(true)).

%% CBC and static RSA suites are refused even if both ends list them.
no_weak_suites(Config) ->
    All = ssl:cipher_suites(all, 'tlsv1.3'),
    Weak = [Suite || #{mac := Mac, key_exchange := Exchange} = Suite <- All, Mac /= aead orelse Exchange == rsa],
    Spec = spec(Config, [{ciphers, All}, {versions, ['tlsv1.2']}], [{ciphers, Weak}, {versions, ['tlsv1.2']}]),
    ?assertEqual(handshake_failure, alert(Config, Spec#{cert => ?config(rsa, Config)})).

%% The key exchange uses a listed group, or does not take place.
groups(Config) ->
    Rsa = [{server, ?config(rsa, Config)} | Config],
    Option = if_tls13(Config, supported_groups, eccs),
    [?assertEqual(Group, info(element(1, pair(Rsa, [{Option, [Group]}], [{Option, [Group]}])), selected_group))
     || Group <- [secp256r1, secp384r1, secp521r1 | [x25519 || is_tls13(Config)]]],
    Theirs = [{Option, [secp256r1, secp384r1]}],
    ?assertEqual(secp384r1, info(element(1, pair(Rsa, [{Option, [secp384r1]}], Theirs)), selected_group)),
    assert_no_agreement(Rsa, [{Option, [secp521r1]}], Theirs),
    {Own, _} = test_tls:connect(Config, #{}),
    ?assertEqual(if_tls13(Config, x25519mlkem768, x25519), info(Own, selected_group)).

%% The server's signature must be of a listed scheme.
signature_algs(Config) ->
    ?assertEqual(ok, alert(Config, spec(Config, [{signature_algs, [ecdsa_secp256r1_sha256]}], []))),
    ?assertEqual(ok, alert(Config, spec(Config, [{signature_algs, [{sha256, ecdsa}, {sha, dsa}]}], []))),
    assert_no_agreement(Config, [{signature_algs, [rsa_pss_rsae_sha256]}], []).

%% The server's preference decides, and an end that names no protocol gets none.
alpn(Config) ->
    Chosen = fun(Offered, Preferred) ->
        {Client, Server} = test_tls:connect(Config, alpn_spec(Config, Offered, Preferred)),
        ssl2:negotiated_protocol(case ?config(role, Config) of client -> Client; server -> Server end)
    end,
    ?assertEqual({ok, <<"h2">>}, Chosen([<<"http/1.1">>, <<"h2">>], [<<"spdy">>, <<"h2">>, <<"http/1.1">>])),
    ?assertEqual({error, protocol_not_negotiated}, Chosen(undefined, [<<"h2">>])),
    ?assertEqual({error, protocol_not_negotiated}, Chosen([<<"h2">>], undefined)).

%% Two lists with nothing in common end the handshake.
no_common_protocol(Config) ->
    ?assertEqual(no_application_protocol, alert(Config, alpn_spec(Config, [<<"h2">>], [<<"h2c">>, <<"h">>]))).

%% A listener that is also given next_protocols_advertised starts, even for TLS 1.3 alone, and negotiates h2.
npn_is_harmless(Config) ->
    Protocols = [<<"h2">>, <<"http/1.1">>],
    {_, Theirs} = pair(Config, [{next_protocols_advertised, Protocols}, {alpn_preferred_protocols, Protocols}],
                       [{alpn_advertised_protocols, [<<"h2">>]}]),
    ?assertEqual({ok, <<"h2">>}, ssl:negotiated_protocol(Theirs)).

%% server_name_indication replaces or withholds the host's name. An address is never sent.
server_name(Config) ->
    [begin
         Spec = (spec(Config, [{server_name_indication, Given}], []))#{host => "localhost"},
         {_, Server} = test_tls:connect(Config, Spec),
         {ok, Items} = ssl:connection_information(Server, [sni_hostname]),
         ?assertEqual(Sent, ?config(sni_hostname, Items))
     end || {Given, Sent} <- [{"a.test", "a.test"}, {<<"a.test.">>, "a.test"}, {disable, undefined},
                              {"192.0.2.1", undefined}]].

%% Each of sni_hosts has its own certificate and protocols, and any other name gets the listener's.
sni_hosts(Config) ->
    [A, B] = [leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Hosts = [{"a.test", identity(A)}, {"B.test", [{alpn_preferred_protocols, [<<"b">>]} | test_tls:presenting(B)]}],
    Served = test_tls:serve(Config, spec(Config, [{sni_hosts, Hosts}, {alpn_preferred_protocols, [<<"a">>]}], [])),
    [begin
         Options = [{server_name_indication, Name}, {alpn_advertised_protocols, [<<"a">>, <<"b">>]}],
         {Client, Server} = test_tls:visit(Served, #{client_options => Options}),
         ?assertEqual({{ok, Der}, {ok, Protocol}}, {ssl:peercert(Client), ssl:negotiated_protocol(Client)}, Name),
         ?assertEqual({ok, [{sni_hostname, Name} || Name /= disable]},
                      ssl2:connection_information(Server, [sni_hostname]))
     end || {Name, #{der := Der}, Protocol} <- [{"a.test", A, <<"a">>}, {"b.TEST", B, <<"b">>},
                                                {"c.test", ?config(server, Config), <<"a">>},
                                                {disable, ?config(server, Config), <<"a">>}]].

%% sni_fun gives a name's options, leaves the listener's, or refuses the name.
sni_fun(Config) ->
    #{der := Der} = A = leaf(?config(root, Config), #{}),
    Fun = fun("a.test") -> identity(A); ("b.test") -> undefined; (_) -> unrecognized end,
    Served = test_tls:serve(Config, spec(Config, [{sni_fun, Fun}], [])),
    ?assertEqual(Der, certificate_for("a.test", Served)),
    ?assertEqual(maps:get(der, ?config(server, Config)), certificate_for("b.test", Served)),
    ?assertEqual(unrecognized_name, certificate_for("c.test", Served)).

%% An sni_fun that crashes or gives unusable options costs that one handshake, and the caller learns why.
sni_fun_fails(Config) ->
    Outcome = fun(Fun) ->
        test_tls:outcome(Config, spec(Config, [{sni_fun, Fun}], [{server_name_indication, "a.test"}]))
    end,
    ?assertMatch({{tls_alert, {internal_error, _}}, {tls_alert, {internal_error, _}}},
                 Outcome(fun(_) -> error(oops) end)),
    ?assertMatch({{tls_alert, _}, {options, {colour, red}}}, Outcome(fun(_) -> [{colour, red}] end)),
    ?assertMatch({{tls_alert, _}, {options, {sni_fun, _}}}, Outcome(fun(_) -> ok end)),
    #{keyfile := Wrong} = ?config(client, Config),
    ?assertMatch({{tls_alert, _}, {options, {keyfile, _}}}, Outcome(fun(_) -> [{keyfile, Wrong}] end)).

%% A listener may have certificates for its names only.
only_sni_hosts(Config) ->
    #{der := Der} = Cert = ?config(server, Config),
    Served = test_tls:serve(Config, (spec(Config, [{sni_hosts, [{"a.test", identity(Cert)}]}], []))#{cert => none}),
    ?assertEqual([Der, handshake_failure], [certificate_for(Name, Served) || Name <- ["a.test", "b.test"]]).

%% Of certs_keys, ECDSA is used where the client can take it, and RSA elsewhere.
rsa_beside_ecdsa(Config) ->
    [#{der := Rsa}, #{der := Ecdsa}] = Certs = [?config(rsa, Config), ?config(server, Config)],
    Option = {certs_keys, [maps:with([certfile, keyfile], Cert) || Cert <- Certs]},
    Served = test_tls:serve(Config, (spec(Config, [Option], []))#{cert => none}),
    [?assertEqual({ok, Der}, ssl:peercert(element(1, test_tls:visit(Served, #{client_options => Options}))), Options)
     || {Der, Options} <- [{Ecdsa, []}, {Rsa, [{signature_algs, [rsa_pss_rsae_sha256, rsa_pkcs1_sha256]}]}]
                          ++ [{Rsa, [{ciphers, [suite(Config, ecdhe_rsa, aes_128_gcm)]}]} || not is_tls13(Config)]].

%% Of certs_keys, a client sends the one from an authority that the server names.
client_chooses_a_certificate(Config) ->
    Certs = [leaf(test_certs:root(?config(priv_dir, Config), #{}), #{}) || _ <- [1, 2]],
    Option = {certs_keys, [#{cert => Der, key => Key} || #{der := Der, key := Key} <- Certs]},
    [?assertEqual({ok, Der}, ssl:peercert(element(2, pair(Config, [Option], trust(Cert)))))
     || #{der := Der} = Cert <- Certs].

%% A paused server is shown the hello, and goes on with a certificate, a protocol and a demand chosen then.
server_pauses(Config) ->
    [#{der := ServerDer} = Cert, #{der := ClientDer} = ClientCert] = [?config(rsa, Config), ?config(client, Config)],
    Options = [{server_name_indication, "a.test"}, {alpn_advertised_protocols, [<<"h2">>]} | identity(ClientCert)],
    {Server, Hello, Dialer} = paused_server(Config, Options),
    ?assertMatch(#{sni := "a.test", alpn := <<2, "h2">>, signature_algs := [_ | _]}, Hello),
    ok = ssl2:handshake_continue(Server, [{alpn_preferred_protocols, [<<"h2">>]} | identity(Cert) ++ trust(Cert)]),
    {ok, Client} = await(Dialer),
    ok = test_tls:echo(Client, Server),
    ?assertEqual([{ok, ServerDer}, {ok, <<"h2">>}, {ok, ClientDer}],
                 [ssl:peercert(Client), ssl:negotiated_protocol(Client), ssl2:peercert(Server)]),
    ?assertEqual({error, einval}, ssl2:handshake_continue(Server, [])).

%% Cancelling tells the peer, and closes the socket.
server_cancels(Config) ->
    {Server, _, Dialer} = paused_server(Config, []),
    ok = ssl2:handshake_cancel(Server),
    ?assertMatch({error, {tls_alert, {user_canceled, _}}}, await(Dialer)),
    ?assertEqual({error, closed}, ssl2:handshake_continue(Server, [])).

%% The caller gets the cause and the peer an alert.
bad_options_after_a_pause(Config) ->
    {Server, _, Dialer} = paused_server(Config, []),
    ?assertEqual({error, {options, {depth, deep}}}, ssl2:handshake_continue(Server, [{depth, deep}], bound())),
    ?assertMatch({error, {tls_alert, {handshake_failure, _}}}, await(Dialer)).

%% A paused client goes on with a certificate chosen then, or cancels.
client_pauses(Config) ->
    #{der := Der} = Cert = ?config(client, Config),
    {Client, Acceptor} = paused_client(Config, trust(Cert)),
    ok = ssl2:handshake_continue(Client, identity(Cert) ++ trust(Cert), bound()),
    {ok, Server} = await(Acceptor),
    ok = test_tls:echo(Client, Server),
    ?assertEqual({ok, Der}, ssl:peercert(Server)),
    {Cancelled, Refused} = paused_client(Config, []),
    ok = ssl2:handshake_cancel(Cancelled),
    ?assertMatch({error, _}, await(Refused)).

%% Options that come too late to shape the hello still decide whether the connection is used.
client_tightens_after_a_pause(Config) ->
    Groups = if_tls13(Config, supported_groups, eccs),
    [begin
         {Client, _} = paused_client(Config, [{Groups, [secp256r1]}]),
         ?assertMatch({error, {tls_alert, {Alert, _}}}, ssl2:handshake_continue(Client, Options, bound()))
     end || {Alert, Options} <- [{unknown_ca, trust(test_certs:root(?config(priv_dir, Config), #{}))},
                                 {insufficient_security, [{Groups, [secp384r1]}]},
                                 {insufficient_security, [{signature_algs, [rsa_pss_rsae_sha256]}]},
                                 {insufficient_security, [{versions, [if_tls13(Config, 'tlsv1.2', 'tlsv1.3')]}]}]].

%% Exported keys are those that OpenSSL derives, and depend on the label and the context.
exported_keys(Config) ->
    {Socket, Program} = with_openssl(Config, [], ["-keymatexport", "label", "-keymatexportlen", "40"]),
    [Hex] = test_os:expect(Program, "Keying material: ([0-9A-F]{80})"),
    Export = fun(Consume) ->
        ssl2:export_key_materials(Socket, [<<"label">>, <<"label">>, <<"other">>], [no_context, <<"c">>, no_context],
                                  [40, 40, 40], Consume)
    end,
    ?assertEqual({error, bad_input}, ssl2:export_key_materials(Socket, [<<"label">>], [], [40])),
    ?assertEqual({error, bad_input}, ssl2:export_key_materials(Socket, [<<"label">>], [no_context], [60000])),
    {ok, [First | _] = Keys} = Export(false),
    ?assertEqual({list_to_binary(Hex), 3}, {binary:encode_hex(First), length(lists:usort(Keys))}),
    ?assertEqual({ok, Keys}, Export(true)),
    ?assertEqual(if_tls13(Config, {error, exporter_master_secret_already_consumed}, {ok, Keys}), Export(true)).

%% The key log has the lines that OpenSSL logs, and exists only if it is asked for.
key_log(Config) ->
    File = test_certs:write(?config(priv_dir, Config), ""),
    {Socket, _} = with_openssl(Config, [{keep_secrets, true}], ["-keylogfile", File]),
    test_wait:equal(lists:sort(info(Socket, keylog)), fun() ->
        {ok, Text} = file:read_file(File),
        lists:sort([Line || [First | _] = Line <- string:lexemes(binary_to_list(Text), "\n"), First /= $#])
    end),
    ?assertEqual({ok, []}, ssl2:connection_information(element(1, pair(Config, [], [])), [keylog])).

%% A `keylog' fun gets every connection's lines, and a `keylog_hs' fun only a failed one's.
key_log_fun(Config) ->
    Self = self(),
    Log = fun(Mode) -> [{keep_secrets, {Mode, fun(Info) -> Self ! Info end}}] end,
    {Ours, _} = pair(Config, Log(keylog), []),
    ?assertEqual([#{items => info(Ours, keylog), client_random => info(Ours, client_random)}], test_wait:messages()),
    pair(Config, Log(keylog_hs), []),
    ?assertEqual([], test_wait:messages()),
    Stranger = test_certs:root(?config(priv_dir, Config), #{}),
    {unknown_ca, _} = test_tls:verdict(Config, ?config(server, Config), Log(keylog_hs) ++ trust(Stranger)),
    [?assertMatch([#{items := ["CLIENT_HANDSHAKE_TRAFFIC_SECRET " ++ _ | _]}], test_wait:messages())
     || is_tls13(Config)].

%% Either end can change keys, in one direction or both, and data goes on.
update_keys(Config) ->
    {Ours, Theirs} = pair(Config, [], []),
    [begin
         ok = Module:update_keys(Socket, Direction),
         ok = test_tls:echo(Ours, Theirs)
     end || {Module, Socket} <- [{ssl2, Ours}, {ssl, Theirs}], Direction <- [write, read_write]],
    ?assertEqual({error, {illegal_parameter, read}}, ssl2:update_keys(Ours, read)),
    {Socket, Program} = with_openssl(Config, [], ["-msg"]),
    ok = ssl2:update_keys(Socket, write),
    test_os:expect(Program, "<<< .*KeyUpdate").

%% Keys change after key_update_at bytes, and no byte is lost over it.
automatic_key_updates(Config) ->
    {Ours, Theirs} = pair(Config, [{key_update_at, 50000}], [{key_update_at, 50000}]),
    Data = test_stream:data(?MiB),
    Sender = async(fun() -> ssl:send(Theirs, Data) end),
    ?assertEqual({ok, Data}, ssl2:recv(Ours, ?MiB, bound())),
    ok = await(Sender),
    ok = ssl2:send(Ours, Data),
    ?assertEqual({ok, Data}, ssl:recv(Theirs, ?MiB, bound())),
    {Socket, Program} = with_openssl(Config, [{key_update_at, 5}], ["-msg"]),
    ok = ssl2:send(Socket, "old-key\n"),
    test_os:expect(Program, "old-key"),
    ok = ssl2:send(Socket, "new-key\n"),
    test_os:expect(Program, "(?s)old-key.*<<< [^\n]*KeyUpdate.*new-key").

%% TLS 1.2 has no key updates.
no_key_updates(Config) ->
    ?assertEqual({error, not_supported}, ssl2:update_keys(element(1, pair(Config, [], [])), write)).

is_tls13(Config) -> ?config(version, Config) == 'tlsv1.3'.

if_tls13(Config, Then, Else) -> case is_tls13(Config) of true -> Then; false -> Else end.

suite(Config, Exchange, Cipher) ->
    #{key_exchange => if_tls13(Config, any, Exchange), cipher => Cipher, mac => aead,
      prf => if Cipher == aes_256_gcm -> sha384; true -> sha256 end}.

assert_no_agreement(Config, Ours, Theirs) ->
    Alert = alert(Config, spec(Config, Ours, Theirs)),
    ?assert(lists:member(Alert, [handshake_failure, insufficient_security]), Alert).

alpn_spec(Config, Offered, Preferred) ->
    (spec(Config, [], []))#{client_options => [{alpn_advertised_protocols, Offered} || Offered /= undefined],
                            server_options => [{alpn_preferred_protocols, Preferred} || Preferred /= undefined]}.

certificate_for(Name, Served) ->
    case test_tls:visit(Served, #{client_options => [{server_name_indication, Name}]}) of
        {Client, _} -> element(2, ssl:peercert(Client));
        Alert -> Alert
    end.

paused_server(Config, ClientOptions) ->
    #{listener := Listener, port := Port} = Served =
        test_tls:serve(Config, (spec(Config, [{handshake, hello}], ClientOptions))#{cert => none}),
    Dialer = for_the_caller(fun() -> test_pair:dial(Port, Served) end),
    {ok, Server} = ssl2:accept(Listener, bound()),
    {paused, Hello} = ssl2:handshake(Server, bound()),
    {Server, Hello, Dialer}.

paused_client(Config, ServerOptions) ->
    #{listener := Listener, port := Port} = Served =
        test_tls:serve(Config, spec(Config, [{handshake, hello}], ServerOptions)),
    Acceptor = for_the_caller(fun() -> test_pair:accept(ssl, Listener) end),
    {ok, Client, #{server_hello_selected_version := {3, _}}} = test_pair:dial(Port, Served),
    {Client, Acceptor}.

for_the_caller(Open) ->
    Owner = self(),
    async(fun() ->
        Result = Open(),
        [ssl:controlling_process(Socket, Owner) || {ok, Socket} <- [Result]],
        Result
    end).

%% Our socket in the group's role, and the OpenSSL program at its other end.
with_openssl(Config, Options, Args) ->
    #{bothfile := File} = ?config(server, Config),
    case ?config(role, Config) of
        client ->
            Program = test_os:start("openssl", ["s_server", "-accept", "127.0.0.1:0", "-cert", File | Args]),
            [Port] = test_os:expect(Program, "ACCEPT .*:(\\d+)\n"),
            {ok, Socket} = test_pair:dial(list_to_integer(Port),
                                          #{version => ?config(version, Config), client_options => Options}),
            {Socket, Program};
        server ->
            #{listener := Listener, port := Port} = test_tls:serve(Config, #{server_options => Options}),
            Program = test_os:start("openssl", ["s_client", "-connect", "127.0.0.1:" ++ integer_to_list(Port) | Args]),
            {ok, Socket} = test_pair:accept(ssl2, Listener),
            {Socket, Program}
    end.
