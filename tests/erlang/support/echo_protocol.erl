%% A Ranch protocol that returns what it is sent. If its options are a fun, it runs that with the listener's name.
-module(echo_protocol).

-export([start_link/3, echo/2]).

start_link(Name, _Transport, Fun) when is_function(Fun) ->
    {ok, spawn_link(fun() -> Fun(Name) end)};
start_link(Name, Transport, _) ->
    {ok, spawn_link(fun() ->
        {ok, Socket} = ranch:handshake(Name),
        echo(Transport, Socket)
    end)}.

echo(Transport, Socket) ->
    {Data, Closed, _, _} = Transport:messages(),
    _ = Transport:setopts(Socket, [{active, once}]),
    receive
        {Data, Socket, Bytes} -> _ = Transport:send(Socket, Bytes), echo(Transport, Socket);
        {Closed, Socket} -> ok
    end.
