%% @private
%% The application's use of a core that it shares with Erlang distribution. The application's sockets are open only
%% while this process runs. It exits when ssl2_engine does, so that the supervisor stops the listeners too.
-module(ssl2_core_lease).
-behaviour(gen_server).

-export([start_link/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-spec start_link(ssl2_settings:t()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Settings) ->
    case join(Settings) of
        ok -> gen_server:start_link(?MODULE, Settings, []);
        {error, _} = Error -> Error
    end.

join(Settings) ->
    case ssl2_core:start() of
        ok -> compare(Settings, ssl2_core:settings());
        {error, _} = Error -> Error
    end.

%% Settings that were changed after distribution started, as by Elixir's runtime configuration, come too late.
compare(#{engine := Engine} = Settings, {ok, #{engine := Engine} = InUse}) ->
    _ = [logger:warning("ssl2's setting ~p stays ~p, as it was when distribution started", [Name, map_get(Name, InUse)])
         || Name <- [workers, spin_microseconds, attach_timeout, close_stall_seconds, exit_stall_seconds],
            map_get(Name, Settings) =/= map_get(Name, InUse)],
    ok;
compare(_, {ok, _}) ->
    {error, {options, {engine, {invalid, "distribution has started on another. Set it before the VM boots"}}}};
compare(_, {error, _} = Error) ->
    Error.

-spec init(ssl2_settings:t()) -> {ok, ssl2_settings:t()}.
init(Settings) ->
    process_flag(trap_exit, true),
    monitor(process, ssl2_engine),
    ssl2_channel:admit(all),
    {ok, Settings}.

-spec handle_call(term(), gen_server:from(), ssl2_settings:t()) -> {noreply, ssl2_settings:t()}.
handle_call(_, _From, Settings) ->
    {noreply, Settings}.

-spec handle_cast(term(), ssl2_settings:t()) -> {noreply, ssl2_settings:t()}.
handle_cast(_, Settings) ->
    {noreply, Settings}.

-spec handle_info(term(), ssl2_settings:t()) -> {noreply, ssl2_settings:t()} | {stop, term(), ssl2_settings:t()}.
handle_info({'DOWN', _, process, _, Reason}, Settings) -> {stop, {shutdown, {ssl2_engine, Reason}}, Settings};
handle_info(_, Settings) -> {noreply, Settings}.

-spec terminate(term(), ssl2_settings:t()) -> ok.
terminate({shutdown, {ssl2_engine, _}}, _) -> ok;
terminate(_Reason, Settings) -> ssl2_exit:close_application(Settings).
