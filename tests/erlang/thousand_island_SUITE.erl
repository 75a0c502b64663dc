%% The Thousand Island transport, called as Thousand Island calls it. Debian does not package that library.
-module(thousand_island_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

-define(T, ssl2_thousand_island).

suite() -> [{timetrap, {minutes, 2}}].

all() -> [connection_life, sendfile, upgrade, closed_listener, first_option_wins].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).

end_per_suite(_) -> test_pair:stop().

%% A connection starts passive and binary whatever the options say, and its messages carry ssl's tags.
connection_life(Config) ->
    {Client, Server} = pair(Config, [list, {active, true}, {alpn_preferred_protocols, [<<"h2">>]}]),
    ?assertEqual({true, {ok, <<"h2">>}}, {?T:'secure?'(), ?T:negotiated_protocol(Server)}),
    ?assertEqual({ssl:sockname(Client), ssl:peername(Client)}, {?T:peername(Server), ?T:sockname(Server)}),
    ?assertEqual({error, no_peercert}, ?T:peercert(Server)),
    ?assertEqual('tlsv1.3', proplists:get_value(protocol, element(2, ?T:connection_information(Server)))),
    ?assertEqual({ok, [{send_timeout, 30000}]}, ?T:getopts(Server, [send_timeout])),
    ok = ssl:send(Client, "ab"),
    ?assertEqual({ok, <<"a">>}, ?T:recv(Server, 1, test_wait:bound())),
    ok = ?T:setopts(Server, [{active, true}]),
    ?assertEqual({ssl, Server, <<"b">>}, test_wait:message()),
    ?assert(proplists:get_value(recv_oct, element(2, ?T:getstat(Server))) >= 2),
    ok = ?T:shutdown(Server, write),
    ?assertEqual({error, closed}, ssl:recv(Client, 0, test_wait:bound())),
    ?assertEqual({ssl_closed, Server}, test_wait:message()).

%% sendfile sends a range, the rest of a file, or as much as there is, and reports a missing file.
sendfile(Config) ->
    {Client, Server} = pair(Config, []),
    Content = rand:bytes(700000),
    File = test_certs:write(test_os:temp_dir(), Content),
    [begin
         Reader = test_wait:async(fun() -> ssl:recv(Client, Sent, test_wait:bound()) end),
         ?assertEqual({ok, Sent}, ?T:sendfile(Server, list_to_binary(File), Offset, Length)),
         ?assert({ok, binary:part(Content, Offset, Sent)} =:= test_wait:await(Reader))
     end || {Offset, Length, Sent} <- [{0, 0, 700000}, {7, 300000, 300000}, {699990, 0, 10}, {699990, 50, 10}]],
    ?assertEqual({error, enoent}, ?T:sendfile(Server, File ++ ".absent", 0, 0)).

%% A connection of the TCP transport moves to TLS.
upgrade(Config) ->
    ok = ssl2_compat:start(),
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, {127, 0, 0, 1}}]),
    Client = test_wait:async(fun() ->
        {ok, Socket} = test_pair:dial(test_pair:port(inet, Listener), #{client => ssl}),
        ssl:recv(Socket, 2, test_wait:bound())
    end),
    {ok, Tcp} = gen_tcp:accept(Listener),
    {ok, Server} = ?T:upgrade(Tcp, identity(Config)),
    ok = ?T:send(Server, "hi"),
    ?assertEqual({ok, <<"hi">>}, test_wait:await(Client)).

%% Closing the listener tells its acceptors, which is how Thousand Island stops them.
closed_listener(Config) ->
    {ok, Listener} = ?T:listen(0, [{ip, {127, 0, 0, 1}} | identity(Config)]),
    Acceptor = test_wait:async(fun() -> ?T:accept(Listener) end),
    test_wait:blocked(Acceptor),
    ok = ?T:close(Listener),
    ?assertEqual({error, closed}, test_wait:await(Acceptor)).

%% Thousand Island's own transport takes the first of a repeated option, so programs put their defaults last.
first_option_wins(Config) ->
    Trust = test_certs:trust(proplists:get_value(root, Config)),
    Defaults = [{verify, verify_none}, {send_timeout, 2}],
    Options = [{ip, {127, 0, 0, 1}}, inet, {send_timeout, 1} | identity(Config)] ++ Trust ++ Defaults,
    {ok, Listener} = ?T:listen(0, Options),
    test_wait:async(fun() -> test_pair:dial(test_pair:port(?T, Listener), #{}), timer:sleep(infinity) end),
    {ok, Socket} = ?T:accept(Listener),
    ?assertMatch({error, {tls_alert, {certificate_required, _}}}, ?T:handshake(Socket)),
    ?assertEqual({ok, [{send_timeout, 1}]}, ?T:getopts(Listener, [send_timeout])).

identity(Config) -> test_certs:identity(proplists:get_value(server, Config)).

pair(Config, Options) ->
    {ok, Listener} = ?T:listen(0, [{ip, {127, 0, 0, 1}} | identity(Config)] ++ Options),
    Self = self(),
    Acceptor = test_wait:async(fun() ->
        {ok, Socket} = ?T:accept(Listener),
        ok = ?T:controlling_process(Socket, Self),
        ?T:handshake(Socket)
    end),
    Alpn = [{alpn_advertised_protocols, [<<"h2">>]}],
    {ok, Client} = test_pair:dial(test_pair:port(?T, Listener), #{client => ssl, client_options => Alpn}),
    {ok, Server} = test_wait:await(Acceptor),
    {Client, Server}.
