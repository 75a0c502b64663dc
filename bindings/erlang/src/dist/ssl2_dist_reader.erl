%% @private
%% A link's input handler, which splits the socket's bytes into packets for the VM.
-module(ssl2_dist_reader).
-behaviour(gen_server).

-export([start_link/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-include("dist/ssl2_dist_heap.hrl").

%% What is read next: whatever has come, the rest of a length, or the rest of a packet.
-type wanted() :: any | {length, Start :: binary()} | {packet, pos_integer(), Left :: pos_integer(), [binary()]}.
-type link() :: {ssl2_nif:stream(), reference(), erlang:dist_handle()}.
-type state() :: {wanted(), link()}.

%% After a packet of this size the next is probably large too, so it is read by its length and is not copied again.
-define(LARGE_PACKET_BYTES, 16384).
%% Only a finished read shows that the peer lives. This much holds a fragment, but not every message is cut up.
-define(LONGEST_READ, 131072).
%% The receivers of a read's first bytes run before the rest is passed on, so that the other node has their answers to
%% work on meanwhile. Otherwise concurrent calls gather into one batch, and the two nodes take turns.
-define(HEAD_START_BYTES, 11264).

%% For the link's controller.
-spec start_link(ssl2_nif:stream(), erlang:dist_handle()) -> ok.
start_link(Stream, Handle) ->
    {ok, Reader} = gen_server:start_link(?MODULE, {Stream, make_ref(), Handle}, [?LINK_HEAP]),
    ok = erlang:dist_ctrl_input_handler(Handle, Reader),
    gen_server:cast(Reader, read).

-spec init(link()) -> {ok, state()}.
init(Link) ->
    {ok, {any, Link}}.

-spec handle_call(term(), gen_server:from(), state()) -> {noreply, state()}.
handle_call(_, _From, State) ->
    {noreply, State}.

-spec handle_cast(read, state()) -> {noreply, state()}.
handle_cast(read, {Wanted, Link}) ->
    read(Wanted, Link).

-spec handle_info(term(), state()) -> {noreply, state()}.
handle_info({Ref, Result}, {Wanted, {_, Ref, _} = Link}) -> received(Result, Wanted, Link);
handle_info(_, State) -> {noreply, State}.

read(Wanted, {Stream, Ref, _} = Link) ->
    received(ssl2_nif:recv(Stream, length_of(Wanted), Ref), Wanted, Link).

length_of(any) -> 0;
length_of({length, Start}) -> 4 - byte_size(Start);
length_of({packet, _, Left, _}) -> min(Left, ?LONGEST_READ).

received({ok, Bytes}, Wanted, {_, _, Handle} = Link) ->
    try take(Wanted, Bytes, Handle) of
        Next -> read(Next, Link)
    catch
        %% The link has gone down, and this process is about to hear of it.
        error:badarg -> leave(Link)
    end;
received(more, Wanted, Link) -> read(Wanted, Link);
received(wait, Wanted, Link) -> {noreply, {Wanted, Link}};
received({error, _}, _, Link) -> leave(Link).

take(any, Bytes, Handle) ->
    split(Bytes, Handle, ?HEAD_START_BYTES);
take({length, Start}, Bytes, Handle) ->
    split(list_to_binary([Start, Bytes]), Handle, ?HEAD_START_BYTES);
take({packet, Size, Left, Parts}, Bytes, _) when byte_size(Bytes) < Left ->
    {packet, Size, Left - byte_size(Bytes), [Bytes | Parts]};
take({packet, Size, _, Parts}, Bytes, Handle) ->
    erlang:dist_ctrl_put_data(Handle, if Parts =:= [] -> Bytes; true -> lists:reverse(Parts, [Bytes]) end),
    if Size >= ?LARGE_PACKET_BYTES -> {length, <<>>}; true -> any end.

%% A tick: an idle process would keep the last messages alive, however large.
split(<<0:32>>, _, _) ->
    garbage_collect(),
    any;
split(<<0:32, Rest/binary>>, Handle, Head) ->
    split(Rest, Handle, Head);
split(<<Size:32, Packet:Size/binary, Rest/binary>>, Handle, Head) ->
    erlang:dist_ctrl_put_data(Handle, Packet),
    _ = Head > 0 andalso Head =< Size andalso erlang:yield(),
    split(Rest, Handle, Head - Size);
split(<<Size:32, Start/binary>>, _, _) ->
    {packet, Size, Size - byte_size(Start), [Start || Start =/= <<>>]};
split(<<>>, _, _) ->
    any;
split(Start, _, _) ->
    {length, Start}.

%% The reason is the node's `nodedown_reason', and no crash to be logged.
leave(Link) ->
    exit(self(), connection_closed),
    {noreply, {any, Link}}.
