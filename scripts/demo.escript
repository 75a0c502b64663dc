#!/usr/bin/env escript
%% The conversation of scripts/demo: an echo server, and a client that verifies it.

main([CertFile, KeyFile]) ->
    ok = application:start(ssl2),
    {ok, Listener} = ssl2:listen(0, [{ip, {127, 0, 0, 1}}, {certfile, CertFile}, {keyfile, KeyFile}, {packet, 4}]),
    {ok, {_, Port}} = ssl2:sockname(Listener),
    io:format("server: listening on port ~b~n", [Port]),
    spawn_link(fun() -> serve(Listener) end),

    {ok, Socket} = ssl2:connect("localhost", Port, [{cacertfile, CertFile}, {packet, 4}], 10000),
    {ok, [{protocol, Version}]} = ssl2:connection_information(Socket, [protocol]),
    io:format("client: connected with ~s, and verified the certificate for localhost~n", [Version]),
    io:format("client: sent \"hello\" and got back \"~s\"~n", [exchange(Socket, <<"hello">>)]),
    Large = binary:copy(rand:bytes(1000), 50000),
    Large = exchange(Socket, Large),
    io:format("client: sent 50 MB and got the same bytes back~n"),
    ok = ssl2:close(Socket).

serve(Listener) ->
    {ok, Socket} = ssl2:accept(Listener),
    ok = ssl2:handshake(Socket, 10000),
    echo(Socket).

echo(Socket) ->
    ok = ssl2:setopts(Socket, [{active, once}]),
    receive
        {ssl2, Socket, Data} -> ok = ssl2:send(Socket, Data), echo(Socket);
        {ssl2_closed, Socket} -> ok
    end.

exchange(Socket, Message) ->
    ok = ssl2:send(Socket, Message),
    {ok, Reply} = ssl2:recv(Socket, 0, 30000),
    Reply.
