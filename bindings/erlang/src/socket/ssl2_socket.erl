%% @private
%% A connection's life: opening, options, ownership and closing. Its data path is in ssl2_stream.
-module(ssl2_socket).

-export([open/3, apply_options/2, established/1, shutdown/2, close/1, abort/1]).
-export([info/1, update/2, call/4, ask/3, read_plain/2, unread/2]).
-export([setopts/2, change/2, getopts/2, getstat/2, controlling_process/2, address/2]).

-type t() :: ssl2_face:handle().
-export_type([t/0]).

%% Request is a connect, an adopt or an open_codec. Options may also hold `fds' to send, and `info' for the row.
%% The caller owns the socket.
-spec open(map(), map(), ssl2_deadline:t()) -> {ok, t()} | {error, term()}.
open(Request, #{face := Face} = Options, Deadline) ->
    case ssl2_engine:channel(Deadline) of
        {ok, Channel} ->
            Extra = (maps:with([fds, info], Options))#{open => Face},
            Ref = ssl2_channel:request(Channel, Request, Extra),
            opened(ssl2_channel:await(Channel, Ref, Deadline), Request, Options, Deadline);
        {error, _} = Error ->
            Error
    end.

opened({ok, Socket}, _, Options, _) ->
    case apply_options(Socket, Options) of
        ok -> {ok, Socket};
        {error, _} = Error -> Error
    end;
opened(Failure, Request, Options, Deadline) ->
    case worker_left(Failure) andalso not is_map_key(fds, Options) andalso ssl2_deadline:left(Deadline) =/= 0 of
        true ->
            %% The rotation may not have heard yet.
            timer:sleep(1),
            open(Request, Options, Deadline);
        false ->
            ssl2_error:result(Failure)
    end.

worker_left({engine_error, #{kind := draining}}) -> true;
worker_left(Failure) -> Failure =:= {error, closed}.

%% The options that live in the VM.
-spec apply_options(t(), map()) -> ok | {error, term()}.
apply_options(Socket, #{stream := Stream, kept := Kept}) ->
    case update(Socket, Kept) of
        ok -> ssl2_stream:configure(stream(Socket), Stream);
        {error, _} = Error -> Error
    end.

-spec established(t()) -> ok.
established(Socket) ->
    ssl2_stream:establish(stream(Socket)).

-spec shutdown(t(), read | write | read_write) -> ok | {error, closed | enotconn}.
shutdown(Socket, How) ->
    case info(Socket) of
        {ok, #{established := true} = Info} ->
            How =:= read orelse end_output(stream(Socket), Info),
            How =:= write orelse ssl2_stream:end_input(stream(Socket)),
            ok;
        {ok, _} ->
            {error, enotconn};
        {error, _} = Error ->
            Error
    end.

end_output(Stream, #{channel := Channel, handle := Handle}) ->
    ssl2_channel:notify(Channel, #{shutdown => #{handle => Handle, position => ssl2_nif:end_output(Stream)}}).

-spec close(t()) -> ok.
close(Socket) ->
    abort(Socket),
    ssl2_stream:await_written(stream(Socket)).

%% Closes without waiting.
-spec abort(t()) -> ok.
abort(Socket) ->
    ssl2_stream:abort(stream(Socket)).

-spec info(t()) -> {ok, map()} | {error, closed}.
info(Socket) ->
    ssl2_socket_table:lookup(stream(Socket)).

-spec update(t(), map()) -> ok | {error, closed}.
update(_, Changes) when map_size(Changes) =:= 0 ->
    ok;
update(Socket, Changes) ->
    ssl2_socket_table:update(stream(Socket), Changes).

%% A request about this socket. Extra is merged into the request.
-spec call(t(), {atom(), map()}, map(), ssl2_deadline:t()) -> ssl2_channel:result().
call(Socket, {Name, Body}, Extra, Deadline) ->
    case info(Socket) of
        {ok, #{channel := Channel, handle := Handle}} ->
            ssl2_channel:call(Channel, Extra#{Name => Body#{handle => Handle}}, Deadline);
        {error, _} = Error ->
            Error
    end.

%% The same, for a caller that passes the engine's errors on.
-spec ask(t(), {atom(), map()}, ssl2_deadline:t()) -> {ok, map()} | {error, term()}.
ask(Socket, Request, Deadline) ->
    ssl2_error:result(call(Socket, Request, #{}, Deadline)).

%% Reads before the handshake. A timeout closes the socket, because bytes might be on their way to nobody.
-spec read_plain(t(), ssl2_deadline:t()) -> {ok, binary()} | {error, term()}.
read_plain(Socket, Deadline) ->
    case info(Socket) of
        {ok, #{received := <<>>}} ->
            case ask(Socket, {read_plain, #{}}, Deadline) of
                {ok, #{plain := Bytes}} ->
                    {ok, Bytes};
                {ok, _} ->
                    {error, eproto};
                {error, Reason} ->
                    Reason =:= timeout andalso abort(Socket),
                    {error, Reason}
            end;
        {ok, #{received := Bytes}} ->
            _ = update(Socket, #{received => <<>>}),
            {ok, Bytes};
        {error, _} = Error ->
            Error
    end.

%% Puts bytes back in front of what the handshake will read.
-spec unread(t(), binary()) -> ok | {error, closed}.
unread(Socket, Bytes) ->
    case info(Socket) of
        {ok, #{received := Later}} -> update(Socket, #{received => <<Bytes/binary, Later/binary>>});
        {error, _} = Error -> Error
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
    case {info(Socket), ssl2_nif:settings(stream(Socket))} of
        {{ok, Info}, {ok, Settings}} ->
            Ask = fun(Queries) -> ask_kernel(Socket, get_options, Queries) end,
            ssl2_options:read(Names, maps:merge(Info, Settings), Ask);
        _ ->
            {error, closed}
    end.

%% Where the VM carries the ciphertext, the row names who stands in for the engine.
ask_kernel(Socket, Name, Options) ->
    case info(Socket) of
        {ok, #{kernel := {Module, Transport}}} -> Module:ask(Transport, Name, Options);
        _ -> ask(Socket, {Name, #{options => Options}}, ssl2_deadline:control())
    end.

-spec getstat(t(), [atom()] | all) -> {ok, [{atom(), non_neg_integer()}]} | {error, closed | einval}.
getstat(Socket, Names) ->
    case info(Socket) of
        {ok, _} -> ssl2_getstat:select(Names, ssl2_nif:traffic(stream(Socket)));
        {error, _} = Error -> Error
    end.

-spec controlling_process(t(), pid()) -> ok | {error, term()}.
controlling_process(Socket, Owner) ->
    ssl2_nif:set_owner(stream(Socket), Owner).

-spec address(t(), local | peer) -> {ok, {inet:ip_address(), inet:port_number()}} | {error, closed | enotconn}.
address(Socket, End) ->
    case info(Socket) of
        {ok, #{End := undefined}} -> {error, enotconn};
        {ok, #{End := Address}} -> {ok, Address};
        {error, _} = Error -> Error
    end.

stream(Socket) ->
    element(2, Socket).
