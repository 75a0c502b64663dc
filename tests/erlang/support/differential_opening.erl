%% Differential scenarios on listening, connecting and upgrading. Each export takes a stage, chooses the subject's role
%% itself, and returns what it saw.
-module(differential_opening).

-compile([export_all, nowarn_export_all]).

-import(differential_stage, [meet/3, listen/2, port/2, options/2, next/0]).

-define(WAIT, test_wait:bound()).
-define(LOOPBACK, {127, 0, 0, 1}).

listener_is_not_a_connection(#{api := Api} = Stage) ->
    L = listen(Stage, [{active, false}]),
    [tuple_size(L), Api:send(L, "a"), Api:recv(L, 0, 0), Api:peername(L), Api:peercert(L), Api:shutdown(L, write),
     Api:connection_information(L), Api:renegotiate(L)].

listener_options(#{api := Api} = Stage) ->
    L = listen(Stage, [binary, {packet, 2}, {reuseaddr, true}]),
    Get = fun() -> Api:getopts(L, [mode, reuseaddr, packet, active]) end,
    [Get(), Api:setopts(L, [{packet, 4}, {active, false}]), Get()].

listener_times_out_and_closes(#{api := Api} = Stage) ->
    L = listen(Stage, []),
    [Api:transport_accept(L, 0), Api:transport_accept(L, 20), Api:close(L), Api:transport_accept(L, 0), Api:close(L)].

port_in_use(#{api := Api} = Stage) ->
    Api:listen(port(Api, listen(Stage, [])), [{ip, ?LOOPBACK} | options(server, Stage)]).

listen_without_options(#{api := Api}) ->
    Api:listen(0, []).

connection_refused(#{api := Api} = Stage) ->
    {ok, Bound} = socket:open(inet, stream),
    ok = socket:bind(Bound, #{family => inet, addr => ?LOOPBACK, port => 0}),
    {ok, #{port := Port}} = socket:sockname(Bound),
    Api:connect(?LOOPBACK, Port, options(client, Stage), ?WAIT).

server_is_silent(#{api := Api} = Stage) ->
    {ok, L} = gen_tcp:listen(0, [{ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(L),
    Api:connect(?LOOPBACK, Port, options(client, Stage), 100).

client_is_silent(#{api := Api} = Stage) ->
    L = listen(Stage, []),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, port(Api, L), [{active, false}]),
    {ok, S} = Api:transport_accept(L, ?WAIT),
    [Api:peername(S) =:= inet:sockname(Tcp), Api:handshake(S, 50), Api:close(S)].

client_leaves(#{api := Api} = Stage) ->
    L = listen(Stage, [{active, false}]),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, port(Api, L), []),
    {ok, S} = Api:transport_accept(L, ?WAIT),
    ok = gen_tcp:close(Tcp),
    Api:handshake(S, ?WAIT).

client_gives_no_options(#{api := Api} = Stage) ->
    L = listen(Stage#{api := ssl}, []),
    spawn(fun() -> [ssl:handshake(S, ?WAIT) || {ok, S} <- [ssl:transport_accept(L)]] end),
    Api:connect("localhost", port(ssl, L), [{log_level, none}], ?WAIT).

server_is_not_trusted(#{stranger := Stranger} = Stage) ->
    meet(Stage#{role := client, client := [{verify, verify_peer}, {cacerts, [Stranger]}]}, [], []).

server_has_another_name(Stage) ->
    element(1, meet(Stage#{role := client}, [{server_name_indication, "other.test"}], [])).

%% Libraries put their defaults before or after the user's options, as suits the release.
option_given_twice(#{api := Api} = Stage) ->
    L = listen(Stage#{api := ssl}, [{alpn_preferred_protocols, [<<"first">>, <<"last">>]}]),
    spawn(fun() -> [ssl:handshake(S, ?WAIT) || {ok, S} <- [ssl:transport_accept(L)]], next() end),
    Twice = [{alpn_advertised_protocols, [Name]} || Name <- [<<"first">>, <<"last">>]] ++ [{packet, 1}, {packet, 2}],
    {ok, S} = Api:connect("localhost", port(ssl, L), Twice ++ options(client, Stage), ?WAIT),
    [Api:negotiated_protocol(S), Api:getopts(S, [packet])].

verify_fun_sees_each_certificate(Stage) ->
    Self = self(),
    Tell = fun(_, {extension, _}, State) -> {unknown, State}; (_, Event, State) -> Self ! Event, {valid, State} end,
    [element(1, meet(Stage#{role := client}, [{active, false}, {verify_fun, {Tell, []}}], [])),
     differential_stage:quiet()].

client_has_no_certificate(#{stranger := Stranger} = Stage) ->
    Demand = [{verify, verify_peer}, {fail_if_no_peer_cert, true}, {cacerts, [Stranger]}],
    element(1, meet(Stage#{role := server}, Demand, [])).

options_at_the_handshake(#{api := Api} = Stage) ->
    L = listen(Stage, [binary, {active, false}]),
    Options = [{alpn_advertised_protocols, [<<"late">>]} | options(client, Stage)],
    spawn(fun() -> ssl:connect("localhost", port(Api, L), Options), next() end),
    {ok, Accepted} = Api:transport_accept(L, ?WAIT),
    {ok, S} = Api:handshake(Accepted, [{alpn_preferred_protocols, [<<"late">>]}], ?WAIT),
    [Api:negotiated_protocol(S), Api:getopts(S, [active])].

paused_handshake(#{api := Api} = Stage) ->
    L = listen(Stage, [binary, {handshake, hello}]),
    spawn(fun() ->
        {ok, Client} = ssl:connect("localhost", port(Api, L), options(client, Stage)),
        ok = ssl:send(Client, "hi"),
        next()
    end),
    {ok, Accepted} = Api:transport_accept(L, ?WAIT),
    {ok, Paused, Hello} = Api:handshake(Accepted, ?WAIT),
    [maps:get(sni, Hello), Api:handshake_continue(Paused, [], ?WAIT), next()].

cancelled_handshake(#{api := Api} = Stage) ->
    L = listen(Stage, [{active, false}, {handshake, hello}]),
    Self = self(),
    spawn(fun() -> Self ! element(1, ssl:connect("localhost", port(Api, L), options(client, Stage))) end),
    {ok, Accepted} = Api:transport_accept(L, ?WAIT),
    {ok, Paused, _} = Api:handshake(Accepted, ?WAIT),
    [Api:handshake_cancel(Paused), next()].

upgrade_inherits_options(#{api := Api} = Stage) ->
    {ok, L} = gen_tcp:listen(0, [{ip, ?LOOPBACK}, {active, false}, {packet, 1}, binary, {keepalive, true}]),
    {ok, Port} = inet:port(L),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, [list, {active, once}, {packet, 1}, {send_timeout, 7000}]),
    Names = [mode, active, packet, keepalive, send_timeout],
    Self = self(),
    spawn_link(fun() ->
        {ok, Accepted} = gen_tcp:accept(L),
        {ok, Server} = Api:handshake(Accepted, [{packet, 2} | options(server, Stage)], ?WAIT),
        Self ! {server, [Api:getopts(Server, [Name]) || Name <- Names]},
        Api:recv(Server, 0)
    end),
    {ok, Client} = Api:connect(Tcp, [{server_name_indication, "localhost"} | options(client, Stage)], ?WAIT),
    [[Api:getopts(Client, [Name]) || Name <- Names], next()].

upgrade_of_a_closed_socket(#{api := Api} = Stage) ->
    {ok, L} = gen_tcp:listen(0, [{ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(L),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, []),
    ok = gen_tcp:close(Tcp),
    try Api:connect(Tcp, options(client, Stage), ?WAIT) catch error:_ -> crash end.

unknown_option(#{api := Api} = Stage) ->
    try Api:listen(0, [{ip, ?LOOPBACK}, {no_such, 1} | options(server, Stage)]) of
        {error, {options, {socket_options, _}}} -> {error, {options, socket_options}};
        Other -> Other
    catch exit:Reason -> {exit, Reason}
    end.

bad_option_value(#{api := Api} = Stage) ->
    Api:listen(0, [{ip, ?LOOPBACK}, {depth, deep} | options(server, Stage)]).

datagrams(#{api := Api, server := Server}) ->
    Api:listen(0, [{ip, ?LOOPBACK}, {protocol, dtls} | Server]).

suite_names(#{api := Api, version := Version}) ->
    [{Api:suite_to_str(Suite), Api:suite_to_openssl_str(Suite), Api:str_to_suite(ssl:suite_to_str(Suite)),
      Api:str_to_suite(ssl:suite_to_openssl_str(Suite))}
     || Suite <- ssl2_compat:cipher_suites(all, Version)] ++ [Api:str_to_suite("NO-SUCH")].

suite_lists(#{api := Api}) ->
    [First, Second | _] = Suites = ssl2_compat:cipher_suites(default, 'tlsv1.3'),
    Filters = [{cipher, fun(Cipher) -> Cipher =/= aes_256_gcm end}, {key_exchange, fun(Kex) -> Kex =/= any end}],
    [Api:filter_cipher_suites(Suites, Filters), Api:filter_cipher_suites(Suites, []),
     Api:prepend_cipher_suites([Second], Suites), Api:prepend_cipher_suites(Filters, Suites),
     Api:append_cipher_suites([First], Suites), Api:append_cipher_suites(Filters, Suites)].

legacy_algorithms(#{api := Api}) ->
    [lists:member(tlsv1, proplists:get_value(available, Api:versions())), lists:member(ffdhe2048, Api:groups()),
     lists:member(secp256k1, Api:eccs()),
     lists:all(fun(#{mac := Mac}) -> Mac =:= aead end, Api:cipher_suites(all, 'tlsv1.2'))].
