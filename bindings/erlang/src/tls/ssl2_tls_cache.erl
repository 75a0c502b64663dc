%% @private
%% Two bounded tables that every process reads and writes for itself: a client's sessions, and recently read files.
-module(ssl2_tls_cache).

-export([create_tables/0, put_session/2, get_session/1, take_session/1, file/3]).

-define(SESSIONS, ssl2_tls_sessions).
-define(FILES, ssl2_tls_files).
-define(MAX_ENTRIES, 2048).

-spec create_tables() -> ok.
create_tables() ->
    lists:foreach(fun(Name) -> ets:new(Name, [named_table, public, {read_concurrency, true}]) end, [?SESSIONS, ?FILES]).

-spec put_session(term(), binary()) -> ok.
put_session(Key, Session) ->
    insert(?SESSIONS, {Key, ssl2_secret:hide(Session)}).

-spec get_session(term()) -> [binary()].
get_session(Key) ->
    [ssl2_secret:reveal(Session) || {_, Session} <- find(fun ets:lookup/2, ?SESSIONS, Key)].

-spec take_session(term()) -> [binary()].
take_session(Key) ->
    [ssl2_secret:reveal(Session) || {_, Session} <- find(fun ets:take/2, ?SESSIONS, Key)].

%% What Load gave for this key, unless that was more than MaxAge milliseconds ago.
-spec file(term(), pos_integer(), fun(() -> Content)) -> Content.
file(Key, MaxAge, Load) ->
    Now = erlang:monotonic_time(millisecond),
    case find(fun ets:lookup/2, ?FILES, Key) of
        [{_, {Loaded, Content}}] when Now - Loaded < MaxAge ->
            Content;
        _ ->
            Content = Load(),
            insert(?FILES, {Key, {Now, Content}}),
            Content
    end.

%% The tables are missing while the application is not running.
find(Find, Table, Key) ->
    try
        Find(Table, Key)
    catch
        error:badarg -> []
    end.

insert(Table, {Key, _} = Entry) ->
    try
        ets:insert(Table, Entry),
        ets:info(Table, size) > ?MAX_ENTRIES andalso ets:delete(Table, victim(Table, Key)),
        ok
    catch
        error:badarg -> ok
    end.

%% The neighbour in hash order is as good as a random choice. Another process may have taken Key by now.
victim(Table, Key) ->
    try ets:next(Table, Key) of
        '$end_of_table' -> ets:first(Table);
        Next -> Next
    catch
        error:badarg -> ets:first(Table)
    end.
