%% TLS options that cannot be honoured are refused, and neither an error nor a log gives a secret away.
-module(tls_options_SUITE).
-include("test.hrl").

-import(test_certs, [identity/1, trust/1]).

-define(PASSWORD, "open-sesame").

all() ->
    [bad_values, unsupported, wrong_role, incompatible, server_needs_roots, nothing_left, harmless,
     version_names_the_library, errors_hold_no_secrets, bad_calls_hold_no_secrets, crashes_hold_no_secrets,
     every_option_is_in_the_manual].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

%% A bad value comes back with its option's name.
bad_values(Config) ->
    [assert_refused(Config, [client, server], Option)
     || Option <- [{verify, maybe_later}, {verify_type, yes}, {fail_if_no_peer_cert, 1}, {verify_client_once, 1},
                   {depth, -1}, {depth, 256}, {cacerts, pem}, {cacerts, [1]}, {crls, <<"pem">>}, {chain, none},
                   {certfile, ""}, {keyfile, 1}, {cacertfile, {a, b}}, {cert, 1}, {key, 1}, {password, 1},
                   {rfc2818_verification_hostname, ""}, {rfc2818_verification_hostname, "a\0b"}, {versions, []},
                   {versions, ['tlsv1.4']}, {versions, 'tlsv1.3'}, {ciphers, high}, {ciphers, "HIGH:!aNULL"},
                   {supported_groups, [1]}, {signature_algs, []}, {verify_fun, {fun lists:sum/1, []}},
                   {partial_chain, none}, {handshake, later}, {session_tickets, sometimes}, {key_update_at, 0},
                   {keep_secrets, 1}, {max_handshake_size, 0}]],
    [assert_refused(Config, [client], Option)
     || Option <- [{alpn_advertised_protocols, ["h2"]}, {alpn_advertised_protocols, [<<>>]},
                   {server_name_indication, lists:duplicate(256, $a)}, {customize_hostname_check, [{colour, red}]}]],
    assert_refused(Config, [server], {sni_fun, none}),
    ?assertEqual({error, {options, {colour, red}}}, open(server, Config, [{sni_hosts, [{"a.test", [{colour, red}]}]}])).

%% What the engine cannot do is refused, with the reason.
unsupported(Config) ->
    [begin
         assert_refused(Config, [client, server], Option),
         ?assertNotEqual(nomatch, string:find(ssl2:format_error({options, Option}), Why), Option)
     end || {Option, Why} <- [{{protocol, dtls}, "DTLS"}, {{psk_identity, "me"}, "PSK"},
                              {{renegotiate_at, 1000}, "renegotiation"}, {{stapling, staple}, "OCSP"},
                              {{early_data, enabled}, "early data"}, {{crl_check, true}, "crls"},
                              {{cert_policy_opts, [{explicit_policy, true}]}, "policies"}]].

%% An option of the other role is refused.
wrong_role(Config) ->
    [assert_refused(Config, [client], Option)
     || Option <- [{alpn_preferred_protocols, [<<"h2">>]}, {honor_cipher_order, true}, {session_tickets, stateless}]],
    [assert_refused(Config, [server], Option)
     || Option <- [{alpn_advertised_protocols, [<<"h2">>]}, {server_name_indication, "a.test"},
                   {session_tickets, auto}]].

%% A check that would not be made is refused, not ignored.
incompatible(Config) ->
    #{der := Crl} = test_certs:crl(?config(root, Config), []),
    [?assertMatch({error, {options, {Name, _}}}, open(Role, Config, [{verify, verify_none}, Option]))
     || Role <- [client, server],
        {Name, _} = Option <- [{fail_if_no_peer_cert, true}, {crls, [Crl]}, {rfc2818_verification_hostname, "a.test"}]],
    assert_refused(Config, [client, server], {fail_if_no_peer_cert, true}),
    ?assertMatch({error, {options, {identity, _}}}, open(server, Config, [{identity, web}])).

%% A server never falls back on the system's roots, which would let in anyone who can buy a certificate.
server_needs_roots(Config) ->
    {error, {options, {cacerts, _}} = Reason} = open(server, Config, [{verify, verify_peer}]),
    ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "needs trust roots")).

%% A list with nothing usable in it does not fall back on the defaults.
nothing_left(Config) ->
    [?assertMatch({error, {options, {Name, _}}}, open(Role, Config, Options))
     || Role <- [client, server],
        [{Name, _} | _] = Options <- [[{versions, ['tlsv1.1', tlsv1]}], [{ciphers, ["AES128-SHA"]}],
                                      [{ciphers, ["TLS_AES_128_GCM_SHA256"]}, {versions, ['tlsv1.2']}],
                                      [{supported_groups, [ffdhe2048]}], [{supported_groups, [x448]}],
                                      [{eccs, []}], [{eccs, [x448]}], [{eccs, [x25519mlkem768]}],
                                      [{signature_algs, [rsa_pkcs1_sha1]}]]].

%% Options of ssl that have nothing to act on here are taken.
harmless(Config) ->
    Options = [{secure_renegotiate, true}, {log_level, none}, {hibernate_after, 1000}, {middlebox_comp_mode, false},
               {verify_fun, undefined}, {protocol, tls}],
    ?assertEqual(ok, test_tls:outcome(Config, #{client_options => [{max_fragment_length, 512} | Options],
                                                server_options => [{client_renegotiation, false} | Options]})).

%% --version names the library.
version_names_the_library(_) ->
    {0, Text} = test_os:run(test_os:build("bin/ssl2d"), ["--version"]),
    ?assertMatch({match, _}, re:run(Text, "BoringSSL \\(API \\d+, .+\\)\n")).

%% Errors about options that hold a key or a password repeat neither, even where one was put in the wrong option.
errors_hold_no_secrets(Config) ->
    #{key := {_, Der}, key_pem := Pem, certfile := Certfile} = Cert = ?config(server, Config),
    [begin
         {error, Reason} = ssl2:listen(0, Options),
         assert_no_secret(Cert, [print(Reason), ssl2:format_error(Reason)])
     end || Options <- [[{key, {'DSAPrivateKey', Der}}], [{key, Der, extra}], [{password, [?PASSWORD, none]}],
                        [{certs_keys, [#{key => {rsa, Der}, colour => red}]}],
                        [{certs_keys, [#{password => {?PASSWORD}}]}],
                        [{sni_hosts, [{none, [{password, ?PASSWORD}]}]}], [{cert, Der}, {key, {rsa, Der}}],
                        [{certfile, Certfile}, {keyfile, Pem}], [{certfile, binary_to_list(Pem)}], [{cacerts, Pem}],
                        [[{password, ?PASSWORD}]], [{password, ?PASSWORD} | improper], #{password => ?PASSWORD}]].

%% A call with a bad argument fails without its options in the error or the stack trace.
bad_calls_hold_no_secrets(Config) ->
    Options = [{password, ?PASSWORD}],
    Map = maps:from_list(Options),
    {Socket, _Peer} = test_pair:connect(Config, #{client => ssl2}),
    [assert_no_secret(?config(server, Config), print({error, {options, _}} = Result))
     || Result <- [ssl2:listen(Options, 0), ssl2:connect(?LOOPBACK, Options, soon),
                   ssl2_compat:listen(0, [binary | {password, ?PASSWORD}])]],
    [assert_no_secret(?config(server, Config), print({error, {options, {not_a_list, _}}} = Result))
     || Bad <- [Map, {password, ?PASSWORD}, Options ++ improper],
        Result <- [ranch_ssl2:listen(#{socket_opts => Bad}), ranch_ssl2:connect(?LOOPBACK, 1, Bad)]],
    [try Call() of
         Result -> error({no_exception, Result})
     catch
         error:Reason:Stack -> assert_no_secret(?config(server, Config), print({Reason, Stack}))
     end || Call <- [fun() -> ssl2:connect(?LOOPBACK, 1, Options, soon) end,
                     fun() -> ssl2:handshake(no_socket, Options, soon) end,
                     fun() -> ssl2:handshake(Socket, Options) end,
                     fun() -> ssl2:handshake_continue(Socket, Map) end,
                     fun() -> ranch_ssl2:handshake(Socket, Map, 0) end,
                     fun() -> ssl2_thousand_island:listen(0, Map) end,
                     fun() -> ssl2_compat:handshake(Socket, Map) end,
                     fun() -> ssl2_compat:connect(no_socket, Map) end,
                     fun() -> ssl2_compat:connect(?LOOPBACK, "1", Options) end,
                     fun() -> ssl2_compat:connect(?LOOPBACK, 1, Options, soon) end,
                     fun() -> ssl2_compat:listen("0", Options) end,
                     fun() -> ssl2_compat:handshake(no_socket, Options, soon) end,
                     fun() -> ssl2:handshake_continue(no_socket, Options) end]].

%% No process or table of the application shows a secret to a crash report or an observer, and neither does the log
%% when the processes are killed.
crashes_hold_no_secrets(Config) ->
    #{chain := Chain, key := Key} = Cert = ?config(server, Config),
    Options = [{cert, Chain}, {key, Key}, {password, ?PASSWORD}],
    Served = test_tls:serve(Config, #{cert => none, server_options => Options, client_options => Options}),
    {_, _} = Sockets = test_tls:visit(Served, #{}),
    {ok, Silent} = gen_tcp:connect(?LOOPBACK, maps:get(port, Served), []),
    {ok, _} = ssl2:accept(maps:get(listener, Served), test_wait:bound()),
    Processes = [Pid || Pid <- processes(), application:get_application(Pid) == {ok, ssl2}],
    Servers = [Pid || Pid <- Processes, {Module, init, 1} <- [proc_lib:translate_initial_call(Pid)],
                      lists:prefix("ssl2", atom_to_list(Module))],
    Tables = [ets:tab2list(Table) || Table <- ets:all(), lists:member(ets:info(Table, owner), Processes),
                                     ets:info(Table, protection) /= private],
    assert_no_secret(Cert, print({Served#{server_options := [], client_options := []}, Sockets, Tables,
                                  [{sys:get_status(Pid), process_info(Pid, dictionary)} || Pid <- Servers]})),
    Log = test_log:capture(),
    %% A server answers first and writes its report afterwards. Some are gone already, stopped along with another.
    [begin
         _ = (catch sys:terminate(Pid, planted, test_wait:bound())),
         test_wait:down(Pid)
     end || Pid <- lists:reverse(Servers)],
    ?assertNotEqual(nomatch, string:find(test_log:text(Log), "planted")),
    assert_no_secret(Cert, test_log:text(Log)),
    test_log:stop(Log),
    ok = gen_tcp:close(Silent),
    _ = application:stop(ssl2),
    ok = application:start(ssl2).

%% The manual names every option that the parser knows.
every_option_is_in_the_manual(_) ->
    Manual = [element(2, file:read_file(test_os:root(Page))) || Page <- ["docs/tls-options.md", "docs/migrating.md"]],
    Known = test_tls:option_names(),
    ?assert(length(Known) > 80),
    ?assertEqual([], [Name || Name <- Known, re:run(Manual, ["[`{]", atom_to_list(Name), "[`,]"]) == nomatch]).

open(server, Config, Options) ->
    ssl2:listen(0, [{ip, ?LOOPBACK} | identity(?config(server, Config))] ++ Options);
open(client, Config, Options) ->
    {_, Port} = test_pair:listen(Config, #{}),
    ssl2:connect(?LOOPBACK, Port, Options, test_wait:bound()).

assert_refused(Config, Roles, Option) ->
    [?assertEqual({error, {options, Option}}, open(Role, Config, [Option]), Role) || Role <- Roles].

print(Term) -> io_lib:format("~0tp", [Term]).

%% Looks for the password and for the key, as PEM and as DER, in the ways that Erlang prints them.
assert_no_secret(#{key := {_, Der}, key_pem := Pem}, Text) ->
    Numbers = fun(Bytes) -> lists:join(",", [integer_to_list(Byte) || <<Byte>> <= Bytes]) end,
    Secrets = [list_to_binary(?PASSWORD), binary:part(Der, 40, 12), binary:part(Pem, 100, 12)],
    Flat = re:replace(unicode:characters_to_binary(Text), "\\s", "", [global, {return, binary}]),
    ?assertEqual(nomatch, binary:match(Flat, Secrets ++ [iolist_to_binary(Numbers(Each)) || Each <- Secrets]), Text).
