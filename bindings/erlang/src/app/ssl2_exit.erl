%% @private
%% Holds the application's stop, and the VM's halt, for as long as peers take what was sent to them.
%% Its process works only in terminate/2, which the supervisor runs after the listeners have stopped and before the
%% engine does.
-module(ssl2_exit).
-behaviour(gen_server).

-export([start_link/1, close_application/1, finish_links/0]).
-export([init/1, handle_call/3, handle_cast/2, terminate/2]).

-include("stream/ssl2_row.hrl").

%% Milliseconds without progress, by the stage that delivery has reached.
-type limits() :: #{unsent | unacknowledged | with_transport => non_neg_integer()}.

%% What the kernel holds is lost only if the host or the container ends too, so it is worth less of a wait.
-define(UNACKNOWLEDGED_MS, 5000).
-define(POLL_MS, 5).
-define(HALT_PORT, ssl2_halt).

-spec start_link(ssl2_settings:t()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Settings) ->
    gen_server:start_link(?MODULE, limits(Settings), []).

%% Closes the application's sockets while distribution keeps the core. The channels go on delivering, so only carriers
%% are waited for.
-spec close_application(ssl2_settings:t()) -> ok.
close_application(Settings) ->
    ssl2_channel:admit(distribution),
    close(fun(Channels, Deadline) -> ssl2_channel:close_unadmitted(Channels, Deadline), [] end, limits(Settings)).

%% Has each distribution link move what the VM has queued to its socket, and send no more. That must be done for all
%% links before any goes down, or `global' would report the first losses to the remaining nodes, and they would drop
%% each other.
-spec finish_links() -> ok.
finish_links() ->
    Deadline = ssl2_deadline:control(),
    Requests = [gen_server:send_request(Writer, finish) || Writer <- ssl2_socket_table:link_writers()],
    lists:foreach(fun(Request) -> gen_server:receive_response(Request, ssl2_deadline:left(Deadline)) end, Requests).

limits(#{exit_stall_seconds := Seconds, engine := Engine}) ->
    Short = min(1000 * Seconds, ?UNACKNOWLEDGED_MS),
    %% A shared engine outlives the VM, and goes on by itself.
    #{unsent => 1000 * Seconds, unacknowledged => if Engine =:= embedded -> Short; true -> 0 end,
      with_transport => Short}.

-spec init(limits()) -> {ok, limits()}.
init(#{unsent := Unsent, unacknowledged := Unacknowledged} = Limits) ->
    process_flag(trap_exit, true),
    remove_halt_port(),
    Command = lists:concat([ssl2_nif:halt_driver(), " ", Unsent, " ", Unacknowledged]),
    Port = open_port({spawn_driver, Command}, []),
    %% The driver treats any close but a kill as the VM's halt, so the port must not close with this process.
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
    finish_links(),
    close(fun ssl2_channel:exit/2, Limits),
    remove_halt_port().

close(CloseChannels, Limits) ->
    _ = await_delivery(fun close_inner/0, Limits),
    Left = await_delivery(fun() -> close_all(CloseChannels, Limits) end, Limits),
    _ = [give_up() || lists:keymember(unsent, 1, Left)],
    ok.

remove_halt_port() ->
    case whereis(?HALT_PORT) of
        undefined ->
            ok;
        Port ->
            unregister(?HALT_PORT),
            exit(Port, kill),
            ok
    end.

%% Closes the sockets that run inside another TLS socket first, while that one is still open.
close_inner() ->
    Inner = [Carrier || #carrier{is_inner = true, writer = Writer} = Carrier <- ssl2_socket_table:carriers(),
                        is_process_alive(Writer)],
    _ = [Channel ! {close, Plain, exit}
         || #carrier{plain = Plain} <- Inner, {ok, #row{channel = Channel}} <- [ssl2_socket_table:lookup(Plain)]],
    lists:map(fun delivery/1, Inner).

%% A worker that starts meanwhile brings a new channel, so they are listed each time.
close_all(CloseChannels, #{unsent := Longest}) ->
    Deadline = ssl2_deadline:new(Longest + ?UNACKNOWLEDGED_MS),
    CloseChannels(ssl2_group:members(ssl2_channel_sup), Deadline) ++
        lists:map(fun delivery/1, ssl2_socket_table:carriers()).

delivery(#carrier{delivery = Gauge}) ->
    case ssl2_delivery:get(Gauge) of
        {unacknowledged, Progress} -> {with_transport, Progress};
        Other -> Other
    end.

%% Close starts the closing, or goes on with it, and says how far it has come. Returns what is undelivered.
await_delivery(Close, Limits) ->
    await_delivery(Close, Limits, [], erlang:monotonic_time(millisecond)).

await_delivery(Close, Limits, Before, Since) ->
    Left = lists:sort([Delivery || {Stage, _} = Delivery <- Close(), Stage =/= delivered]),
    Now = erlang:monotonic_time(millisecond),
    Progressed = if Left =:= Before -> Since; true -> Now end,
    case lists:any(fun({Stage, _}) -> Now - Progressed < map_get(Stage, Limits) end, Left) of
        true ->
            timer:sleep(?POLL_MS),
            await_delivery(Close, Limits, Left, Progressed);
        false ->
            Left
    end.

%% Resets the stalled carriers if the VM is stopping, because a port with queued bytes would keep the VM from exiting.
give_up() ->
    logger:warning("ssl2 has given up on peers that take no more of what was sent to them"),
    Stalled = [Carrier || {stopping, _} <- [init:get_status()], Carrier <- ssl2_socket_table:carriers(),
                          {unsent, _} <- [delivery(Carrier)]],
    lists:foreach(fun ssl2_carrier:reset/1, Stalled),
    Deadline = ssl2_deadline:new(?UNACKNOWLEDGED_MS),
    _ = [receive {'DOWN', Monitor, _, _, _} -> ok after ssl2_deadline:left(Deadline) -> ok end
         || #carrier{reader = Reader} <- Stalled, Monitor <- [monitor(process, Reader)]],
    ok.
