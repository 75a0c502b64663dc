%% @private
%% This VM's share of the engine, as `ssl2:stats/0' returns it.
-module(ssl2_stats).

-export([from_engine/1]).

%% Counters start at 0 each time the VM attaches. Bytes are plaintext.
-type t() :: #{workers := non_neg_integer(),
               listeners := non_neg_integer(),
               connections := non_neg_integer(),
               tls_configurations := non_neg_integer(),
               ring_bytes := non_neg_integer(),
               connections_opened := non_neg_integer(),
               handshakes := non_neg_integer(),
               resumed_handshakes := non_neg_integer(),
               bytes_sent := non_neg_integer(),
               bytes_received := non_neg_integer(),
               handshake_failures := #{Cause :: binary() => pos_integer()}}.
-export_type([t/0]).

-spec from_engine(map()) -> t().
from_engine(#{counters := #{handshake_failures := Failures} = Counters, holdings := Holdings} = Share) ->
    Causes = maps:from_list([{Cause, Count} || #{cause := Cause, count := Count} <- Failures]),
    Usage = maps:merge(Holdings, Counters#{handshake_failures := Causes}),
    maps:merge(Usage, maps:with([workers, listeners], Share)).
