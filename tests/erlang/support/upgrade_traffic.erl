%% Connections that stay, and on which both ends check every message's connection, number and CRC.
%%
%%   Port = upgrade_traffic:serve(Options),                  % in the calling VM, on ssl2
%%   Client = upgrade_traffic:start(Port, #{client => ssl, version => 'tlsv1.2', size => 2000, pause => 100}),
%%   upgrade_traffic:advance([Client]),                      % until each has had another echo, or has ended
%%   [#{echoes := _, longest := Microseconds}] = upgrade_traffic:look([Client]),    % `longest' starts again
%%   [ok] = upgrade_traffic:stop([Client]).                  % or why it ended
%%
%% The map is test_pair's, with `size' (the most bytes in a message), `pause' (milliseconds after each echo), `window'
%% (messages on their way at a time), and `reconnect' => true for a new connection each time.
%% start/2 also takes a fun that returns the echo of a message, in place of the port.
-module(upgrade_traffic).

-export([serve/1, start/2, advance/1, look/1, stop/1]).

-define(ECHOES, 1).
-define(LONGEST, 2).

serve(Options) ->
    Starter = self(),
    Server = spawn(fun() ->
        {ok, Listener} = ssl2:listen(0, [{ip, {127, 0, 0, 1}}, {packet, 4}, {backlog, 1024} | Options]),
        [spawn(fun() -> accept(Listener) end) || _ <- lists:seq(1, 8)],
        Starter ! {self(), test_pair:port(Listener)},
        timer:sleep(infinity)
    end),
    receive {Server, Port} -> Port end.

accept(Listener) ->
    case ssl2:accept(Listener) of
        {ok, Socket} -> spawn(fun() -> accept(Listener) end), ssl2:handshake(Socket) == ok andalso echo(Socket, 1);
        {error, closed} -> ok
    end.

%% What it does not like, it answers with something that the client will not like.
echo(Socket, Number) ->
    case ssl2:recv(Socket, 0) of
        {ok, <<Id:64, _/binary>> = Message} ->
            Sound = (catch chaos_traffic:check(Id, Number, Message)) == true,
            ssl2:send(Socket, if Sound -> Message; true -> "damaged on the way to the server" end),
            echo(Socket, Number + 1);
        {error, _} ->
            ok
    end.

start(Target, Spec) ->
    {Starter, Counts} = {self(), atomics:new(2, [])},
    Pid = spawn(fun() ->
        State = maps:merge(#{client => ssl2, window => 1, pause => 0, reconnect => false},
                           Spec#{id => erlang:unique_integer([positive]), counts => Counts, target => Target}),
        Link = open(State),
        Starter ! {self(), started},
        timer:sleep(rand:uniform(1 + map_get(pause, State))),
        Result = try run(Link, 1, State) catch error:Reason -> Reason end,
        atomics:put(Counts, ?ECHOES, -1),
        receive {stop, From} -> From ! {self(), Result} end
    end),
    Monitor = monitor(process, Pid),
    receive
        {Pid, started} -> demonitor(Monitor, [flush]), {Pid, Counts};
        {'DOWN', Monitor, _, _, Reason} -> error(Reason)
    end.

advance(Clients) ->
    Moved = fun({Counts, Before}) -> Now = atomics:get(Counts, ?ECHOES), Now < 0 orelse Now > Before + 1 end,
    Marks = [{Counts, atomics:get(Counts, ?ECHOES)} || {_, Counts} <- Clients],
    test_wait:until(fun() -> lists:all(Moved, Marks) end).

look(Clients) ->
    [#{echoes => atomics:get(Counts, ?ECHOES), longest => atomics:exchange(Counts, ?LONGEST, 0)}
     || {_, Counts} <- Clients].

stop(Clients) ->
    [Pid ! {stop, self()} || {Pid, _} <- Clients],
    [receive {Pid, Result} -> Result after test_wait:bound() -> no_answer end || {Pid, _} <- Clients].

%% {Send, Receive, Close}
open(#{target := Call}) when is_function(Call) ->
    {fun(Message) -> put(echo, Call(iolist_to_binary(Message))) end, fun() -> erase(echo) end, fun() -> ok end};
open(#{target := Port, client := Module} = State) ->
    Socket = value(test_pair:dial(Port, State#{client_options => [{packet, 4} | maps:get(client_options, State, [])]})),
    {fun(Message) -> value(Module:send(Socket, Message)) end, fun() -> value(test_stream:recv(Module, Socket, 0)) end,
     fun() -> Module:close(Socket) end}.

run({Send, Receive, Close} = Link, Number, #{id := Id, counts := Counts, window := Window} = State) ->
    Started = erlang:monotonic_time(microsecond),
    Numbers = lists:seq(Number, Number + Window - 1),
    [Send(chaos_traffic:message(Id, N, crypto:strong_rand_bytes(rand:uniform(map_get(size, State))))) || N <- Numbers],
    [chaos_traffic:check(Id, N, Receive()) || N <- Numbers],
    {Next, NextNumber} = case State of
        #{reconnect := true} -> Close(), {open(State), 1};
        _ -> {Link, Number + Window}
    end,
    Took = erlang:monotonic_time(microsecond) - Started,
    atomics:put(Counts, ?LONGEST, max(Took, atomics:get(Counts, ?LONGEST))),
    atomics:add(Counts, ?ECHOES, 1),
    receive
        {stop, _} = Stop -> self() ! Stop, ok
    after map_get(pause, State) ->
        run(Next, NextNumber, State)
    end.

value(ok) -> ok;
value({ok, Value}) -> Value;
value({error, Reason}) -> error(Reason).
