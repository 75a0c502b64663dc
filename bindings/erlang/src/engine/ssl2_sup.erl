%% @private
%% The supervision tree. Channels and listeners are temporary: their sockets cannot be brought back.
-module(ssl2_sup).
-behaviour(supervisor).

-export([start_link/1, start_channel/2, start_listener/1, channels/0, listeners/0, stop_channels/0]).
-export([init/1]).

-spec start_link(ssl2_settings:t()) -> supervisor:startlink_ret().
start_link(Settings) ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, {root, Settings}).

-spec start_channel(pid(), term()) -> supervisor:startchild_ret().
start_channel(Parent, Fd) ->
    supervisor:start_child(ssl2_channel_sup, [Parent, Fd]).

-spec start_listener(term()) -> supervisor:startchild_ret().
start_listener(Args) ->
    supervisor:start_child(ssl2_listener_sup, [Args]).

%% Every channel, whether it takes new work or drains.
-spec channels() -> [pid()].
channels() ->
    members(ssl2_channel_sup).

-spec listeners() -> [pid()].
listeners() ->
    members(ssl2_listener_sup).

members(Group) ->
    try
        [Pid || {_, Pid, _, _} <- supervisor:which_children(Group), is_pid(Pid)]
    catch
        exit:_ -> []
    end.

-spec stop_channels() -> ok.
stop_channels() ->
    lists:foreach(fun(Channel) -> supervisor:terminate_child(ssl2_channel_sup, Channel) end, channels()).

-spec init({root, ssl2_settings:t()} | {group, module()}) ->
    {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init({root, Settings}) ->
    _ = ssl2_socket_table:create(),
    ok = ssl2_rotation:create(),
    ok = ssl2_tls_cache:create_tables(),
    Engine = #{id => ssl2_engine, start => {ssl2_engine, start_link, [Settings]}},
    Children = [group(ssl2_channel_sup, ssl2_channel), Engine, group(ssl2_listener_sup, ssl2_listener)],
    {ok, {#{strategy => one_for_all, intensity => 5, period => 10}, Children}};
init({group, Module}) ->
    Child = #{id => Module, start => {Module, start_link, []}, restart => temporary, shutdown => 5000},
    {ok, {#{strategy => simple_one_for_one}, [Child]}}.

group(Name, Module) ->
    #{id => Name, start => {supervisor, start_link, [{local, Name}, ?MODULE, {group, Module}]}, type => supervisor}.
