%% @private
%% The client end: one process per connection. It crashes on any error, and on any byte lost or gained.
-module(ssl2_bench_client).

-export([probe/1, start_link/2, await/1, run/2, close/1, repeat/3, add_up/1]).
-export_type([target/0, tally/0]).

-type target() :: {ssl2_bench_socket:profile(), inet:ip_address(), inet:port_number()}.
-type task() :: {stream | echo | round_trip | pinger | handshake, Payload :: binary(), ssl2_bench_socket:mode()}.
-type tally() :: #{messages := non_neg_integer(), bytes := non_neg_integer(), latencies_ns := [integer()]}.
%% How many messages are left, or the monotonic time to stop at.
-type rest() :: {count, non_neg_integer()} | {until, integer()}.

%% Reading the clock for each small message would take a good part of the time that sending it does.
-define(BYTES_PER_CLOCK_READ, 32768).
-define(PING_PAUSE_MS, 1).

%% Makes one connection, which also loads the code that it takes, and says what was negotiated.
-spec probe(target()) -> unicode:chardata() | plaintext.
probe(Target) ->
    Socket = open(Target, sink, 0, passive),
    Negotiated = ssl2_bench_socket:negotiated(Socket),
    ssl2_bench_socket:close(Socket),
    Negotiated.

%% This function, run/2 and close/1 each make the client send one answer, which await/1 receives.
-spec start_link(target(), task()) -> pid().
start_link(Target, Task) ->
    Parent = self(),
    spawn_link(fun() -> live(Parent, prepare(Target, Task), Task) end).

-spec run(pid(), rest()) -> ok.
run(Client, Rest) -> tell(Client, {run, Rest}).

-spec close(pid()) -> ok.
close(Client) -> tell(Client, close).

%% The next answer from any client: waiting for each by name would take quadratic time.
-spec await(opened | ran | closed) -> ok | tally().
await(Step) ->
    receive
        {?MODULE, Step, Result} -> Result
    end.

tell(Pid, Message) ->
    Pid ! Message,
    ok.

%% Collected only when all are open, the heaps would leave holes that the VM cannot give back.
live(Parent, Connection, Task) ->
    garbage_collect(),
    Parent ! {?MODULE, opened, ok},
    obey(Parent, Connection, Task).

obey(Parent, Connection, Task) ->
    receive
        {run, Rest} ->
            Parent ! {?MODULE, ran, work(Task, Connection, Rest)},
            obey(Parent, Connection, Task);
        close ->
            finish(Task, Connection),
            Parent ! {?MODULE, closed, ok}
    end.

prepare(Target, {handshake, _, _}) -> Target;
prepare(Target, {stream, _, Mode}) -> open(Target, sink, 0, Mode);
prepare(Target, {_, Payload, Mode}) -> open(Target, echo, byte_size(Payload), Mode).

finish({handshake, _, _}, _) -> ok;
finish(_, Socket) -> ssl2_bench_socket:close(Socket).

open({Profile, Ip, Port}, Service, Size, Mode) ->
    {ok, Socket} = ssl2_bench_socket:connect(Profile, Ip, Port),
    ssl2_bench_wire:greet(Socket, Service, Size, Mode),
    ssl2_bench_socket:set_mode(Socket, Mode).

work({stream, Payload, _}, Socket, Rest) ->
    Batch = max(1, ?BYTES_PER_CLOCK_READ div byte_size(Payload)),
    ssl2_bench_socket:set_nagle(Socket, true),
    {Count, []} = repeat(fun(N) -> send(Socket, Payload, N) end, Batch, Rest),
    ssl2_bench_socket:set_nagle(Socket, false),
    case {Count * byte_size(Payload), ssl2_bench_wire:end_stream(Socket)} of
        {Bytes, Bytes} -> tally({Count, []}, byte_size(Payload));
        {Sent, Received} -> exit({bytes_sent, Sent, received, Received})
    end;
work({handshake, _, _}, Target, Rest) ->
    tally(repeat(fun(1) -> ssl2_bench_socket:close(open(Target, sink, 0, passive)) end, 1, Rest), 0);
work({Kind, Payload, _}, Socket, Rest) ->
    tally(repeat(fun(1) -> exchange(Kind, Socket, Payload) end, 1, Rest), 2 * byte_size(Payload)).

send(_, _, 0) ->
    ok;
send(Socket, Payload, Count) ->
    ok = ssl2_bench_socket:send(Socket, Payload),
    send(Socket, Payload, Count - 1).

exchange(echo, Socket, Payload) ->
    ok = ssl2_bench_socket:send(Socket, Payload),
    {ok, _} = ssl2_bench_socket:recv(Socket, byte_size(Payload)),
    ok;
exchange(round_trip, Socket, Payload) ->
    Start = erlang:monotonic_time(nanosecond),
    exchange(echo, Socket, Payload),
    erlang:monotonic_time(nanosecond) - Start;
exchange(pinger, Socket, Payload) ->
    timer:sleep(?PING_PAUSE_MS),
    exchange(round_trip, Socket, Payload).

%% Step(N) does N messages, and returns ok or a latency. It is called at least once.
-spec repeat(fun((pos_integer()) -> ok | integer()), pos_integer(), {count | until, integer()}) ->
    {pos_integer(), [integer()]}.
repeat(Step, Batch, Rest) -> repeat(Step, Batch, Rest, 0, []).

repeat(Step, Batch, {count, Total} = Rest, Done, Latencies) when Total - Done < Batch ->
    repeat(Step, Total - Done, Rest, Done, Latencies);
repeat(Step, Batch, Rest, Done, Latencies) ->
    All = [Latency || Latency <- [Step(Batch)], Latency =/= ok] ++ Latencies,
    case is_over(Rest, Done + Batch) of
        true -> {Done + Batch, All};
        false -> repeat(Step, Batch, Rest, Done + Batch, All)
    end.

is_over({count, Total}, Done) -> Done >= Total;
is_over({until, Time}, _) -> erlang:monotonic_time(microsecond) >= Time.

tally({Count, Latencies}, BytesEach) -> #{messages => Count, bytes => Count * BytesEach, latencies_ns => Latencies}.

-spec add_up([tally() | map()]) -> tally().
add_up(Tallies) ->
    Column = fun(Key) -> [maps:get(Key, Tally) || Tally <- Tallies] end,
    #{messages => lists:sum(Column(messages)), bytes => lists:sum(Column(bytes)),
      latencies_ns => lists:append(Column(latencies_ns))}.
