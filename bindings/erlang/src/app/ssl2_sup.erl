%% @private
%% The root of the supervision tree, and the owner of the tables.
-module(ssl2_sup).
-behaviour(supervisor).

-export([start_link/1]).
-export([init/1]).

-spec start_link(ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(Settings) ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, Settings).

-spec init(ssl2_settings:t()) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(Settings) ->
    _ = ssl2_socket_table:create(),
    ok = ssl2_rotation:create(),
    ok = ssl2_tls_cache:create_tables(),
    Children = [
        ssl2_group:child_spec(ssl2_channel_sup, ssl2_channel),
        #{id => ssl2_engine, start => {ssl2_engine, start_link, [Settings]}},
        #{id => ssl2_exit, start => {ssl2_exit, start_link, [Settings]}, shutdown => infinity},
        ssl2_group:child_spec(ssl2_listener_sup, ssl2_listener)
    ],
    {ok, {#{strategy => one_for_all, intensity => 5, period => 10}, Children}}.
