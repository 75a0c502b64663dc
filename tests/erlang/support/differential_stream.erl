%% Differential scenarios on an established connection. Each export takes a stage and returns what the subject saw.
-module(differential_stream).

-compile([export_all, nowarn_export_all]).

-import(differential_stage, [pair/2, pair/3, next/0, quiet/0, hang_up/1, gone/2, in_process/1]).

-define(WAIT, test_wait:bound()).
-define(PASSIVE, [binary, {active, false}]).

defaults(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, []),
    ok = ssl:send(Peer, "hello"),
    [next(), tuple_size(S), Api:recv(S, 0, 0), Api:getopts(S, [mode, active, packet, header])].

exact_lengths(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abcdef"),
    [Api:recv(S, 2, ?WAIT), Api:recv(S, 5, 20), ssl:send(Peer, "g"), Api:recv(S, 5, ?WAIT), Api:recv(S, 0, 0)].

mode_changes(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abc"),
    [{Api:setopts(S, [Mode]), Api:recv(S, 1, ?WAIT), Api:getopts(S, [mode])} || Mode <- [list, binary, {mode, list}]].

header_option(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, 1}, {header, 2} | ?PASSIVE]),
    ok = ssl:send(Peer, <<4, "abcd">>),
    [Api:recv(S, 0, ?WAIT), Api:getopts(S, [header])].

sends_iodata(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [Api:send(S, <<>>), Api:send(S, []), Api:send(S, [$a, [<<"b">>, "c"] | <<"d">>]), ssl:recv(Peer, 4, ?WAIT)].

sends_frames(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    Sent = [{Api:setopts(S, [{packet, Type}]), Api:send(S, "ab")} || Type <- [1, 2, 4, line, raw]],
    [Sent, ssl:recv(Peer, 17, ?WAIT)].

sends_too_large_a_frame(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, 1} | ?PASSIVE]),
    [Api:send(S, <<0:256/unit:8>>), Api:send(S, "a"), ssl:recv(Peer, 2, ?WAIT)].

length_with_frames(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, 1} | ?PASSIVE]),
    ok = ssl:send(Peer, <<3, "abc">>),
    Api:recv(S, 2, ?WAIT).

empty_frames(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, 2} | ?PASSIVE]),
    ok = ssl:send(Peer, <<0:16, 1:16, "a", 0:16>>),
    [Api:recv(S, 0, ?WAIT) || _ <- [1, 2, 3]].

oversized_frame_when_passive(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, 2}, {packet_size, 3} | ?PASSIVE]),
    ok = ssl:send(Peer, <<3:16, "abc", 4:16, "abcd">>),
    [Api:recv(S, 0, ?WAIT), Api:recv(S, 0, ?WAIT), ssl:recv(Peer, 0, ?WAIT)].

oversized_frame_when_active(Stage) ->
    {_S, Peer} = pair(Stage, [binary, {packet, 2}, {packet_size, 3}]),
    ok = ssl:send(Peer, <<4:16, "abcd">>),
    [next(), ssl:recv(Peer, 0, ?WAIT), quiet()].

lines(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, line}, {active, false}]),
    ok = ssl:send(Peer, "one\r\n\ntw"),
    [Api:recv(S, 0, ?WAIT), Api:recv(S, 0, ?WAIT), Api:recv(S, 0, 20), ssl:send(Peer, "o\n"), Api:recv(S, 0, ?WAIT)].

http_request_when_passive(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, http} | ?PASSIVE]),
    ok = ssl:send(Peer, "GET /a HTTP/1.1\r\nHost: h\r\nX-Own: 1\r\n\r\nGET /b HTTP/1.0\r\n\r\nbody"),
    Head = [Api:recv(S, 0, ?WAIT) || _ <- lists:seq(1, 6)],
    [Head, Api:setopts(S, [{packet, raw}]), Api:recv(S, 4, ?WAIT)].

http_response_when_active(Stage) ->
    {_S, Peer} = pair(Stage, [{packet, http_bin}]),
    ok = ssl:send(Peer, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nnonsense\r\n"),
    [next() || _ <- lists:seq(1, 4)].

http_headers_alone(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, httph_bin} | ?PASSIVE]),
    ok = ssl:send(Peer, "Host: h\r\n\r\n"),
    [Api:recv(S, 0, ?WAIT), Api:recv(S, 0, ?WAIT), Api:getopts(S, [packet])].

other_packet_types(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    Packets = [{asn1, <<4, 2, "ab">>}, {sunrm, <<1:1, 2:31, "ab">>}, {tpkt, <<3, 0, 6:16, "ab">>},
               {cdr, <<"GIOP", 1, 0, 0, 0, 2:32, "ab">>}, {fcgi, <<1, 1, 1:16, 2:16, 0, 0, "ab">>}],
    ok = ssl:send(Peer, [Bytes || {_, Bytes} <- Packets]),
    [{Api:setopts(S, [{packet, Type}]), Api:recv(S, 0, ?WAIT)} || {Type, _} <- Packets].

other_packet_types_when_active(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{active, false}]),
    Packets = [{asn1, <<4, 130, 20000:16, 0:20000/unit:8>>}, {sunrm, <<1:1, 20000:31, 0:20000/unit:8>>},
               {tpkt, <<3, 0, 20004:16, 0:20000/unit:8>>}, {cdr, <<"GIOP", 1, 0, 1, 0, 2:32/little, "ab">>},
               {fcgi, <<1, 1, 1:16, 2:16, 3, 0, "abpad">>}, {line, <<0:20000/unit:8, "\n">>}, {4, <<2:32, "ab">>}],
    [{Api:setopts(S, [{packet, Type}, {active, once}]), [ssl:send(Peer, Part) || Part <- [Head, Tail]],
      erlang:phash2(element(3, next()))}
     || {Type, Bytes} <- Packets, {Head, Tail} <- [split_binary(Bytes, 3)]].

malformed_packet(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, tpkt} | ?PASSIVE]),
    ok = ssl:send(Peer, <<9, 0, 6:16, "ab">>),
    [Api:recv(S, 0, ?WAIT), ssl:recv(Peer, 0, ?WAIT)].

line_longer_than_packet_size(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [{packet, line}, {packet_size, 4} | ?PASSIVE]),
    ok = ssl:send(Peer, "abc\nabcdefgh\n"),
    [Api:recv(S, 0, ?WAIT), Api:recv(S, 0, ?WAIT)].

active_once(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [binary, {packet, 1}, {active, once}]),
    ok = ssl:send(Peer, <<1, "a", 1, "b", 1, "c">>),
    [next(), quiet(), Api:getopts(S, [active]), Api:recv(S, 0, ?WAIT), Api:setopts(S, [{active, once}]), next()].

active_counter(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [binary, {packet, 1}, {active, 1}]),
    Added = [Api:setopts(S, [{active, 1}]), Api:getopts(S, [active])],
    ok = ssl:send(Peer, <<1, "a", 1, "b", 1, "c">>),
    [Added, next(), next(), next(), quiet(), Api:getopts(S, [active]), Api:recv(S, 0, ?WAIT)].

active_counter_counted_down(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [{N, Api:setopts(S, [{active, N}]), Api:getopts(S, [active]), quiet()} || N <- [0, 5, -7, true, 2, once]].

active_counter_lowered(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, [{active, 5}]),
    [Api:setopts(S, [{active, -2}]), Api:getopts(S, [active]), quiet()].

active_counter_overflows(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, [{active, 32767}]),
    [Api:setopts(S, [{active, 1}]), Api:getopts(S, [active])].

peer_closes_when_active(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [binary]),
    ok = ssl:send(Peer, "abc"),
    hang_up(Peer),
    [next(), next(), quiet(), gone(Api, S), Api:send(S, "a"), Api:recv(S, 0, 0),
     Api:setopts(S, [{active, once}]), Api:close(S)].

peer_closes_when_passive(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abc"),
    hang_up(Peer),
    [quiet(), Api:recv(S, 3, ?WAIT), Api:recv(S, 0, ?WAIT), Api:recv(S, 0, ?WAIT), quiet(), Api:close(S)].

peer_closes_before_once(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abc"),
    hang_up(Peer),
    Once = fun() -> Api:setopts(S, [{active, once}]) end,
    [quiet(), Once(), next(), Once(), next(), quiet(), Once()].

peer_closes_short_of_a_length(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abc"),
    hang_up(Peer),
    [Api:recv(S, 4, ?WAIT), Api:recv(S, 0, ?WAIT)].

peer_closes_inside_a_frame(Stage) ->
    {_S, Peer} = pair(Stage, [binary, {packet, 1}]),
    ok = ssl:send(Peer, <<1, "a", 5, "bc">>),
    hang_up(Peer),
    [next(), next(), quiet()].

peer_owner_is_killed(Stage) ->
    {_S, Peer} = pair(Stage, [binary]),
    Owner = spawn(fun() -> receive _ -> ok end end),
    ok = ssl:controlling_process(Peer, Owner),
    exit(Owner, kill),
    [next(), quiet()].

calls_after_close(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [Api:send(S, "abc"), Api:close(S), ssl:recv(Peer, 3, ?WAIT), ssl:recv(Peer, 0, ?WAIT), quiet(), gone(Api, S),
     Api:close(S), Api:send(S, "a"), Api:recv(S, 0, 0), Api:setopts(S, [{active, true}]), Api:getopts(S, [active]),
     Api:peercert(S), Api:negotiated_protocol(S), Api:connection_information(S), Api:shutdown(S, write),
     Api:controlling_process(S, self())].

addresses_after_close(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:close(S), gone(Api, S), quiet(), Api:peername(S), Api:sockname(S), Api:getstat(S, [recv_oct])].

close_with_a_timeout(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [binary]),
    [Api:send(S, "abc"), Api:close(S, 1000), ssl:recv(Peer, 3, ?WAIT), ssl:recv(Peer, 0, ?WAIT), quiet()].

owner_exits(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    Owner = spawn(fun() -> receive go -> Api:send(S, "last") end end),
    ok = Api:controlling_process(S, Owner),
    Owner ! go,
    [ssl:recv(Peer, 4, ?WAIT), ssl:recv(Peer, 0, ?WAIT)].

new_owner_gets_the_messages(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, [binary]),
    Self = self(),
    Owner = spawn(fun() -> Self ! {forwarded, next()} end),
    [Api:controlling_process(S, Owner), ssl:send(Peer, "abc"), next()].

others_may_send_and_receive(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = ssl:send(Peer, "abc"),
    [in_process(fun() -> [Api:send(S, "def"), Api:recv(S, 3, ?WAIT)] end), ssl:recv(Peer, 3, ?WAIT)].

others_may_take_over(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    in_process(fun() -> Api:controlling_process(S, self()) end).

shutdown_for_writing(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [Api:send(S, "abc"), Api:shutdown(S, write), ssl:recv(Peer, 3, ?WAIT), ssl:recv(Peer, 0, ?WAIT),
     Api:recv(S, 0, ?WAIT)].

send_after_shutdown(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:shutdown(S, read_write), element(1, Api:send(S, "abc")), Api:recv(S, 0, ?WAIT), Api:close(S)].

unknown_socket_options(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:getopts(S, [no_such])
     | [[Tag, Kind, element(1, Why)] || {Tag, {Kind, Why}} <- [Api:setopts(S, [{no_such, 1}]), Api:setopts(S, no_list),
                                                             Api:getopts(S, no_list)]]].

buffer_options(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:setopts(S, [{sndbuf, 32768}, {recbuf, 32768}]), Api:setopts(S, [{buffer, 100000}]),
     [Api:getopts(S, [Name]) || Name <- [sndbuf, recbuf, buffer]]].

unknown_counter(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:getstat(S, [no_such]), Api:getstat(S, []), Api:getstat(S, [send_pend])].

socket_options(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, [{keepalive, true}, {send_timeout, 5000}, {send_timeout_close, true} | ?PASSIVE]),
    Names = [keepalive, nodelay, send_timeout, send_timeout_close, exit_on_close, linger],
    [Api:getopts(S, Names), Api:setopts(S, [{keepalive, false}, {linger, {true, 3}}]),
     Api:getopts(S, Names), Api:setopts(S, []), Api:getopts(S, [])].

bad_stream_options(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    [Api:setopts(S, [Option]) || Option <- [{active, sometimes}, {packet, 3}, {mode, text}]].

addresses(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [Api:peername(S) =:= ssl:sockname(Peer), Api:sockname(S) =:= ssl:peername(Peer)].

counters(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    ok = Api:send(S, <<0:5000/unit:8>>),
    {ok, Bytes} = ssl:recv(Peer, 5000, ?WAIT),
    ok = ssl:send(Peer, Bytes),
    {ok, Bytes} = Api:recv(S, 5000, ?WAIT),
    {ok, All} = Api:getstat(S),
    {ok, Octets} = Api:getstat(S, [recv_oct, send_oct]),
    [lists:sort(proplists:get_keys(All)), lists:sort([{Name, Count >= 5000} || {Name, Count} <- Octets])].
