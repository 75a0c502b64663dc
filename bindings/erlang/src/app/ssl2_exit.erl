%% @private
%% Holds the application's stop, and the VM's halt, for as long as peers take what was sent to them.
%% Its process does nothing but stop, after the listeners and before the engine.
-module(ssl2_exit).
-behaviour(gen_server).

-export([start_link/1]).
-export([init/1, handle_call/3, handle_cast/2, terminate/2]).

-include("stream/ssl2_row.hrl").

%% Milliseconds without progress, by the stage that delivery has reached.
-type limits() :: #{unsent | unacknowledged => non_neg_integer()}.

%% What the kernel holds is lost only if the host or the container ends too, so it is worth less of a wait.
-define(UNACKNOWLEDGED_MS, 5000).
-define(POLL_MS, 5).
-define(HALT_PORT, ssl2_halt).

-spec start_link(ssl2_settings:t()) -> {ok, pid()} | ignore | {error, term()}.
start_link(#{exit_stall_seconds := Seconds}) ->
    Limits = #{unsent => 1000 * Seconds, unacknowledged => min(1000 * Seconds, ?UNACKNOWLEDGED_MS)},
    gen_server:start_link(?MODULE, Limits, []).

-spec init(limits()) -> {ok, limits()}.
init(#{unsent := Unsent, unacknowledged := Unacknowledged} = Limits) ->
    process_flag(trap_exit, true),
    remove_halt_port(),
    Command = lists:concat([ssl2_nif:halt_driver(), " ", Unsent, " ", Unacknowledged]),
    Port = open_port({spawn_driver, Command}, []),
    %% The driver takes any close but a kill for a halt.
    unlink(Port),
    register(?HALT_PORT, Port),
    {ok, Limits}.

-spec handle_call(term(), gen_server:from(), limits()) -> {noreply, limits()}.
handle_call(_, _From, Limits) ->
    {noreply, Limits}.

-spec handle_cast(term(), limits()) -> {noreply, limits()}.
handle_cast(_, Limits) ->
    {noreply, Limits}.

-spec terminate(term(), limits()) -> ok.
terminate(_Reason, Limits) ->
    await_delivery(Limits, [], erlang:monotonic_time(millisecond)),
    remove_halt_port().

remove_halt_port() ->
    case whereis(?HALT_PORT) of
        undefined ->
            ok;
        Port ->
            unregister(?HALT_PORT),
            exit(Port, kill),
            ok
    end.

%% A worker that starts meanwhile brings a new channel, so they are listed each time.
await_delivery(#{unsent := Longest} = Limits, Before, Since) ->
    Channels = ssl2_channel:exit(ssl2_group:members(ssl2_channel_sup), ssl2_deadline:new(Longest + ?UNACKNOWLEDGED_MS)),
    Carriers = [ssl2_delivery:get(Gauge) || #carrier{delivery = Gauge} <- ssl2_socket_table:carriers()],
    Left = lists:sort([Delivery || {Stage, _} = Delivery <- Channels ++ Carriers, Stage =/= delivered]),
    Now = erlang:monotonic_time(millisecond),
    Progressed = if Left =:= Before -> Since; true -> Now end,
    case lists:any(fun({Stage, _}) -> Now - Progressed < map_get(Stage, Limits) end, Left) of
        true ->
            timer:sleep(?POLL_MS),
            await_delivery(Limits, Left, Progressed);
        false ->
            _ = [logger:warning("ssl2 has given up on peers that take no more of what was sent to them")
                 || lists:keymember(unsent, 1, Left)],
            ok
    end.
