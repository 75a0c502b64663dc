%% @private
%% The application environment, checked once.
-module(ssl2_settings).

-export([read/0]).

-type t() :: #{engine := embedded | string(),
               workers := pos_integer(),
               spin_microseconds := non_neg_integer() | default,
               attach_timeout := non_neg_integer()}.
-export_type([t/0]).

-define(MAX_WORKERS, 256).
-define(MAX_SPIN_MICROSECONDS, 100000).
-define(MAX_ATTACH_TIMEOUT, 86400000).

-spec read() -> {ok, t()} | {error, {options, {atom(), term()}}}.
read() ->
    Defaults = #{engine => embedded, workers => default_workers(), spin_microseconds => default,
                 attach_timeout => 5000},
    Settings = maps:map(fun(Name, Default) -> application:get_env(ssl2, Name, Default) end, Defaults),
    case [Setting || {Name, Value} = Setting <- maps:to_list(Settings), not is_valid(Name, Value)] of
        [] -> {ok, maps:update_with(engine, fun engine/1, Settings)};
        [Bad | _] -> {error, {options, Bad}}
    end.

%% The workers share the cores with the schedulers that feed them.
default_workers() ->
    Schedulers = erlang:system_info(schedulers_online),
    lists:min([Schedulers, max(2, Schedulers div 2), 16]).

is_valid(engine, embedded) -> true;
is_valid(engine, Path) when is_binary(Path) -> is_valid(engine, unicode:characters_to_list(Path));
is_valid(engine, Path) -> Path =/= [] andalso io_lib:printable_unicode_list(Path);
is_valid(workers, N) -> is_within(N, 1, ?MAX_WORKERS);
is_valid(spin_microseconds, N) -> N =:= default orelse is_within(N, 0, ?MAX_SPIN_MICROSECONDS);
is_valid(attach_timeout, N) -> is_within(N, 0, ?MAX_ATTACH_TIMEOUT).

is_within(N, Min, Max) -> is_integer(N) andalso N >= Min andalso N =< Max.

engine(embedded) -> embedded;
engine(Path) -> unicode:characters_to_list(Path).
