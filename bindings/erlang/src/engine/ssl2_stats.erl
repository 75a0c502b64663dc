%% @private
%% This VM's share of the engine, as `ssl2:stats/0' returns it.
-module(ssl2_stats).

-export([from_engine/1, create_table/0, count_on_otp/1, is_first_report/1]).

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
               handshake_failures := #{Cause :: binary() => pos_integer()},
               %% The connections that `replace_ssl' has left to OTP's ssl since the application started.
               on_otp := #{Cause :: atom() => pos_integer()}}.
-export_type([t/0]).

-spec from_engine(map()) -> t().
from_engine(#{counters := #{handshake_failures := Failures} = Counters, holdings := Holdings} = Share) ->
    Causes = maps:from_list([{Cause, Count} || #{cause := Cause, count := Count} <- Failures]),
    Totals = maps:without([versions, groups, handshakes_by_time, handshake_microseconds], Counters),
    Usage = maps:merge(Holdings, Totals#{handshake_failures := Causes, on_otp => on_otp()}),
    maps:merge(Usage, maps:with([workers, listeners], Share)).

%% Creates the counters of `replace_ssl'. The calling process owns the table.
-spec create_table() -> ok.
create_table() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {write_concurrency, true}]),
    ok.

-spec count_on_otp(atom()) -> ok.
count_on_otp(Cause) ->
    _ = with_table(fun() -> ets:update_counter(?MODULE, {on_otp, Cause}, 1, {none, 0}) end, 0),
    ok.

%% Returns true only the first time for each cause, so that each is logged once.
-spec is_first_report(atom()) -> boolean().
is_first_report(Cause) ->
    with_table(fun() -> ets:insert_new(?MODULE, {{reported, Cause}}) end, false).

on_otp() ->
    maps:from_list([{Cause, Count} || {{on_otp, Cause}, Count} <- with_table(fun() -> ets:tab2list(?MODULE) end, [])]).

with_table(Fun, Otherwise) ->
    try
        Fun()
    catch
        error:badarg -> Otherwise
    end.
