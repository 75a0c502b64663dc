%% Moves data over TLS, and prints where the application was loaded from.
-module(probe).
-export([main/0]).

main() ->
    {ok, _} = application:ensure_all_started(ssl2),
    Pem = os:getenv("PROBE_PEM"),
    Data = rand:bytes(1000000),
    {ok, Listener} = ssl2:listen(0, [{ip, loopback}, {certfile, Pem}]),
    {ok, {_, Port}} = ssl2:sockname(Listener),
    spawn_link(fun() ->
        {ok, Server} = ssl2:accept(Listener),
        ok = ssl2:handshake(Server),
        ok = ssl2:send(Server, Data)
    end),
    {ok, Client} = ssl2:connect("localhost", Port, [{cacertfile, Pem}], 30000),
    {ok, Data} = ssl2:recv(Client, byte_size(Data), 30000),
    io:format("moved data with ~s~n", [code:priv_dir(ssl2)]),
    halt().
