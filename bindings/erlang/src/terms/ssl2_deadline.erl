%% @private
%% One timeout shared by the steps of a call.
-module(ssl2_deadline).

-export([new/1, control/0, left/1]).

-opaque t() :: integer() | infinity.
-export_type([t/0]).

%% The longest wait that `receive' accepts.
-define(MAX_WAIT, 16#ffffffff).
-define(CONTROL_TIMEOUT, 10000).

-spec new(timeout()) -> t().
new(infinity) -> infinity;
new(Timeout) when is_integer(Timeout), Timeout >= 0 -> erlang:monotonic_time(microsecond) + Timeout * 1000.

%% The deadline for calls that have no timeout argument, and that a working engine answers at once.
-spec control() -> t().
control() -> new(?CONTROL_TIMEOUT).

%% The milliseconds that are left, rounded up so that no call gives up early.
-spec left(t()) -> timeout().
left(infinity) -> infinity;
left(Deadline) -> min(?MAX_WAIT, max(0, (Deadline - erlang:monotonic_time(microsecond) + 999) div 1000)).
