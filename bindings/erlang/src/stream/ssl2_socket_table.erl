%% @private
%% What is known about each open socket, apart from its data path, readable without asking any process.
%% Each way in which a row can change is a function here. They return `{error, closed}' once the socket is closing.
-module(ssl2_socket_table).

-export([create/0, insert/1, lookup/1, is_open/1, carriers/0, link_writers/0, fold/2]).
-export([set_options/3, set_received/2, set_caller/2, take_over/3, set_carrier/2, set_ticket_sink/2, add_key_line/2]).
-export([set_state/2, establish/2, set_alert/2, mark_closing/1, take/1]).

-include("stream/ssl2_row.hrl").

-type row() :: #row{}.
-type result() :: ok | {error, closed}.
-export_type([row/0]).

%% A handshake logs five keys. Without a limit a faulty engine could make a row grow for ever.
-define(MAX_KEY_LINES, 32).

-spec create() -> ok.
create() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {keypos, #row.stream}, {write_concurrency, true}]),
    ok.

-spec insert(row()) -> ok.
insert(#row{} = Row) ->
    true = ets:insert(?MODULE, Row),
    ok.

-spec lookup(ssl2_nif:stream()) -> {ok, row()} | {error, closed}.
lookup(Stream) ->
    case if_running(fun() -> ets:lookup(?MODULE, Stream) end, []) of
        [#row{state = State} = Row] when State =/= closing -> {ok, Row};
        _ -> {error, closed}
    end.

-spec is_open(ssl2_nif:stream()) -> boolean().
is_open(Stream) ->
    if_running(fun() -> ets:member(?MODULE, Stream) end, false).

%% The carriers that are still running, whether their TLS sockets are open or not.
-spec carriers() -> [#carrier{}].
carriers() ->
    Rows = ets:match(?MODULE, pattern([{#row.state, {ciphertext, '_'}}, {#row.transport, '$1'}])),
    [Carrier || [#carrier{} = Carrier] <- Rows].

%% Visits once each row that exists throughout the fold.
-spec fold(fun((row(), Acc) -> Acc), Acc) -> Acc.
fold(Fun, Acc) ->
    if_running(fun() -> ets:foldl(Fun, Acc, ?MODULE) end, Acc).

%% The processes that write to distribution's links.
-spec link_writers() -> [pid()].
link_writers() ->
    lists:append(if_running(fun() -> ets:match(?MODULE, pattern([{#row.options, #{link_writer => '$1'}}])) end, [])).

%% Adds to the stored options. Unless Tls is `undefined', it also sets the TLS options for a server's handshake.
-spec set_options(ssl2_nif:stream(), map(), term()) -> result().
set_options(_, Options, undefined) when map_size(Options) =:= 0 ->
    ok;
set_options(Stream, Options, Tls) ->
    update(Stream, fun
        (#row{state = #opened{} = Opened} = Row) when Tls =/= undefined ->
            Row#row{options = maps:merge(Row#row.options, Options), state = Opened#opened{tls = Tls}};
        (Row) ->
            Row#row{options = maps:merge(Row#row.options, Options)}
    end).

-spec set_received(ssl2_nif:stream(), binary()) -> result().
set_received(Stream, Bytes) ->
    update_opened(Stream, fun(Opened) -> Opened#opened{received = Bytes} end).

-spec set_caller(ssl2_nif:stream(), pid()) -> result().
set_caller(Stream, Pid) ->
    update_opened(Stream, fun(Opened) -> Opened#opened{caller = Pid} end).

%% Records the addresses of a connection that is being upgraded, and the bytes that were already read from it.
-spec take_over(ssl2_nif:stream(), #{local | peer => term()}, binary()) -> result().
take_over(Stream, Addresses, Received) ->
    update(Stream, fun(#row{state = #opened{} = Opened, local = Local, peer = Peer} = Row) ->
        Row#row{state = Opened#opened{received = Received}, local = maps:get(local, Addresses, Local),
                peer = maps:get(peer, Addresses, Peer)}
    end).

-spec set_carrier(ssl2_nif:stream(), #carrier{}) -> result().
set_carrier(Stream, Carrier) ->
    update(Stream, fun(Row) -> Row#row{transport = Carrier} end).

-spec set_ticket_sink(ssl2_nif:stream(), term()) -> result().
set_ticket_sink(Stream, Sink) ->
    update(Stream, fun(Row) -> Row#row{ticket_sink = Sink} end).

-spec add_key_line(ssl2_nif:stream(), binary()) -> result().
add_key_line(Stream, Line) ->
    update(Stream, fun(#row{keylog = Lines} = Row) ->
        Row#row{keylog = lists:sublist(Lines ++ [ssl2_secret:hide(Line)], ?MAX_KEY_LINES)}
    end).

-spec set_state(ssl2_nif:stream(), #paused{} | handshaking | #established{} | #ciphertext{}) -> result().
set_state(Stream, State) ->
    update(Stream, fun(Row) -> Row#row{state = State} end).

%% establish/2 and set_alert/2 return the new row. An alert can arrive before the handshake's caller has marked the
%% socket as established, so whichever call comes second sees both and reports the alert.
-spec establish(ssl2_nif:stream(), #established{}) -> {ok, row()} | {error, closed}.
establish(Stream, Established) ->
    replace(Stream, fun(Row) -> Row#row{state = Established} end).

-spec set_alert(ssl2_nif:stream(), map()) -> {ok, row()} | {error, closed}.
set_alert(Stream, Error) ->
    replace(Stream, fun(Row) -> Row#row{alert = Error} end).

%% Hides the row from every function but take/1. The version -1 makes any update that is under way fail.
-spec mark_closing(ssl2_nif:stream()) -> ok.
mark_closing(Stream) ->
    Changes = [{#row.state, closing}, {#row.version, -1}],
    _ = if_running(fun() -> ets:update_element(?MODULE, Stream, Changes) end, false),
    ok.

-spec take(ssl2_nif:stream()) -> {ok, row()} | {error, closed}.
take(Stream) ->
    case if_running(fun() -> ets:take(?MODULE, Stream) end, []) of
        [Row] -> {ok, Row};
        [] -> {error, closed}
    end.

update_opened(Stream, Fun) ->
    update(Stream, fun
        (#row{state = #opened{} = Opened} = Row) -> Row#row{state = Fun(Opened)};
        (Row) -> Row
    end).

update(Stream, Fun) ->
    case replace(Stream, Fun) of
        {ok, _} -> ok;
        {error, closed} = Error -> Error
    end.

%% Starts again if another process has changed the row meanwhile.
replace(Stream, Fun) ->
    case lookup(Stream) of
        {ok, #row{version = Version} = Row} ->
            Old = pattern([{#row.stream, Stream}, {#row.version, Version}]),
            New = (Fun(Row))#row{version = Version + 1},
            case if_running(fun() -> ets:select_replace(?MODULE, [{Old, [], [{const, New}]}]) end, 0) of
                1 -> {ok, New};
                0 -> replace(Stream, Fun)
            end;
        {error, closed} = Error ->
            Error
    end.

pattern(Fields) ->
    erlang:make_tuple(record_info(size, row), '_', Fields).

%% The table is deleted when the application stops, but users can still hold sockets and call on them.
if_running(Fun, Otherwise) ->
    try
        Fun()
    catch
        error:badarg:Stack ->
            ets:whereis(?MODULE) =:= undefined orelse erlang:raise(error, badarg, Stack),
            Otherwise
    end.
