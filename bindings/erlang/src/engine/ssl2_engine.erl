%% @private
%% Keeps the VM attached to its engine, starting that first if it is embedded, and tracks its channels. While there is
%% no engine, callers wait for up to `attach_timeout', and then learn which path was tried.
-module(ssl2_engine).
-behaviour(gen_server).

-export([channel/1, responsive_channel/1, subscribe/0, call/2, listen/2, listen_again/2, close_listener/2]).
-export([stats/0, metrics/0, upgrade/0]).
-export([start_link/1, await_start/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-type result() :: {ok, term()} | {error, term()} | {engine_error, map()}.
-type awaited() :: start | channel | {listen, map(), ssl2_deadline:t()}.

-record(state, {
    settings :: ssl2_settings:t(),
    port :: port() | undefined,
    attachment :: ssl2_attachment:t() | undefined,
    %% Once attached, the number is how many workers have yet to send their first channel.
    status = {detached, timeout} :: {detached, Why :: term()} | {attached, non_neg_integer()},
    channels = #{} :: #{pid() => starting | ready},
    waiting = #{} :: #{Timer :: reference() => {awaited(), gen_server:from(), ssl2_deadline:t()}},
    subscribers = #{} :: #{pid() => []},
    %% The warning that connections are left waiting is not repeated before this time.
    quiet_until = ssl2_deadline:new(0) :: ssl2_deadline:t(),
    retry :: reference() | undefined,
    delay = 0 :: non_neg_integer()
}).

-define(SHORTEST_DELAY, 10).
-define(LONGEST_DELAY, 250).
-define(EMBEDDED_START_TIMEOUT, 30000).
-define(STATS_TIMEOUT, 15000).
%% Longer than the engine waits for its new workers, and for the last handshakes of the old ones.
-define(UPGRADE_TIMEOUT, 240000).
-define(QUIET_MS, 60000).

%% A channel that takes new work.
-spec channel(ssl2_deadline:t()) -> {ok, pid()} | {error, term()}.
channel(Deadline) ->
    case ssl2_round_robin:next() of
        {ok, _} = Found -> Found;
        none -> ask({wait, channel, Deadline}, Deadline)
    end.

%% The channel whose worker answers a ping first, so that a stalled worker holds nothing up.
-spec responsive_channel(ssl2_deadline:t()) -> {ok, pid()} | {error, term()}.
responsive_channel(Deadline) ->
    case channel(Deadline) of
        {ok, Next} ->
            case ssl2_channel:first_to_answer(lists:usort([Next | ssl2_round_robin:all()]), Deadline) of
                %% Those workers have exited, but their channels may still be listed for a moment.
                {error, closed} -> timer:sleep(1), responsive_channel(Deadline);
                Result -> Result
            end;
        {error, _} = Error ->
            Error
    end.

%% The caller gets `{ssl2_engine, channels, Channels}' with the channels that take work: now, and whenever that changes.
-spec subscribe() -> ok.
subscribe() ->
    gen_server:cast(?MODULE, {subscribe, self()}).

%% A request to the supervisor.
-spec call(map(), ssl2_deadline:t()) -> result().
call(Request, Deadline) ->
    ask({call, Request}, Deadline).

%% The result is a Listening message and its descriptors. The engine closes the listener if the caller dies, and the
%% caller gets `{ssl2_engine, lost}' if the engine goes.
-spec listen(map(), ssl2_deadline:t()) -> result().
listen(Listen, Deadline) ->
    ask({wait, {listen, Listen, Deadline}, Deadline}, Deadline).

%% As listen/2, for a socket that an earlier engine opened. The result comes as `{Ref, result()}'.
-spec listen_again(map(), ssl2_nif:fd()) -> reference().
listen_again(Listen, Fd) ->
    Ref = make_ref(),
    gen_server:cast(?MODULE, {listen_again, Listen, Fd, {self(), Ref}}),
    Ref.

%% Returns when the engine has let go of the socket that this process listens on.
-spec close_listener(pid(), ssl2_deadline:t()) -> result().
close_listener(Listener, Deadline) ->
    ask({close_listener, Listener}, Deadline).

-spec stats() -> ssl2_stats:t() | {error, term()}.
stats() ->
    case ssl2_error:result(call(#{admin => #{verb => own_share}}, ssl2_deadline:new(?STATS_TIMEOUT))) of
        {ok, #{admin := #{own_share := #{counters := _, holdings := _} = Share}}} -> ssl2_stats:from_engine(Share);
        {ok, _} -> {error, eproto};
        {error, _} = Error -> Error
    end.

-spec metrics() -> iodata() | {error, term()}.
metrics() ->
    case ssl2_error:result(call(#{admin => #{verb => own_metrics}}, ssl2_deadline:new(?STATS_TIMEOUT))) of
        {ok, {parts, Text}} -> Text;
        {ok, _} -> {error, eproto};
        {error, _} = Error -> Error
    end.

%% The request names the engine's program, because a new release has it in another folder.
-spec upgrade() -> ok | {error, term()}.
upgrade() ->
    Path = unicode:characters_to_binary(ssl2_embedded:program(), unicode, file:native_name_encoding()),
    Request = #{admin => #{verb => upgrade, program => Path}},
    case ssl2_error:result(call(Request, ssl2_deadline:new(?UPGRADE_TIMEOUT))) of
        {ok, _} -> ok;
        {error, _} = Error -> Error
    end.

-spec start_link(ssl2_settings:t()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Settings) ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, Settings, []).

%% Waits for every worker's channel, so that the first connections are spread too.
-spec await_start() -> ok | {error, term()}.
await_start() ->
    Forever = ssl2_deadline:new(infinity),
    ask({wait, start, Forever}, Forever).

ask(Request, Deadline) ->
    try
        gen_server:call(?MODULE, Request, ssl2_deadline:left(Deadline))
    catch
        exit:{timeout, _} -> {error, timeout};
        exit:{noproc, _} -> {error, ssl2_build:why_stopped()};
        exit:_ -> {error, closed}
    end.

-spec init(ssl2_settings:t()) -> {ok, #state{}}.
init(Settings) ->
    process_flag(trap_exit, true),
    {ok, reach_engine(set_channels(#{}, #state{settings = Settings}))}.

-spec handle_call(term(), gen_server:from(), #state{}) -> {reply, term(), #state{}} | {noreply, #state{}}.
handle_call({call, Request}, From, #state{status = {attached, _}, attachment = Attachment} = State) ->
    {noreply, State#state{attachment = ssl2_attachment:request(Request, From, Attachment)}};
handle_call({close_listener, Listener}, From, #state{status = {attached, _}, attachment = Attachment} = State) ->
    {noreply, State#state{attachment = ssl2_attachment:close_listener(Listener, From, Attachment)}};
handle_call({Request, _}, _From, State) when Request =:= call; Request =:= close_listener ->
    {reply, {error, closed}, State};
handle_call({wait, Awaited, Deadline}, From, State) ->
    {noreply, answer_waiters(wait(Awaited, From, Deadline, State))}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast({subscribe, Pid}, #state{subscribers = Subscribers} = State) ->
    monitor(process, Pid, [{tag, subscriber_down}]),
    Pid ! {?MODULE, channels, ssl2_round_robin:all()},
    {noreply, State#state{subscribers = Subscribers#{Pid => []}}};
handle_cast({listen_again, Listen, Fd, From}, #state{status = {attached, _}, attachment = Attachment} = State) ->
    Forever = ssl2_deadline:new(infinity),
    {noreply, State#state{attachment = ssl2_attachment:listen(Listen, [Fd], From, Forever, Attachment)}};
handle_cast({listen_again, _, Fd, From}, State) ->
    ok = ssl2_nif:fd_close(Fd),
    {noreply, reply(From, {error, closed}, State)}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}}.
handle_info(Message, State) ->
    {noreply, answer_waiters(info(Message, State))}.

%% The channels are stopped first, or they would report the detachment as a worker's death.
-spec terminate(term(), #state{}) -> ok.
terminate(_Reason, State) ->
    ssl2_group:stop_members(ssl2_channel_sup),
    _ = detach(shutdown, State),
    ok.

info({select, _, Link, _}, #state{attachment = Attachment} = State) when Attachment =/= undefined ->
    case ssl2_attachment:socket(Attachment) of
        Link -> service(State);
        _ -> State
    end;
info({ssl2_channel, Pid, ready}, #state{channels = Channels} = State) when is_map_key(Pid, Channels) ->
    set_channels(Channels#{Pid := ready}, State);
info({ssl2_channel, Pid, draining}, #state{channels = Channels} = State) ->
    set_channels(maps:remove(Pid, Channels), State);
info({ssl2_channel, _, {accepts_wait, Reason}}, #state{quiet_until = Until} = State) ->
    case ssl2_deadline:left(Until) of
        0 ->
            logger:warning("ssl2 leaves new connections waiting: ~ts", [ssl2_error_text:format(Reason)]),
            State#state{quiet_until = ssl2_deadline:new(?QUIET_MS)};
        _ ->
            State
    end;
info(collect_garbage, State) ->
    garbage_collect(),
    State;
info({subscriber_down, _, process, Pid, _}, #state{subscribers = Subscribers} = State) ->
    State#state{subscribers = maps:remove(Pid, Subscribers)};
info({channel_down, _, process, Pid, Reason}, #state{channels = Channels} = State) ->
    channel_ended(Reason, set_channels(maps:remove(Pid, Channels), State));
info({'DOWN', Monitor, process, _, _}, #state{attachment = Attachment} = State) when Attachment =/= undefined ->
    State#state{attachment = ssl2_attachment:owner_down(Monitor, Attachment)};
info({Port, Message}, #state{port = Port} = State) when is_port(Port) ->
    case ssl2_embedded:handle(Message) of
        {ready, Path} -> attach(Path, State);
        {exit_status, _} = Why -> retry(Why, State);
        ok -> State
    end;
info({timeout, Timer, retry}, #state{retry = Timer} = State) ->
    reach_engine(State);
info({timeout, Timer, waited}, #state{waiting = Waiting} = State) when is_map_key(Timer, Waiting) ->
    {Waiter, Rest} = maps:take(Timer, Waiting),
    waited(Waiter, State#state{waiting = Rest});
info(_, State) ->
    State.

%% Attaching

reach_engine(#state{settings = #{engine := embedded} = Settings} = State) ->
    case ssl2_embedded:start(Settings) of
        {ok, Port} -> State#state{port = Port};
        {error, Why} -> retry(Why, State)
    end;
reach_engine(#state{settings = #{engine := Path}} = State) ->
    attach(Path, State).

attach(Path, #state{status = Status} = State) ->
    case ssl2_attachment:open(Path) of
        {ok, Attachment} -> State#state{attachment = Attachment, status = unanswered(Status)};
        {error, Why} -> retry(Why, State)
    end.

%% A caller whose `attach_timeout' ends during another try is still told why the engine refused the last one.
unanswered({detached, {Refusal, _}} = Status) when Refusal =:= quota; Refusal =:= denied; Refusal =:= version -> Status;
unanswered(_) -> {detached, timeout}.

service(#state{attachment = Attachment} = State) ->
    {Notifications, Next} = ssl2_attachment:service(Attachment),
    lists:foldl(fun notification/2, State#state{attachment = Next}, Notifications).

notification(_, #state{attachment = undefined} = State) ->
    State;
notification({attached, Expected}, State) ->
    emit(up, #{}, State),
    State#state{status = {attached, Expected}, delay = 0};
notification({new_channel, Fd}, #state{status = {attached, Expected}} = State) ->
    Started = ssl2_group:start(ssl2_channel_sup, [self(), Fd]),
    add_channel(Started, State#state{status = {attached, max(0, Expected - 1)}});
notification({new_channel, _}, State) ->
    retry(eproto, State);
notification({refused, Why}, #state{status = Status, subscribers = Listeners} = State) ->
    _ = [logger:error("ssl2's engine refuses this VM, so its clients wait: ~ts", [ssl2_error_text:format(Why)])
         || Status =/= {detached, Why}, map_size(Listeners) > 0],
    retry(Why, State);
notification(closed, State) ->
    retry(closed, State).

retry(Why, #state{status = Status, delay = Last} = State) ->
    [logger:warning("ssl2 lost its engine at ~ts, and will attach again", [path(State)]) || {attached, _} <- [Status]],
    Delay = min(?LONGEST_DELAY, max(?SHORTEST_DELAY, 2 * Last)),
    (detach(Why, State))#state{retry = erlang:start_timer(Delay, self(), retry), delay = Delay}.

%% The channels are left running: an engine that is stopping still serves their connections.
detach(Why, #state{port = Port, attachment = Attachment, status = Status} = State) ->
    _ = [emit(down, #{reason => Why}, State) || {attached, _} <- [Status]],
    Detached = set_channels(#{}, State#state{port = undefined, attachment = undefined, status = {detached, Why}}),
    Attachment =:= undefined orelse ssl2_attachment:close(Attachment),
    Port =:= undefined orelse ssl2_embedded:stop(Port),
    Detached.

add_channel({ok, Pid}, #state{channels = Channels} = State) ->
    monitor(process, Pid, [{tag, channel_down}]),
    State#state{channels = Channels#{Pid => starting}};
add_channel(_, State) ->
    State.

%% The engine soon sends another channel, but a start that waited for it would only hide the lack of memory. So the
%% start fails now.
channel_ended({shutdown, {no_channel, enomem}}, #state{waiting = Waiting} = State) ->
    logger:error("ssl2 has not enough memory to map a worker's rings. Is `ulimit -v' too low?"),
    Starts = maps:filter(fun(_, {Awaited, _, _}) -> Awaited =:= start end, Waiting),
    Error = {error, {engine_unavailable, path(State), enomem}},
    _ = [gen_server:reply(From, Error) || {_, From, _} <- maps:values(Starts)],
    State#state{waiting = maps:without(maps:keys(Starts), Waiting)};
channel_ended(_, State) ->
    State.

set_channels(Channels, #state{subscribers = Subscribers} = State) ->
    Ready = [Pid || {Pid, ready} <- maps:to_list(Channels)],
    Changed = Ready =/= ssl2_round_robin:all(),
    ssl2_round_robin:set(Ready),
    _ = [Pid ! {?MODULE, channels, Ready} || Changed, Pid <- maps:keys(Subscribers)],
    State#state{channels = Channels}.

%% Emits through ssl2_reporter, because a `telemetry' handler that called this process from within it would deadlock.
emit(Event, Metadata, #state{settings = #{engine := Engine}}) ->
    Time = #{system_time => erlang:system_time()},
    ssl2_reporter:run(fun() -> ssl2_telemetry:execute([engine, Event], Time, Metadata#{engine => Engine}) end).

path(#state{settings = #{engine := embedded}}) -> ssl2_embedded:program();
path(#state{settings = #{engine := Path}}) -> Path.

%% Waiting

wait(Awaited, From, Deadline, #state{waiting = Waiting} = State) ->
    Timer = erlang:start_timer(min(longest_wait(State), ssl2_deadline:left(Deadline)), self(), waited),
    State#state{waiting = Waiting#{Timer => {Awaited, From, Deadline}}}.

longest_wait(#state{settings = #{engine := embedded}}) -> ?EMBEDDED_START_TIMEOUT;
longest_wait(#state{settings = #{attach_timeout := Timeout}}) -> max(Timeout, ?SHORTEST_DELAY).

waited({Awaited, From, Deadline}, #state{status = Status} = State) ->
    case {ssl2_deadline:left(Deadline), Status} of
        {0, _} -> reply(From, {error, timeout}, State);
        {_, {detached, _}} -> reply(From, unavailable(State), State);
        {_, {attached, _}} when Awaited =:= start -> reply(From, ok, State);
        {_, {attached, _}} -> wait(Awaited, From, Deadline, State)
    end.

answer_waiters(#state{waiting = Waiting} = State) ->
    maps:fold(fun answer_waiter/3, State, Waiting).

answer_waiter(Timer, {Awaited, From, _}, #state{waiting = Waiting} = State) ->
    case can_answer(Awaited, State) of
        true ->
            _ = erlang:cancel_timer(Timer),
            answer(Awaited, From, State#state{waiting = maps:remove(Timer, Waiting)});
        false ->
            State
    end.

can_answer(start, #state{status = {detached, Why}} = State) -> is_hopeless(Why, State);
can_answer(_, #state{status = {detached, _}}) -> false;
can_answer(start, #state{status = {attached, Expected}} = State) -> Expected =:= 0 andalso not has(starting, State);
can_answer(channel, State) -> has(ready, State);
can_answer({listen, _, _}, _) -> true.

is_hopeless(Why, #state{settings = #{engine := embedded}}) -> Why =/= timeout;
is_hopeless({Kind, _}, _) -> Kind =:= denied orelse Kind =:= version;
is_hopeless(_, _) -> false.

has(Stage, #state{channels = Channels}) ->
    lists:member(Stage, maps:values(Channels)).

answer(start, From, #state{status = {detached, _}} = State) ->
    reply(From, unavailable(State), State);
answer(start, From, State) ->
    reply(From, ok, State);
answer(channel, From, State) ->
    reply(From, ssl2_round_robin:next(), State);
answer({listen, Listen, Deadline}, From, #state{attachment = Attachment} = State) ->
    State#state{attachment = ssl2_attachment:listen(Listen, [], From, Deadline, Attachment)}.

unavailable(#state{status = {detached, Why}} = State) ->
    {error, {engine_unavailable, path(State), Why}}.

reply(From, Result, State) ->
    gen_server:reply(From, Result),
    State.
