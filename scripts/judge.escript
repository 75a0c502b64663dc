#!/usr/bin/env escript
%% The server that scripts/judge examines: ssl2 with its defaults, on loopback, answering every HTTP request alike.
%% It prints its port, and ends when its standard input does.
-mode(compile).

main(Files) ->
    ok = application:start(ssl2),
    {ok, Listener} = ssl2:listen(0, [{ip, {127, 0, 0, 1}}, {packet, line},
                                     {certs_keys, [#{certfile => File} || File <- Files]}]),
    {ok, {_, Port}} = ssl2:sockname(Listener),
    spawn(fun() -> accept(Listener) end),
    io:format("ACCEPT 127.0.0.1:~b~n", [Port]),
    eof = io:get_line("").

accept(Listener) ->
    {ok, Socket} = ssl2:accept(Listener),
    spawn(fun() -> accept(Listener) end),
    ssl2:handshake(Socket, 10000) =:= ok andalso answer(Socket).

answer(Socket) ->
    case ssl2:recv(Socket, 0, 10000) of
        {ok, <<"\r\n">>} -> ssl2:send(Socket, "HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\njudged\n");
        {ok, _} -> answer(Socket);
        {error, _} = Error -> Error
    end.
