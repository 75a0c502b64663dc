%% @private
%% What is known about each open socket, apart from its data path, readable without asking any process.
-module(ssl2_socket_table).

-export([create/0, insert/2, lookup/1, update/2, hide/1, take/1]).

-spec create() -> ok.
create() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {write_concurrency, true}]),
    ok.

%% A row's second element counts its updates, or is `closing'.
-spec insert(ssl2_nif:stream(), map()) -> ok.
insert(Stream, Info) ->
    true = ets:insert(?MODULE, {Stream, 0, Info}),
    ok.

-spec lookup(ssl2_nif:stream()) -> {ok, map()} | {error, closed}.
lookup(Stream) ->
    case row(Stream) of
        [{_, Version, Info}] when is_integer(Version) -> {ok, Info};
        _ -> {error, closed}
    end.

%% Merges, without losing another process's update.
-spec update(ssl2_nif:stream(), map()) -> ok | {error, closed}.
update(Stream, Changes) ->
    case row(Stream) of
        [{_, Version, Info}] when is_integer(Version) ->
            Swap = [{{Stream, Version, '_'}, [], [{const, {Stream, Version + 1, maps:merge(Info, Changes)}}]}],
            case if_running(fun() -> ets:select_replace(?MODULE, Swap) end, 0) of
                1 -> ok;
                0 -> update(Stream, Changes)
            end;
        _ ->
            {error, closed}
    end.

%% From now on only take/1 finds it.
-spec hide(ssl2_nif:stream()) -> ok.
hide(Stream) ->
    _ = if_running(fun() -> ets:update_element(?MODULE, Stream, {2, closing}) end, false),
    ok.

-spec take(ssl2_nif:stream()) -> {ok, map()} | {error, closed}.
take(Stream) ->
    case if_running(fun() -> ets:take(?MODULE, Stream) end, []) of
        [{_, _, Info}] -> {ok, Info};
        [] -> {error, closed}
    end.

row(Stream) ->
    if_running(fun() -> ets:lookup(?MODULE, Stream) end, []).

%% The table goes with the application, and sockets can outlive that.
if_running(Fun, Otherwise) ->
    try
        Fun()
    catch
        error:badarg:Stack ->
            ets:whereis(?MODULE) =:= undefined orelse erlang:raise(error, badarg, Stack),
            Otherwise
    end.
