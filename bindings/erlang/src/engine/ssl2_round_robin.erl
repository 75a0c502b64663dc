%% @private
%% The channels that take new work, handed out in turn from a table that any process reads.
-module(ssl2_round_robin).

-export([create/0, set/1, all/0, next/0]).

-spec create() -> ok.
create() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {read_concurrency, true}]),
    set([]).

-spec set([pid()]) -> ok.
set(Channels) ->
    true = ets:insert(?MODULE, {channels, list_to_tuple(Channels), atomics:new(1, [{signed, false}])}),
    ok.

-spec all() -> [pid()].
all() ->
    try
        tuple_to_list(ets:lookup_element(?MODULE, channels, 2))
    catch
        error:badarg -> []
    end.

-spec next() -> {ok, pid()} | none.
next() ->
    try ets:lookup(?MODULE, channels) of
        [{_, Channels, Turn}] when Channels =/= {} ->
            {ok, element(atomics:add_get(Turn, 1, 1) rem tuple_size(Channels) + 1, Channels)};
        _ ->
            none
    catch
        error:badarg -> none
    end.
