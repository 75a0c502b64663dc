%% @private
%% Gives the descriptor of a gen_tcp socket, or of a `socket', to the engine, without losing what the VM holds of it.
-module(ssl2_fd_transfer).

-export([open/3]).

-define(LONGEST_POLL_MS, 32).

%% The caller owns the new socket, and the old one is closed.
-spec open(ssl2_transport:t(), ssl2_options:t(), ssl2_deadline:t()) -> {ok, ssl2_socket:t()} | {error, term()}.
open(Transport, Options, Deadline) ->
    case check(ssl2_transport:socket(Transport)) of
        ok -> hand_over(quiesce(Transport, Deadline), Transport, Options, Deadline);
        {error, _} = Error -> Error
    end.

check(Port) when is_port(Port) ->
    case erlang:port_info(Port, connected) of
        {connected, Owner} -> check(Owner, inet:peername(Port));
        undefined -> {error, closed}
    end;
check({'$inet', _, _} = Socket) ->
    case inet:info(Socket) of
        #{owner := Owner} -> check(Owner, inet:peername(Socket));
        _ -> {error, closed}
    end;
check(Socket) ->
    case socket:getopt(Socket, otp, controlling_process) of
        {ok, Owner} -> check(Owner, socket:peername(Socket));
        {error, _} = Error -> Error
    end.

check(Owner, _) when Owner =/= self() -> {error, not_owner};
check(_, {ok, _Peer}) -> ok;
check(_, {error, _} = Error) -> Error.

%% Stops the VM reading, lets it finish writing, and returns the descriptor and what it had read.
quiesce(Transport, Deadline) ->
    case ssl2_transport:socket(Transport) of
        Port when is_port(Port) ->
            _ = inet:setopts(Port, [{active, false}]),
            _ = inet:setopts(Port, [binary, {packet, raw}, {header, 0}, {linger, {false, 0}}]),
            Messages = ssl2_transport:take_messages(Transport),
            case await_written(Port, 1, Deadline) of
                ok -> with_buffer(gen_tcp:recv(Port, 0, 0), inet:getfd(Port), Messages);
                {error, _} = Error -> Error
            end;
        %% With the `socket' backend, a send returns only when the kernel has the bytes, so nothing is queued.
        %% inet:getfd/1 does not work on it.
        {'$inet', _, {_, Inner}} = Socket ->
            _ = inet:setopts(Socket, [{active, false}]),
            _ = inet:setopts(Socket, [binary, {packet, raw}, {header, 0}, {linger, {false, 0}}]),
            Messages = ssl2_transport:take_messages(Transport),
            with_buffer(gen_tcp:recv(Socket, 0, 0), socket:getopt(Inner, otp, fd), Messages);
        Socket ->
            with_buffer({ok, <<>>}, socket:getopt(Socket, otp, fd), [])
    end.

%% A raw read of length 0 takes all that the port has buffered.
with_buffer({ok, Buffered}, {ok, Fd}, Messages) -> {ok, Fd, iolist_to_binary([Messages, Buffered])};
with_buffer({error, timeout}, Fd, Messages) -> with_buffer({ok, <<>>}, Fd, Messages);
with_buffer(_, _, _) -> {error, closed}.

%% Polls, because a port sends no message when its queue has drained.
await_written(Port, Pause, Deadline) ->
    case {inet:getstat(Port, [send_pend]), ssl2_deadline:left(Deadline)} of
        {{ok, [{send_pend, 0}]}, _} ->
            ok;
        {{ok, _}, 0} ->
            %% Without this, closing the port would wait for its queue.
            _ = inet:setopts(Port, [{linger, {true, 0}}]),
            {error, timeout};
        {{ok, _}, Left} ->
            timer:sleep(min(Pause, Left)),
            await_written(Port, min(2 * Pause, ?LONGEST_POLL_MS), Deadline);
        {{error, _}, _} ->
            {error, closed}
    end.

hand_over({ok, Fd, Received}, Transport, Options, Deadline) ->
    case {adopt(ssl2_nif:dup(Fd), Options, Deadline), ssl2_transport:socket(Transport)} of
        {{ok, Socket}, _} ->
            _ = ssl2_socket_table:take_over(ssl2_api:unwrap(Socket), ssl2_transport:addresses(Transport), Received),
            close(Transport, {ok, Socket});
        %% The VM or the worker is out of descriptors, or the worker is exiting. A carrier needs no new descriptor.
        {{error, Reason}, Old} when
            is_port(Old) orelse element(1, Old) =:= '$inet',
            Reason =:= emfile orelse Reason =:= enfile orelse Reason =:= closed
        ->
            ssl2_carrier:open(Transport, Received, Options, Deadline);
        {Error, _} ->
            close(Transport, Error)
    end;
hand_over({error, _} = Error, Transport, _, _) ->
    close(Transport, Error).

adopt({ok, Fd}, #{socket := ForKernel} = Options, Deadline) ->
    ssl2_socket:open(#{adopt => #{options => ForKernel}}, Options#{fds => [Fd]}, Deadline);
adopt({error, _} = Error, _, _) ->
    Error.

close(Transport, Result) ->
    _ = ssl2_transport:call(Transport, close, []),
    Result.
