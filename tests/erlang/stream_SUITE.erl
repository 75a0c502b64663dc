%% Every function and stream option of a connected socket, with OTP's ssl as the peer: in both roles, on both TLS
%% versions. The cases that the address family could touch also run over IPv6. `Ours' is always the ssl2 socket.
-module(stream_SUITE).

-include("test.hrl").
-import(test_stream, [data/1, recv/3, same/2]).
-import(test_wait, [message/0, messages/0, async/1, await/1]).

suite() -> [{timetrap, {minutes, 2}}].

all() -> [{group, Name} || {Name, _} <- settings()].

groups() ->
    Cases = [defaults, iodata, not_iodata, large_both_ways, concurrent_senders, exact_length, recv_timeout,
             recv_timeouts_race_data, recv_killed,
             recv_while_active, list_mode, packet_sizes, packet_in_pieces, packet_too_large_to_send, packet_size,
             packet_changed_midway, partial_packet_at_close, active_true, active_once, active_n, active_n_adds_up,
             active_from_the_start, active_to_passive, options_read_back, bad_options, socket_options, addresses,
             certificates, counters, new_owner, not_owner, owner_exits, close_flushes, close_wakes_a_reader,
             calls_after_close, peer_closes, shutdown_write, shutdown_read, shutdown_both, send_timeout,
             send_timeout_close, reply_after_half_close, linger_zero, lines, header],
    Socket = [defaults, large_both_ways, options_read_back, socket_options, addresses, certificates, close_flushes],
    [{Name, [], map_get(Ip, #{?LOOPBACK => Cases, ?LOOPBACK6 => Socket})} || {Name, {_, _, Ip}} <- settings()].

settings() ->
    [{list_to_atom(lists:concat([Role, "_", Short, "_", Family])), {Role, Version, Ip}}
     || Role <- [client, server], {Short, Version} <- [{tls12, 'tlsv1.2'}, {tls13, 'tlsv1.3'}],
        {Family, Ip} <- [{ipv4, ?LOOPBACK}, {ipv6, ?LOOPBACK6}]].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

init_per_group(Name, Config) -> [{setting, ?config(Name, settings())} | Config].
end_per_group(_, _) -> ok.

%% A socket starts binary, passive, raw and without Nagle's delay, on the version asked for.
defaults(Config) ->
    {Ours, Peer} = pair(Config, []),
    Defaults = [{mode, binary}, {active, false}, {nodelay, true}, {exit_on_close, true}, {send_timeout, infinity}],
    assert_options(Ours, Defaults),
    {_, Version, _} = ?config(setting, Config),
    ?assertEqual({ok, [{protocol, Version}]}, ssl:connection_information(Peer, [protocol])),
    test_stream:ping({ssl2, Ours}, {ssl, Peer}),
    ?assertEqual([], messages()).

%% send takes every shape of iodata, the empty ones too.
iodata(Config) ->
    {Ours, Peer} = pair(Config, []),
    <<_:3, Unaligned:100/binary, _:5>> = data(101),
    Messages = [<<>>, [], "abc", [$a, [<<"b">>, [[]], "c"] | <<"d">>], Unaligned, [data(70000), 0, data(5)],
                [<<N>> || _ <- lists:seq(1, 20), N <- lists:seq(0, 255)], [data(100) || _ <- lists:seq(1, 2000)]],
    [ok = ssl2:send(Ours, Message) || Message <- Messages],
    ok = ssl2:close(Ours),
    assert_rest(iolist_to_binary(Messages), ssl, Peer).

%% Something that is not iodata is refused, and none of it is sent.
not_iodata(Config) ->
    {Ours, Peer} = pair(Config, []),
    [?assertMatch({Tag, _} when Tag == error; Tag == 'EXIT', catch ssl2:send(Ours, Bad))
     || Bad <- [atom, [<<"abc">>, 256], [<<"abc">>, {}], <<1:1>>]],
    test_stream:ping({ssl2, Ours}, {ssl, Peer}).

%% Messages far larger than the rings cross in both directions at once.
large_both_ways(Config) ->
    {Ours, Peer} = pair(Config, []),
    [Out, In] = [data(6 * ?MiB + 1), data(6 * ?MiB - 1)],
    Jobs = [async(fun() -> ssl2:send(Ours, Out) end), async(fun() -> ssl:send(Peer, In) end),
            async(fun() -> same(Out, take(ssl, Peer, byte_size(Out))) end)],
    same(In, take(ssl2, Ours, byte_size(In))),
    ?assertEqual([ok, ok, ok], lists:map(fun test_wait:await/1, Jobs)).

%% Messages from concurrent senders arrive whole, and each sender's in order.
concurrent_senders(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 4}], [{packet, 4}]),
    Sizes = [1, 400000, 100, 20000, 5000],
    Senders = [async(fun() -> [ok = ssl2:send(Ours, binary:copy(<<Id>>, Size)) || Size <- Sizes] end)
               || Id <- lists:seq(1, 6)],
    Got = [take(ssl, Peer, 0) || _ <- Senders, _ <- Sizes],
    [?assert([binary:copy(<<Id>>, Size) || Size <- Sizes] == [M || <<First, _/binary>> = M <- Got, First == Id])
     || Id <- lists:seq(1, 6)],
    lists:foreach(fun test_wait:await/1, Senders).

%% recv returns exactly the length asked for, whatever the sends were, and with 0 what is left.
exact_length(Config) ->
    {Ours, Peer} = pair(Config, []),
    [ok = ssl:send(Peer, Part) || Part <- ["ab", "cde", "fghi"]],
    ?assertEqual({ok, <<"a">>}, ssl2:recv(Ours, 1)),
    ?assertEqual({ok, <<"bcdefg">>}, ssl2:recv(Ours, 6)),
    ?assertEqual({ok, <<"hi">>}, ssl2:recv(Ours, 0)).

%% A recv that times out is not early, and loses none of the bytes that it had.
recv_timeout(Config) ->
    {Ours, Peer} = pair(Config, []),
    ?assertEqual({error, timeout}, ssl2:recv(Ours, 0, 0)),
    ok = ssl:send(Peer, "abc"),
    {Micros, Result} = timer:tc(ssl2, recv, [Ours, 6, 30]),
    ?assertEqual({error, timeout}, Result),
    ?assert(Micros >= 30000),
    ok = ssl:send(Peer, "def"),
    ?assertEqual({ok, <<"abcdef">>}, recv(ssl2, Ours, 6)),
    ?assertEqual([], messages()).

%% No byte is lost when it arrives just as a recv gives up.
recv_timeouts_race_data(Config) ->
    {Ours, Peer} = pair(Config, []),
    Poll = fun Poll() ->
        case ssl2:recv(Ours, 0, 0) of
            {error, timeout} -> Poll();
            Result -> Result
        end
    end,
    Reader = async(fun() -> [begin {ok, Byte} = Poll(), ok = ssl2:send(Ours, Byte) end || _ <- lists:seq(0, 255)] end),
    [?assertEqual({ok, {ok, <<N>>}}, {ssl:send(Peer, <<N>>), recv(ssl, Peer, 1)}) || N <- lists:seq(0, 255)],
    await(Reader).

%% A process that is killed while it waits takes no bytes with it.
recv_killed(Config) ->
    {Ours, Peer} = pair(Config, []),
    Reader = spawn(fun() -> ssl2:recv(Ours, 0) end),
    test_wait:blocked(Reader),
    test_wait:kill(Reader),
    ok = ssl:send(Peer, "abc"),
    timer:sleep(100),
    ?assertEqual({ok, <<"abc">>}, recv(ssl2, Ours, 0)).

%% recv on an active socket is an error, as with ssl.
recv_while_active(Config) ->
    {Ours, _} = pair(Config, [{active, true}]),
    ?assertEqual({error, einval}, ssl2:recv(Ours, 0, 0)).

%% Both spellings of the mode apply to recv and to messages.
list_mode(Config) ->
    {Ours, Peer} = pair(Config, [list]),
    [begin
         ok = ssl2:setopts(Ours, Options),
         ok = ssl:send(Peer, "abab"),
         ?assertEqual({ok, Expected}, recv(ssl2, Ours, 2)),
         ok = ssl2:setopts(Ours, [{active, once}]),
         ?assertEqual({ssl2, Ours, Expected}, message())
     end || {Options, Expected} <- [{[], "ab"}, {[binary], <<"ab">>}, {[{mode, list}], "ab"},
                                    {[list, {mode, binary}], <<"ab">>}]].

%% Each header size frames as ssl does in both directions, from an empty packet to the largest.
packet_sizes(Config) ->
    [begin
         {Ours, Peer} = pair(Config, [{packet, Header}], [{packet, Header}]),
         Packets = [data(Size) || Size <- [1, 0, 200, Largest, 3]],
         Senders = [async(fun() -> [ok = Module:send(Socket, Packet) || Packet <- Packets] end)
                    || {Module, Socket} <- [{ssl2, Ours}, {ssl, Peer}]],
         [same(Packet, take(Module, Socket, 0)) || Packet <- Packets, {Module, Socket} <- [{ssl2, Ours}, {ssl, Peer}]],
         lists:foreach(fun test_wait:await/1, Senders)
     end || {Header, Largest} <- [{1, 255}, {2, 65535}, {4, 700000}]].

%% A packet that comes a byte at a time, between timeouts, is delivered once and whole.
packet_in_pieces(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 4}]),
    [begin
         ?assertEqual({error, timeout}, ssl2:recv(Ours, 0, 2)),
         ok = ssl:send(Peer, [Byte])
     end || <<Byte>> <= <<3:32, "abc">>],
    ?assertEqual({ok, <<"abc">>}, recv(ssl2, Ours, 0)).

%% A message too large for its header is refused, and the connection carries on.
packet_too_large_to_send(Config) ->
    {Ours, Peer} = pair(Config, []),
    [begin
         ok = ssl2:setopts(Ours, [{packet, Header}]),
         ?assertEqual({error, emsgsize}, ssl2:send(Ours, data(1 bsl (8 * Header))))
     end || Header <- [1, 2]],
    ok = ssl2:send(Ours, "ok"),
    ?assertEqual({ok, <<2:16, "ok">>}, recv(ssl, Peer, 4)).

%% packet_size lets a packet of that size in, and refuses a larger one on its header alone.
packet_size(Config) ->
    [{Passive, PassivePeer}, {Active, ActivePeer}] = [pair(Config, [{packet, 4}, {packet_size, 5}]) || _ <- [1, 2]],
    [ok = ssl:send(Peer, <<5:32, "abcde", 6:32>>) || Peer <- [PassivePeer, ActivePeer]],
    ?assertEqual({ok, <<"abcde">>}, recv(ssl2, Passive, 0)),
    ?assertEqual({error, emsgsize}, recv(ssl2, Passive, 0)),
    ok = ssl2:setopts(Active, [{active, true}]),
    ?assertEqual({ssl2, Active, <<"abcde">>}, message()),
    ?assertEqual({ssl2_error, Active, emsgsize}, message()).

%% Bytes that have already arrived are read under the packet type of the moment.
packet_changed_midway(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 1}]),
    ok = ssl:send(Peer, <<1, "a", 2:16, "bc", "raw", 9:32, "de">>),
    [begin
         ok = ssl2:setopts(Ours, [{packet, Type}]),
         ?assertEqual(Expected, ssl2:recv(Ours, Length, Timeout))
     end || {Type, Length, Timeout, Expected} <- [{1, 0, infinity, {ok, <<"a">>}}, {2, 0, infinity, {ok, <<"bc">>}},
                                                  {raw, 3, infinity, {ok, <<"raw">>}}, {4, 0, 10, {error, timeout}},
                                                  {0, 6, infinity, {ok, <<9:32, "de">>}}]].

%% Half a packet before the end of the stream is never delivered.
partial_packet_at_close(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 2}]),
    ok = ssl:send(Peer, <<1:16, "a", 5:16, "bc">>),
    hang_up(Peer),
    ok = ssl2:setopts(Ours, [{active, true}]),
    ?assertEqual([{ssl2, Ours, <<"a">>}, {ssl2_closed, Ours}], [message(), message()]).

%% {active, true} delivers every byte in order, then the closed message.
active_true(Config) ->
    {Ours, Peer} = pair(Config, []),
    Data = data(2 * ?MiB),
    ok = ssl2:setopts(Ours, [{active, true}]),
    ok = ssl:send(Peer, Data),
    same(Data, test_stream:collect(Ours, byte_size(Data))),
    ok = ssl:close(Peer),
    ?assertEqual({ssl2_closed, Ours}, message()).

%% {active, once} delivers one packet and goes passive without saying so.
active_once(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 1}]),
    ok = ssl:send(Peer, <<1, "a", 1, "b">>),
    ok = ssl2:setopts(Ours, [{active, once}]),
    ?assertEqual({ssl2, Ours, <<"a">>}, message()),
    assert_options(Ours, [{active, false}]),
    ?assertEqual({ok, <<"b">>}, recv(ssl2, Ours, 0)),
    ?assertEqual([], messages()).

%% {active, N} delivers N packets and then the passive message.
active_n(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 1}]),
    ok = ssl:send(Peer, <<1, "a", 1, "b", 1, "c">>),
    ok = ssl2:setopts(Ours, [{active, 2}]),
    ?assertEqual([{ssl2, Ours, <<"a">>}, {ssl2, Ours, <<"b">>}, {ssl2_passive, Ours}],
                 [message(), message(), message()]),
    ?assertEqual({ok, <<"c">>}, recv(ssl2, Ours, 0)).

%% Counts add up within their range, and one that falls to zero or below makes the socket passive.
active_n_adds_up(Config) ->
    {Ours, _} = pair(Config, [{active, 2}]),
    ok = ssl2:setopts(Ours, [{active, 3}]),
    ?assertEqual({error, {options, {active, 32767}}}, ssl2:setopts(Ours, [{active, 32767}])),
    assert_options(Ours, [{active, 5}]),
    [begin
         ok = ssl2:setopts(Ours, [{active, N}]),
         ?assertEqual({ssl2_passive, Ours}, message()),
         assert_options(Ours, [{active, false}])
     end || N <- [-7, 0]].

%% An active option given to connect or listen takes effect after the handshake.
active_from_the_start(Config) ->
    {Ours, Peer} = pair(Config, [{active, once}]),
    ok = ssl:send(Peer, "a"),
    ?assertEqual({ssl2, Ours, <<"a">>}, message()).

%% Going passive in mid-stream splits the bytes between mailbox and recv, with none lost or late.
active_to_passive(Config) ->
    {Ours, Peer} = pair(Config, [{active, true}]),
    Data = data(2 * ?MiB),
    Sender = async(fun() -> ok = ssl:send(Peer, Data), ssl:shutdown(Peer, write) end),
    First = message(),
    _ = ssl2:setopts(Ours, [{active, false}]),
    Early = [Part || {ssl2, _, Part} <- [First | messages()]],
    {Rest, closed} = test_stream:drain(ssl2, Ours),
    same(Data, iolist_to_binary([Early, Rest])),
    ?assertEqual([], messages()),
    await(Sender).

%% getopts returns what was given at the start, and then what setopts set; the last of two values wins.
options_read_back(Config) ->
    First = [{packet, 2}, {packet_size, 99}, {mode, list}, {exit_on_close, false}, {send_timeout, 9000},
             {send_timeout_close, true}, {buffer, 5000}, {nodelay, false}, {keepalive, true}],
    {Ours, _} = pair(Config, First),
    assert_options(Ours, First),
    Second = [{packet, 4}, {packet_size, 0}, {mode, binary}, {exit_on_close, true}, {send_timeout, infinity},
              {send_timeout_close, false}, {buffer, 70000}, {nodelay, true}, {keepalive, false}, {active, once}],
    ok = ssl2:setopts(Ours, First ++ Second),
    assert_options(Ours, Second).

%% A bad option is named in the error, and those beside it are not applied.
bad_options(Config) ->
    {Ours, _} = pair(Config, []),
    [?assertEqual({error, {options, Bad}}, ssl2:setopts(Ours, [list, Bad]))
     || Bad <- [{packet, 3}, {active, twice}, {active, 40000}, {mode, text}, {packet_size, -1}, {nodelay, 1},
                {send_timeout, -1}, {buffer, big}, {exit_on_close, 0}, {colour, red}, {verify, verify_peer}]],
    ?assertMatch({error, {options, _}}, ssl2:getopts(Ours, [colour])),
    assert_options(Ours, [{mode, binary}]).

%% Buffer sizes reach the kernel, which doubles them.
socket_options(Config) ->
    {Ours, _} = pair(Config, [{recbuf, 20000}, {sndbuf, 30000}]),
    assert_options(Ours, [{recbuf, 40000}, {sndbuf, 60000}]),
    ok = ssl2:setopts(Ours, [{recbuf, 50000}, {sndbuf, 60000}]),
    assert_options(Ours, [{recbuf, 100000}, {sndbuf, 120000}]).

%% Each end sees the other's address.
addresses(Config) ->
    {Ours, Peer} = pair(Config, []),
    {_, _, Ip} = ?config(setting, Config),
    ?assertMatch({ok, {Ip, _}}, ssl2:sockname(Ours)),
    ?assertEqual(ssl:peername(Peer), ssl2:sockname(Ours)),
    ?assertEqual(ssl:sockname(Peer), ssl2:peername(Ours)).

%% peercert and certificate_chain give what the peer presented, leaf first.
certificates(Config) ->
    Root = ?config(root, Config),
    #{der := Der, chain := Chain} = Cert = test_certs:leaf(test_certs:intermediate(Root, #{}), #{}),
    {Ours, _} = pair(Config, test_certs:trust(Root), test_certs:identity(Cert)),
    ?assertEqual({ok, Der}, ssl2:peercert(Ours)),
    ?assertEqual({ok, Chain}, ssl2:certificate_chain(Ours)).

%% getstat counts at least the bytes sent and received.
counters(Config) ->
    {Ours, Peer} = pair(Config, []),
    ok = ssl2:send(Ours, data(50000)),
    ok = ssl:send(Peer, data(20000)),
    {ok, _} = recv(ssl2, Ours, 20000),
    {ok, _} = recv(ssl, Peer, 50000),
    {ok, Counters} = ssl2:getstat(Ours, [send_oct, recv_oct]),
    ?assertMatch([{recv_oct, In}, {send_oct, Out}] when In >= 20000 andalso In < 30000 andalso Out >= 50000,
                 lists:sort(Counters)).

%% As with ssl, a new owner gets the messages from then on, and those already sent stay where they are.
new_owner(Config) ->
    {Ours, Peer} = pair(Config, [{active, true}, {packet, 1}]),
    ok = ssl:send(Peer, <<1, "a">>),
    self() ! message(),
    Test = self(),
    Heir = spawn_link(fun() -> Test ! {heir, message()} end),
    ok = ssl2:controlling_process(Ours, Heir),
    ok = ssl:send(Peer, <<1, "b">>),
    ?assertEqual([{ssl2, Ours, <<"a">>}, {heir, {ssl2, Ours, <<"b">>}}], [message(), message()]).

%% As with ssl, any process may use a socket or give it away.
not_owner(Config) ->
    {Ours, Peer} = pair(Config, []),
    ok = await(async(fun() -> test_stream:ping({ssl2, Ours}, {ssl, Peer}) end)),
    ?assertEqual(ok, await(async(fun() -> ssl2:controlling_process(Ours, self()) end))),
    assert_rest(<<>>, ssl, Peer).

%% When the owner is killed, what was sent is flushed and the connection closes.
owner_exits(Config) ->
    {Ours, Peer} = pair(Config, []),
    Owner = spawn(timer, sleep, [infinity]),
    ok = ssl2:controlling_process(Ours, Owner),
    Data = data(?MiB),
    ok = ssl2:send(Ours, Data),
    test_wait:kill(Owner),
    assert_rest(Data, ssl, Peer).

%% close sends what was queued first, and may be repeated.
close_flushes(Config) ->
    {Ours, Peer} = pair(Config, []),
    Data = data(3 * ?MiB),
    Reader = async(fun() -> assert_rest(Data, ssl, Peer) end),
    ok = ssl2:send(Ours, Data),
    ?assertEqual([ok, ok], [ssl2:close(Ours), ssl2:close(Ours)]),
    await(Reader).

%% close ends a recv that another process is blocked in.
close_wakes_a_reader(Config) ->
    {Ours, _} = pair(Config, []),
    Reader = async(fun() -> ssl2:recv(Ours, 0) end),
    test_wait:blocked(Reader),
    ok = ssl2:close(Ours),
    ?assertEqual({error, closed}, await(Reader)).

%% Every call on a closed socket returns an error, and closing sends its owner no message.
calls_after_close(Config) ->
    {Ours, _} = pair(Config, [{active, true}]),
    ok = ssl2:close(Ours),
    [?assertEqual({Function, {error, closed}}, {Function, apply(ssl2, Function, [Ours | Args])})
     || {Function, Args} <- [{send, ["a"]}, {recv, [0]}, {setopts, [[{active, once}]]}, {getopts, [[active]]},
                             {setopts, [[{nodelay, true}]]}, {controlling_process, [self()]}, {peername, []},
                             {sockname, []}, {peercert, []}, {certificate_chain, []}, {shutdown, [write]},
                             {handshake, []}, {getstat, []}]],
    ?assertEqual([], messages()).

%% After the peer's last bytes recv says closed, and by default the socket is then closed for sending too.
peer_closes(Config) ->
    {Ours, Peer} = pair(Config, []),
    ok = ssl:send(Peer, "abc"),
    hang_up(Peer),
    assert_rest(<<"abc">>, ssl2, Ours),
    ?assertEqual({error, closed}, ssl2:send(Ours, "a")),
    ?assertEqual(ok, ssl2:close(Ours)).

%% shutdown(write) ends the stream after what was sent, and later sends fail.
shutdown_write(Config) ->
    {Ours, Peer} = pair(Config, []),
    ok = ssl2:send(Ours, "abc"),
    ok = ssl2:shutdown(Ours, write),
    ?assertEqual({error, closed}, ssl2:send(Ours, "d")),
    assert_rest(<<"abc">>, ssl, Peer).

%% shutdown(read) ends receiving, and with {exit_on_close, false} sending goes on.
shutdown_read(Config) ->
    {Ours, Peer} = pair(Config, [{exit_on_close, false}]),
    ok = ssl2:shutdown(Ours, read),
    ?assertEqual({error, closed}, recv(ssl2, Ours, 0)),
    ok = ssl2:send(Ours, "abc"),
    ?assertEqual({ok, <<"abc">>}, recv(ssl, Peer, 3)).

%% shutdown(read_write) ends both directions.
shutdown_both(Config) ->
    {Ours, Peer} = pair(Config, []),
    ok = ssl2:send(Ours, "abc"),
    ok = ssl2:shutdown(Ours, read_write),
    ?assertEqual([{error, closed}, {error, closed}], [ssl2:send(Ours, "d"), recv(ssl2, Ours, 0)]),
    assert_rest(<<"abc">>, ssl, Peer).

%% A send that times out has sent nothing, and the socket is still good.
send_timeout(Config) ->
    {Ours, Peer} = pair(Config, [{sndbuf, 65536}], [{recbuf, 65536}]),
    Sent = test_stream:fill(Ours),
    Reader = async(fun() -> assert_rest(<<Sent/binary, "end">>, ssl, Peer) end),
    ok = ssl2:send(Ours, "end"),
    ok = ssl2:close(Ours),
    await(Reader).

%% With send_timeout_close, the send that times out closes the socket.
send_timeout_close(Config) ->
    {Ours, _} = pair(Config, [{send_timeout, 20}, {send_timeout_close, true}]),
    Block = data(?MiB),
    Results = [ssl2:send(Ours, Block) || _ <- lists:seq(1, 64)],
    ?assertMatch([{error, timeout}, {error, closed} | _], lists:dropwhile(fun(R) -> R == ok end, Results)).

%% With {exit_on_close, false}, the end of the peer's stream leaves the other direction open for a long reply.
reply_after_half_close(Config) ->
    {Ours, Peer} = pair(Config, [{exit_on_close, false}]),
    ok = ssl:send(Peer, "request"),
    ok = ssl:shutdown(Peer, write),
    assert_rest(<<"request">>, ssl2, Ours),
    Reply = data(?MiB),
    ok = ssl2:send(Ours, Reply),
    same(Reply, take(ssl, Peer, ?MiB)).

%% With {linger, {true, 0}}, close drops what a peer that does not read has left queued.
linger_zero(Config) ->
    {Ours, Peer} = pair(Config, [{linger, {true, 0}}]),
    ok = ssl2:send(Ours, binary:copy(data(1024), 32 * 1024)),
    {Micros, ok} = timer:tc(ssl2, close, [Ours]),
    ?assert(Micros < 4000000),
    ?assert(byte_size(element(1, test_stream:drain(ssl, Peer))) < 32 * ?MiB).

%% Lines are split wherever the records end, and one longer than packet_size ends the stream.
lines(Config) ->
    {Ours, Peer} = pair(Config, [{packet, line}, {packet_size, 10}]),
    [ok = ssl:send(Peer, Part) || Part <- ["one\ntw", "o\n", "far too long a line\n"]],
    ?assertEqual([{ok, <<"one\n">>}, {ok, <<"two\n">>}, {error, emsgsize}], [recv(ssl2, Ours, 0) || _ <- [1, 2, 3]]).

%% `header' gives a packet's first bytes as list elements.
header(Config) ->
    {Ours, Peer} = pair(Config, [{packet, 1}, {header, 2}]),
    ok = ssl:send(Peer, <<4, "abcd">>),
    ?assertEqual({ok, [$a, $b | <<"cd">>]}, recv(ssl2, Ours, 0)).

pair(Config, Options) -> pair(Config, Options, []).
pair(Config, Options, PeerOptions) ->
    {Role, Version, Ip} = ?config(setting, Config),
    Spec = #{version => Version, ip => Ip},
    case Role of
        client ->
            test_pair:connect(Config, Spec#{server => ssl, client_options => Options, server_options => PeerOptions});
        server ->
            Ends = #{client => ssl, server_options => Options, client_options => PeerOptions},
            {Peer, Ours} = test_pair:connect(Config, maps:merge(Spec, Ends)),
            {Ours, Peer}
    end.

%% A recent ssl:close/1 waits up to five seconds for the other end to close.
hang_up(Peer) -> async(fun() -> ssl:close(Peer) end).

take(Module, Socket, Length) ->
    {ok, Data} = recv(Module, Socket, Length),
    Data.

assert_rest(Expected, Module, Socket) ->
    {Rest, Reason} = test_stream:drain(Module, Socket),
    same(Expected, Rest),
    ?assertEqual(closed, Reason).

assert_options(Socket, Expected) ->
    {ok, Options} = ssl2:getopts(Socket, proplists:get_keys(Expected)),
    ?assertEqual(lists:sort(Expected), lists:sort(Options)).
