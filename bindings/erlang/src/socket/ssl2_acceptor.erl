%% @private
%% A listener's process. It hands the connections that the workers accept to the callers that wait, and parks those that
%% arrive beyond them. It owns the parked sockets, so they are given back or closed when it ends.
-module(ssl2_acceptor).
-behaviour(gen_server).

-export([start_link/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2, format_status/1]).

-record(state, {
    owner :: {pid(), reference()},
    socket :: ssl2_listen_socket:t() | undefined,
    options :: ssl2_options:t() | undefined,
    accepts = ssl2_pending_accepts:new() :: ssl2_pending_accepts:t(),
    waiters = gb_trees:empty() :: gb_trees:tree(integer(), {gen_server:from(), reference(), reference() | none}),
    %% Connections that no caller has taken yet, each with the options that its row was given.
    parked = queue:new() :: queue:queue({ssl2_socket:t(), map()}),
    phase = idle :: accepting | about_to_idle | idle | closing
}).

%% The least time that an accept waits. Fetching a connection from the backlog takes a round trip to a worker, and
%% `accept(L, 0)' should still find it.
-define(SHORTEST_WAIT_MS, 10).
%% How long the accepts stay with the workers after the last caller has left. A caller that has been served usually
%% calls again sooner.
-define(IDLE_AFTER_MS, 20).

-spec start_link(pid()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Owner) ->
    gen_server:start_link(?MODULE, Owner, [{hibernate_after, 10000}]).

-spec init(pid()) -> {ok, #state{}}.
init(Owner) ->
    process_flag(trap_exit, true),
    {ok, #state{owner = {Owner, monitor(process, Owner)}}}.

-spec handle_call(term(), gen_server:from(), #state{}) ->
    {reply, term(), #state{}} | {noreply, #state{}} | {stop, normal, #state{}} | {stop, normal, term(), #state{}}.
handle_call({close, _}, _From, #state{phase = closing} = State) ->
    %% No reply: close/1 returns when this process ends.
    {noreply, State};
handle_call(_, _From, #state{phase = closing} = State) ->
    {reply, {error, closed}, State};
handle_call({accept, Deadline}, From, State) ->
    {noreply, advance(add_waiter(From, Deadline, State))};
handle_call({listen, Request, Options, Tls}, _From, State) ->
    case listen(Request, Tls) of
        {ok, Socket} -> {reply, ok, State#state{socket = Socket, options = Options}};
        {error, _} = Error -> {stop, normal, Error, State}
    end;
handle_call({close, Deadline}, _From, #state{socket = Socket, waiters = Waiters} = State) ->
    ssl2_listen_socket:close(Socket),
    Listener = self(),
    _ = spawn_opt(fun() -> ssl2_engine:close_listener(Listener, Deadline) end, [{monitor, [{tag, closed}]}]),
    Refuse = fun(Key, Acc) -> answer(Key, {error, closed}, Acc) end,
    {noreply, lists:foldl(Refuse, State#state{phase = closing}, gb_trees:keys(Waiters))};
handle_call(stop_if_orphan, _From, #state{owner = {Owner, _}} = State) ->
    case is_process_alive(Owner) of
        true -> {reply, ok, State};
        false -> {stop, normal, State}
    end;
handle_call(describe, _From, #state{socket = undefined} = State) ->
    {reply, {error, closed}, State};
handle_call(describe, _From, #state{socket = Socket, options = Options, owner = {Owner, _}} = State) ->
    Description = #{id => ssl2_listen_socket:id(Socket), address => ssl2_listen_socket:address(Socket)},
    {reply, {ok, Description#{options => Options, owner => Owner}}, State};
handle_call({kernel, Verb, Options}, _From, #state{socket = Socket} = State) ->
    {reply, ssl2_listen_socket:kernel_options(Socket, Verb, Options), State};
handle_call({change, Changes}, _From, #state{options = Options} = State) ->
    {reply, ok, State#state{options = ssl2_options:merge(Options, Changes)}};
handle_call({owner, Owner}, _From, #state{owner = {_, Old}} = State) ->
    demonitor(Old, [flush]),
    {reply, ok, State#state{owner = {Owner, monitor(process, Owner)}}}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}} | {stop, term(), #state{}}.
handle_info({'DOWN', Ref, process, _, _}, #state{owner = {_, Ref}, phase = Phase} = State) when Phase =/= closing ->
    {stop, normal, State};
handle_info({closed, _, process, _, _}, State) ->
    {stop, normal, State};
handle_info({config_owner_down, _, process, _, Reason}, State) ->
    {stop, {config_owner, Reason}, State};
handle_info({_, {engine_error, #{kind := posix} = Error}} = Message, #state{accepts = Accepts, phase = Phase} = State)
  when Phase =/= closing ->
    %% Another holder of the socket, or `ss --kill', has shut it down.
    case ssl2_pending_accepts:answer(element(1, Message), {engine_error, Error}, Accepts) of
        unknown -> {noreply, advance(info(Message, State))};
        _ -> {stop, {listening_socket, ssl2_error:from_engine(Error)}, State}
    end;
handle_info(_, #state{socket = undefined} = State) ->
    {noreply, State};
handle_info(Message, State) ->
    {noreply, advance(info(Message, State))}.

%% The port must be free by the time that anyone sees this process end.
-spec terminate(term(), #state{}) -> ok.
terminate(_Reason, #state{socket = undefined}) -> ok;
terminate(_Reason, #state{socket = Socket}) -> ssl2_listen_socket:close(Socket).

-spec format_status(ssl2_crash_report:status()) -> ssl2_crash_report:status().
format_status(Status) ->
    ssl2_crash_report:hide_status(Status).

%% The options are checked before the port opens.
listen(Request, Tls) ->
    case ssl2_config_owner:start(Tls, in_workers) of
        {ok, Owner} ->
            monitor(process, Owner, [{tag, config_owner_down}]),
            ok = ssl2_engine:subscribe(),
            ssl2_listen_socket:open(Request, ssl2_deadline:control());
        {error, _} = Error ->
            Error
    end.

info({Ref, Result} = Message, #state{accepts = Accepts, socket = Socket} = State) when is_reference(Ref) ->
    case ssl2_pending_accepts:answer(Ref, Result, Accepts) of
        {Options, Next} -> park(Result, Options, State#state{accepts = Next});
        unknown -> State#state{socket = ssl2_listen_socket:handle(Message, Socket)}
    end;
info({'DOWN', Ref, process, _, _}, State) ->
    info({Ref, {error, closed}}, State);
info({{waiter_down, Key}, _, process, _, _}, State) ->
    answer(Key, {error, closed}, State);
info({timeout, _, Key}, State) ->
    answer(Key, {error, timeout}, State);
info(go_idle, #state{phase = about_to_idle} = State) ->
    go_idle(State);
info({ssl2_config_owner, loaded, Channel, Id, Shared}, #state{accepts = Accepts, socket = Socket} = State) ->
    State#state{accepts = ssl2_pending_accepts:set_config(Channel, Id, Shared, ssl2_listen_socket:id(Socket), Accepts)};
info({ssl2_pending_accepts, Channel}, #state{accepts = Accepts} = State) ->
    State#state{accepts = ssl2_pending_accepts:resume(Channel, Accepts)};
info({ssl2_config_owner, gone, Channel}, #state{accepts = Accepts} = State) ->
    State#state{accepts = ssl2_pending_accepts:forget(Channel, Accepts)};
info(_, #state{phase = closing} = State) ->
    State;
info(Message, #state{socket = Socket} = State) ->
    State#state{socket = ssl2_listen_socket:handle(Message, Socket)}.

park({ok, Socket}, Options, #state{parked = Parked, phase = Phase} = State) ->
    State#state{parked = queue:in({Socket, Options}, Parked), phase = awake(Phase)};
park(_, _, State) ->
    State.

add_waiter({Pid, _} = From, Deadline, #state{waiters = Waiters, phase = Phase} = State) ->
    Key = erlang:unique_integer([monotonic]),
    Timer =
        case ssl2_deadline:left(Deadline) of
            infinity -> none;
            Left -> erlang:start_timer(max(Left, ?SHORTEST_WAIT_MS), self(), Key)
        end,
    Monitor = monitor(process, Pid, [{tag, {waiter_down, Key}}]),
    State#state{waiters = gb_trees:insert(Key, {From, Monitor, Timer}, Waiters),
                phase = awake(Phase)}.

awake(idle) -> accepting;
awake(Phase) -> Phase.

answer(Key, Result, #state{waiters = Waiters} = State) ->
    case gb_trees:take_any(Key, Waiters) of
        {{From, Monitor, Timer}, Rest} ->
            demonitor(Monitor),
            _ = Timer =:= none orelse erlang:cancel_timer(Timer, [{async, true}, {info, false}]),
            gen_server:reply(From, Result),
            State#state{waiters = Rest};
        error ->
            State
    end.

advance(#state{waiters = Waiters, parked = Parked, phase = Phase} = State) ->
    case {gb_trees:size(Waiters), queue:is_empty(Parked)} of
        {0, _} when Phase =:= accepting ->
            _ = erlang:send_after(?IDLE_AFTER_MS, self(), go_idle),
            State#state{phase = about_to_idle};
        {0, _} -> State;
        {_, false} -> advance(hand_over(State));
        {Waiting, true} -> ask_workers(Waiting, State)
    end.

ask_workers(Waiting, #state{socket = Socket, options = #{api := Api, stored := Stored}, accepts = Accepts} = State) ->
    case ssl2_listen_socket:id(Socket) of
        none ->
            State;
        Id ->
            Extra = #{open => Api, listener => self(), options => Stored},
            State#state{accepts = ssl2_pending_accepts:request(Id, Waiting, Extra, Accepts)}
    end.

%% Withdraws the accepts if no caller waits, so that new connections stay in the backlog. Parked ones go back to the
%% engine, where they count against no quota, and where the other VMs of a shared listener find them.
go_idle(#state{waiters = Waiters, socket = Socket, accepts = Accepts, parked = Parked} = State) ->
    case gb_trees:is_empty(Waiters) of
        true ->
            Withdrawn = ssl2_pending_accepts:withdraw(ssl2_listen_socket:id(Socket), Accepts),
            _ = [ssl2_stream:close(ssl2_api:unwrap(Unused), give_back) || {Unused, _} <- queue:to_list(Parked)],
            State#state{accepts = Withdrawn, phase = idle, parked = queue:new()};
        false ->
            State#state{phase = accepting}
    end.

%% Gives the oldest parked socket to the oldest caller. The socket is skipped if it has closed, as when its worker has
%% died.
hand_over(#state{waiters = Waiters, parked = Parked, options = #{stored := Stored} = Options} = State) ->
    {Key, {{Pid, _}, _, _}} = gb_trees:smallest(Waiters),
    {{value, {Socket, Given}}, Rest} = queue:out(Parked),
    Missing = Options#{stored := if Given =:= Stored -> #{}; true -> Stored end},
    case is_process_alive(Pid) andalso prepare(Socket, Missing) of
        false ->
            answer(Key, {error, closed}, State);
        ok ->
            _ = ssl2_socket:controlling_process(Socket, Pid),
            answer(Key, {ok, Socket}, State#state{parked = Rest});
        {error, _} ->
            State#state{parked = Rest}
    end.

prepare(Socket, Options) ->
    case ssl2_socket_table:is_open(ssl2_api:unwrap(Socket)) of
        true -> ssl2_socket:apply_options(Socket, Options);
        false -> {error, closed}
    end.
