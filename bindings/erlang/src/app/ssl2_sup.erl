%% @private
%% The root of the supervision tree, and the owner of the tables.
-module(ssl2_sup).
-behaviour(supervisor).

-export([start_link/1, channels/0]).
-export([init/1]).

-spec start_link(ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(Settings) ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, Settings).

%% Every channel, whether it takes new work or drains.
-spec channels() -> [pid()].
channels() ->
    ssl2_group:members(ssl2_channel_sup).

-spec init(ssl2_settings:t()) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(Settings) ->
    _ = ssl2_socket_table:create(),
    ok = ssl2_rotation:create(),
    ok = ssl2_tls_cache:create_tables(),
    Children = [
        ssl2_group:child_spec(ssl2_channel_sup, ssl2_channel),
        #{id => ssl2_engine, start => {ssl2_engine, start_link, [Settings]}},
        ssl2_group:child_spec(ssl2_listener_sup, ssl2_listener)
    ],
    {ok, {#{strategy => one_for_all, intensity => 5, period => 10}, Children}}.
