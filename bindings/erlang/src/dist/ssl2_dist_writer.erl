%% @private
%% A link's distribution controller, which moves the VM's packets to the socket and owns that. While a send waits it
%% takes no more, so the VM's own queue fills and suspends the senders. It never blocks, so the link can end at once.
-module(ssl2_dist_writer).
-behaviour(gen_server).

-export([start_link/1, begin_traffic/2, tick/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-include("dist/ssl2_dist_heap.hrl").

-record(state, {
    stream :: ssl2_nif:stream(),
    %% Marks the answer to a send that waits.
    ref :: reference(),
    handle :: erlang:dist_handle() | undefined,
    phase = silent :: silent | writing | waiting
}).

%% Packets are gathered up to this size for one send.
-define(BATCH_BYTES, 65536).
%% A longer batch would keep the other node waiting for its first packets.
-define(FIRST_PACKETS, 96).
%% Behind a full batch the other node has work, and fewer sends matter more.
-define(BACKLOG_PACKETS, 256).

%% Not as a child of the caller, whose end gen_server would take for a crash.
-spec start_link(ssl2:socket()) -> pid().
start_link(Socket) ->
    Stream = ssl2_api:unwrap(Socket),
    {ok, Writer} = gen_server:start(?MODULE, {self(), Stream}, [?LINK_HEAP]),
    _ = ssl2:controlling_process(Socket, Writer),
    _ = ssl2_socket_table:set_options(Stream, #{link_writer => Writer}, undefined),
    Writer.

-spec begin_traffic(pid(), erlang:dist_handle()) -> ok.
begin_traffic(Writer, Handle) ->
    gen_server:cast(Writer, {begin_traffic, Handle}).

-spec tick(pid()) -> ok.
tick(Writer) ->
    gen_server:cast(Writer, tick).

-spec init({pid(), ssl2_nif:stream()}) -> {ok, #state{}}.
init({Watcher, Stream}) ->
    process_flag(trap_exit, true),
    link(Watcher),
    {ok, #state{stream = Stream, ref = make_ref()}}.

%% From ssl2_exit, before it closes the socket.
-spec handle_call(finish, gen_server:from(), #state{}) -> {reply, ok, #state{}}.
handle_call(finish, _From, State) ->
    {reply, ok, finish(State)}.

-spec handle_cast({begin_traffic, erlang:dist_handle()} | tick, #state{}) -> {noreply, #state{}}.
handle_cast({begin_traffic, Handle}, #state{stream = Stream} = State) ->
    ssl2_dist_reader:start_link(Stream, Handle),
    _ = erlang:dist_ctrl_set_opt(Handle, get_size, true),
    {noreply, write([], ?FIRST_PACKETS, State#state{handle = Handle, phase = writing})};
handle_cast(tick, #state{phase = writing} = State) ->
    {noreply, write([<<0:32>>], ?FIRST_PACKETS, State)};
handle_cast(tick, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}}.
handle_info(dist_data, #state{phase = writing} = State) ->
    {noreply, write([], ?FIRST_PACKETS, State)};
handle_info(backlog, #state{phase = writing} = State) ->
    {noreply, write([], ?BACKLOG_PACKETS, State)};
handle_info({Ref, ok}, #state{ref = Ref, phase = waiting} = State) ->
    {noreply, write([], ?BACKLOG_PACKETS, State#state{phase = writing})};
%% The engine would otherwise go on offering old messages to a node that has been declared down.
handle_info({'EXIT', _, net_tick_timeout}, #state{stream = Stream} = State) ->
    _ = ssl2_socket_table:set_options(Stream, #{linger => {true, 0}}, undefined),
    leave(net_tick_timeout, State);
handle_info({'EXIT', _, Reason}, State) ->
    leave(Reason, finish(State));
handle_info(_, State) ->
    {noreply, State}.

%% After a failure the reader ends the link, once it has passed on what the peer sent before it left.
write(First, Packets, #state{stream = Stream, ref = Ref, handle = Handle} = State) ->
    {Left, Batch} = gather(Handle, First, ?BATCH_BYTES, Packets),
    case {Batch =:= [] orelse ssl2_stream:start_send(Stream, Batch, Ref), Left} of
        {wait, _} -> State#state{phase = waiting};
        {{error, _}, _} -> State#state{phase = silent};
        {_, more} -> self() ! backlog, State;
        {_, none} -> await_packets(Handle), State
    end.

%% The VM reuses the buffers of sent packets while they are still in the cache, and an idle link holds none.
await_packets(Handle) ->
    ok = erlang:dist_ctrl_get_data_notification(Handle),
    garbage_collect().

gather(_, Batch, Room, Packets) when Room =< 0; Packets =:= 0 ->
    {more, Batch};
gather(Handle, Batch, Room, Packets) ->
    case erlang:dist_ctrl_get_data(Handle) of
        {Size, Packet} -> gather(Handle, [Batch, <<Size:32>> | Packet], Room - Size, Packets - 1);
        none -> {none, Batch}
    end.

%% The socket takes all that has been sent so far, and its close delivers that. The limit is for senders that go on. It
%% has a margin, since a packet's header is not final until it is taken.
finish(#state{phase = silent} = State) ->
    State;
finish(#state{stream = Stream, ref = Ref, handle = Handle} = State) ->
    {ok, _, _, Queued} = erlang:dist_get_stat(Handle),
    {_, Last} = gather(Handle, [], 2 * Queued + ?BATCH_BYTES, Queued),
    _ = ssl2_stream:start_send(Stream, Last, Ref),
    _ = ssl2_nif:accept_waiting(Stream),
    State#state{phase = silent}.

%% The reason is the node's `nodedown_reason', and no crash to be logged.
leave(Reason, State) ->
    process_flag(trap_exit, false),
    exit(self(), Reason),
    {noreply, State}.
