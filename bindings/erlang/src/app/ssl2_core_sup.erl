%% @private
%% The core: the tables, the channels and the engine. It has this supervisor to itself when Erlang distribution uses it.
%% Otherwise its children run under ssl2_sup.
-module(ssl2_core_sup).
-behaviour(supervisor).

-export([start_link/1, flags/0, children/1]).
-export([init/1]).

-spec start_link(ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(Settings) ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, Settings).

-spec init(ssl2_settings:t()) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(Settings) ->
    ssl2_channel:admit(distribution),
    {ok, {flags(), children(Settings)}}.

-spec flags() -> supervisor:sup_flags().
flags() ->
    #{strategy => one_for_all, intensity => 5, period => 10}.

%% Also creates the tables, so that the calling supervisor owns them and they outlast a restart of its children.
-spec children(ssl2_settings:t()) -> [supervisor:child_spec()].
children(Settings) ->
    _ = ssl2_socket_table:create(),
    ok = ssl2_round_robin:create(),
    ok = ssl2_tls_cache:create_tables(),
    [#{id => ssl2_reporter, start => {ssl2_reporter, start_link, []}},
     #{id => ssl2_certificate_log, start => {ssl2_certificate_log, start_link, []}},
     ssl2_group:child_spec(ssl2_channel_sup, ssl2_dispatcher),
     #{id => ssl2_engine, start => {ssl2_engine, start_link, [Settings]}},
     #{id => ssl2_exit, start => {ssl2_exit, start_link, [Settings]}, shutdown => infinity}].
