%% Settings that decide who gets in mean what they mean to OTP's ssl. Where it can, a case runs on ssl too.
-module(security_settings_SUITE).
-include("test.hrl").

-import(test_tls, [info/2]).

-define(TLS12, {versions, ['tlsv1.2']}).
-define(TLS13, {versions, ['tlsv1.3']}).

all() ->
    [protocol_version, protocol_version_without_ssl, protocol_version_leaves_nothing, empty_alpn, repeated_options,
     server_eccs, server_groups, eccs_of_a_host, client_eccs, eccs_keep_post_quantum].

init_per_suite(Config0) ->
    Config = test_pair:start(Config0),
    [{server, test_certs:leaf(?config(root, Config), #{key => {rsa, 2048}})} | Config].

end_per_suite(_) -> test_pair:stop().

%% The setting binds every way to listen and connect, though nothing has loaded the ssl application.
protocol_version(Config) ->
    File = filename:join(test_os:temp_dir(), "sys.config"),
    ok = file:write_file(File, "[{ssl, [{protocol_version, ['tlsv1.3']}]}]."),
    Vm = test_vm:start(#{args => ["-config", File], env => [{replace_ssl, true}]}),
    [?assertEqual([protocol_version, ok], verdicts(Vm, Module, [], Config), Module)
     || Module <- [ssl, ssl2_compat, ssl2, ssl2_thousand_island]],
    ?assertEqual([ok, protocol_version], verdicts(Vm, ssl, [?TLS12], Config)),
    ?assertEqual(['tlsv1.3'], proplists:get_value(supported, test_vm:call(Vm, ssl, versions, []))),
    {Listener, Port} = test_pair:listen(Config, #{server_options => [?TLS12]}),
    test_wait:async(fun() -> test_pair:accept(ssl2, Listener) end),
    ?assertEqual(protocol_version, verdict(test_vm:call(Vm, test_pair, dial, [Port, #{client => ssl}]))),
    test_vm:stop(Vm).

%% It also binds where there is no ssl application to load, and from the command line.
protocol_version_without_ssl(Config) ->
    Args = ["-ssl", "protocol_version", "'tlsv1.3'"],
    Vm = test_vm:start(#{args => Args, env => [{replace_ssl, true}], start => false}),
    true = test_vm:call(Vm, code, del_path, [ssl]),
    ok = test_vm:call(Vm, application, start, [ssl2]),
    ?assertEqual([protocol_version, ok], verdicts(Vm, ssl, [], Config)),
    ?assertEqual(undefined, test_vm:call(Vm, application, get_key, [ssl, vsn])),
    test_vm:stop(Vm).

protocol_version_leaves_nothing(Config) ->
    Vm = test_vm:start(#{args => ["-ssl", "protocol_version", "['tlsv1.1']"]}),
    {error, Reason} = test_vm:call(Vm, ssl2, listen, [0, [{ip, ?LOOPBACK} | identity(Config)]]),
    ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "protocol_version")),
    test_vm:stop(Vm).

%% A server that lists no protocol refuses a client that offers one. A server without the option takes it.
empty_alpn(Config) ->
    Offer = [{alpn_advertised_protocols, [<<"h2">>]}],
    [begin
         Spec = #{server => Server, version => Version, server_options => Options},
         {Client, _} = test_pair:attempt(Config, Spec#{client_options => Offer}),
         ?assertEqual(Verdict, verdict(Client), {Server, Version})
     end || Server <- [ssl, ssl2_compat, ssl2], Version <- ['tlsv1.2', 'tlsv1.3'],
            {Options, Verdict} <- [{[{alpn_preferred_protocols, []}], no_application_protocol}, {[], ok}]].

%% Ranch and Cowboy leave a repeated option to ssl, where the last wins. So do our adapters for them.
repeated_options(Config) ->
    test_libraries:with([cowboy], fun() ->
        Options = [{ip, ?LOOPBACK}, {alpn_preferred_protocols, [<<"first">>]}, {alpn_preferred_protocols, [<<"last">>]}
                   | identity(Config)],
        Offer = [{alpn_advertised_protocols, [<<"h2">>, <<"first">>, <<"last">>]}],
        [begin
             {ok, _} = Module:start_tls(repeated, Options, #{}),
             {ok, Client} = test_pair:dial(ranch:get_port(repeated), #{client_options => Offer}),
             ?assertEqual({ok, <<"last">>}, ssl2:negotiated_protocol(Client), Module),
             ok = cowboy:stop_listener(repeated)
         end || Module <- [cowboy, ssl2_cowboy]],
        ok
    end).

%% `eccs' limits TLS 1.2, and only that.
server_eccs(Config) ->
    [begin
         Group = fun(Client) -> group(Config, Server, [{eccs, [secp384r1]}], Client) end,
         ?assertEqual(secp384r1, Group([?TLS12]), Server),
         ?assertEqual(refused, Group([?TLS12, {eccs, [secp256r1]}]), Server),
         ?assertEqual(x25519, Group([?TLS13, {supported_groups, [x25519]}]), Server)
     end || Server <- [ssl, ssl2]].

%% `supported_groups' limits TLS 1.3, and only that.
server_groups(Config) ->
    [begin
         Group = fun(Client) -> group(Config, Server, [{supported_groups, [secp384r1]} | More], Client) end,
         ?assertEqual(secp384r1, Group([?TLS13]), Server),
         ?assertEqual(refused, Group([?TLS13, {supported_groups, [secp256r1]}]), Server),
         ?assertEqual(secp256r1, Group([?TLS12, {eccs, [secp256r1]}]), Server)
     end || Server <- [ssl, ssl2], More <- [[], [{eccs, [secp256r1]}]]].

eccs_of_a_host(Config) ->
    Server = [{eccs, [secp256r1]}, {sni_hosts, [{"a.test", [{eccs, [secp384r1]}]}]}],
    Group = fun(Name) -> group(Config, ssl2, Server, [?TLS12, {server_name_indication, Name}]) end,
    ?assertEqual([secp384r1, secp256r1], [Group("a.test"), Group("b.test")]).

%% A client that offers both versions has one list in its hello, and still keeps each version to its own.
client_eccs(Config) ->
    Group = fun(Server) -> group(Config, ssl, Server, [{eccs, [secp384r1]}]) end,
    ?assertEqual(x25519, Group([?TLS13, {supported_groups, [x25519]}])),
    ?assertEqual(secp384r1, Group([?TLS12])),
    ?assertEqual(refused, Group([?TLS12, {eccs, [secp256r1]}])).

%% These are the curves that Plug.SSL sets.
eccs_keep_post_quantum(Config) ->
    Plug = [{eccs, [secp256r1, secp384r1, secp521r1]}],
    ?assertEqual([x25519mlkem768, x25519mlkem768], [group(Config, ssl2, Plug, []), group(Config, ssl2, [], Plug)]).

%% The group that an ssl2 client ends up with, or `refused'.
group(Config, Server, ServerOptions, ClientOptions) ->
    case test_pair:attempt(Config, #{server => Server, server_options => ServerOptions,
                                     client_options => ClientOptions}) of
        {{ok, Client}, _} -> info(Client, selected_group);
        {{error, {tls_alert, {Alert, _}}}, _} when Alert == handshake_failure; Alert == insufficient_security -> refused
    end.

%% What a listener of Module in Vm says to a client of TLS 1.2, and to one of TLS 1.3.
verdicts(Vm, Module, Options, Config) ->
    All = [{ip, ?LOOPBACK} | Options ++ identity(Config)],
    Port = test_vm:call(Vm, fun() ->
        {ok, Listener} = Module:listen(0, All),
        ok = ssl2:controlling_process(Listener, spawn(fun() -> accept_forever(Listener) end)),
        test_pair:port(Listener)
    end),
    [verdict(test_pair:dial(Port, #{version => Version})) || Version <- ['tlsv1.2', 'tlsv1.3']].

verdict({ok, _}) -> ok;
verdict({error, {tls_alert, {Alert, _}}}) -> Alert.

accept_forever(Listener) ->
    {ok, Socket} = ssl2:accept(Listener),
    ssl2:handshake(Socket, test_wait:bound()),
    accept_forever(Listener).

identity(Config) -> test_certs:identity(?config(server, Config)).
