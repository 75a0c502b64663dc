%% Peers and callers that misbehave. Each gets a clear error, and a bystander's connection is checked after each case.
-module(bad_peer_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0, message/0, messages/0]).
-import(test_stream, [data/1, recv/3, same/2]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [plaintext_to_a_server, plaintext_from_a_server, gone_before_the_handshake, garbage_after_the_handshake,
     reset_while_reading, reset_while_sending, truncated_packet, huge_claimed_length, reader_never_reads,
     sender_killed_in_a_message, waiting_sender_killed, reader_killed].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

init_per_testcase(_, Config) -> test_pair:add_bystanders(Config).
end_per_testcase(_, Config) -> test_pair:check_bystanders(Config).

%% Plaintext or garbage sent to a TLS port is an alert for the server, and the sender is disconnected.
plaintext_to_a_server(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    [begin
         Tcp = test_tcp:dial(Port),
         ok = gen_tcp:send(Tcp, Bytes),
         ?assertMatch({error, {tls_alert, {_, [_ | _]}}}, test_pair:accept(ssl2, Listener)),
         ?assertMatch({_, closed}, test_stream:drain(gen_tcp, Tcp))
     end || Bytes <- ["GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", <<0:8000>>, <<22, 3, 1, 255, 255, 0:800>>,
                      <<22, 3, 1, 8:16, 1, 4:24, "junk">>, <<23, 3, 3, 4:16, "data">>, [255, 255, data(5000)]]].

%% A server that answers in plaintext is an alert for the client.
plaintext_from_a_server(_) ->
    {ok, Listener} = gen_tcp:listen(0, [{active, false}, {ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(Listener),
    Client = async(fun() -> test_pair:dial(Port, #{}) end),
    {ok, Tcp} = gen_tcp:accept(Listener, bound()),
    ok = gen_tcp:send(Tcp, "220 mail.example.test ESMTP\r\n"),
    ?assertMatch({error, {tls_alert, {_, [_ | _]}}}, await(Client)).

%% A client that closes or resets, silent or halfway through a record, is `closed' to handshake.
gone_before_the_handshake(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    [begin
         Tcp = test_tcp:dial(Port),
         {ok, Socket} = ssl2:accept(Listener, bound()),
         ok = gen_tcp:send(Tcp, Bytes),
         ok = Leave(Tcp),
         ?assertEqual({error, closed}, ssl2:handshake(Socket, bound()))
     end || Bytes <- [<<>>, <<22, 3, 1, 200:16, 1>>], Leave <- [fun gen_tcp:close/1, fun test_tcp:reset/1]].

%% A forged record is an alert, after the good bytes before it; an active owner then gets the closed message.
garbage_after_the_handshake(Config) ->
    [Passive, Active] =
        [begin
             {Ours, Peer, Tcp} = test_tcp:connect(Config, []),
             ok = ssl:send(Peer, "good"),
             ok = gen_tcp:send(Tcp, <<23, 3, 3, 40:16, 0:320>>),
             Ours
         end || _ <- [1, 2]],
    ?assertMatch({<<"good">>, {tls_alert, {bad_record_mac, _}}}, test_stream:drain(ssl2, Passive)),
    ok = ssl2:setopts(Active, [{active, true}]),
    ?assertMatch([{ssl2, Active, <<"good">>}, {ssl2_error, Active, {tls_alert, {bad_record_mac, _}}},
                  {ssl2_closed, Active}], [message(), message(), message()]).

%% A reset ends a blocked recv, and later calls.
reset_while_reading(Config) ->
    {Ours, _, Tcp} = test_tcp:connect(Config, []),
    Reader = async(fun() -> ssl2:recv(Ours, 0) end),
    test_wait:blocked(Reader),
    test_tcp:reset(Tcp),
    ?assertEqual({error, closed}, await(Reader)),
    ?assertEqual([{error, closed}, ok], [ssl2:send(Ours, "a"), ssl2:close(Ours)]).

%% A reset fails a second process's blocked send, and the active owner is told once.
reset_while_sending(Config) ->
    {Ours, _, Tcp} = test_tcp:connect(Config, [{active, true}]),
    test_stream:fill(Ours),
    Sender = async(fun Send() -> case ssl2:send(Ours, <<0:800000>>) of ok -> Send(); Error -> Error end end),
    test_wait:blocked(Sender),
    test_tcp:reset(Tcp),
    ?assertEqual({error, closed}, await(Sender)),
    ?assertEqual({ssl2_closed, Ours}, message()),
    ok = ssl2:close(Ours),
    ?assertEqual([], messages()).

%% A stream cut without close_notify yields its whole packets and no part of the next.
truncated_packet(Config) ->
    {Ours, Peer, Tcp} = test_tcp:connect(Config, [{packet, 4}]),
    ok = ssl:send(Peer, <<1:32, "a", 10:32, "half">>),
    ok = gen_tcp:shutdown(Tcp, write),
    ?assertEqual({<<"a">>, closed}, test_stream:drain(ssl2, Ours)).

%% A header that claims 2 GiB, or a recv that asks for as much, reserves nothing.
huge_claimed_length(Config) ->
    Before = test_engine:footprint(total),
    [begin
         {Ours, Peer, _} = test_tcp:connect(Config, [{packet, Packet}]),
         ok = ssl:send(Peer, <<1:32, "a", 16#7fffff00:32, 0:8000>>),
         {ok, _} = recv(ssl2, Ours, First),
         ?assertEqual({error, timeout}, ssl2:recv(Ours, Second, 100))
     end || {Packet, First, Second} <- [{4, 0, 0}, {raw, 5, 16#7fffff00}]],
    ?assert(test_engine:footprint(total) - Before < 16 * ?MiB).

%% Sends to a reader that never reads time out after a few MB, hold no more memory, and hold up no other connection.
reader_never_reads(Config) ->
    {Ours, _} = test_pair:connect(Config),
    ?assert(byte_size(test_stream:fill(Ours)) < 24 * ?MiB),
    ok = ssl2:setopts(Ours, [{send_timeout, 1}]),
    Memory = fun() -> garbage_collect(), test_engine:footprint(binary) end,
    Before = Memory(),
    Results = [ssl2:send(Ours, binary:copy(<<N>>, ?MiB)) || N <- lists:seq(1, 100)],
    ?assert(length([R || R <- Results, R == {error, timeout}]) > 90),
    test_wait:until(fun() -> Memory() - Before < 12 * ?MiB end),
    Data = data(16 * ?MiB),
    [begin
         ok = ssl2:send(Client, Data),
         {ok, Got} = recv(ssl2, Server, byte_size(Data)),
         same(Data, Got)
     end || {Client, Server} <- ?config(bystanders, Config)].

%% A message whose first bytes have left arrives whole though its sender is killed, and the next follows it.
sender_killed_in_a_message(Config) ->
    {Ours, Peer} = test_pair:connect(Config),
    <<First, Rest/binary>> = Data = data(32 * ?MiB),
    Sender = async(fun() -> ssl2:send(Ours, Data) end),
    ?assertEqual({ok, <<First>>}, recv(ssl2, Peer, 1)),
    test_wait:kill(Sender),
    Next = async(fun() -> ssl2:send(Ours, "next") end),
    {ok, Got} = recv(ssl2, Peer, byte_size(Rest) + 4),
    same(<<Rest/binary, "next">>, Got),
    ok = await(Next).

%% A sender killed while it waits its turn sends all of its message or none, and holds up no one behind it.
waiting_sender_killed(Config) ->
    {Ours, Peer} = test_pair:connect(Config),
    Sent = data(32 * ?MiB),
    ok = ssl2:send(Ours, Sent),
    Victim = async(fun() -> ssl2:send(Ours, binary:copy(<<"v">>, ?MiB)) end),
    test_wait:blocked(Victim),
    Next = async(fun() -> ok = ssl2:send(Ours, "next"), ssl2:close(Ours) end),
    test_wait:blocked(Next),
    test_wait:kill(Victim),
    {Got, closed} = test_stream:drain(ssl2, Peer),
    Whole = byte_size(Got) > byte_size(Sent) + 4,
    same(iolist_to_binary([Sent, [binary:copy(<<"v">>, ?MiB) || Whole], "next"]), Got),
    ok = await(Next).

%% A reader killed in recv takes no bytes with it.
reader_killed(Config) ->
    {Ours, Peer} = test_pair:connect(Config),
    ok = ssl2:send(Peer, "-abc"),
    {ok, <<"-">>} = recv(ssl2, Ours, 1),
    Reader = async(fun() -> ssl2:recv(Ours, 6) end),
    test_wait:blocked(Reader),
    test_wait:kill(Reader),
    ok = ssl2:send(Peer, "def"),
    ?assertEqual({ok, <<"abcdef">>}, recv(ssl2, Ours, 6)).
