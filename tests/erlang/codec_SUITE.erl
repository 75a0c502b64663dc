%% TLS with no socket in the engine: the test itself carries the ciphertext.
-module(codec_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

-define(WAIT, test_wait:bound()).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [one_process_carries_both, byte_by_byte, with_ssl_over_tcp, active_halves, refused_server, damaged_record,
     carrier_ends, manual_tickets, bad_options, owner_exit_frees_both_halves].

init_per_suite(Config) -> test_pair:start(Config).

end_per_suite(_) -> test_pair:stop().

%% Two codecs in one process shake hands and talk, and the plaintext is not in what they carry.
one_process_carries_both(Config) ->
    {Client, Server} = established(Config),
    ok = ssl2_codec:push_plaintext(Client, "a secret"),
    {ok, Record} = ssl2_codec:pull_ciphertext(Client, ?WAIT),
    ?assertEqual(nomatch, binary:match(Record, <<"secret">>)),
    ok = ssl2_codec:push_ciphertext(Server, Record),
    ?assertEqual({ok, <<"a secret">>}, ssl2_codec:pull_plaintext(Server, ?WAIT)),
    ?assertEqual({error, timeout}, ssl2_codec:pull_plaintext(Server, 0)),
    ?assertEqual({ok, maps:get(der, proplists:get_value(server, Config))}, ssl2:peercert(ssl2_codec:plain(Client))),
    ?assertEqual([ok, ok, ok], [ssl2_codec:close(Codec) || Codec <- [Client, Server, Server]]).

%% The carrier may cut the ciphertext anywhere.
byte_by_byte(Config) ->
    {Client, Server} = open(Config, trust(Config)),
    [spawn_link(fun() -> carry(From, fun(Bytes) -> [ssl2_codec:push_ciphertext(To, [B]) || <<B>> <= Bytes] end) end)
     || {From, To} <- [{Client, Server}, {Server, Client}]],
    ?assertEqual([ok, ok], [ssl2_codec:await_handshake(Codec, ?WAIT) || Codec <- [Client, Server]]),
    ok = ssl2_codec:push_plaintext(Server, "hello"),
    ?assertEqual({ok, <<"hello">>}, ssl2_codec:pull_plaintext(Client, ?WAIT)).

%% Carried over gen_tcp, a codec moves megabytes to ssl on either version, and its close_notify arrives.
with_ssl_over_tcp(Config) ->
    {Self, Data} = {self(), rand:bytes(3000000)},
    [begin
         {Listener, Port} = test_pair:listen(Config, #{server => ssl, version => Version}),
         Server = test_wait:async(fun() ->
             {ok, Socket} = test_pair:accept(ssl, Listener),
             Self ! {whole, ssl:recv(Socket, byte_size(Data), ?WAIT) =:= {ok, Data}},
             ssl:recv(Socket, 0, ?WAIT)
         end),
         {ok, Tcp} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}]),
         {ok, Codec} = ssl2_codec:client("localhost", trust(Config)),
         spawn_link(fun() -> carry(Codec, fun(Bytes) -> gen_tcp:send(Tcp, Bytes) end) end),
         spawn_link(fun() -> feed(Tcp, Codec) end),
         ok = ssl2_codec:await_handshake(Codec, ?WAIT),
         ok = ssl2_codec:push_plaintext(Codec, Data),
         ?assertEqual({whole, true}, test_wait:message()),
         ok = ssl2:shutdown(ssl2_codec:plain(Codec), write),
         ?assertEqual({error, closed}, test_wait:await(Server))
     end || Version <- ['tlsv1.2', 'tlsv1.3']].

%% Both halves are sockets, with active mode, and the plaintext half takes packet options.
active_halves(Config) ->
    {Client, Server} = established(Config),
    [ok = ssl2:setopts(ssl2_codec:plain(Codec), [{packet, 2}, {active, once}]) || Codec <- [Client, Server]],
    {Carrier, Plain} = {ssl2_codec:carrier(Client), ssl2_codec:plain(Server)},
    ok = ssl2:setopts(Carrier, [{active, once}]),
    ok = ssl2_codec:push_plaintext(Client, "framed"),
    {ssl2, Carrier, Record} = test_wait:message(),
    ok = ssl2_codec:push_ciphertext(Server, Record),
    ?assertEqual({ssl2, Plain, <<"framed">>}, test_wait:message()).

%% A client checks the name that it was given, and its alert can still be pulled after the failure.
refused_server(Config) ->
    {Client, Server} = open(Config, [{server_name_indication, "other.test"} | trust(Config)]),
    [spawn_link(fun() -> carry(From, fun(Bytes) -> ssl2_codec:push_ciphertext(To, Bytes) end) end)
     || {From, To} <- [{Client, Server}, {Server, Client}]],
    [?assertMatch({error, {tls_alert, _}}, ssl2_codec:await_handshake(Codec, ?WAIT)) || Codec <- [Client, Server]].

%% A changed bit is an error, and never plaintext.
damaged_record(Config) ->
    {Client, Server} = established(Config),
    ok = ssl2_codec:push_plaintext(Client, "a secret"),
    {ok, <<Head:8/binary, Byte, Tail/binary>>} = ssl2_codec:pull_ciphertext(Client, ?WAIT),
    ok = ssl2_codec:push_ciphertext(Server, [Head, Byte bxor 1, Tail]),
    ?assertMatch({error, {tls_alert, {bad_record_mac, _}}}, ssl2_codec:pull_plaintext(Server, ?WAIT)).

%% A wait for the handshake can time out and be repeated, and the carrier's end ends the handshake.
carrier_ends(Config) ->
    {_Client, Server} = open(Config, []),
    ?assertEqual({error, timeout}, ssl2_codec:await_handshake(Server, 10)),
    ok = ssl2_codec:end_ciphertext(Server),
    ?assertEqual({error, closed}, ssl2_codec:await_handshake(Server, ?WAIT)).

%% Under {session_tickets, manual} the tickets go to the process that made the codec, and resume.
manual_tickets(Config) ->
    Manual = [{session_tickets, manual} | trust(Config)],
    {Client, Server} = established(Config, Manual),
    spawn_link(fun() -> carry(Server, fun(Bytes) -> ssl2_codec:push_ciphertext(Client, Bytes) end) end),
    ok = ssl2_codec:push_plaintext(Server, "hello"),
    {ssl2, session_ticket, Ticket} = test_wait:message(),
    {Resumed, _} = established(Config, [{use_ticket, [Ticket]} | Manual]),
    ?assertEqual({ok, [{session_resumption, true}]},
                 ssl2:connection_information(ssl2_codec:plain(Resumed), [session_resumption])).

%% Options are checked at once, and those that need a socket are refused.
bad_options(_) ->
    [?assertEqual({error, {options, Bad}}, ssl2_codec:client(undefined, [Bad])) || Bad <- [{depth, deep}, {packet, 3}]],
    ?assertMatch({error, {options, _}}, ssl2_codec:server([{certfile, "absent.pem"}])).

%% Nothing outlives the owner, even in the middle of a handshake.
owner_exit_frees_both_halves(Config) ->
    Before = processes(),
    {Codec, _} = test_wait:await(test_wait:async(fun() -> open(Config, []) end)),
    [test_wait:equal({error, closed}, fun() -> ssl2:getopts(Half, [active]) end)
     || Half <- [ssl2_codec:plain(Codec), ssl2_codec:carrier(Codec)]],
    test_wait:equal([], fun() -> processes() -- Before end).

trust(Config) -> test_certs:trust(proplists:get_value(root, Config)).

open(Config, ClientOptions) ->
    {ok, Client} = ssl2_codec:client("localhost", ClientOptions),
    {ok, Server} = ssl2_codec:server(test_certs:identity(proplists:get_value(server, Config))),
    {Client, Server}.

established(Config) -> established(Config, trust(Config)).
established(Config, ClientOptions) ->
    {Client, Server} = open(Config, ClientOptions),
    [test_wait:equal(ok, fun() ->
         [ssl2_codec:push_ciphertext(To, Bytes)
          || {From, To} <- [{Client, Server}, {Server, Client}], {ok, Bytes} <- [ssl2_codec:pull_ciphertext(From, 0)]],
         ssl2_codec:await_handshake(Codec, 0)
     end) || Codec <- [Client, Server]],
    {Client, Server}.

carry(Codec, Deliver) ->
    case ssl2_codec:pull_ciphertext(Codec, infinity) of
        {ok, Bytes} -> Deliver(Bytes), carry(Codec, Deliver);
        {error, _} -> ok
    end.

feed(Tcp, Codec) ->
    case gen_tcp:recv(Tcp, 0) of
        {ok, Bytes} -> ssl2_codec:push_ciphertext(Codec, Bytes), feed(Tcp, Codec);
        {error, _} -> ssl2_codec:end_ciphertext(Codec)
    end.
