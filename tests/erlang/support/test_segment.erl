%% One side of a shared segment, for tests that play a faulty client or engine. The NIF is in tests/forgery.
%% Descriptors are numbers, a Geometry is {Slots, BudgetBytes}, and a Handle may also be a slot's number.
%%
%%   create(Geometry, sealed | unsealed | read_only), socket_pair(), close(Fd)
%%   map(client | engine, Geometry, Memfd, Doorbell)      keeps copies of the descriptors
%%   write(Mapping, Handle, Bytes)                        as a correct producer does; returns how many it took
%%   forge(Mapping, Handle, Field, Value)                 in the ring that this side reads for `consumed', else its own
%%   notify(Mapping, Handle)                              makes the other side look at the slot
%%   scribble(Mapping, Slots, Seed, Count)                random writes to the first slots, while the other side works
-module(test_segment).

-export([create/2, socket_pair/0, close/1, map/4, write/3, forge/3, forge/4, notify/2, scribble/4, impossible/0]).

-on_load(load/0).

load() -> erlang:load_nif(test_os:build("tests/test_segment"), 0).

create(_, _) -> erlang:nif_error(not_loaded).
socket_pair() -> erlang:nif_error(not_loaded).
close(_) -> erlang:nif_error(not_loaded).
map(_, _, _, _) -> erlang:nif_error(not_loaded).
write(_, _, _) -> erlang:nif_error(not_loaded).
forge(_, _, _, _) -> erlang:nif_error(not_loaded).
notify(_, _) -> erlang:nif_error(not_loaded).
scribble(_, _, _, _) -> erlang:nif_error(not_loaded).

%% Forges some fields, and makes the other side look at them.
forge(Mapping, Handle, Forgeries) ->
    [forge(Mapping, Handle, Field, Value) || {Field, Value} <- Forgeries],
    lists:keymember(pushed, 1, Forgeries) orelse notify(Mapping, Handle).

%% States that no correct process reaches, as fields to forge in a ring that has carried four bytes.
impossible() ->
    [[{written, 3}], [{written, 4 + 4097}], [{written, 1 bsl 64 - 1}],
     [{block, 4 bsl 32}, {written, 5}], [{block, 1 bsl 32 - 1}, {written, 5}],
     [{block, (3 bsl 32) + (1 bsl 14)}, {written, 5}],
     [{consumed, 1 bsl 20}], [{consumed, 1 bsl 64 - 1}], [{pushed, 1 bsl 31}]].
