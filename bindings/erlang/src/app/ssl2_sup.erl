%% @private
%% The supervision trees. The core is the tables, the channels and the engine. The application runs the `whole' tree,
%% unless Erlang distribution shares the `core': then it is a `tenant', with only its listeners.
-module(ssl2_sup).
-behaviour(supervisor).

-export([start_link/0, start_link/2]).
-export([init/1]).

-type tree() :: whole | core | lease.

%% A tree with no children, for a build without the engine.
-spec start_link() -> supervisor:startlink_ret().
start_link() -> supervisor:start_link({local, ?MODULE}, ?MODULE, empty).

-spec start_link(tree(), ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(core, Settings) -> supervisor:start_link({local, ssl2_core_sup}, ?MODULE, {core, Settings});
start_link(Tree, Settings) -> supervisor:start_link({local, ?MODULE}, ?MODULE, {Tree, Settings}).

-spec init(empty | {tree(), ssl2_settings:t()}) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(empty) ->
    {ok, {#{}, []}};
init({Tree, Settings}) ->
    {ok, {#{strategy => one_for_all, intensity => 5, period => 10}, children(Tree, Settings)}}.

children(whole, Settings) ->
    ssl2_channel:admit(all),
    core(Settings) ++ [listeners()];
children(core, Settings) ->
    ssl2_channel:admit(distribution),
    core(Settings);
children(lease, Settings) ->
    [#{id => ssl2_core_lease, start => {ssl2_core_lease, start_link, [Settings]}, shutdown => infinity}, listeners()].

core(Settings) ->
    _ = ssl2_socket_table:create(),
    ok = ssl2_round_robin:create(),
    ok = ssl2_tls_cache:create_tables(),
    [#{id => ssl2_reporter, start => {ssl2_reporter, start_link, []}},
     #{id => ssl2_certificate_log, start => {ssl2_certificate_log, start_link, []}},
     ssl2_group:child_spec(ssl2_channel_sup, ssl2_channel),
     #{id => ssl2_engine, start => {ssl2_engine, start_link, [Settings]}},
     #{id => ssl2_exit, start => {ssl2_exit, start_link, [Settings]}, shutdown => infinity}].

listeners() ->
    ssl2_group:child_spec(ssl2_listener_sup, ssl2_listener).
