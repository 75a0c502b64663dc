%% What happens to accepted bytes when the application stops or the VM ends.
-module(exit_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1]).

suite() -> [{timetrap, {minutes, 3}}].

all() -> [stop_leaks_nothing].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

%% Connections with a full ring of `x' are closed by the application's stop. As soon as one is, idle connections send
%% `y', for which they need storage. No peer of the first kind sees a `y'. One scheduler makes the two take turns.
stop_leaks_nothing(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{server => ssl, server_options => [{recbuf, 16384}, {backlog, 64}]}),
    Vm = test_vm:start(#{env => [{workers, 1}, {exit_stall_seconds, 1}], args => ["+S", "1"]}),
    Dial = fun() -> {ok, Socket} = test_pair:dial(Port, #{client_options => [{sndbuf, 16384}]}), Socket end,
    Sender = test_vm:spawn(Vm, fun() ->
        {Full, Idle} = lists:split(50, [Dial() || _ <- lists:seq(1, 350)]),
        [ok = ssl2:send(Socket, binary:copy(<<"x">>, 700000)) || Socket <- Full],
        Other = binary:copy(<<"y">>, 250000),
        Stopper = async(fun() -> application:stop(ssl2) end),
        await_any_closed(Full),
        [ssl2:send(Socket, Other) || Socket <- Idle],
        ok = await(Stopper)
    end),
    Peers = [element(2, test_pair:accept(ssl, Listener)) || _ <- lists:seq(1, 350)],
    ok = test_vm:call(Vm, test_wait, down, [Sender]),
    Received = [element(1, test_stream:drain(ssl, Peer)) || Peer <- lists:sublist(Peers, 50)],
    ?assertEqual([], [byte_size(Bytes) || Bytes <- Received, Bytes /= binary:copy(<<"x">>, byte_size(Bytes))]),
    ?assert(lists:min(lists:map(fun byte_size/1, Received)) > 0),
    test_vm:stop(Vm).

await_any_closed(Sockets) ->
    lists:any(fun(Socket) -> ssl2:sockname(Socket) == {error, closed} end, Sockets) orelse await_any_closed(Sockets).
