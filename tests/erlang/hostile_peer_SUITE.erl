%% Peers that try to use up time or memory, or to be shown what is not theirs. Each case ends with a look at a
%% bystander's connections. The group `patient' waits for the engine's own deadlines, and runs only if it is named.
-module(hostile_peer_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0]).
-import(test_stream, [drain/2, recv/3]).
-import(test_records, [seal/2, tcp/1]).

%% For what should take milliseconds. The engine's own deadlines are 30 s and more.
-define(QUICK, 10000).

suite() -> [{timetrap, {minutes, 3}}].

all() ->
    [slow_handshakes, hello_in_single_bytes, oversized_handshake_messages, half_records, oversized_record,
     tiny_records, tiny_records_to_no_reader, records_without_data, endless_tickets, chain_beyond_an_event,
     four_gib_header, endless_line, cut_at_every_step, truncation_at_every_byte, no_old_bytes].

groups() -> [{patient, [parallel], [handshake_limit, stall_limit]}].

%% File names are lists in every accepted socket's options, so short ones keep the measures of memory fair.
init_per_suite(Config) -> test_pair:start([{priv_dir, test_os:temp_dir()} | Config]).
end_per_suite(_) -> test_pair:stop().

init_per_testcase(_, Config) -> test_pair:add_bystanders(Config).
end_per_testcase(_, Config) -> test_pair:check_bystanders(Config).

%% 300 peers send a byte of a hello now and then. Each costs little, another client is served, and the timeout holds.
slow_handshakes(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Start = fun(Timeout) ->
        Tcps = [test_tcp:dial(Port) || _ <- lists:seq(1, 300)],
        [ok = gen_tcp:send(Tcp, <<22, 3, 1, 16000:16, 1, 15996:24>>) || Tcp <- Tcps],
        Sockets = [element(2, {ok, _} = ssl2:accept(Listener, bound())) || _ <- Tcps],
        Servers = [async(fun() -> ssl2:handshake(Socket, Timeout) end) || Socket <- Sockets],
        Drip = spawn_link(fun Drip() -> [gen_tcp:send(Tcp, <<0>>) || Tcp <- Tcps], timer:sleep(50), Drip() end),
        {Tcps, Servers, Drip}
    end,
    assert_costs_under(300 * 64 * 1024, fun(Measure) ->
        {Tcps, Servers, Drip} = Start(infinity),
        lists:foreach(fun test_wait:blocked/1, Servers),
        test_pair:connect(Config),
        Measure(),
        test_wait:kill(Drip),
        lists:foreach(fun gen_tcp:close/1, Tcps),
        ?assertEqual([{error, closed}], lists:usort(lists:map(fun test_wait:await/1, Servers)))
    end),
    {Tcps, Servers, Drip} = Start(1000),
    ?assertEqual([{error, timeout}], lists:usort(lists:map(fun test_wait:await/1, Servers))),
    test_wait:kill(Drip),
    [assert_disconnected(Tcp) || Tcp <- Tcps].

%% A hello is answered though each of its bytes comes in a record of its own.
hello_in_single_bytes(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    <<22, _:32, Hello/binary>> = client_hello(),
    Tcp = test_tcp:dial(Port),
    async(fun() -> test_pair:accept(ssl2, Listener) end),
    [ok = gen_tcp:send(Tcp, <<22, 3, 1, 1:16, Byte>>) || <<Byte>> <= Hello],
    ?assertMatch({ok, <<22, _:32, 2>>}, recv(gen_tcp, Tcp, 6)).

%% A handshake message that claims 16 MiB is refused from its header, before or after the handshake.
oversized_handshake_messages(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    ok = gen_tcp:send(test_tcp:dial(Port), <<22, 3, 1, 4:16, 1, 16#ffffff:24>>),
    ?assertMatch({error, {tls_alert, _}}, test_pair:accept(ssl2, Listener)),
    [assert_alert(test_records:Side(Config, []), [{handshake, <<4, 16#ffffff:24>>}]) || Side <- [to_server, to_client]].

%% 200 connections hold all but a byte of a full record. It costs them about that record, and is read when it is whole.
half_records(Config) ->
    Data = test_stream:data(16384),
    Pairs = [test_records:to_server(Config, []) || _ <- lists:seq(1, 200)],
    Parts = [{Ours, tcp(Peer), split_binary(Bytes, byte_size(Bytes) - 1)}
             || {Ours, Peer} <- Pairs, {Bytes, _} <- [seal([{data, Data}], Peer)]],
    assert_costs_under(200 * 32 * 1024, fun(_) ->
        [ok = gen_tcp:send(Tcp, Most) || {_, Tcp, {Most, _}} <- Parts],
        Readers = [async(fun() -> ssl2:recv(Ours, 0, 100) end) || {Ours, _} <- Pairs],
        ?assertEqual([{error, timeout}], lists:usort(lists:map(fun test_wait:await/1, Readers)))
    end),
    [ok = gen_tcp:send(Tcp, Last) || {_, Tcp, {_, Last}} <- Parts],
    [?assert(recv(ssl2, Ours, 16384) == {ok, Data}) || {Ours, _} <- Pairs].

%% A record that claims more than TLS allows is refused from its header.
oversized_record(Config) ->
    {Ours, Peer} = test_records:to_server(Config, []),
    ok = gen_tcp:send(tcp(Peer), <<23, 3, 3, 65535:16>>),
    ?assertMatch({error, {tls_alert, {record_overflow, _}}}, ssl2:recv(Ours, 0, ?QUICK)).

%% A packet that comes in 100,000 records of one byte arrives whole, and costs about its size.
tiny_records(Config) ->
    {Ours, Peer} = test_records:to_server(Config, [{packet, 4}]),
    Data = test_stream:data(100000),
    {Bytes, _} = seal([{data, <<Byte>>} || <<Byte>> <= <<100000:32, Data/binary>>], Peer),
    assert_costs_under(2 * ?MiB, fun(_) ->
        async(fun() -> gen_tcp:send(tcp(Peer), Bytes) end),
        ok = test_pair:check_bystanders(Config),
        ?assert(recv(ssl2, Ours, 0) == {ok, Data})
    end).

%% If nobody reads them, the engine stops reading too, and the peer's sends block.
tiny_records_to_no_reader(Config) ->
    {_, Peer} = test_records:to_server(Config, [{recbuf, 65536}]),
    ok = inet:setopts(tcp(Peer), [{sndbuf, 65536}, {send_timeout, 500}]),
    Send = fun Send(Before, Batches) when Batches < 100 ->
        {Bytes, After} = seal(lists:duplicate(5000, {data, <<0:32>>}), Before),
        gen_tcp:send(tcp(Peer), Bytes) == {error, timeout} orelse Send(After, Batches + 1)
    end,
    assert_costs_under(4 * ?MiB, fun(_) -> Send(Peer, 0) end).

%% Records that carry no data cannot keep a worker busy: a few dozen in a row are an alert.
records_without_data(Config) ->
    [assert_alert(test_records:Side(Config, []), lists:duplicate(100, Record))
     || Side <- [to_server, to_client], Record <- [{data, <<>>}, key_update, {alert, <<1, 90>>}]].

%% Each ticket that a client keeps holds the server's chain, so a few bytes from a server could become megabytes on
%% the channel that other connections share.
endless_tickets(Config) ->
    Large = test_certs:padded(?config(root, Config), 60000),
    Tickets = binary:copy(<<4, 14:24, 3600:32, 0:32, 0, 1:16, 0, 0:16>>, 900),
    {Ours, Peer} = test_records:to_client([{server, Large} | Config], [{session_tickets, auto}]),
    {Bytes, _} = seal(lists:duplicate(10, {handshake, Tickets}) ++ [{data, <<"after">>}], Peer),
    assert_costs_under(8 * ?MiB, fun(_) ->
        ok = gen_tcp:send(tcp(Peer), Bytes),
        ?assertEqual({ok, <<"after">>}, recv(ssl2, Ours, 0))
    end).

%% A chain that max_handshake_size allows, but that the VM would not take from the engine, fails only its handshake.
chain_beyond_an_event(Config) ->
    Spec = #{cert => test_certs:padded(?config(root, Config), 3 * ?MiB),
             client_options => [{max_handshake_size, 4 * ?MiB}]},
    ?assertMatch({{error, emsgsize}, _}, test_pair:attempt(Config, Spec)).

%% Under packet_size a header that claims 4 GiB is refused at once. Without it, it costs only the bytes that follow.
four_gib_header(Config) ->
    Header = <<16#ffffffff:32>>,
    [Bounded, Unbounded] = [test_pair:connect(Config, #{server_options => [{packet, 4}, {packet_size, Size}]})
                            || Size <- [?MiB, 0]],
    ok = ssl2:send(element(1, Bounded), Header),
    ?assertEqual({error, emsgsize}, ssl2:recv(element(2, Bounded), 0, ?QUICK)),
    {Client, Server} = Unbounded,
    Body = <<0:(32 * ?MiB)/unit:8>>,
    assert_costs_under(40 * ?MiB, fun(Measure) ->
        Reader = async(fun() -> recv(ssl2, Server, 0) end),
        [ok = ssl2:send(Client, Part) || Part <- [Header, Body, <<0>>]],
        Measure(),
        ok = ssl2:close(Client),
        ?assertEqual({error, closed}, await(Reader))
    end).

%% A line or an HTTP header that never ends is refused after 1 MiB.
endless_line(Config) ->
    [begin
         {Client, Server} = test_pair:connect(Config, #{server_options => [{packet, Packet}]}),
         ok = ssl2:send(Client, binary:copy(<<"a">>, ?MiB + 2)),
         ?assertEqual({error, emsgsize}, ssl2:recv(Server, 0, ?QUICK))
     end || Packet <- [line, http_bin]].

%% The network is cut, by a close or a reset, before and inside each record of a whole conversation, either way.
%% Both ends hear of it at once, neither is given anything but the whole message, and no descriptor stays behind.
cut_at_every_step(Config) ->
    Before = test_engine:descriptors(embedded),
    [?assert(cut_each_record(Config, Version, {Direction, 0, Where, Leave}) >= 3)
     || Version <- ['tlsv1.2', 'tlsv1.3'], Direction <- [up, down], Where <- [0, 3, 5, all_but_one],
        Leave <- [fun gen_tcp:close/1, fun test_tcp:reset/1]],
    test_wait:until(fun() -> test_engine:descriptors(embedded) =< Before end).

%% A stream that ends without close_notify, after any byte, yields its whole packets and nothing of the next.
truncation_at_every_byte(Config) ->
    Kinds = [{1, <<3, "abc">>}, {2, <<3:16, "abc">>}, {4, <<3:32, "abc">>}, {line, <<"abc\n">>}, {asn1, <<4, 2, "ab">>},
             {http_bin, <<"GET / HTTP/1.1\r\n">>}],
    [begin
         {Ours, Peer} = test_records:to_server(Config, [{packet, Packet}, {active, Active}]),
         {Part, Rest} = split_binary(Whole, Size),
         {Bytes, _} = seal([{data, [Whole, Part]}, {data, Rest}], Peer),
         ok = gen_tcp:send(tcp(Peer), binary:part(Bytes, 0, byte_size(Bytes) - 1)),
         ok = gen_tcp:shutdown(tcp(Peer), write),
         {ok, First, <<>>} = erlang:decode_packet(Packet, Whole, []),
         Expected = [{ok, First}, {error, closed}],
         ?assertEqual(Expected, [test_stream:next(Ours, Active) || _ <- Expected], {Packet, Size})
     end || {Packet, Whole} <- Kinds, Size <- lists:seq(0, byte_size(Whole) - 1), Active <- [false, true]].

%% Connections come and go through the same slots, blocks and buffers, and leave them full of their own byte.
%% No peer, nor any reader here, ever sees another connection's byte, or more of its own than was sent.
no_old_bytes(Config) ->
    Lanes = [async(fun() ->
                 rand:seed(exsss, Lane),
                 [leave_traces(Config, Lane * 30 + Round) || Round <- lists:seq(1, 30)]
             end) || Lane <- lists:seq(0, 7)],
    ?assert(lists:sum(lists:append(lists:map(fun test_wait:await/1, Lanes))) > ?MiB).

%% Without a timeout from the caller, the engine gives a handshake two minutes.
handshake_limit(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener, bound()),
    ?assertMatch({Micros, {error, timeout}} when Micros div 10000000 == 12,
                 timer:tc(ssl2, handshake, [Socket, infinity])),
    assert_disconnected(Tcp).

%% A closed connection whose peer reads nothing is reset after 30 s.
stall_limit(Config) ->
    {Ours, _, Tcp} = test_tcp:connect(Config, []),
    test_stream:fill(Ours),
    ok = ssl2:close(Ours),
    IsOpen = fun() -> inet:peername(Tcp) /= {error, enotconn} end,
    timer:sleep(15000),
    ?assert(IsOpen()),
    test_wait:equal(false, IsOpen).

%% Fun is given a fun that measures, for the peak; memory is also measured when it returns.
assert_costs_under(Limit, Fun) ->
    Memory = fun() -> lists:foreach(fun erlang:garbage_collect/1, processes()), test_engine:footprint(total) end,
    Before = Memory(),
    Measure = fun() -> ?assertMatch(Cost when Cost < Limit, Memory() - Before) end,
    Fun(Measure),
    %% What another scheduler allocated is counted for a moment after it has been freed.
    test_wait:until(Measure, 2000).

assert_alert({Ours, Peer}, Records) ->
    ok = gen_tcp:send(tcp(Peer), element(1, seal(Records, Peer))),
    ?assertMatch({error, {tls_alert, _}}, ssl2:recv(Ours, 0, ?QUICK), hd(Records)).

assert_disconnected(Tcp) -> ?assertMatch({_, Reason} when Reason /= timeout, drain(gen_tcp, Tcp)).

plain_listener() ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {nodelay, true}, {ip, ?LOOPBACK}]),
    {Listener, element(2, {ok, _} = inet:port(Listener))}.

client_hello() ->
    {Listener, Port} = plain_listener(),
    async(fun() -> test_pair:dial(Port, #{}) end),
    {ok, Tcp} = gen_tcp:accept(Listener, bound()),
    read_record(Tcp).

read_record(Tcp) ->
    case recv(gen_tcp, Tcp, 5) of
        {ok, <<_:24, Size:16>> = Header} -> <<Header/binary, (element(2, {ok, _} = recv(gen_tcp, Tcp, Size)))/binary>>;
        {error, _} -> closed
    end.

%% Returns how many records there were to cut.
cut_each_record(Config, Version, {_, Number, _, _} = Cut) ->
    {Listener, Port} = test_pair:listen(Config, #{version => Version, server_options => [{packet, 2}]}),
    {Front, FrontPort} = plain_listener(),
    Ends = [async(fun() -> converse(test_pair:accept(ssl2, Listener)) end),
            async(fun() -> converse(test_pair:dial(FrontPort, #{client_options => [{packet, 2}]})) end)],
    {ok, Near} = gen_tcp:accept(Front, bound()),
    Far = test_tcp:dial(Port),
    Relays = [async(fun() -> relay(up, Near, Far, 0, Cut) end), async(fun() -> relay(down, Far, Near, 0, Cut) end)],
    [?assertMatch(Result when Result == {ok, <<"message">>}; Result == {error, closed}, await(End), Cut)
     || End <- Ends],
    WasCut = lists:member(cut, lists:map(fun test_wait:await/1, Relays)),
    ok = ssl2:close(Listener),
    lists:foreach(fun gen_tcp:close/1, [Front, Near, Far]),
    case WasCut of
        true -> cut_each_record(Config, Version, setelement(2, Cut, Number + 1));
        false -> Number
    end.

converse({ok, Socket}) ->
    _ = ssl2:send(Socket, "message"),
    try ssl2:recv(Socket, 0, ?QUICK) after ssl2:close(Socket) end;
converse(Error) ->
    Error.

relay(Direction, From, To, Count, Cut) ->
    case {catch read_record(From), Cut} of
        {<<Record/binary>>, {Direction, Count, Where, Leave}} ->
            _ = gen_tcp:send(To, binary:part(Record, 0, min(Where, byte_size(Record) - 1))),
            [catch Leave(Tcp) || Tcp <- [To, From]],
            cut;
        {<<Record/binary>>, _} ->
            _ = gen_tcp:send(To, Record),
            relay(Direction, From, To, Count + 1, Cut);
        _ ->
            closed
    end.

%% Returns how many bytes were checked.
leave_traces(Config, Tag) ->
    {Client, Server} = test_pair:connect(Config),
    Sizes = [rand:uniform(1 bsl rand:uniform(20)) || _ <- [Client, Server]],
    [ok = ssl2:send(Socket, binary:copy(<<Tag>>, Size)) || {Socket, Size} <- lists:zip([Server, Client], Sizes)],
    {ok, Some} = recv(ssl2, Client, 0),
    ok = ssl2:setopts(Client, [{linger, {rand:uniform(2) == 1, 0}}]),
    Closing = async(fun() -> ssl2:close(Client) end),
    {Rest, closed} = drain(ssl2, Server),
    ok = await(Closing),
    [?assert(byte_size(Got) =< Size andalso Got == binary:copy(<<Tag>>, byte_size(Got)))
     || {Got, Size} <- lists:zip([Some, Rest], Sizes)],
    byte_size(Some) + byte_size(Rest).
