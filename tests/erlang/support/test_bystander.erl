%% Another VM on a shared engine, which echoes numbered and checksummed packets through every worker until it stops.
%%
%%   Bystander = test_bystander:start(Engine, Config),      % Config is from test_certs:standard/1
%%   test_bystander:assert_unharmed(Bystander),             % every connection is intact, and still moves
%%   test_bystander:stop(Bystander).
-module(test_bystander).

-export([start/2, assert_unharmed/1, stop/1]).

-define(LANES, 3).

start(#{socket := Path}, Config) ->
    Vm = test_vm:start(#{env => [{engine, Path}]}),
    unlink(Vm),
    Server = [lists:keyfind(server, 1, Config)],
    Bystander = {Vm, [test_vm:spawn(Vm, fun() -> run(Server) end) || _ <- lists:seq(1, ?LANES)]},
    assert_unharmed(Bystander),
    Bystander.

assert_unharmed({Vm, Lanes}) ->
    Results = test_vm:call(Vm, fun() -> lists:map(fun next_round/1, Lanes) end),
    lists:usort(Results) == [ok] orelse error({bystander, Results}),
    ok.

stop({Vm, _}) -> test_vm:stop(Vm).

next_round(Lane) ->
    Lane ! {report, self()},
    receive {Lane, Result} -> Result after test_wait:bound() -> stalled end.

run(Config) ->
    Options = [{packet, 4}, {send_timeout, test_wait:bound()}],
    try
        echo(test_pair:connect(Config, #{client_options => Options, server_options => Options}), 1, [])
    catch
        error:Reason:Stack ->
            fun Failed() -> receive {report, To} -> To ! {self(), {Reason, hd(Stack)}} end, Failed() end()
    end.

echo({Client, Server} = Pair, Number, Asking) ->
    Body = rand:bytes(rand:uniform(1 bsl rand:uniform(17))),
    ok = ssl2:send(Client, [<<Number:64, (erlang:crc32(Body)):32>>, Body]),
    ok = ssl2:send(Server, checked(Server, Number)),
    checked(Client, Number),
    [To ! {self(), ok} || To <- Asking],
    echo(Pair, Number + 1, receive {report, From} -> [From] after 1 -> [] end).

checked(Socket, Number) ->
    {ok, <<Number:64, Sum:32, Body/binary>> = Packet} = test_stream:recv(ssl2, Socket, 0),
    Sum = erlang:crc32(Body),
    Packet.
