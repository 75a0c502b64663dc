%% @private
%% Carries ciphertext between a TLS session in the engine and a transport in the VM. Either direction can block, so
%% each has a process: the reader, which owns the transport and the session's ciphertext half, and its writer.
%% They end once the TLS socket is closed and its last bytes have been passed on.
-module(ssl2_carrier).

-export([open/4, open_halves/2]).
-export([init/3]).

-record(state, {
    transport :: ssl2_transport:t(),
    carrier :: ssl2_socket:t(),
    writer :: pid() | done,
    reading = true :: boolean(),
    %% Once the TLS socket is closed: how many bytes the writer had taken when that was last looked at.
    progress = open :: open | non_neg_integer()
}).

%% The engine's bound on a close that makes no progress.
-define(STALL_MS, 30000).
%% Closing with unread input resets a connection, which can destroy the last bytes sent. So the peer closes first.
-define(LINGER_MS, 5000).

%% Returns a socket that is ready for its handshake. Received is ciphertext that was taken from the transport already.
%% The caller must own the transport, which is closed on any other failure.
-spec open(ssl2_transport:t(), binary(), ssl2_options:t(), ssl2_deadline:t()) ->
    {ok, ssl2_socket:t()} | {error, term()}.
open(Transport, Received, Options, Deadline) ->
    %% Giving it to its owner changes nothing, and is the one way to ask any transport who that is.
    case ssl2_transport:call(Transport, controlling_process, [self()]) of
        {error, not_owner} = Error -> Error;
        _ -> open_own(Transport, Received, Options, Deadline)
    end.

open_own(Transport, Received, #{socket := ForKernel} = Options, Deadline) ->
    Result =
        case make_raw(Transport) =:= ok andalso ssl2_transport:ask(Transport, set_options, ForKernel) of
            {ok, _} -> start(open_halves(Options, Deadline), Transport, Received);
            {error, _} = Error -> Error;
            false -> {error, closed}
        end,
    _ = element(1, Result) =:= ok orelse ssl2_transport:call(Transport, close, []),
    Result.

%% A plaintext and a ciphertext socket, before any handshake. The ciphertext's directions end separately.
-spec open_halves(ssl2_options:t(), ssl2_deadline:t()) ->
    {ok, ssl2_socket:t(), ssl2_socket:t()} | {error, term()}.
open_halves(Options, Deadline) ->
    case ssl2_socket:open(#{open_codec => #{}}, Options, Deadline) of
        {ok, Plain} -> with_carrier(Plain, ssl2_socket:info(Plain));
        {error, _} = Error -> Error
    end.

with_carrier(Plain, {ok, #{carrier := Carrier}}) ->
    _ = ssl2_socket:setopts(Carrier, [binary, {active, false}, {exit_on_close, false}]),
    {ok, Plain, Carrier};
with_carrier(_, {error, _} = Error) ->
    Error.

%% The TLS socket has taken over the time limit on sends, and decides when the connection ends.
make_raw(Transport) ->
    Result = ssl2_transport:call(Transport, setopts, [[{active, false}, {mode, binary}, {packet, 0}, {header, 0}]]),
    _ = ssl2_transport:call(Transport, setopts, [[{send_timeout, infinity}, {exit_on_close, false}]]),
    Result.

start({ok, Socket, Carrier}, Transport, Received) ->
    Reader = proc_lib:spawn(?MODULE, init, [self(), Transport, Carrier]),
    case ssl2_transport:call(Transport, controlling_process, [Reader]) of
        ok ->
            _ = ssl2_socket:controlling_process(Carrier, Reader),
            Early = iolist_to_binary([Received, ssl2_transport:take_messages(Transport)]),
            Addresses = ssl2_transport:addresses(Transport),
            Row = Addresses#{kernel => {ssl2_transport, Transport}, received => Early, watcher => Reader},
            _ = ssl2_socket:update(Socket, Row),
            Reader ! {?MODULE, start, Socket},
            {ok, Socket};
        {error, _} = Error ->
            exit(Reader, kill),
            lists:foreach(fun ssl2_socket:abort/1, [Socket, Carrier]),
            Error
    end;
start({error, _} = Error, _, _) ->
    Error.

-spec init(pid(), ssl2_transport:t(), ssl2_socket:t()) -> ok.
init(Opener, Transport, Carrier) ->
    Monitor = monitor(process, Opener),
    receive
        {?MODULE, start, Socket} ->
            demonitor(Monitor, [flush]),
            watch(ssl2_socket:info(Socket)),
            Reader = self(),
            Writer = spawn_link(fun() -> write(Carrier, Transport, Socket), Reader ! {?MODULE, written} end),
            loop(read_more(#state{transport = Transport, carrier = Carrier, writer = Writer}));
        {'DOWN', Monitor, process, _, _} ->
            ok
    end.

%% The channel tells the row's `watcher' when the socket closes, unless it ends itself.
watch({ok, #{channel := Channel}}) -> monitor(process, Channel, [{tag, channel_down}]), ok;
watch({error, closed}) -> self() ! ssl2_socket_closed, ok.

%% An outer TLS connection is not half-closed along with the inner one, since its peer might close it altogether.
loop(#state{writer = done, progress = Progress} = State) when Progress =/= open ->
    finish(State);
loop(#state{transport = Transport, carrier = Carrier} = State) ->
    receive
        {?MODULE, written} ->
            _ = ssl2_transport:is_tls(Transport) orelse ssl2_transport:call(Transport, shutdown, [write]),
            loop(State#state{writer = done});
        {?MODULE, look} -> look(State);
        ssl2_socket_closed -> look(State#state{progress = open});
        {channel_down, _, process, _, _} -> look(State#state{progress = open});
        Message ->
            case ssl2_transport:event(Message, Transport) of
                {data, Bytes} ->
                    _ = ssl2_stream:send(element(2, Carrier), Bytes),
                    loop(read_more(State));
                ended -> loop(end_input(State));
                other -> loop(State)
            end
    end.

read_more(#state{transport = Transport} = State) ->
    case ssl2_transport:call(Transport, setopts, [[{active, once}]]) of
        {error, _} -> end_input(State);
        _ -> State
    end.

end_input(#state{carrier = Carrier} = State) ->
    _ = ssl2_socket:shutdown(Carrier, write),
    State#state{reading = false}.

look(#state{carrier = Carrier, progress = Before, transport = Transport} = State) ->
    case ssl2_nif:traffic(element(2, Carrier)) of
        {{Before, _, _}, _, _} ->
            _ = ssl2_transport:call(Transport, setopts, [[{linger, {true, 0}}]]),
            close(State);
        {{Now, _, _}, _, _} ->
            _ = erlang:send_after(?STALL_MS, self(), {?MODULE, look}),
            loop(State#state{progress = Now})
    end.

finish(#state{transport = Transport, reading = Reading} = State) ->
    _ = ssl2_transport:is_tls(Transport) andalso ssl2_transport:call(Transport, shutdown, [write]),
    _ = Reading andalso await_end(Transport, ssl2_deadline:new(?LINGER_MS)),
    close(State).

await_end(Transport, Deadline) ->
    receive
        Message ->
            ssl2_transport:event(Message, Transport) =/= ended andalso ssl2_deadline:left(Deadline) =/= 0 andalso
                ssl2_transport:call(Transport, setopts, [[{active, once}]]) =:= ok andalso
                await_end(Transport, Deadline)
    after ssl2_deadline:left(Deadline) -> false
    end.

close(#state{transport = Transport, writer = Writer}) ->
    _ = is_pid(Writer) andalso unlink(Writer) andalso exit(Writer, kill),
    _ = ssl2_transport:call(Transport, close, []),
    ok.

%% When the transport fails, so do the user's sends; but what the peer sent before can still be read.
write(Carrier, Transport, Socket) ->
    case ssl2_stream:recv(element(2, Carrier), 0, infinity) of
        {ok, Bytes} when Transport =/= failed ->
            case ssl2_transport:call(Transport, send, [Bytes]) of
                ok ->
                    write(Carrier, Transport, Socket);
                {error, _} ->
                    ok = ssl2_nif:fail_output(element(2, Socket), closed),
                    write(Carrier, failed, Socket)
            end;
        {ok, _} -> write(Carrier, failed, Socket);
        {error, _} -> ok
    end.
