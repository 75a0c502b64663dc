#!/usr/bin/env escript
%% Prints a server's response to GET, head and all. It verifies the server against CAFILE, or else against the
%% operating system's trust store.
%%
%%   ERL_LIBS=build/lib examples/https_client.escript https://localhost:8443/ cert.pem
-mode(compile).

-define(TIMEOUT, 30000).

main([Url]) -> fetch(uri_string:parse(Url), []);
main([Url, CaFile]) -> fetch(uri_string:parse(Url), [{cacertfile, CaFile}]);
main(_) -> fail("usage: https_client.escript URL [CAFILE]").

fetch(#{scheme := "https", host := Host} = Url, Trust) ->
    ok = application:start(ssl2),
    Socket = check(ssl2:connect(Host, maps:get(port, Url, 443), [{verify, verify_peer} | Trust], ?TIMEOUT)),
    Target = ["/", string:trim(uri_string:recompose(maps:with([path, query], Url)), leading, "/")],
    ok = ssl2:send(Socket, ["GET ", Target, " HTTP/1.1\r\nHost: ", Host, "\r\nConnection: close\r\n\r\n"]),
    print(Socket);
fetch(_, _) ->
    fail("The URL must begin with https://").

print(Socket) ->
    case ssl2:recv(Socket, 0, ?TIMEOUT) of
        {error, closed} -> ok;
        Result -> ok = file:write(standard_io, check(Result)), print(Socket)
    end.

check({ok, Value}) -> Value;
check({error, Reason}) -> fail(ssl2:format_error(Reason)).

fail(Text) ->
    io:format(standard_error, "~ts~n", [Text]),
    halt(1).
