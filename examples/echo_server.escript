#!/usr/bin/env escript
%% A TLS echo server on loopback. Port 0 takes a free port.
%%
%%   ERL_LIBS=build/lib examples/echo_server.escript 9999 cert.pem key.pem
-mode(compile).

main([Port, CertFile, KeyFile]) ->
    ok = application:start(ssl2),
    case ssl2:listen(list_to_integer(Port), [{ip, {127, 0, 0, 1}}, {reuseaddr, true}, {certfile, CertFile},
                                             {keyfile, KeyFile}]) of
        {ok, Listener} ->
            {ok, {_, Bound}} = ssl2:sockname(Listener),
            io:format("Listening on port ~b~n", [Bound]),
            accept(Listener);
        {error, Reason} ->
            fail(ssl2:format_error(Reason))
    end;
main(_) ->
    fail("usage: echo_server.escript PORT CERTFILE KEYFILE").

%% The handshake is left to the connection's own process, so that a slow client delays no other.
accept(Listener) ->
    {ok, Socket} = ssl2:accept(Listener),
    Pid = spawn(fun() -> receive owner -> serve(Socket) end end),
    _ = ssl2:controlling_process(Socket, Pid),
    Pid ! owner,
    accept(Listener).

serve(Socket) ->
    case ssl2:handshake(Socket, 5000) of
        ok -> echo(Socket);
        {error, Reason} -> io:format("Handshake failed: ~ts~n", [ssl2:format_error(Reason)])
    end.

echo(Socket) ->
    case ssl2:recv(Socket, 0) of
        {ok, Data} -> _ = ssl2:send(Socket, Data), echo(Socket);
        {error, _} -> ssl2:close(Socket)
    end.

fail(Text) ->
    io:format(standard_error, "~ts~n", [Text]),
    halt(1).
