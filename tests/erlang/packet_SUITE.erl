%% Every packet type on ssl2's own sockets, against gen_tcp's reading of the same bytes, and what getstat counts.
-module(packet_SUITE).

-include("test.hrl").

-define(WAIT, test_wait:bound()).

suite() -> [{timetrap, {minutes, 2}}].

all() -> [read_as_by_gen_tcp, counters, unsent_bytes_are_pending].

init_per_suite(Config) -> test_pair:start(Config).

end_per_suite(_) -> test_pair:stop().

%% In either mode, passive and active, with the stream cut into records of three bytes at first.
read_as_by_gen_tcp(Config) ->
    [begin
         Options = [Mode, {packet, Type}, {active, Active}],
         {Ours, Peer} = test_pair:connect(Config, #{client_options => Options}),
         {Head, Tail} = split_binary(<<Bytes/binary, Bytes/binary>>, 12),
         [ok = ssl2:send(Peer, Part) || Part <- [Three || <<Three:3/binary>> <= Head] ++ [Tail]],
         ok = ssl2:close(Peer),
         ?assert(by_gen_tcp([Head, Tail], Mode, Type) =:= packets(Ours, Active), Options)
     end || {Type, Bytes} <- samples(), Mode <- [binary, list], Active <- [false, true]].

%% Plaintext is counted, with its length headers, by message.
counters(Config) ->
    {Client, Server} = test_pair:connect(Config, #{client_options => [{packet, 2}], server_options => [{packet, 2}]}),
    [ok = ssl2:send(Client, <<0:Size/unit:8>>) || Size <- [8, 28]],
    [{ok, _} = ssl2:recv(Server, 0, ?WAIT) || _ <- [1, 2]],
    ?assertEqual({ok, [{send_oct, 40}, {send_cnt, 2}, {send_max, 30}, {send_avg, 20}, {send_pend, 0}, {recv_oct, 0}]},
                 ssl2:getstat(Client, [send_oct, send_cnt, send_max, send_avg, send_pend, recv_oct])),
    ?assertEqual({ok, [{recv_oct, 40}, {recv_cnt, 2}, {recv_max, 30}, {recv_avg, 20}, {send_oct, 0}]},
                 ssl2:getstat(Server, [recv_oct, recv_cnt, recv_max, recv_avg, send_oct])),
    ?assertEqual({error, einval}, ssl2:getstat(Client, [no_such])).

%% send_pend rises while the peer does not read, and falls to 0 when it has.
unsent_bytes_are_pending(Config) ->
    {Client, Server} = test_pair:connect(Config),
    ok = ssl2:send(Client, test_stream:data(64 * ?MiB)),
    ?assertMatch({ok, [{send_pend, Pending}]} when Pending > ?MiB, ssl2:getstat(Client, [send_pend])),
    {ok, _} = ssl2:recv(Server, 64 * ?MiB, ?WAIT),
    ?assertEqual({ok, [{send_pend, 0}]}, ssl2:getstat(Client, [send_pend])).

%% Most are longer than a record.
samples() ->
    Body = binary:copy(<<"x">>, 20000),
    Headers = <<"Host: a\r\nX-Long: ", Body/binary, "\r\n\r\n">>,
    [{1, <<0, 9, "123456789">>}, {2, <<20000:16, Body/binary>>}, {4, <<20000:32, Body/binary>>},
     {line, <<"\n", Body/binary, "\r\n">>}, {asn1, <<4, 130, 20000:16, Body/binary>>},
     {sunrm, <<1:1, 20000:31, Body/binary>>}, {tpkt, <<3, 0, 20004:16, Body/binary>>},
     {cdr, <<"GIOP", 1, 0, 1, 0, 20000:32/little, Body/binary>>}, {fcgi, <<1, 1, 1:16, 20000:16, 0, 0, Body/binary>>},
     {http, <<"GET /a HTTP/1.1\r\n", Headers/binary>>}, {http_bin, <<"HTTP/1.1 200 OK\r\n", Headers/binary>>},
     {httph, Headers}, {httph_bin, Headers}].

by_gen_tcp(Bytes, Mode, Type) ->
    {ok, Listener} = gen_tcp:listen(0, [Mode, {ip, ?LOOPBACK}, {active, false}, {packet, Type}, {buffer, ?MiB}]),
    Sender = test_tcp:dial(test_pair:port(inet, Listener)),
    {ok, Reader} = gen_tcp:accept(Listener),
    ok = gen_tcp:send(Sender, Bytes),
    lists:foreach(fun gen_tcp:close/1, [Sender, Listener]),
    [_, _ | _] = received(gen_tcp, Reader).

packets(Socket, false) ->
    received(ssl2, Socket);
packets(Socket, true) ->
    case test_wait:message() of
        {ssl2, Socket, Packet} -> [Packet | packets(Socket, true)];
        {ssl2_closed, Socket} -> []
    end.

received(Module, Socket) ->
    case Module:recv(Socket, 0, ?WAIT) of
        {ok, Packet} -> [Packet | received(Module, Socket)];
        {error, closed} -> []
    end.
