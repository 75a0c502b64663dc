%% @private
%% The one process of a channel. It passes control messages, opens and closes sockets, and answers the doorbell.
%% It never blocks and runs no user code. Its sockets end when it does.
-module(ssl2_dispatcher).
-behaviour(gen_server).

-export([start_link/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2, format_status/1]).

-include("stream/ssl2_row.hrl").

-record(state, {
    parent :: pid(),
    requests :: ssl2_requests:t(),
    channel :: ssl2_nif:channel() | undefined,
    %% Every socket whose rings the engine may still use: those that are open, and those whose Close has no answer yet.
    sockets = #{} :: #{Handle :: non_neg_integer() => ssl2_nif:stream()},
    phase = serving :: serving | draining | exiting
}).

-define(SWEEP_MS, 1000).

-spec start_link(pid(), ssl2_nif:fd()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Parent, Fd) ->
    gen_server:start_link(?MODULE, {Parent, Fd}, []).

-spec init({pid(), ssl2_nif:fd()}) -> {ok, #state{}}.
init({Parent, Fd}) ->
    process_flag(trap_exit, true),
    process_flag(message_queue_data, off_heap),
    {ok, Link} = ssl2_link:open(Fd),
    {ok, #state{parent = Parent, requests = ssl2_requests:new(Link)}}.

-spec handle_call(exit | close_unadmitted, gen_server:from(), #state{}) -> {reply, ssl2_delivery:t() | ok, #state{}}.
handle_call(close_unadmitted, _From, State) ->
    {reply, ok, close_unadmitted(State)};
handle_call(exit, From, #state{phase = Phase} = State) when Phase =/= exiting ->
    handle_call(exit, From, close_unadmitted(State#state{phase = exiting}));
handle_call(exit, _From, #state{channel = undefined} = State) ->
    {reply, {delivered, 0}, State};
handle_call(exit, _From, #state{channel = Channel} = State) ->
    {reply, ssl2_nif:channel_exit(Channel), State}.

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

%% Closes the sockets but releases no storage, because no answer to a Close can arrive any more. The engine still
%% delivers what is in the rings.
-spec terminate(term(), #state{}) -> ok.
terminate(_Reason, #state{channel = undefined}) ->
    ok;
terminate(_Reason, #state{channel = Channel, sockets = Sockets}) ->
    ok = ssl2_nif:channel_end(Channel),
    maps:foreach(fun(_, Stream) -> ssl2_closing:close(Stream, exit) end, Sockets).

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
info({close, Stream, Cause}, State) ->
    close(Stream, Cause, State);
info({finished, Stream}, State) ->
    close(Stream, end_of_stream, State);
info({owner_down, Stream}, State) ->
    close(Stream, owner_exit, State);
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

request({_, Ref} = From, Body, Extra, #state{requests = Requests} = State) ->
    {Result, Next} =
        case is_map_key(open, Extra) andalso not admits(maps:get(options, Extra, #{}), State) of
            true -> {{error, ssl2_not_started}, Requests};
            false -> ssl2_requests:send(Body, Extra, {call, From, maps:without([fds, config, roots], Extra)}, Requests)
        end,
    _ = [Ref ! {Ref, Result} || Result =/= ok],
    State#state{requests = Next}.

admits(Options, #state{phase = Phase}) ->
    Phase =/= exiting andalso ssl2_channel:admits(Options).

%% A carrier's ciphertext socket stays open here. The carrier closes it when it has passed the last bytes on.
close_unadmitted(#state{sockets = Sockets} = State) ->
    Stays = fun
        ({ok, #row{state = #ciphertext{}, transport = #carrier{}}}) -> true;
        ({ok, #row{options = Options}}) -> admits(Options, State);
        ({error, closed}) -> false
    end,
    Unadmitted = [Stream || Stream <- maps:values(Sockets), not Stays(ssl2_socket_table:lookup(Stream))],
    lists:foldl(fun(Stream, Acc) -> close(Stream, exit, Acc) end, State, Unadmitted).

close(Stream, Cause, #state{requests = Requests} = State) ->
    case ssl2_closing:close(Stream, Cause) of
        {ok, #{handle := Handle} = Close} ->
            Body = ssl2_protobuf:encode(request, #{close => Close}),
            {_, Next} = ssl2_requests:send(Body, #{}, {close, Handle}, Requests),
            State#state{requests = Next};
        {error, closed} ->
            State
    end.

%% Each event has its own `try', so that if one fails, terminate/2 still sees the sockets that earlier ones opened.
handle_events([], open, State) ->
    {noreply, State};
handle_events([], closed, #state{phase = draining} = State) ->
    {stop, {shutdown, worker_drained}, State};
handle_events([], closed, State) ->
    {stop, {shutdown, worker_gone}, State};
handle_events([{Event, Fds} | Events], Status, State) ->
    try event(Event, Fds, State) of
        {error, Reason} -> {stop, {shutdown, {no_channel, Reason}}, State};
        Next -> handle_events(Events, Status, Next)
    catch
        error:Reason:Stack ->
            {stop, {bad_event, maps:keys(Event), ssl2_crash_report:without_data(Reason, Stack)}, State}
    end.

event(#{channel_ready := Ready}, [Segment, Doorbell], #state{channel = undefined, parent = Parent} = State) ->
    #{slots := Slots, budget_bytes := Budget} = Ready,
    Spin = application:get_env(ssl2, spin_microseconds, default),
    case ssl2_nif:channel_map(Slots, Budget, Segment, Doorbell, Spin) of
        {ok, Channel} ->
            Parent ! {ssl2_channel, self(), ready},
            poll(false, State#state{channel = Channel});
        {error, _} = Error ->
            Error
    end;
event(#{id := 0, error := Error}, _, #state{channel = undefined}) ->
    {error, ssl2_error:from_engine(Error)};
event(#{id := 0, draining := _}, _, #state{parent = Parent, phase = Phase} = State) ->
    Parent ! {ssl2_channel, self(), draining},
    State#state{phase = case Phase of serving -> draining; _ -> Phase end};
event(#{id := 0} = Event, _, #state{channel = Channel} = State) when Channel =/= undefined ->
    notification(Event, State),
    State;
event(Reply, _, #state{requests = Requests} = State) ->
    {Purpose, Next} = ssl2_requests:take(Reply, Requests),
    reply(Purpose, Reply, State#state{requests = Next}).

notification(#{accepts_wait := Error}, #state{parent = Parent}) ->
    Parent ! {ssl2_channel, self(), {accepts_wait, ssl2_error:from_engine(Error)}},
    ok;
notification(#{certificates := #{config_id := Id, certificates := Certificates}}, _) ->
    ssl2_certificate_log:hold(Id, Certificates);
notification(#{read_ended := #{handle := Handle, position := Position} = Ended}, State) ->
    with_stream(Handle, fun(Stream) -> report_alert(Stream, Ended) end, State),
    with_stream(Handle, fun(Stream) -> ssl2_stream:end_input(Stream, Position, reason(Ended)) end, State);
notification(#{write_failed := #{handle := Handle} = Failed}, State) ->
    with_stream(Handle, fun(Stream) -> ssl2_nif:fail_output(Stream, send_error(reason(Failed))) end, State);
notification(#{notice := #{handle := Handle, notice := Notice}}, State) ->
    with_stream(Handle, fun(Stream) -> keep_notice(Stream, Notice) end, State);
notification(_FromANewerEngine, _) ->
    ok.

report_alert(Stream, #{error := #{kind := tls_alert} = Error}) ->
    [ssl2_failure_report:alert(Row, Error)
     || {ok, #row{state = #established{}} = Row} <- [ssl2_socket_table:set_alert(Stream, Error)]];
report_alert(_, _) ->
    [].

%% ssl2_handshake has said in the row where tickets go, and reads the key log from it.
keep_notice(Stream, #{ticket := Ticket}) ->
    [ssl2_tls_resume:keep_ticket(Sink, Ticket)
     || {ok, #row{ticket_sink = Sink}} <- [ssl2_socket_table:lookup(Stream)], Sink =/= undefined];
keep_notice(Stream, #{key_line := Line}) ->
    ssl2_socket_table:add_key_line(Stream, Line);
keep_notice(Stream, #{trace := Line}) ->
    [ssl2_trace:line(Row, binary_to_list(Line)) || {ok, Row} <- [ssl2_socket_table:lookup(Stream)]];
keep_notice(_, _) ->
    ok.

with_stream(Handle, Fun, #state{sockets = Sockets}) ->
    _ = [Fun(Stream) || #{Handle := Stream} <- [Sockets]],
    ok.

reason(#{error := Error}) -> ssl2_error:from_engine(Error);
reason(_) -> closed.

%% Only a receiver is told of an alert. A sender gets `closed'.
send_error(Reason) when is_atom(Reason) -> Reason;
send_error(_) -> closed.

reply({close, Handle}, _, #state{channel = Channel, sockets = Sockets} = State) ->
    ok = ssl2_nif:channel_release(Channel, Handle),
    State#state{sockets = maps:remove(Handle, Sockets)};
reply({call, {_, Ref}, _}, #{error := Error}, State) ->
    Ref ! {Ref, {engine_error, Error}},
    State;
reply({call, {Owner, Ref}, #{open := _} = Extra}, #{opened := Opened}, State) ->
    {[Socket | _] = Halves, Next} = open(Owner, Extra, Opened, State),
    Admitted = admits(maps:get(options, Extra, #{}), State),
    case Admitted andalso ssl2_channel:claim(Extra) of
        true ->
            Ref ! {Ref, {ok, Socket}},
            Next;
        false ->
            _ = [Ref ! {Ref, {error, ssl2_not_started}} || not Admitted],
            lists:foldl(fun(Half, Acc) -> close(ssl2_api:unwrap(Half), owner_exit, Acc) end, Next, Halves)
    end;
reply({call, {_, Ref}, Extra}, Reply, State) when not is_map_key(open, Extra) ->
    Ref ! {Ref, {ok, Reply}},
    State.

%% Returns the socket, and its ciphertext half if it has one.
open(Owner, #{open := Api} = Extra, #{handle := Handle, carrier_handle := 0} = Opened, State) ->
    First = #opened{listener = maps:get(listener, Extra, undefined),
                    shared_config = maps:get(shared_config, Extra, undefined)},
    {Socket, Next} = add_socket(Owner, Api, Handle, {First, engine, maps:get(options, Extra, #{})}, Opened, State),
    {[Socket], Next};
open(Owner, #{open := Api} = Extra, #{handle := Handle, carrier_handle := Other} = Opened, State) ->
    {Ciphertext, Between} = add_socket(Owner, ssl2, Other, {#ciphertext{}, engine, #{}}, Opened, State),
    ok = ssl2_stream:establish(ssl2_api:unwrap(Ciphertext)),
    Start = {#opened{}, {ciphertext, Ciphertext}, maps:get(options, Extra, #{})},
    {Socket, Next} = add_socket(Owner, Api, Handle, Start, Opened, Between),
    {[Socket, Ciphertext], Next}.

add_socket(Owner, Api, Handle, {First, Transport, Options}, Opened, #state{sockets = Sockets} = State) ->
    Stream = ssl2_nif:channel_open(State#state.channel, Handle, ssl2_api:describe(Api)),
    ssl2_socket_table:insert(#row{
        stream = Stream,
        state = First,
        api = Api,
        channel = self(),
        handle = Handle,
        local = ssl2_inet:decode_address(maps:get(local, Opened, #{})),
        peer = ssl2_inet:decode_address(maps:get(peer, Opened, #{})),
        transport = Transport,
        options = Options
    }),
    ok = ssl2_nif:set_owner(Stream, Owner),
    {ssl2_api:wrap(Api, Stream), State#state{sockets = Sockets#{Handle => Stream}}}.
