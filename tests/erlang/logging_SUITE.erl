%% What failed handshakes and fatal alerts leave in the log, and the trace of a handshake.
-module(logging_SUITE).

-include("test.hrl").
-import(test_certs, [leaf/2, client/2, trust/1, identity/1]).
-import(test_reports, [take/1]).

-define(FAILED, "ssl2 handshake failed").

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [refused_client, refused_server, refused_by_a_fun, refused_by_the_peer, refused_by_openssl, nothing_in_common,
     old_clients, levels_are_those_of_ssl, levels_of_hosts, trace_of_a_host, peers_that_leave,
     alerts_after_the_handshake, alert_before_the_caller_is_back, peer_text_stays_text, bad_options_show_no_secret,
     flood, trace, trace_of_a_stalled_handshake, stalled_handler].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

init_per_testcase(_, Config) -> test_reports:capture(), Config.

end_per_testcase(_, _) ->
    [logger:unset_application_level(Application) || Application <- [ssl, ssl2]],
    test_reports:stop().

%% The report names both ends, and the one certificate of the chain that is at fault.
refused_client(Config) ->
    Root = ?config(root, Config),
    Old = test_certs:intermediate(Root, #{cn => "Old CA", valid => {-9, -1}}),
    Stranger = client(test_certs:root(?config(priv_dir, Config), #{cn => "Other root"}), #{cn => "stranger"}),
    Cases = [{client(Root, #{cn => "late", valid => {-9, -1}}), certificate_expired, "has expired.*\"CN=late\".* to 2"},
             {client(Old, #{}), certificate_expired, "issuer 1 of the peer.*has subject \"CN=Old CA\""},
             {Stranger, unknown_ca, "no trusted root.*subject \"CN=stranger\", issuer \"CN=Other root\""},
             {none, '_', "peer did not return a certificate"}],
    [begin
         Spec = #{client => ssl, version => Version, host => "localhost", server_options => trust(Root),
                  client_options => [{server_name_indication, "db.test"} | test_tls:presenting(Cert)]},
         Alert = test_tls:alert(Config, Spec),
         ?assert(lists:member(Expected, [Alert, '_'])),
         [{notice, Line, #{role := server, alert := Alert, alerter := own, server_name := "db.test",
                           listener := {?LOOPBACK, Port}, peer := {?LOOPBACK, From}}}] = take(?FAILED),
         Pattern = "listener 127.0.0.1:~b, peer 127.0.0.1:~b, server name \"db.test\", alert ~s\\..*~s",
         expect(Line, io_lib:format(Pattern, [Port, From, Alert, Words]))
     end || {Cert, Expected, Words} <- Cases, Version <- ['tlsv1.2', 'tlsv1.3']].

%% A wrong name is shown beside the names that the certificate has, whichever side of the engine judges it.
refused_server(Config) ->
    Cert = leaf(?config(root, Config), #{names => ["a.test", {10, 0, 0, 1}]}),
    [begin
         Line = failure(Config, #{client => Api, server => ssl, cert => Cert, host => "localhost",
                                  client_options => trust(Cert)}),
         expect(Line, "failed: peer 127.0.0.1:.*server name \"localhost\".*matches localhost.*names a.test 10.0.0.1$")
     end || Api <- [ssl2, ssl2_compat]].

refused_by_a_fun(Config) ->
    Fun = fun(_, valid_peer, _) -> {fail, not_on_the_list}; (_, _, State) -> {valid, State} end,
    Line = failure(Config, #{client => ssl, server_options => [{verify_fun, {Fun, []}} | trust(?config(root, Config))],
                             client_options => identity(client(?config(root, Config), #{cn => "mallory"}))}),
    expect(Line, "verify_fun refused the peer: not_on_the_list.*subject \"CN=mallory\"").

%% The peer gives no reason, so the report says what its alert means, and what it was shown.
refused_by_the_peer(Config) ->
    Other = test_certs:root(?config(priv_dir, Config), #{}),
    Cert = leaf(?config(root, Config), #{cn => "ours"}),
    [expect(failure(Config, #{client => Client, cert => Cert, version => Version,
                              client_options => [{log_level, none} | trust(Other)]}),
            "alert unknown_ca.*received.*trusts no authority.*presented a chain of 1.*subject \"CN=ours\"")
     || Version <- ['tlsv1.2', 'tlsv1.3'], Client <- [ssl, ssl2]].

%% Under TLS 1.3 it does not encrypt that alert.
refused_by_openssl(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    [begin
         Client = test_os:start("openssl", ["s_client", "-connect", "127.0.0.1:" ++ integer_to_list(Port), Version,
                                            "-verify_return_error"], #{}),
         ?assertMatch({error, {tls_alert, {unknown_ca, _}}}, test_pair:accept(ssl2, Listener)),
         [{notice, Line, #{alerter := peer}}] = take(?FAILED),
         expect(Line, "trusts no authority.*presented a chain of 1"),
         test_os:wait(Client)
     end || Version <- ["-tls1_2", "-tls1_3"]].

%% A server lists both offers, also after a pause at the hello. A client knows only its own.
nothing_in_common(Config) ->
    Suite = fun(Name) -> [{ciphers, [ssl:str_to_suite(Name)]}] end,
    Cases = [{[{versions, ['tlsv1.2']}], [{versions, ['tlsv1.3']}],
              "client offers versions TLS 1.2\\. This server allows versions TLS 1.3$"},
             {[{versions, ['tlsv1.2']} | Suite("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")], [],
              "no shared cipher.*offers.*TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256;.*allows.*key is ECDSA P-256$"},
             {[{versions, ['tlsv1.3']}, {supported_groups, [secp384r1]}], [{supported_groups, [x25519]}],
              "client offers groups P-384\\. This server allows groups X25519$"},
             {[{versions, ['tlsv1.3']}, {signature_algs, [rsa_pss_rsae_sha256]}], [],
              "offers signature schemes rsa_pss_rsae_sha256\\. This server allows.*key is ECDSA P-256$"},
             {[{alpn_advertised_protocols, [<<"h2">>]}], [{alpn_preferred_protocols, [<<"mqtt">>]}],
              "client offers ALPN protocols h2\\. This server allows ALPN protocols mqtt$"}],
    [expect(failure(Config, #{client => ssl, client_options => Client, server_options => Pause ++ Server}), Words)
     || {Client, Server, Words} <- Cases, Pause <- [[], [{sni_fun, fun(_) -> undefined end}]]],
    expect(failure(Config, #{server => ssl, client_options => [{versions, ['tlsv1.2']}],
                             server_options => [{versions, ['tlsv1.3']}]}),
           "alert protocol_version.*received.*This client offers versions TLS 1.2$").

%% What the engine lacks has its name too, and a client without curves has no wrong one.
old_clients(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    [begin
         Client = test_os:start("openssl", ["s_client", "-connect", "127.0.0.1:" ++ integer_to_list(Port) | Args], #{}),
         {error, {tls_alert, _}} = test_pair:accept(ssl2, Listener),
         [{notice, Line, _}] = take(?FAILED),
         expect(Line, Words),
         test_os:wait(Client)
     end || {Args, Words} <- [
         {["-tls1_2", "-cipher", "AES256-SHA256"], "no shared cipher.*suites TLS_RSA_WITH_AES_256_CBC_SHA256;"},
         {["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-GCM-SHA256", "-groups", "P-384"], "wrong curve"},
         {["-tls1_3", "-groups", "ffdhe2048:X448"], "no shared group.*client offers groups ffdhe2048, X448\\."}]].

%% Under the same options and settings, ssl and ssl2_compat log a refusal at the same level or not at all.
levels_are_those_of_ssl(Config) ->
    Levels = fun(Server, Prefix, Options) ->
        protocol_version = test_tls:alert(Config, #{
            server => Server, server_options => [{versions, ['tlsv1.3']} | Options],
            client_options => [{versions, ['tlsv1.2']}, {log_level, none}]}),
        [Level || {Level, _, _} <- take(Prefix)]
    end,
    Check = fun(Options, Expected) ->
        ?assertEqual({Options, Expected, Expected},
                     {Options, Levels(ssl, "TLS server", Options), Levels(ssl2_compat, ?FAILED, Options)})
    end,
    [Check(Options, [notice]) || Options <- [[], [{log_level, info}], [{log_alert, true}],
                                             [{log_alert, false}, {log_level, notice}]]],
    [Check(Options, []) || Options <- [[{log_level, warning}], [{log_level, none}], [{log_alert, false}]]],
    ok = logger:set_application_level(ssl, error),
    Check([], []),
    ?assertEqual([notice], Levels(ssl2, ?FAILED, [])).

%% The level of the host that the client names replaces the listener's, as with ssl, also after the handshake.
levels_of_hosts(Config) ->
    Levels = fun(Server, Prefix, Name, Own, Hosts) ->
        certificate_required = test_tls:alert(Config, #{
            server => Server, version => 'tlsv1.3',
            server_options => [{sni_hosts, [{"a.test", Hosts}]}, {fail_if_no_peer_cert, true}
                               | Own ++ trust(?config(root, Config))],
            client_options => [{server_name_indication, Name}, {log_level, none}]}),
        [Level || {Level, _, _} <- take(Prefix)]
    end,
    [?assertEqual({Name, Hosts, Expected, Expected},
                  {Name, Hosts, Levels(ssl, "TLS server", Name, Own, Hosts),
                   Levels(ssl2_compat, ?FAILED, Name, Own, Hosts)})
     || {Name, Own, Hosts, Expected} <- [{"a.test", [], [{log_level, none}], []},
                                         {"b.test", [], [{log_level, none}], [notice]},
                                         {"a.test", [{log_level, none}], [{log_level, notice}], [notice]},
                                         {"a.test", [{log_level, none}], [{depth, 3}], []}]],
    Options = [{log_level, none}, {sni_hosts, [{"a.test", [{log_alert, true}]}]}],
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options}),
    Server = test_wait:async(fun() -> ssl2:recv(element(2, test_pair:accept(ssl2, Listener)), 0) end),
    Tcp = test_tcp:dial(Port),
    {ok, _} = test_tcp:handshake(Tcp, [{server_name_indication, "A.test"}]),
    ok = gen_tcp:send(Tcp, <<23, 3, 3, 32:16, 0:256>>),
    {error, {tls_alert, _}} = test_wait:await(Server),
    ?assertMatch({notice, _, #{alert := bad_record_mac}}, test_reports:next("ssl2 connection failed")).

%% It begins at the hello, whether a worker or the VM chooses the host, and no line comes twice.
trace_of_a_host(Config) ->
    Debug = [{log_level, debug}],
    Hosts = {sni_hosts, [{"a.test", Debug}]},
    Trace = fun(Options, Name) ->
        test_tls:connect(Config, #{client => ssl, server_options => Options,
                                   client_options => [{server_name_indication, Name}]}),
        [Line || {debug, Line, _} <- take("ssl2 trace")]
    end,
    [begin
         Lines = Trace(Options, "a.test"),
         expect(Lines, "received ClientHello of .*cipher suites.*sent ServerHello.*established"),
         ?assertMatch([_], [Line || Line <- Lines, string:find(Line, "ClientHello") /= nomatch])
     end || Options <- [[Hosts], [{sni_fun, fun(_) -> Debug end}], [Hosts | Debug]]],
    ?assertEqual([], Trace([Hosts], "b.test")).

%% A health check is not logged by default, whatever the primary level. Plain HTTP is.
peers_that_leave(Config) ->
    #{level := Primary} = logger:get_primary_config(),
    ok = logger:set_primary_config(level, debug),
    try
        {error, closed} = probe(Config, [], close),
        ?assertEqual([], take("ssl2 ")),
        {error, closed} = probe(Config, [{log_level, info}], close),
        ?assertMatch([{info, _, #{cause := "The connection or listener is closed"}}], take(?FAILED)),
        ok = logger:set_application_level(ssl2, info),
        test_wait:until(fun() -> {error, closed} = probe(Config, [], close), [_] = take(?FAILED) end)
    after
        logger:set_primary_config(level, Primary)
    end,
    {error, timeout} = probe(Config, [], stall),
    ?assertMatch([{info, _, #{cause := "The operation timed out"}}], take(?FAILED)),
    {error, {tls_alert, _}} = probe(Config, [], "GET / HTTP/1.1\r\n\r\n"),
    [{notice, Line, _}] = take(?FAILED),
    expect(Line, "not TLS .http request").

%% They are logged without anyone reading, once, and under the connection's option.
alerts_after_the_handshake(Config) ->
    Break = fun(Options, Bytes) ->
        {Ours, Peer} = test_records:to_server(Config, Options),
        ok = gen_tcp:send(test_records:tcp(Peer), Bytes(Peer)),
        Ours
    end,
    Damaged = fun(_) -> <<23, 3, 3, 32:16, 0:256>> end,
    Break([], Damaged),
    {notice, Line, #{role := server, alerter := own}} = test_reports:next("ssl2 connection failed"),
    expect(Line, "listener 127.0.0.1:.*peer 127.0.0.1:.*alert bad_record_mac.*damaged or forged"),
    Break([], fun(Peer) -> element(1, test_records:seal([{alert, <<2, 80>>}], Peer)) end),
    ?assertMatch({notice, _, #{alert := internal_error, alerter := peer}}, test_reports:next("ssl2 connection")),
    {error, {tls_alert, _}} = ssl2:recv(Break([{log_level, error}], Damaged), 0, test_wait:bound()),
    ?assertEqual([], take("ssl2 connection")).

%% A TLS 1.3 client is refused after its own handshake has ended, perhaps before its caller has heard of that end.
alert_before_the_caller_is_back(Config) ->
    Options = [{log_level, none} | trust(?config(root, Config))],
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options}),
    Caller = test_wait:async(fun() -> test_pair:dial(Port, #{host => "localhost"}) end),
    {ok, Accepted} = ssl2:accept(Listener, test_wait:bound()),
    Socket = test_wait:until(fun() ->
        {current_stacktrace, Stack} = process_info(Caller, current_stacktrace),
        [_ | _] = [Frame || {ssl2_handshake, step, _, _} = Frame <- Stack],
        [Own] = [Each || #{owner := Owner, socket := Each} <- ssl2:sockets(), Owner == Caller],
        Own
    end),
    true = erlang:suspend_process(Caller),
    {error, {tls_alert, _}} = ssl2:handshake(Accepted, test_wait:bound()),
    test_wait:until(fun() -> string:find(io_lib:format("~p", [ssl2_socket:row(Socket)]), "tls_alert") /= nomatch end),
    true = erlang:resume_process(Caller),
    {notice, Line, #{role := client}} = test_reports:next("ssl2 connection failed"),
    expect(Line, "server name \"localhost\", alert certificate_required.*requires a certificate"),
    ?assertEqual([], take("ssl2 connection")).

%% Names and protocols can hold line breaks, terminal codes and format directives, and can be long.
peer_text_stays_text(Config) ->
    Odd = "a\n\e[31m~p~n\"\x9b",
    Cert = client(?config(root, Config), #{cn => Odd ++ lists:duplicate(5000, $x), valid => {-9, -1},
                                           names => [Odd | lists:duplicate(500, "many.test")]}),
    Common = [{server_name_indication, "a\n\e[31m~p~n\""}, {log_level, none}],
    Lines = [failure(Config, #{client_options => Common ++ Client, server_options => Server})
             || {Client, Server} <- [{identity(Cert), trust(Cert)},
                                     {[{alpn_advertised_protocols, lists:duplicate(200, list_to_binary(Odd))}],
                                      [{alpn_preferred_protocols, [<<"h2">>]}]}]],
    [begin
         expect(Line, "\\A[ -~]{100,1500}\\z"),
         ?assertNotEqual(nomatch, string:find(Line, "server name \"a\\x0a\\x1b[31m~p~n\\\"\""), Line)
     end || Line <- Lines].

bad_options_show_no_secret(Config) ->
    #{key_pem := Pem} = ?config(server, Config),
    [begin
         Line = failure(Config, #{client => ssl, host => "localhost", server_options => [{sni_fun, Fun}],
                                  client_options => [{server_name_indication, "a.test"}]}),
         expect(Line, Words),
         ?assertEqual(nomatch, re:run(Line, "hush|PRIVATE KEY"))
     end || {Fun, Words} <- [{fun(_) -> [{keyfile, Pem}, {password, "hush"}] end, "keyfile takes a file's name"},
                             {fun(_) -> error({no_key, "hush"}) end, "a fun in the options failed: error .no_key"},
                             {fun(_) -> unrecognized end, "server name \"a.test\", alert unrecognized_name"}]].

%% Every failure is either logged or counted, and another cause is still logged meanwhile.
flood(Config) ->
    Served = test_tls:serve(Config, #{server_options => [{versions, ['tlsv1.3']}]}),
    #{listener := Listener, port := Port} = Served,
    Started = erlang:monotonic_time(second),
    [{error, {tls_alert, _}} = probe(Listener, Port, [], "GET / HTTP/1.1\r\n\r\n") || _ <- lists:seq(1, 300)],
    Periods = (erlang:monotonic_time(second) - Started + 1) div 5 + 1,
    protocol_version = test_tls:visit(Served, #{client => ssl, client_options => [{versions, ['tlsv1.2']}]}),
    Tally = fun Tally(Logged, LeftOut, Others) when Logged + LeftOut >= 300, Others > 0 -> {Logged, LeftOut};
                Tally(Logged, LeftOut, Others) ->
                    case test_reports:next("ssl2 ") of
                        {_, _, #{alert := unexpected_message}} -> Tally(Logged + 1, LeftOut, Others);
                        {_, _, #{alert := protocol_version}} -> Tally(Logged, LeftOut, Others + 1);
                        {notice, Line, #{left_out := Count}} ->
                            expect(Line, io_lib:format("out ~b .* of unexpected_message on port ~b ", [Count, Port])),
                            Tally(Logged, LeftOut + Count, Others);
                        _ -> Tally(Logged, LeftOut, Others)
                    end
            end,
    {Logged, LeftOut} = Tally(0, 0, 0),
    ?assertEqual(300, Logged + LeftOut),
    ?assert(Logged >= 10 andalso Logged =< 10 * Periods, Logged),
    {error, {tls_alert, _}} = probe(Listener, Port, [], "GET / HTTP/1.1\r\n\r\n"),
    ?assertMatch([_], take(?FAILED)).

%% Only the connection that asks is traced, with no change to logger's settings and with none of its secrets.
trace(Config) ->
    {Client, _} = test_tls:connect(Config, #{version => 'tlsv1.3', host => "localhost",
                                             client_options => [{log_level, debug}, {keep_secrets, true}]}),
    {ok, {_, Port}} = ssl2:sockname(Client),
    Lines = [Line || {debug, Line, _} <- take("ssl2 trace")],
    Steps = ["handshake starts as a client", "sent ClientHello of .*versions TLS 1.3; cipher suites TLS_AES_128_GCM",
             "received ServerHello", "received EncryptedExtensions", "received Certificate ",
             "received CertificateVerify", "received Finished", "sent Finished",
             "established: tlsv1.3, TLS_AES_128_GCM_SHA256, .*server name \"localhost\", 1 peer certificate"],
    [expect(Line, io_lib:format("local 127.0.0.1:~b, peer 127.0.0.1:[0-9]+: ~s", [Port, Step]))
     || {Line, Step} <- lists:zip(Lines, Steps)],
    ?assertEqual(nomatch, re:run(Lines, "[0-9a-fA-F]{16}")),
    test_tls:connect(Config, #{}),
    ?assertEqual([], take("ssl2 trace")),
    ok = logger:set_application_level(ssl2, debug),
    test_tls:connect(Config, #{client => ssl, version => 'tlsv1.2'}),
    expect([Line || {debug, Line, _} <- take("ssl2 trace")], "as a server.*received ClientKeyExchange.*established").

trace_of_a_stalled_handshake(_) ->
    {ok, Silent} = gen_tcp:listen(0, [{ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(Silent),
    Caller = test_wait:async(fun() -> ssl2:connect(?LOOPBACK, Port, [{log_level, debug}]) end),
    test_reports:next("ssl2 trace"),
    expect(element(2, test_reports:next("ssl2 trace")), "sent ClientHello"),
    ok = gen_tcp:close(Silent),
    {error, closed} = test_wait:await(Caller),
    expect(element(2, test_reports:next("ssl2 trace")), "failed: The connection or listener is closed").

%% A handler that does not return holds up no connection.
stalled_handler(Config) ->
    Self = self(),
    Stall = fun(#{msg := {report, #{label := {ssl2, fatal_alert}}}}, _) ->
                    Self ! {stalled, self()},
                    receive go -> stop end;
               (_, _) ->
                    ignore
            end,
    ok = logger:add_primary_filter(?MODULE, {Stall, []}),
    {Ours, Peer} = test_records:to_server(Config, []),
    ok = gen_tcp:send(test_records:tcp(Peer), <<23, 3, 3, 32:16, 0:256>>),
    Stalled = receive {stalled, Pid} -> Pid end,
    try
        ?assertMatch({error, {tls_alert, {bad_record_mac, _}}}, ssl2:recv(Ours, 0, test_wait:bound())),
        [test_tls:connect(Config, #{}) || _ <- [1, 2]]
    after
        logger:remove_primary_filter(?MODULE),
        Stalled ! go
    end.

%% The one line that a handshake leaves.
failure(Config, Spec) ->
    {_, _} = test_tls:outcome(Config, Spec),
    [{notice, Line, _}] = take(?FAILED),
    ct:log("~s", [Line]),
    Line.

probe(Config, Options, Action) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    probe(Listener, Port, Options, Action).

probe(Listener, Port, Options, Action) ->
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, [{active, false}]),
    {ok, Socket} = ssl2:accept(Listener, test_wait:bound()),
    ok = case Action of close -> gen_tcp:close(Tcp); stall -> ok; Bytes -> gen_tcp:send(Tcp, Bytes) end,
    Result = ssl2:handshake(Socket, Options, if Action == stall -> 20; true -> test_wait:bound() end),
    ok = gen_tcp:close(Tcp),
    Result.

expect(Text, Pattern) ->
    ?assertMatch({match, _}, re:run(Text, Pattern), {lists:flatten(Text), lists:flatten(Pattern)}).
