%% @private
%% A connection's life: opening, options, ownership and closing. Its data path is in ssl2_stream.
-module(ssl2_socket).

-export([open/3, apply_options/2, established/2, shutdown/2, close/1, abort/1]).
-export([row/1, call/4, ask/3, read_plain/2, unread/2]).
-export([setopts/2, change/2, getopts/2, kernel_options/3, getstat/2, controlling_process/2, address/2]).

-include("stream/ssl2_row.hrl").

-type t() :: ssl2_api:socket().
%% What a carrier moves ciphertext over: another socket of this application, or a socket of another module.
-type transport() :: {own, t()} | ssl2_foreign_socket:t().
-export_type([t/0, transport/0]).

%% How long close/1 waits while a transport in the VM delivers nothing.
-define(CARRIER_STALL_MS, 5000).
-define(CARRIER_POLL_MS, 1).

%% Request is a connect, an adopt or an open_codec. Options may also hold `fds' to send.
%% The caller owns the socket.
-spec open(map(), map(), ssl2_deadline:t()) -> {ok, t()} | {error, term()}.
open(Request, #{api := Api} = Options, Deadline) ->
    case ssl2_engine:channel(Deadline) of
        {ok, Channel} ->
            Extra = (maps:with([fds], Options))#{open => Api, options => map_get(stored, Options)},
            opened(ssl2_channel:open(Channel, Request, Extra, Deadline), Request, Options, Deadline);
        {error, _} = Error ->
            Error
    end.

opened({ok, Socket}, _, Options, _) ->
    case apply_options(Socket, Options#{stored := #{}}) of
        ok -> {ok, Socket};
        {error, _} = Error -> Error
    end;
opened(Failure, Request, Options, Deadline) ->
    case worker_left(Failure) andalso not is_map_key(fds, Options) andalso ssl2_deadline:left(Deadline) =/= 0 of
        true ->
            %% The worker has exited, but its channel may still be listed for a moment.
            timer:sleep(1),
            open(Request, Options, Deadline);
        false ->
            ssl2_error:result(Failure)
    end.

worker_left({engine_error, #{kind := draining}}) -> true;
worker_left(Failure) -> Failure =:= {error, closed}.

%% Sets the options that live in the VM, and `server_tls' if there is one: the prepared options for a server's
%% handshake.
-spec apply_options(t(), map()) -> ok | {error, term()}.
apply_options(Socket, #{stream := Stream, stored := Stored} = Options) ->
    case ssl2_socket_table:set_options(stream(Socket), Stored, maps:get(server_tls, Options, undefined)) of
        ok -> ssl2_stream:configure(stream(Socket), Stream);
        {error, _} = Error -> Error
    end.

-spec established(t(), #established{}) -> ok.
established(Socket, Established) ->
    _ = [ssl2_failure_report:alert(Row, Error)
         || {ok, #row{alert = #{} = Error} = Row} <- [ssl2_socket_table:establish(stream(Socket), Established)]],
    ssl2_stream:establish(stream(Socket)).

-spec shutdown(t(), read | write | read_write) -> ok | {error, closed | enotconn}.
shutdown(Socket, How) ->
    case row(Socket) of
        {ok, #row{state = State} = Row} when is_record(State, established); is_record(State, ciphertext) ->
            How =:= read orelse end_output(Row),
            How =:= write orelse ssl2_stream:stop_input(stream(Socket)),
            ok;
        {ok, _} ->
            {error, enotconn};
        {error, _} = Error ->
            Error
    end.

end_output(#row{stream = Stream, channel = Channel, handle = Handle}) ->
    ssl2_channel:notify(Channel, #{shutdown => #{handle => Handle, position => ssl2_nif:end_output(Stream)}}).

-spec close(t()) -> ok.
close(Socket) ->
    Closed = ssl2_stream:close(stream(Socket), call),
    ssl2_stream:await_written(stream(Socket)),
    await_carrier(Closed).

%% Waits until the carrier has delivered everything, because a halt that follows would not wait for it. `ssl:close/1'
%% also waits for its peer.
await_carrier({ok, #row{transport = #carrier{reader = Reader, delivery = Gauge}}}) ->
    Monitor = monitor(process, Reader),
    await_carrier(Monitor, Gauge, unknown, ssl2_deadline:new(?CARRIER_STALL_MS)),
    demonitor(Monitor, [flush]),
    ok;
await_carrier(_) ->
    ok.

await_carrier(Monitor, Gauge, Before, Deadline) ->
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    after ?CARRIER_POLL_MS ->
        case {ssl2_delivery:get(Gauge), ssl2_deadline:left(Deadline)} of
            {{delivered, _}, _} -> ok;
            {Before, 0} -> ok;
            {Before, _} -> await_carrier(Monitor, Gauge, Before, Deadline);
            {Now, _} -> await_carrier(Monitor, Gauge, Now, ssl2_deadline:new(?CARRIER_STALL_MS))
        end
    end.

%% Closes without waiting.
-spec abort(t()) -> ok.
abort(Socket) ->
    _ = ssl2_stream:close(stream(Socket), call),
    ok.

-spec row(t()) -> {ok, ssl2_socket_table:row()} | {error, closed}.
row(Socket) ->
    ssl2_socket_table:lookup(stream(Socket)).

%% A request about this socket. Extra is merged into the request.
-spec call(t(), {atom(), map()}, map(), ssl2_deadline:t()) -> ssl2_channel:result().
call(Socket, {Name, Body}, Extra, Deadline) ->
    case row(Socket) of
        {ok, #row{channel = Channel, handle = Handle}} ->
            ssl2_channel:call(Channel, Extra#{Name => Body#{handle => Handle}}, Deadline);
        {error, _} = Error ->
            Error
    end.

%% As call/4, with the engine's errors turned into the terms that users see.
-spec ask(t(), {atom(), map()}, ssl2_deadline:t()) -> {ok, map()} | {error, term()}.
ask(Socket, Request, Deadline) ->
    ssl2_error:result(call(Socket, Request, #{}, Deadline)).

%% Reads raw bytes before the handshake. A timeout closes the socket, because the bytes of a late reply would be lost
%% from the stream.
-spec read_plain(t(), ssl2_deadline:t()) -> {ok, binary()} | {error, term()}.
read_plain(Socket, Deadline) ->
    case row(Socket) of
        {ok, #row{state = #opened{received = <<_, _/binary>> = Bytes}}} ->
            _ = ssl2_socket_table:set_received(stream(Socket), <<>>),
            {ok, Bytes};
        {ok, _} ->
            case ask(Socket, {read_plain, #{}}, Deadline) of
                {ok, #{plain := Bytes}} ->
                    {ok, Bytes};
                {ok, _} ->
                    {error, eproto};
                {error, Reason} ->
                    Reason =:= timeout andalso abort(Socket),
                    {error, Reason}
            end;
        {error, _} = Error ->
            Error
    end.

%% Puts bytes back in front of what the handshake will read.
-spec unread(t(), binary()) -> ok | {error, closed}.
unread(Socket, Bytes) ->
    case row(Socket) of
        {ok, #row{state = #opened{received = Later}}} ->
            ssl2_socket_table:set_received(stream(Socket), <<Bytes/binary, Later/binary>>);
        _ ->
            {error, closed}
    end.

-spec setopts(t(), term()) -> ok | {error, term()}.
setopts(Socket, [{active, Active}] = Options) when Active =:= once; is_boolean(Active) ->
    ssl2_stream:configure(stream(Socket), Options);
setopts(Socket, Options) ->
    case ssl2_options:parse_changes(Options) of
        {ok, Changes} -> change(Socket, Changes);
        {error, _} = Error -> Error
    end.

-spec change(t(), ssl2_options:t()) -> ok | {error, term()}.
change(Socket, Changes) ->
    Ask = fun(ForKernel) -> ask_kernel(Socket, set_options, ForKernel) end,
    ssl2_options:change({ok, Changes}, Ask, fun(Rest) -> apply_options(Socket, Rest) end).

-spec getopts(t(), term()) -> {ok, [tuple()]} | {error, term()}.
getopts(Socket, Names) ->
    case {row(Socket), ssl2_nif:settings(stream(Socket))} of
        {{ok, #row{options = Options}}, {ok, Settings}} ->
            Ask = fun(Queries) -> ask_kernel(Socket, get_options, Queries) end,
            ssl2_options:read(Names, maps:merge(Options, Settings), Ask);
        _ ->
            {error, closed}
    end.

ask_kernel(Socket, Name, Options) ->
    case row(Socket) of
        {ok, #row{transport = #carrier{transport = Transport}}} -> kernel_options(Transport, Name, Options);
        _ -> ask(Socket, {Name, #{options => Options}}, ssl2_deadline:control())
    end.

%% Sets or reads options of the kernel's socket that lies under a transport, through any layers of TLS.
-spec kernel_options(transport(), set_options | get_options, [ssl2_inet:option()]) -> {ok, map()} | {error, term()}.
kernel_options({own, Outer}, Verb, Options) ->
    case ask_kernel(Outer, Verb, Options) of
        {error, _} when Verb =:= get_options -> {error, einval};
        Result -> Result
    end;
kernel_options(Foreign, Verb, Options) ->
    ssl2_foreign_socket:kernel_options(Foreign, Verb, Options).

-spec getstat(t(), [atom()] | all) -> {ok, [{atom(), non_neg_integer()}]} | {error, closed | einval}.
getstat(Socket, Names) ->
    case row(Socket) of
        {ok, _} -> ssl2_getstat:select(Names, ssl2_nif:traffic(stream(Socket)));
        {error, _} = Error -> Error
    end.

-spec controlling_process(t(), pid()) -> ok | {error, term()}.
controlling_process(Socket, Owner) ->
    ssl2_nif:set_owner(stream(Socket), Owner).

-spec address(t(), local | peer) -> {ok, {inet:ip_address(), inet:port_number()}} | {error, closed | enotconn}.
address(Socket, End) ->
    case row(Socket) of
        {ok, #row{local = Address}} when End =:= local, Address =/= undefined -> {ok, Address};
        {ok, #row{peer = Address}} when End =:= peer, Address =/= undefined -> {ok, Address};
        {ok, _} -> {error, enotconn};
        {error, _} = Error -> Error
    end.

stream(Socket) ->
    ssl2_api:unwrap(Socket).
