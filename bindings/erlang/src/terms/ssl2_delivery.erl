%% @private
%% How far a closed connection has got with delivering its last bytes. A gauge holds that in shared memory, so other
%% processes can read it while the process that writes it is blocked.
-module(ssl2_delivery).

-export([new/0, set/2, get/1]).

%% `unacknowledged' means that the kernel has every remaining byte. Progress changes whenever bytes have moved.
-type t() :: {unsent | unacknowledged | delivered, Progress :: non_neg_integer()}.
-opaque gauge() :: atomics:atomics_ref().
-export_type([t/0, gauge/0]).

-define(STAGES, {unsent, unacknowledged, delivered}).

%% A new gauge reads `unsent'.
-spec new() -> gauge().
new() ->
    atomics:new(1, []).

-spec set(gauge(), t()) -> ok.
set(Gauge, {Stage, Progress}) ->
    Index = map_get(Stage, #{unsent => 0, unacknowledged => 1, delivered => 2}),
    atomics:put(Gauge, 1, Progress * tuple_size(?STAGES) + Index).

-spec get(gauge()) -> t().
get(Gauge) ->
    Number = atomics:get(Gauge, 1),
    {element(1 + Number rem tuple_size(?STAGES), ?STAGES), Number div tuple_size(?STAGES)}.
