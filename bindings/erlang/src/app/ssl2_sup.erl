%% @private
%% The application's supervisor. It runs the `whole' tree, which is the core and the listeners, unless Erlang
%% distribution shares the core. Then it runs only the listeners and a `lease' on that core.
-module(ssl2_sup).
-behaviour(supervisor).

-export([start_link/0, start_link/2]).
-export([init/1]).

-type tree() :: whole | lease.

%% A tree with no children, for a build without the engine.
-spec start_link() -> supervisor:startlink_ret().
start_link() -> supervisor:start_link({local, ?MODULE}, ?MODULE, empty).

-spec start_link(tree(), ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(Tree, Settings) -> supervisor:start_link({local, ?MODULE}, ?MODULE, {Tree, Settings}).

-spec init(empty | {tree(), ssl2_settings:t()}) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(empty) ->
    {ok, {#{}, []}};
init({Tree, Settings}) ->
    {ok, {ssl2_core_sup:flags(), children(Tree, Settings)}}.

children(whole, Settings) ->
    ssl2_channel:admit(all),
    ssl2_core_sup:children(Settings) ++ [listeners()];
children(lease, Settings) ->
    [#{id => ssl2_core_lease, start => {ssl2_core_lease, start_link, [Settings]}, shutdown => infinity}, listeners()].

listeners() ->
    ssl2_group:child_spec(ssl2_listener_sup, ssl2_acceptor).
