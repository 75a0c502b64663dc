%% @private
%% Which TLS configurations a channel's worker has compiled, and under which ids.
-module(ssl2_config_cache).

-export([new/0, use/2, forget/2, expire/1, is_empty/1]).

%% A tree, because comparing a binary with itself is free and hashing a trust store is not.
-record(cache, {
    entries = gb_trees:empty() :: gb_trees:tree(binary(), {id(), LastUse :: integer()}),
    clock = 1 :: pos_integer(),
    expired_at = 0 :: non_neg_integer()
}).

-type id() :: pos_integer().
-opaque t() :: #cache{}.
-export_type([t/0, id/0]).

-define(CAPACITY, 1024).

-spec new() -> t().
new() ->
    #cache{}.

%% Gives the fields for the request, and the ids that the worker should drop first.
-spec use(binary(), t()) -> {#{config_id := id(), config => binary()}, [id()], t()}.
use(Config, #cache{entries = Entries, clock = Now} = Cache) ->
    case gb_trees:lookup(Config, Entries) of
        {value, {Id, _}} ->
            Used = gb_trees:update(Config, {Id, Now}, Entries),
            {#{config_id => Id}, [], Cache#cache{entries = Used, clock = Now + 1}};
        none ->
            {Dropped, #cache{entries = Kept}} = make_room(Cache),
            Added = gb_trees:insert(Config, {Now, Now}, Kept),
            {#{config_id => Now, config => Config}, Dropped, Cache#cache{entries = Added, clock = Now + 1}}
    end.

-spec forget(id(), t()) -> {[id()], t()}.
forget(Id, Cache) ->
    drop(fun({Each, _}) -> Each =:= Id end, Cache).

%% Drops what has not been used since the last call.
-spec expire(t()) -> {[id()], t()}.
expire(#cache{clock = Now, expired_at = Then} = Cache) ->
    drop(fun({_, LastUse}) -> LastUse < Then end, Cache#cache{expired_at = Now}).

-spec is_empty(t()) -> boolean().
is_empty(#cache{entries = Entries}) ->
    gb_trees:is_empty(Entries).

make_room(#cache{entries = Entries} = Cache) ->
    case gb_trees:size(Entries) < ?CAPACITY of
        true ->
            {[], Cache};
        false ->
            Cutoff = lists:nth(?CAPACITY div 4, lists:sort([LastUse || {_, LastUse} <- gb_trees:values(Entries)])),
            drop(fun({_, LastUse}) -> LastUse =< Cutoff end, Cache)
    end.

drop(Test, #cache{entries = Entries} = Cache) ->
    {Dropped, Kept} = lists:partition(fun({_, Entry}) -> Test(Entry) end, gb_trees:to_list(Entries)),
    {[Id || {_, {Id, _}} <- Dropped], Cache#cache{entries = gb_trees:from_orddict(Kept)}}.
