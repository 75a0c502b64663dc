%% @private
%% A listener's process. It keeps one Accept with the workers for each waiting caller, and parks a connection that
%% arrives after its caller has gone. It owns the parked sockets, so they are given back or closed when it ends.
-module(ssl2_acceptor).
-behaviour(gen_server).

-export([init/1, handle_call/3, handle_cast/2, handle_info/2, format_status/1]).

-record(state, {
    owner :: {pid(), reference()},
    id :: pos_integer() | undefined,
    address :: {inet:ip_address(), inet:port_number()} | undefined,
    options :: ssl2_options:t() | undefined,
    renewal :: ssl2_renewal:t() | undefined,
    waiters = gb_trees:empty() :: gb_trees:tree(integer(), {gen_server:from(), reference(), reference() | none}),
    asked = #{} :: #{reference() => []},
    parked = queue:new() :: queue:queue(ssl2_socket:t()),
    pausing = false :: boolean(),
    closing = false :: boolean()
}).

-define(RETRY_MS, 5).
%% A connection in the backlog takes a round trip to fetch, and `accept(L, 0)' should find it.
-define(SHORTEST_WAIT_MS, 10).

-spec init(pid()) -> {ok, #state{}}.
init(Owner) ->
    {ok, #state{owner = {Owner, monitor(process, Owner)}}}.

-spec handle_call(term(), gen_server:from(), #state{}) ->
    {reply, term(), #state{}} | {noreply, #state{}} | {stop, normal, #state{}} | {stop, normal, term(), #state{}}.
handle_call({close, _}, _From, #state{closing = true} = State) ->
    %% The caller sees this process end.
    {noreply, State};
handle_call(_, _From, #state{closing = true} = State) ->
    {reply, {error, closed}, State};
handle_call({accept, Deadline}, From, State) ->
    {noreply, advance(add_waiter(From, Deadline, State))};
handle_call({listen, Request, Options, Tls, Deadline}, _From, State) ->
    Result = ssl2_error:result(ssl2_engine:listen(Request, Deadline)),
    listening(Result, State#state{options = Options, renewal = ssl2_renewal:new(Tls)});
handle_call({close, Deadline}, _From, #state{id = Id, waiters = Waiters} = State) ->
    _ = spawn_opt(fun() -> ssl2_engine:close_listener(Id, Deadline) end, [{monitor, [{tag, closed}]}]),
    Refuse = fun(Key, Acc) -> answer(Key, {error, closed}, Acc) end,
    {noreply, lists:foldl(Refuse, State#state{closing = true}, gb_trees:keys(Waiters))};
handle_call(stop_if_orphan, _From, #state{owner = {Owner, _}} = State) ->
    case is_process_alive(Owner) of
        true -> {reply, ok, State};
        false -> {stop, normal, State}
    end;
handle_call(describe, _From, #state{id = Id, address = Address, options = Options} = State) ->
    {reply, {ok, #{id => Id, address => Address, options => Options}}, State};
handle_call({change, Changes}, _From, #state{options = Options} = State) ->
    {reply, ok, State#state{options = ssl2_options:merge(Options, Changes)}};
handle_call({owner, Owner}, _From, #state{owner = {_, Old}} = State) ->
    demonitor(Old, [flush]),
    {reply, ok, State#state{owner = {Owner, monitor(process, Owner)}}}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}} | {stop, normal, #state{}}.
handle_info({'DOWN', Ref, process, _, _}, #state{owner = {_, Ref}, closing = false} = State) ->
    {stop, normal, State};
handle_info({closed, _, process, _, _}, State) ->
    {stop, normal, State};
handle_info({ssl2_engine, lost}, State) ->
    {stop, normal, State};
handle_info(Message, State) ->
    {noreply, advance(info(Message, State))}.

-spec format_status(ssl2_crash_report:status()) -> ssl2_crash_report:status().
format_status(Status) ->
    ssl2_crash_report:hide_status(Status).

listening({ok, #{listener := Id, address := Address}}, State) ->
    {reply, ok, State#state{id = Id, address = ssl2_inet:decode_address(Address)}};
listening({error, _} = Error, State) ->
    {stop, normal, Error, State}.

info({Ref, Result}, #state{asked = Asked} = State) when is_map_key(Ref, Asked) ->
    accepted(Result, State#state{asked = maps:remove(Ref, Asked)});
info({'DOWN', Ref, process, _, _}, #state{asked = Asked} = State) when is_map_key(Ref, Asked) ->
    pause(State#state{asked = maps:remove(Ref, Asked)});
info({{waiter_down, Key}, _, process, _, _}, State) ->
    answer(Key, {error, closed}, State);
info({timeout, _, Key}, State) ->
    answer(Key, {error, timeout}, State);
info({ssl2_renewal, _, process, _, Verdict}, #state{renewal = Renewal} = State) ->
    State#state{renewal = ssl2_renewal:checked(Verdict, Renewal)};
info(resume, State) ->
    State#state{pausing = false};
info(_, State) ->
    State.

accepted({ok, Socket}, #state{parked = Parked} = State) ->
    State#state{parked = queue:in(Socket, Parked)};
accepted({engine_error, #{kind := Kind} = Error}, #state{waiters = Waiters} = State) when
    Kind =/= draining, Kind =/= closed
->
    case gb_trees:is_empty(Waiters) of
        true -> State;
        false -> pause(answer(first(Waiters), {error, ssl2_error:from_engine(Error)}, State))
    end;
accepted(_ThatWorkerIsLeaving, State) ->
    pause(State).

pause(#state{pausing = true} = State) ->
    State;
pause(State) ->
    _ = erlang:send_after(?RETRY_MS, self(), resume),
    State#state{pausing = true}.

add_waiter({Pid, _} = From, Deadline, #state{waiters = Waiters} = State) ->
    Key = erlang:unique_integer([monotonic]),
    Timer =
        case ssl2_deadline:left(Deadline) of
            infinity -> none;
            Left -> erlang:start_timer(max(Left, ?SHORTEST_WAIT_MS), self(), Key)
        end,
    Monitor = monitor(process, Pid, [{tag, {waiter_down, Key}}]),
    State#state{waiters = gb_trees:insert(Key, {From, Monitor, Timer}, Waiters)}.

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

first(Waiters) ->
    element(1, gb_trees:smallest(Waiters)).

advance(#state{waiters = Waiters, parked = Parked, asked = Asked, pausing = Pausing} = State) ->
    Waiting = gb_trees:size(Waiters),
    case queue:is_empty(Parked) of
        false when Waiting > 0 -> refresh_and_hand_over(State);
        true when Waiting > map_size(Asked), not Pausing -> advance(ask_a_worker(State));
        _ -> State
    end.

ask_a_worker(#state{id = Id, options = #{face := Face}, asked = Asked} = State) ->
    case ssl2_rotation:next() of
        {ok, Channel} ->
            Extra = #{open => Face, listener => self()},
            State#state{asked = Asked#{ssl2_channel:request(Channel, #{accept => #{listener => Id}}, Extra) => []}};
        none ->
            pause(State)
    end.

refresh_and_hand_over(#state{renewal = Renewal} = State) ->
    case ssl2_renewal:refresh(Renewal) of
        {checking, Next} -> State#state{renewal = Next};
        {Tls, Next} -> advance(hand_over(Tls, State#state{renewal = Next}))
    end.

%% A parked socket is closed if its worker has died.
hand_over(Tls, #state{waiters = Waiters, parked = Parked, options = Options} = State) ->
    {Key, {{Pid, _}, _, _}} = gb_trees:smallest(Waiters),
    {{value, Socket}, Rest} = queue:out(Parked),
    case is_process_alive(Pid) andalso ssl2_socket:apply_options(Socket, Options#{server_tls => Tls}) of
        false ->
            answer(Key, {error, closed}, State);
        ok ->
            _ = ssl2_socket:controlling_process(Socket, Pid),
            answer(Key, {ok, Socket}, State#state{parked = Rest});
        {error, _} ->
            State#state{parked = Rest}
    end.
