%% @private
%% The data path. Sending and receiving are one NIF call in the caller's own process, unless it has to wait.
-module(ssl2_stream).

-export([send/2, recv/3, configure/2, establish/1, end_input/3, stop_input/1, close/2, await_written/1]).
-export([start_send/3, serve/1, drain/1]).

-include("stream/ssl2_row.hrl").

%% A larger binary goes through iolist_to_iovec/1, which can yield. If it did not start on a byte boundary, the NIF
%% would have to copy all of it in one step.
-define(LARGEST_UNCHECKED_BINARY, 65536).
%% How long close/1 waits without progress. Flushing then goes on in the background.
-define(CLOSE_STALL_MS, 5000).
%% On a carried socket every send waits for the engine to encrypt it. A shorter `send_timeout' would expire during that
%% wait, although the peer is not slow.
-define(SHORTEST_CARRIED_TIMEOUT_MS, 250).
-define(PACKETS_PER_TURN, 64).

-spec send(ssl2_nif:stream(), iodata()) -> ok | {error, term()}.
send(Stream, Data) when is_binary(Data), byte_size(Data) =< ?LARGEST_UNCHECKED_BINARY ->
    send_parts(Stream, Data);
send(Stream, Data) ->
    send_parts(Stream, erlang:iolist_to_iovec([Data])).

send_parts(Stream, Parts) ->
    case ssl2_nif:send(Stream, Parts) of
        busy -> send_in_turn(Stream, Parts);
        flatten -> send_parts(Stream, iolist_to_binary(Parts));
        Result -> Result
    end.

send_in_turn(Stream, Parts) ->
    Ref = make_ref(),
    case ssl2_nif:send(Stream, Parts, Ref) of
        wait ->
            {Timeout, ThenClose} = send_timeout(Stream),
            receive
                {Ref, Result} -> Result
            after Timeout -> give_up_sending(Stream, Ref, ThenClose)
            end;
        Result ->
            Result
    end.

%% For a sender that must not block. After `wait', the result comes as `{Ref, Result}'.
-spec start_send(ssl2_nif:stream(), iolist(), reference()) -> ok | wait | {error, term()}.
start_send(Stream, Data, Ref) ->
    case ssl2_nif:send(Stream, erlang:iolist_to_iovec(Data), Ref) of
        flatten -> start_send(Stream, [iolist_to_binary(Data)], Ref);
        Result -> Result
    end.

send_timeout(Stream) ->
    case ssl2_socket_table:lookup(Stream) of
        {ok, #row{options = Options, transport = Transport}} ->
            Shortest = [?SHORTEST_CARRIED_TIMEOUT_MS || #carrier{} <- [Transport]],
            {lists:max([maps:get(send_timeout, Options, infinity) | Shortest]),
             maps:get(send_timeout_close, Options, false)};
        {error, closed} ->
            {infinity, false}
    end.

%% A carried message that the engine has begun to encrypt cannot be withdrawn, and its answer is `ok' at once.
give_up_sending(Stream, Ref, ThenClose) ->
    Result =
        case ssl2_nif:withdraw(Stream, Ref) of
            true -> {error, timeout};
            false -> receive {Ref, Answer} -> Answer end
        end,
    case ThenClose andalso (Result =:= {error, timeout} orelse ssl2_nif:transit(Stream) =/= none) of
        true ->
            stop_input(Stream),
            _ = close(Stream, send_timeout),
            {error, timeout};
        false ->
            Result
    end.

-spec recv(ssl2_nif:stream(), non_neg_integer(), timeout()) -> {ok, term()} | {error, term()}.
recv(Stream, Length, Timeout) ->
    Ref = make_ref(),
    case ssl2_nif:recv(Stream, Length, Ref) of
        {ok, _} = Packet -> Packet;
        Other -> recv_step(Other, Stream, Length, Ref, ssl2_deadline:new(Timeout))
    end.

recv_again(Stream, Length, Ref, Deadline) ->
    recv_step(ssl2_nif:recv(Stream, Length, Ref), Stream, Length, Ref, Deadline).

recv_step(wait, Stream, Length, Ref, Deadline) ->
    receive
        {Ref, more} -> recv_again(Stream, Length, Ref, Deadline);
        {Ref, {ok, _} = Packet} -> Packet
    after ssl2_deadline:left(Deadline) ->
        ok = ssl2_nif:stop_waiting(Stream, Ref),
        receive
            {Ref, more} -> {error, timeout};
            {Ref, {ok, _} = Packet} -> Packet
        after 0 -> {error, timeout}
        end
    end;
recv_step(more, Stream, Length, Ref, Deadline) ->
    recv_again(Stream, Length, Ref, Deadline);
recv_step({decode, Mark, _, _, _} = Undecoded, Stream, Length, Ref, Deadline) ->
    Verdict = ssl2_packet:decode(Undecoded),
    case {ssl2_nif:commit(Stream, Mark, false, Verdict), Verdict} of
        {ok, {ok, _, _, Packet}} -> {ok, Packet};
        _ -> recv_again(Stream, Length, Ref, Deadline)
    end;
recv_step(Result, _, _, _, _) ->
    Result.

%% Takes options that ssl2_options has checked.
-spec configure(ssl2_nif:stream(), [{atom(), term()}]) -> ok | {error, term()}.
configure(Stream, Options) ->
    case ssl2_nif:configure(Stream, Options) of
        %% The count of `{active, N}' has overflowed.
        {error, einval} -> {error, {options, lists:keyfind(active, 1, Options)}};
        Result -> finish_kick(Stream, Result)
    end.

%% Lets data flow in both directions, once the handshake is done.
-spec establish(ssl2_nif:stream()) -> ok.
establish(Stream) ->
    _ = finish_kick(Stream, ssl2_nif:establish(Stream)),
    ok.

%% Ends the incoming stream at the position that the engine has reported.
-spec end_input(ssl2_nif:stream(), non_neg_integer(), term()) -> ok.
end_input(Stream, Position, Reason) ->
    _ = finish_kick(Stream, ssl2_nif:end_input(Stream, Position, Reason)),
    ok.

%% Drops what has been received. An active owner is told.
-spec stop_input(ssl2_nif:stream()) -> ok.
stop_input(Stream) ->
    _ = finish_kick(Stream, ssl2_nif:stop_input(Stream, discard)),
    ok.

finish_kick(Stream, more) ->
    drain(Stream);
finish_kick(Stream, {sync, Owner, Mark}) ->
    sync_mailbox(Stream, Owner, Mark);
finish_kick(Stream, {sync_first, Owner, Mark}) ->
    sync_mailbox(Stream, Owner, Mark),
    case ssl2_nif:kick(Stream) of
        %% Another process has delivered meanwhile, and so has seen this caller's change.
        {sync_first, _, _} -> ok;
        Result -> finish_kick(Stream, Result)
    end;
finish_kick(_, Result) ->
    Result.

%% Asking for the length of a mailbox makes the VM move every message that is on its way into it. No later message, from
%% whichever sender, can then overtake those.
sync_mailbox(Stream, Owner, Mark) ->
    _ = process_info(Owner, message_queue_len),
    _ = ssl2_nif:synced(Stream, Mark),
    ok.

%% Starts to close, and returns the row that the socket had. The dispatcher is told first, so that ssl2_closing does its
%% part even if the caller dies. The rest only makes the socket look closed at once.
-spec close(ssl2_nif:stream(), call | send_timeout | give_back) -> {ok, ssl2_socket_table:row()} | {error, closed}.
close(Stream, Cause) ->
    Found = ssl2_socket_table:lookup(Stream),
    _ = [Dispatcher ! {close, Stream, Cause} || {ok, #row{channel = Dispatcher}} <- [Found]],
    ssl2_socket_table:mark_closing(Stream),
    _ = ssl2_nif:close_input(Stream),
    _ = ssl2_nif:end_output(Stream),
    Found.

%% Waits, while there is progress, until nothing is queued in the VM.
-spec await_written(ssl2_nif:stream()) -> ok.
await_written(Stream) ->
    Ref = make_ref(),
    case ssl2_nif:await_written(Stream, Ref) of
        ok -> ok;
        wait -> await_written(Stream, Ref, queued(Stream))
    end.

await_written(Stream, Ref, Before) ->
    receive
        {Ref, _} -> ok
    after ?CLOSE_STALL_MS ->
        Now = queued(Stream),
        case Now =:= Before andalso ssl2_nif:withdraw(Stream, Ref) of
            true -> ok;
            false -> await_written(Stream, Ref, Now)
        end
    end.

queued(Stream) ->
    element(3, ssl2_nif:traffic(Stream)).

%% Gives the socket one bounded turn in the dispatcher. If work remains, the socket queues for another.
-spec serve(ssl2_nif:stream()) -> ok.
serve(Stream) ->
    case turn(Stream, ?PACKETS_PER_TURN) of
        more -> ssl2_nif:serve_later(Stream);
        ok -> ok
    end.

%% Delivers what an active socket still holds after its channel has ended.
-spec drain(ssl2_nif:stream()) -> ok.
drain(Stream) ->
    case turn(Stream, ?PACKETS_PER_TURN) of
        more -> drain(Stream);
        ok -> ok
    end.

turn(_, 0) ->
    more;
turn(Stream, Packets) ->
    case ssl2_nif:serve(Stream) of
        {decode, Mark, _, _, _} = Undecoded ->
            _ = ssl2_nif:commit(Stream, Mark, true, ssl2_packet:decode(Undecoded)),
            turn(Stream, Packets - 1);
        {_, Owner, Mark} ->
            sync_mailbox(Stream, Owner, Mark),
            turn(Stream, Packets - 1);
        more ->
            more;
        _ ->
            ok
    end.
