%% @private
%% The application environment, checked once.
-module(ssl2_settings).

-export([read/0, close_stall_seconds/0]).

-type t() :: #{engine := embedded | string(),
               workers := pos_integer() | default,
               spin_microseconds := non_neg_integer() | default,
               attach_timeout := non_neg_integer(),
               close_stall_seconds := pos_integer(),
               exit_stall_seconds := non_neg_integer()}.
-export_type([t/0]).

-define(MAX_WORKERS, 256).
-define(MAX_SPIN_MICROSECONDS, 100000).
-define(MAX_ATTACH_TIMEOUT, 86400000).
%% About as long as TCP retransmits.
-define(MAX_STALL_SECONDS, 900).

-spec read() -> {ok, t()} | {error, {options, {atom(), term()}}}.
read() ->
    Defaults = #{engine => embedded, workers => default, spin_microseconds => default,
                 attach_timeout => 5000, close_stall_seconds => ?MAX_STALL_SECONDS, exit_stall_seconds => 30},
    Settings = maps:map(fun(Name, Default) -> application:get_env(ssl2, Name, Default) end, Defaults),
    case [Setting || {Name, Value} = Setting <- maps:to_list(Settings), not is_valid(Name, Value)] of
        [] -> {ok, maps:update_with(engine, fun engine/1, Settings)};
        [Bad | _] -> {error, {options, Bad}}
    end.

-spec close_stall_seconds() -> pos_integer().
close_stall_seconds() ->
    Seconds = application:get_env(ssl2, close_stall_seconds, ?MAX_STALL_SECONDS),
    case is_valid(close_stall_seconds, Seconds) of
        true -> Seconds;
        false -> ?MAX_STALL_SECONDS
    end.

is_valid(engine, embedded) -> true;
is_valid(engine, Path) when is_binary(Path) -> is_valid(engine, unicode:characters_to_list(Path));
is_valid(engine, Path) -> Path =/= [] andalso io_lib:printable_unicode_list(Path);
is_valid(workers, N) -> N =:= default orelse is_within(N, 1, ?MAX_WORKERS);
is_valid(spin_microseconds, N) -> N =:= default orelse is_within(N, 0, ?MAX_SPIN_MICROSECONDS);
is_valid(close_stall_seconds, N) -> is_within(N, 1, ?MAX_STALL_SECONDS);
is_valid(exit_stall_seconds, N) -> is_within(N, 0, ?MAX_STALL_SECONDS);
is_valid(attach_timeout, N) -> is_within(N, 0, ?MAX_ATTACH_TIMEOUT).

is_within(N, Min, Max) -> is_integer(N) andalso N >= Min andalso N =< Max.

engine(embedded) -> embedded;
engine(Path) -> unicode:characters_to_list(Path).
