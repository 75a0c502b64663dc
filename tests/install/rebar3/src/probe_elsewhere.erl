%% Runs with `replace_ssl' on a build without the engine, as on other systems than Linux.
-module(probe_elsewhere).
-export([main/0]).

main() ->
    {ok, _} = application:ensure_all_started(ssl2),
    {ok, _} = application:ensure_all_started(ssl),
    Pem = os:getenv("PROBE_PEM"),
    {ok, Listener} = ssl:listen(0, [{ip, loopback}, {certfile, Pem}]),
    {ok, {_, Port}} = ssl:sockname(Listener),
    spawn_link(fun() ->
        {ok, Accepted} = ssl:transport_accept(Listener),
        {ok, Server} = ssl:handshake(Accepted),
        ok = ssl:send(Server, "hi")
    end),
    {ok, Client} = ssl:connect("localhost", Port, [{verify, verify_none}, {active, false}], 30000),
    {ok, "hi"} = ssl:recv(Client, 2, 30000),
    {ok, Tcp} = gen_tcp:connect("localhost", Port, [{active, false}]),
    [{error, ssl2_not_built} = Error] = lists:usort([
        ssl2:listen(0, [{certfile, Pem}]), ssl2:connect("localhost", Port, []), ssl2:connect(Tcp, []),
        ssl2:handshake(Tcp, [{certfile, Pem}], 30000), ssl2_compat:listen(0, [{certfile, Pem}]), ssl2:stats()
    ]),
    io:format("direct calls say: ~s~n", [ssl2:format_error(Error)]),
    logger_std_h:filesync(default),
    halt().
