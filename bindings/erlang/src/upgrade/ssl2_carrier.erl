%% @private
%% Carries ciphertext between a TLS session in the engine and a transport in the VM. Either direction can block, so
%% each has a process: the reader, which owns the transport and the session's ciphertext half, and
%% ssl2_carrier_writer. They end once the TLS socket is closed and the peer has its last bytes.
-module(ssl2_carrier).

-export([open/4, open_halves/2, reset/1]).
-export([init/3]).

-include("stream/ssl2_row.hrl").

%% Once the TLS socket is closed: what was last seen of its delivery, and since when.
-record(closing, {delivery :: ssl2_delivery:t() | unknown, since :: integer()}).

-record(state, {
    transport :: ssl2_transport:t(),
    ciphertext :: ssl2_socket:t(),
    writer :: pid() | done,
    gauge :: ssl2_delivery:gauge(),
    input = open :: open | ended,
    socket = open :: open | #closing{}
}).

%% Delivery is polled, because no event says that the peer has acknowledged bytes.
-define(POLL_MS, 100).
%% How long the peer gets to close first. Closing with unread input resets a connection, which can destroy the last
%% bytes sent.
-define(LINGER_MS, 5000).

%% Returns a socket that is ready for its handshake. Received is ciphertext that was taken from the transport already.
%% The caller must own the transport, which is closed on any other failure.
-spec open(ssl2_transport:t(), binary(), ssl2_options:t(), ssl2_deadline:t()) ->
    {ok, ssl2_socket:t()} | {error, term()}.
open(Transport, Received, Options, Deadline) ->
    %% Checks that the caller owns the transport. Giving it to its owner changes nothing, and every transport has this
    %% call.
    case ssl2_transport:call(Transport, controlling_process, [self()]) of
        {error, not_owner} = Error -> Error;
        _ -> open_own(Transport, Received, Options, Deadline)
    end.

open_own(Transport, Received, #{socket := ForKernel} = Options, Deadline) ->
    Result =
        case make_raw(Transport) =:= ok andalso ssl2_transport:kernel_options(Transport, set_options, ForKernel) of
            {ok, _} -> start(open_halves(Options, Deadline), Transport, Received);
            {error, _} = Error -> Error;
            false -> {error, closed}
        end,
    _ = element(1, Result) =:= ok orelse ssl2_transport:call(Transport, close, []),
    Result.

%% Drops what is undelivered, and closes the transport.
-spec reset(#carrier{}) -> ok.
reset(#carrier{reader = Reader}) ->
    Reader ! {?MODULE, reset},
    ok.

%% Opens a plaintext and a ciphertext socket, before any handshake. The ciphertext socket can be closed in one direction
%% at a time.
-spec open_halves(ssl2_options:t(), ssl2_deadline:t()) ->
    {ok, ssl2_socket:t(), ssl2_socket:t()} | {error, term()}.
open_halves(Options, Deadline) ->
    case ssl2_socket:open(#{open_codec => #{}}, Options, Deadline) of
        {ok, Plain} -> with_ciphertext(Plain, ssl2_socket:row(Plain));
        {error, _} = Error -> Error
    end.

with_ciphertext(Plain, {ok, #row{transport = {ciphertext, Ciphertext}}}) ->
    _ = ssl2_socket:setopts(Ciphertext, [binary, {active, false}, {exit_on_close, false}]),
    {ok, Plain, Ciphertext};
with_ciphertext(_, {error, _} = Error) ->
    Error.

%% Makes the transport a plain stream of bytes. The TLS socket takes over the time limit on sends, and decides when the
%% connection ends.
make_raw(Transport) ->
    Result = ssl2_transport:call(Transport, setopts, [[{active, false}, {mode, binary}, {packet, 0}, {header, 0}]]),
    _ = ssl2_transport:call(Transport, setopts, [[{send_timeout, infinity}, {exit_on_close, false}]]),
    Result.

start({ok, Socket, Ciphertext}, Transport, Received) ->
    Reader = set_group_leader(proc_lib:spawn(?MODULE, init, [self(), Transport, Ciphertext])),
    case ssl2_transport:call(Transport, controlling_process, [Reader]) of
        ok ->
            _ = ssl2_socket:controlling_process(Ciphertext, Reader),
            Early = iolist_to_binary([Received, ssl2_transport:take_messages(Transport)]),
            [Plain, Stream] = [ssl2_api:unwrap(Half) || Half <- [Socket, Ciphertext]],
            Writer = set_group_leader(ssl2_carrier_writer:start(Plain, Stream, Transport)),
            Carrier = #carrier{reader = Reader, writer = Writer, plain = Plain, delivery = ssl2_delivery:new(),
                                 is_inner = ssl2_api:is_ours(ssl2_transport:socket(Transport)),
                                 transport = ssl2_transport:target(Transport)},
            _ = ssl2_socket_table:take_over(Plain, ssl2_transport:addresses(Transport), Early),
            _ = [ssl2_socket_table:set_carrier(Half, Carrier) || Half <- [Plain, Stream]],
            Reader ! {?MODULE, start, Socket, Carrier},
            {ok, Socket};
        {error, _} = Error ->
            exit(Reader, kill),
            lists:foreach(fun ssl2_socket:abort/1, [Socket, Ciphertext]),
            Error
    end;
start({error, _} = Error, _, _) ->
    Error.

%% Moves the process into ssl2's application. An application kills its processes when it stops, and the connection may
%% outlive the application that opened it.
set_group_leader(Pid) ->
    _ = try
        {group_leader, Leader} = process_info(whereis(ssl2_sup), group_leader),
        group_leader(Leader, Pid)
    catch
        error:_ -> ssl2_is_stopping
    end,
    Pid.

-spec init(pid(), ssl2_transport:t(), ssl2_socket:t()) -> ok.
init(Opener, Transport, Ciphertext) ->
    Monitor = monitor(process, Opener),
    receive
        {?MODULE, start, Socket, #carrier{writer = Writer, delivery = Gauge}} ->
            demonitor(Monitor, [flush]),
            watch(ssl2_socket:row(Socket)),
            monitor(process, Writer, [{tag, written}]),
            loop(read_more(#state{transport = Transport, ciphertext = Ciphertext, writer = Writer, gauge = Gauge}));
        {'DOWN', Monitor, process, _, _} ->
            ok
    end.

%% The dispatcher sends a message when the socket closes. It cannot if it is killed, so it is monitored too.
watch({ok, #row{channel = Channel}}) -> monitor(process, Channel, [{tag, channel_down}]), ok;
watch({error, closed}) -> self() ! ssl2_socket_closed, ok.

loop(#state{transport = Transport, ciphertext = Ciphertext} = State) ->
    receive
        {written, _, process, _, normal} -> poll(end_output(State#state{writer = done}));
        {written, _, process, _, _} -> close(State);
        ssl2_socket_closed -> start_closing(State);
        {channel_down, _, process, _, _} -> start_closing(State);
        {?MODULE, reset} -> drop(State);
        {?MODULE, poll} -> poll(poll_later(State));
        Message ->
            case ssl2_transport:event(Message, Transport) of
                {Kind, Bytes} ->
                    _ = ssl2_stream:send(ssl2_api:unwrap(Ciphertext), Bytes),
                    loop(if Kind =:= last_data -> read_more(State); true -> State end);
                passive -> poll(read_more(State));
                ended -> poll(end_input(State));
                other -> loop(State)
            end
    end.

read_more(#state{transport = Transport} = State) ->
    case ssl2_transport:activate(Transport) of
        {error, _} -> end_input(State);
        _ -> State
    end.

end_input(#state{ciphertext = Ciphertext} = State) ->
    _ = ssl2_socket:shutdown(Ciphertext, write),
    State#state{input = ended}.

%% An outer TLS connection is not half-closed along with the inner one, since its peer might close it altogether.
end_output(#state{writer = done, transport = Transport, socket = Socket} = State) ->
    _ = (Socket =/= open orelse not ssl2_transport:is_tls(Transport)) andalso
        ssl2_transport:call(Transport, shutdown, [write]),
    State;
end_output(State) ->
    State.

start_closing(#state{socket = open, transport = Transport} = State) ->
    Closing = poll_later(State#state{socket = #closing{delivery = unknown, since = now_ms()}}),
    poll(case ssl2_transport:is_tls(Transport) of true -> end_output(Closing); false -> Closing end);
start_closing(State) ->
    loop(State).

poll_later(State) ->
    _ = erlang:send_after(?POLL_MS, self(), {?MODULE, poll}),
    State.

poll(#state{socket = open} = State) ->
    loop(State);
poll(#state{socket = #closing{delivery = Before, since = Since}, gauge = Gauge, input = Input} = State) ->
    {Stage, _} = Delivery = delivery(State),
    ssl2_delivery:set(Gauge, Delivery),
    Quiet = if Delivery =:= Before -> now_ms() - Since; true -> 0 end,
    case Quiet >= 1000 * ssl2_settings:close_stall_seconds() of
        _ when Stage =:= delivered, Input =:= ended orelse Quiet >= ?LINGER_MS -> close(State);
        true when Stage =/= delivered -> drop(State);
        _ when Delivery =:= Before -> loop(State);
        _ -> loop(State#state{socket = #closing{delivery = Delivery, since = now_ms()}})
    end.

delivery(#state{transport = Transport, ciphertext = Ciphertext, writer = Writer}) ->
    {{Taken, _, _}, _, _} = ssl2_nif:traffic(ssl2_api:unwrap(Ciphertext)),
    case ssl2_transport:undelivered(Transport) of
        {0, 0} when Writer =:= done -> {delivered, 0};
        {0, InKernel} when Writer =:= done -> {unacknowledged, InKernel};
        Undelivered -> {unsent, erlang:phash2({Taken, Undelivered})}
    end.

drop(#state{transport = Transport} = State) ->
    _ = ssl2_transport:call(Transport, setopts, [[{linger, {true, 0}}]]),
    close(State).

close(#state{transport = Transport, writer = Writer}) ->
    _ = is_pid(Writer) andalso exit(Writer, kill),
    _ = ssl2_transport:call(Transport, close, []),
    ok.

now_ms() ->
    erlang:monotonic_time(millisecond).
