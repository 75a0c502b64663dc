%% @private
%% Keeps keys and passwords out of crash reports.
-module(ssl2_crash_report).

-export([hide_status/1, without_data/2]).

-type status() :: #{state => term(), message => term(), reason => term(), log => list()}.
-export_type([status/0]).

%% For the format_status/1 of a server whose state or messages hold TLS configurations.
-spec hide_status(status()) -> status().
hide_status(Status) ->
    maps:merge(Status, maps:with(maps:keys(Status), #{state => hidden, message => hidden, log => []})).

%% What kind of error happened and where, without the terms that were involved.
-spec without_data(term(), [tuple()]) -> {term(), [{module(), atom(), term()}]}.
without_data(Reason, Stack) ->
    {kind(Reason), [{Module, Function, Location} || {Module, Function, _, Location} <- Stack]}.

kind({violation, _Text} = Reason) -> Reason;
kind(Reason) when is_tuple(Reason), is_atom(element(1, Reason)) -> element(1, Reason);
kind(Reason) when is_atom(Reason) -> Reason;
kind(_) -> error.
