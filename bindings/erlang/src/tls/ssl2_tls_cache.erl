%% @private
%% Bounded tables that every process reads and writes for itself: a client's sessions, recently read files, and the
%% notes that `replace_ssl' keeps on peers, listeners and options.
-module(ssl2_tls_cache).

-export([create_tables/0, put_session/2, get_session/1, take_session/1, file/3, put_note/2, get_note/1]).

-define(SESSIONS, ssl2_tls_sessions).
-define(FILES, ssl2_tls_recent_files).
-define(NOTES, ssl2_tls_notes).
-define(SIZES, ssl2_tls_cache_bytes).
%% These limits apply to each table by itself.
-define(MAX_ENTRIES, 2048).
-define(MAX_BYTES, 32 * 1024 * 1024).

-spec create_tables() -> ok.
create_tables() ->
    Tables = [?SESSIONS, ?FILES, ?NOTES],
    _ = [ets:new(Name, [named_table, public, {read_concurrency, true}]) || Name <- [?SIZES | Tables]],
    true = ets:insert(?SIZES, [{Name, 0} || Name <- Tables]),
    ok.

-spec put_session(term(), binary()) -> ok.
put_session(Key, Session) ->
    insert(?SESSIONS, {Key, ssl2_secret:hide(Session), byte_size(Session)}).

-spec get_session(term()) -> [binary()].
get_session(Key) ->
    [ssl2_secret:reveal(Session) || {_, Session, _} <- find(fun ets:lookup/2, ?SESSIONS, Key)].

-spec take_session(term()) -> [binary()].
take_session(Key) ->
    [ssl2_secret:reveal(Session) || {_, Session, _} <- find(fun take/2, ?SESSIONS, Key)].

%% Returns the cached result of Load for this key, and calls Load if that is more than MaxAge milliseconds old.
-spec file(term(), pos_integer(), fun(() -> Content)) -> Content when
    Content :: {term(), ssl2_secret:t([binary()])}.
file(Key, MaxAge, Load) ->
    Now = erlang:monotonic_time(millisecond),
    case find(fun ets:lookup/2, ?FILES, Key) of
        [{_, {Loaded, Content}, _}] when Now - Loaded < MaxAge ->
            Content;
        _ ->
            {_, Parts} = Content = Load(),
            insert(?FILES, {Key, {Now, Content}, iolist_size(ssl2_secret:reveal(Parts))}),
            Content
    end.

-spec put_note(term(), term()) -> ok.
put_note(Key, Note) ->
    insert(?NOTES, {Key, Note, 0}).

-spec get_note(term()) -> [term()].
get_note(Key) ->
    [Note || {_, Note, _} <- find(fun ets:lookup/2, ?NOTES, Key)].

%% The tables are missing while the application is not running.
find(Find, Table, Key) ->
    try
        Find(Table, Key)
    catch
        error:badarg -> []
    end.

%% Only the process that takes an entry or adds one counts its bytes, so the sum is right whatever the races.
insert(Table, {Key, _, Bytes} = Entry) ->
    try
        _ = take(Table, Key),
        _ = ets:insert_new(Table, Entry) andalso ets:update_counter(?SIZES, Table, Bytes),
        make_room(Table, Key)
    catch
        error:badarg -> ok
    end.

take(Table, Key) ->
    Entries = ets:take(Table, Key),
    _ = [ets:update_counter(?SIZES, Table, -Bytes) || {_, _, Bytes} <- Entries],
    Entries.

make_room(Table, Key) ->
    IsFull = ets:info(Table, size) > ?MAX_ENTRIES orelse ets:lookup_element(?SIZES, Table, 2) > ?MAX_BYTES,
    case IsFull andalso take(Table, victim(Table, Key)) of
        [_] -> make_room(Table, Key);
        _ -> ok
    end.

%% Evicts the entry after Key in hash order, which is as good as a random choice. Another process may have removed Key
%% by now.
victim(Table, Key) ->
    try ets:next(Table, Key) of
        '$end_of_table' -> ets:first(Table);
        Next -> Next
    catch
        error:badarg -> ets:first(Table)
    end.
