%% @private
%% The one process of a channel. It passes control messages, opens and closes sockets, and answers the doorbell.
%% It never blocks and runs no user code. Its sockets end when it does.
-module(ssl2_dispatcher).
-behaviour(gen_server).

-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2, format_status/1]).

-record(state, {
    parent :: pid(),
    requests :: ssl2_requests:t(),
    channel :: ssl2_nif:channel() | undefined,
    %% Every socket whose rings the engine may still use, with the request that opened it.
    sockets = #{} :: #{Handle :: non_neg_integer() => {ssl2_nif:stream(), reference()}},
    %% Requests that will open a socket, and whether their callers still wait.
    opening = #{} :: #{reference() => wanted | abandoned}
}).

-define(SWEEP_MS, 1000).
%% A handshake gives five. Without a limit a faulty engine could make a socket's row grow for ever.
-define(MAX_KEY_LINES, 32).

-spec init({pid(), ssl2_nif:fd()}) -> {ok, #state{}}.
init({Parent, Fd}) ->
    process_flag(trap_exit, true),
    process_flag(message_queue_data, off_heap),
    {ok, Link} = ssl2_link:open(Fd),
    {ok, #state{parent = Parent, requests = ssl2_requests:new(Link)}}.

-spec handle_call(streams, gen_server:from(), #state{}) -> {reply, [ssl2_nif:stream()], #state{}}.
handle_call(streams, _From, #state{sockets = Sockets} = State) ->
    {reply, [Stream || {Stream, _} <- maps:values(Sockets)], State}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}} | {stop, term(), #state{}}.
handle_info({select, Channel, _, _}, #state{channel = Channel} = State) ->
    {noreply, poll(true, State)};
handle_info({select, _, _, _}, #state{requests = Requests} = State) ->
    {Status, Events} = ssl2_requests:service(Requests),
    handle_events(Events, Status, State);
handle_info({violation, _}, State) ->
    {stop, engine_broke_shared_memory, State};
handle_info(Message, State) ->
    {noreply, info(Message, State)}.

%% When the application stops, connections close in good order. Otherwise they end as if they were reset.
-spec terminate(term(), #state{}) -> ok.
terminate(Reason, #state{channel = Channel, sockets = Sockets, requests = Requests}) ->
    End = fun(Handle, {Stream, _}) ->
        Row = ssl2_socket_table:take(Stream),
        Close = #{close => #{handle => Handle, position => ssl2_nif:end_output(Stream)}},
        case Row of
            {ok, #{established := true}} when Reason =:= shutdown -> ssl2_requests:notify(Close, Requests);
            _ -> ok
        end
    end,
    maps:foreach(End, Sockets),
    _ = Channel =:= undefined orelse ssl2_nif:channel_end(Channel),
    maps:foreach(fun(_, {Stream, _}) -> ssl2_stream:drain(Stream) end, Sockets).

-spec format_status(ssl2_crash_report:status()) -> ssl2_crash_report:status().
format_status(Status) ->
    ssl2_crash_report:hide_status(Status).

info(poll, State) ->
    poll(false, State);
info({service, Stream}, State) ->
    ssl2_stream:serve(Stream),
    State;
info({request, From, Body, Extra}, State) ->
    request(From, Body, Extra, State);
info({notify, Request}, #state{requests = Requests} = State) ->
    ssl2_requests:notify(Request, Requests),
    State;
info({abandon, Ref}, State) ->
    abandon(Ref, State);
info({finished, Stream}, State) ->
    close(Stream, finished, State);
info({owner_down, Stream}, State) ->
    close(Stream, orphaned, State);
info({sweep, _}, State) ->
    _ = erlang:send_after(?SWEEP_MS, self(), sweep),
    State;
info(sweep, #state{channel = Channel} = State) ->
    _ = sweep_again(ssl2_nif:channel_sweep(Channel)),
    State;
info(expire_configs, #state{requests = Requests} = State) ->
    State#state{requests = ssl2_requests:expire_configs(Requests)};
info(_, State) ->
    State.

poll(Rung, #state{channel = Channel} = State) ->
    _ =
        case ssl2_nif:channel_poll(Channel, Rung) of
            more -> self() ! poll;
            yield -> erlang:yield() andalso (self() ! poll);
            wait -> ok
        end,
    State.

sweep_again(more) -> self() ! sweep;
sweep_again(wait) -> erlang:send_after(?SWEEP_MS, self(), sweep);
sweep_again(ok) -> garbage_collect().

request({_, Ref} = From, Body, Extra, #state{requests = Requests, opening = Opening} = State) ->
    case ssl2_requests:send(Body, Extra, {call, From, maps:with([open, info], Extra)}, Requests) of
        {ok, Next} when is_map_key(open, Extra) ->
            State#state{requests = Next, opening = Opening#{Ref => wanted}};
        {ok, Next} ->
            State#state{requests = Next};
        {Error, Next} ->
            Ref ! {Ref, Error},
            State#state{requests = Next}
    end.

%% The caller has timed out. If it was opening a socket, nobody will ever close that.
abandon(Ref, #state{opening = Opening} = State) when is_map_key(Ref, Opening) ->
    State#state{opening = Opening#{Ref := abandoned}};
abandon(Ref, #state{sockets = Sockets} = State) ->
    Close = fun
        (_, {Stream, Opener}, Acc) when Opener =:= Ref -> close(Stream, finished, Acc);
        (_, _, Acc) -> Acc
    end,
    maps:fold(Close, State, Sockets).

close(Stream, Why, #state{requests = Requests} = State) ->
    case ssl2_socket_table:take(Stream) of
        {ok, #{handle := Handle} = Info} ->
            _ = ssl2_nif:close_input(Stream),
            _ = [Watcher ! ssl2_socket_closed || #{watcher := Watcher} <- [Info]],
            Close = #{handle => Handle, position => ssl2_nif:end_output(Stream), manner => manner(Why, Info)},
            Body = ssl2_protobuf:encode(request, #{close => Close}),
            {_, Next} = ssl2_requests:send(Body, #{}, {close, Handle}, Requests),
            State#state{requests = Next};
        {error, closed} ->
            State
    end.

%% A connection that is dropped unused because its listener has stopped may be served by another VM.
manner(orphaned, #{listener := Listener} = Info) when not is_map_key(established, Info) ->
    case is_process_alive(Listener) of
        true -> flush;
        false -> give_back
    end;
manner(_, #{linger := {true, 0}}) ->
    reset;
manner(_, _) ->
    flush.

%% Whatever an event makes go wrong, terminate/2 must see the sockets that those before it opened.
handle_events([], open, State) ->
    {noreply, State};
handle_events([], closed, State) ->
    {stop, {shutdown, worker_gone}, State};
handle_events([{Event, Fds} | Events], Status, State) ->
    try event(Event, Fds, State) of
        Next -> handle_events(Events, Status, Next)
    catch
        error:Reason:Stack ->
            {stop, {bad_event, maps:keys(Event), ssl2_crash_report:without_data(Reason, Stack)}, State}
    end.

event(#{channel_ready := Ready}, [Segment, Doorbell], #state{channel = undefined, parent = Parent} = State) ->
    #{slots := Slots, budget_bytes := Budget} = Ready,
    Spin = application:get_env(ssl2, spin_microseconds, default),
    {ok, Channel} = ssl2_nif:channel_map(Slots, Budget, Segment, Doorbell, Spin),
    Parent ! {ssl2_channel, self(), ready},
    poll(false, State#state{channel = Channel});
event(#{id := 0} = Event, _, #state{channel = Channel} = State) when Channel =/= undefined ->
    news(Event, State),
    State;
event(Reply, _, #state{requests = Requests} = State) ->
    {Purpose, Next} = ssl2_requests:take(Reply, Requests),
    reply(Purpose, Reply, State#state{requests = Next}).

news(#{draining := _}, #state{parent = Parent}) ->
    Parent ! {ssl2_channel, self(), draining},
    ok;
news(#{read_ended := #{handle := Handle, position := Position} = Ended}, State) ->
    with_stream(Handle, fun(Stream) -> ssl2_nif:end_input(Stream, Position, reason(Ended)) end, State);
news(#{write_failed := #{handle := Handle} = Failed}, State) ->
    with_stream(Handle, fun(Stream) -> ssl2_nif:fail_output(Stream, send_error(reason(Failed))) end, State);
news(#{notice := #{handle := Handle, notice := Notice}}, State) ->
    with_stream(Handle, fun(Stream) -> keep_notice(Stream, Notice) end, State);
news(_FromANewerEngine, _) ->
    ok.

%% ssl2_handshake has said in the row where tickets go, and reads the key log from it.
keep_notice(Stream, Notice) ->
    case {Notice, ssl2_socket_table:lookup(Stream)} of
        {#{ticket := Ticket}, {ok, #{ticket_sink := Sink}}} ->
            ssl2_tls_resume:keep_ticket(Sink, Ticket);
        {#{key_line := _}, {ok, #{keylog := Lines}}} when length(Lines) >= ?MAX_KEY_LINES ->
            ok;
        {#{key_line := Line}, {ok, Row}} ->
            ssl2_socket_table:update(Stream, #{keylog => maps:get(keylog, Row, []) ++ [ssl2_secret:hide(Line)]});
        _ ->
            ok
    end.

with_stream(Handle, Fun, #state{sockets = Sockets}) ->
    _ = [Fun(Stream) || #{Handle := {Stream, _}} <- [Sockets]],
    ok.

reason(#{error := Error}) -> ssl2_error:from_engine(Error);
reason(_) -> closed.

%% An alert is for the reader to report.
send_error(Reason) when is_atom(Reason) -> Reason;
send_error(_) -> closed.

reply({close, Handle}, _, #state{channel = Channel, sockets = Sockets} = State) ->
    ok = ssl2_nif:channel_release(Channel, Handle),
    State#state{sockets = maps:remove(Handle, Sockets)};
reply({call, {_, Ref}, _}, #{error := Error}, #state{opening = Opening} = State) ->
    Ref ! {Ref, {engine_error, Error}},
    State#state{opening = maps:remove(Ref, Opening)};
reply({call, {_, Ref} = From, #{open := Face} = Extra}, #{opened := Opened}, #state{opening = Opening} = State) ->
    {Wish, Rest} = maps:take(Ref, Opening),
    {Socket, Next} = open(From, Face, maps:get(info, Extra, #{}), Opened, State#state{opening = Rest}),
    Ref ! {Ref, {ok, Socket}},
    case Wish of
        wanted -> Next;
        abandoned -> abandon(Ref, Next)
    end;
reply({call, {_, Ref}, Extra}, Reply, State) when not is_map_key(open, Extra) ->
    Ref ! {Ref, {ok, Reply}},
    State.

open(From, Face, Info, #{carrier_handle := Handle} = Opened, State) when Handle =/= 0 ->
    {Carrier, Next} = open(From, ssl2, #{}, Opened#{handle := Handle, carrier_handle := 0}, State),
    ok = ssl2_stream:establish(element(2, Carrier)),
    open(From, Face, Info#{carrier => Carrier}, Opened#{carrier_handle := 0}, Next);
open({Owner, Ref}, Face, Info, #{handle := Handle} = Opened, #state{channel = Channel, sockets = Sockets} = State) ->
    Stream = ssl2_nif:channel_open(Channel, Handle, ssl2_face:describe(Face)),
    ssl2_socket_table:insert(Stream, Info#{
        face => Face,
        channel => self(),
        handle => Handle,
        local => ssl2_inet:decode_address(maps:get(local, Opened, #{})),
        peer => ssl2_inet:decode_address(maps:get(peer, Opened, #{})),
        received => <<>>
    }),
    ok = ssl2_nif:set_owner(Stream, Owner),
    {ssl2_face:wrap(Face, Stream), State#state{sockets = Sockets#{Handle => {Stream, Ref}}}}.
