%% @private
%% The supervisor of all channels, or of all listeners. They are temporary: their sockets cannot be brought back.
-module(ssl2_group).
-behaviour(supervisor).

-export([child_spec/2, start/2, members/1, stop_members/1]).
-export([init/1]).

-type name() :: ssl2_channel_sup | ssl2_listener_sup.

%% Members are started by Module:start_link.
-spec child_spec(name(), module()) -> supervisor:child_spec().
child_spec(Name, Module) ->
    #{id => Name, start => {supervisor, start_link, [{local, Name}, ?MODULE, Module]}, type => supervisor}.

-spec start(name(), [term()]) -> supervisor:startchild_ret().
start(Name, Args) ->
    supervisor:start_child(Name, Args).

-spec members(name()) -> [pid()].
members(Name) ->
    try
        [Pid || {_, Pid, _, _} <- supervisor:which_children(Name), is_pid(Pid)]
    catch
        exit:_ -> []
    end.

-spec stop_members(name()) -> ok.
stop_members(Name) ->
    lists:foreach(fun(Pid) -> supervisor:terminate_child(Name, Pid) end, members(Name)).

-spec init(module()) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init(Module) ->
    Child = #{id => Module, start => {Module, start_link, []}, restart => temporary, shutdown => 5000},
    {ok, {#{strategy => simple_one_for_one}, [Child]}}.
