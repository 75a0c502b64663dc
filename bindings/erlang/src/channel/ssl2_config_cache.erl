%% @private
%% Which TLS configurations and trust stores a channel's worker has compiled, and under which ids.
%% A listener's configuration is not here, but its trust store is.
-module(ssl2_config_cache).

-export([new/0, use_roots/2, use_config/2, trim/1, forget/2, expire/1, is_empty/1]).

%% The entries are in a tree and not a map, because comparing a binary with itself is free and hashing a trust store is
%% not.
-record(cache, {
    entries = gb_trees:empty() :: gb_trees:tree(key(), {id(), LastUse :: integer(), Bytes :: non_neg_integer()}),
    bytes = 0 :: non_neg_integer(),
    clock = 1 :: pos_integer(),
    expired_at = 0 :: non_neg_integer()
}).

-type key() :: {roots, ssl2_tls_config:roots()} | {RootsId :: non_neg_integer(), binary()}.
-type id() :: pos_integer().
-opaque t() :: #cache{}.
-export_type([t/0, id/0]).

-define(MAX_ENTRIES, 1024).
-define(MAX_BYTES, 32 * 1024 * 1024).

-spec new() -> t().
new() ->
    #cache{}.

%% use_roots/2 and use_config/2 return the fields for a request. Call trim/1 once that is sent.
-spec use_roots(ssl2_tls_config:roots(), t()) -> {#{roots_id => id(), roots => binary()}, t()}.
use_roots(none, Cache) ->
    {#{}, Cache};
use_roots(Roots, Cache) ->
    case use({roots, Roots}, ssl2_tls_config:roots_size(Roots), Cache) of
        {known, Id, Next} -> {#{roots_id => Id}, Next};
        {new, Id, Next} -> {#{roots_id => Id, roots => ssl2_tls_config:encode_roots(Roots)}, Next}
    end.

-spec use_config(ssl2_tls_config:t(), t()) -> {#{config_id := id(), _ => _}, t()}.
use_config({Roots, Config}, Cache) ->
    {Fields, WithRoots} = use_roots(Roots, Cache),
    case use({maps:get(roots_id, Fields, 0), Config}, byte_size(Config), WithRoots) of
        {known, Id, Next} -> {Fields#{config_id => Id}, Next};
        {new, Id, Next} -> {Fields#{config_id => Id, config => Config}, Next}
    end.

%% trim/1, forget/2 and expire/1 return the ids that the worker should drop. trim/1 makes room by dropping the least
%% recently used quarter.
-spec trim(t()) -> {[id()], t()}.
trim(#cache{entries = Entries, bytes = Bytes} = Cache) ->
    case gb_trees:size(Entries) of
        Count when Count > ?MAX_ENTRIES; Bytes > ?MAX_BYTES ->
            Cutoff = lists:nth((Count + 3) div 4, lists:sort([LastUse || {_, LastUse, _} <- gb_trees:values(Entries)])),
            {Dropped, Smaller} = drop(fun({_, LastUse, _}) -> LastUse =< Cutoff end, Cache),
            {More, Trimmed} = trim(Smaller),
            {Dropped ++ More, Trimmed};
        _ ->
            {[], Cache}
    end.

-spec forget([id()], t()) -> {[id()], t()}.
forget(Ids, Cache) ->
    drop(fun({Id, _, _}) -> lists:member(Id, Ids) end, Cache).

%% Drops what has not been used since the last call.
-spec expire(t()) -> {[id()], t()}.
expire(#cache{clock = Now, expired_at = Then} = Cache) ->
    drop(fun({_, LastUse, _}) -> LastUse < Then end, Cache#cache{expired_at = Now}).

-spec is_empty(t()) -> boolean().
is_empty(#cache{entries = Entries}) ->
    gb_trees:is_empty(Entries).

%% Ids are unique in the VM, because listeners' configurations have ids on the same worker. A hit keeps the stored key,
%% since storing the caller's equal one would keep a second copy alive.
use(Key, Size, #cache{entries = Entries, bytes = Bytes, clock = Now} = Cache) ->
    case gb_trees:next(gb_trees:iterator_from(Key, Entries)) of
        {Stored, {Id, _, _}, _} when Stored =:= Key ->
            {known, Id, Cache#cache{entries = gb_trees:update(Stored, {Id, Now, Size}, Entries), clock = Now + 1}};
        _ ->
            Id = erlang:unique_integer([positive]),
            Added = gb_trees:insert(Key, {Id, Now, Size}, Entries),
            {new, Id, Cache#cache{entries = Added, bytes = Bytes + Size, clock = Now + 1}}
    end.

drop(Test, #cache{entries = Entries} = Cache) ->
    {Dropped, Remaining} = lists:partition(fun({_, Entry}) -> Test(Entry) end, gb_trees:to_list(Entries)),
    Bytes = lists:sum([Size || {_, {_, _, Size}} <- Remaining]),
    {[Id || {_, {Id, _, _}} <- Dropped], Cache#cache{entries = gb_trees:from_orddict(Remaining), bytes = Bytes}}.
