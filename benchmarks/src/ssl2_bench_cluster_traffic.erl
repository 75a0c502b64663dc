%% @private
%% What the processes of two nodes send each other. A workload's `connections' is the number of senders, and each has a
%% server of its own on the other node.
-module(ssl2_bench_cluster_traffic).
-behaviour(gen_server).

-export([run/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

%% The clock is read once for this many bytes of messages.
-define(BATCH_BYTES, 10000).

-spec run(node(), ssl2_bench_workloads:t()) -> ssl2_bench_measure:sample().
run(Node, #{variant := Variant, connections := Senders, size := Size, limit := Limit}) ->
    Payload = rand:bytes(Size),
    Servers = [Server || _ <- lists:seq(1, Senders),
                         {ok, Server} <- [erpc:call(Node, gen_server, start, [?MODULE, [], options()])]],
    Start = erlang:monotonic_time(microsecond),
    Rest = case Limit of {seconds, Seconds} -> {until, Start + round(Seconds * 1.0e6)}; _ -> Limit end,
    Requests = [erpc:send_request(node(), fun() -> work(Variant, Server, Payload, Rest) end) || Server <- Servers],
    Tallies = [erpc:receive_response(Request) || Request <- Requests],
    Elapsed = erlang:monotonic_time(microsecond) - Start,
    lists:foreach(fun gen_server:stop/1, Servers),
    (ssl2_bench_client:add_up(Tallies))#{seconds => Elapsed / 1.0e6}.

%% A mailbox that falls behind would otherwise be copied by every collection.
options() -> [{spawn_opt, [{message_queue_data, off_heap}]}].

%% Messages count once the server has said that it has all their bytes.
work(messages, Server, Payload, Rest) ->
    Send = fun(Count) -> send(Server, Payload, Count) end,
    {Count, []} = ssl2_bench_client:repeat(Send, max(1, ?BATCH_BYTES div byte_size(Payload)), Rest),
    case {Count * byte_size(Payload), gen_server:call(Server, received, infinity)} of
        {Bytes, Bytes} -> #{messages => Count, bytes => Bytes, latencies_ns => []};
        {Sent, Received} -> exit({bytes_sent, Sent, received, Received})
    end;
work(Variant, Server, Payload, Rest) ->
    {Count, Latencies} = ssl2_bench_client:repeat(fun(1) -> call(Variant, Server, Payload) end, 1, Rest),
    #{messages => Count, bytes => 2 * Count * byte_size(Payload), latencies_ns => Latencies}.

send(_, _, 0) ->
    ok;
send(Server, Payload, Count) ->
    Server ! Payload,
    send(Server, Payload, Count - 1).

call(calls, Server, Payload) ->
    Payload = gen_server:call(Server, Payload, infinity),
    ok;
call(timed_calls, Server, Payload) ->
    Start = erlang:monotonic_time(nanosecond),
    call(calls, Server, Payload),
    erlang:monotonic_time(nanosecond) - Start.

-spec init([]) -> {ok, non_neg_integer()}.
init([]) -> {ok, 0}.

-spec handle_call(received | binary(), gen_server:from(), Bytes) -> {reply, Bytes | binary(), Bytes}.
handle_call(received, _From, Bytes) -> {reply, Bytes, Bytes};
handle_call(Payload, _From, Bytes) -> {reply, Payload, Bytes}.

-spec handle_cast(term(), Bytes) -> {noreply, Bytes}.
handle_cast(_, Bytes) -> {noreply, Bytes}.

-spec handle_info(binary(), non_neg_integer()) -> {noreply, non_neg_integer()}.
handle_info(Payload, Bytes) -> {noreply, Bytes + byte_size(Payload)}.
