%% @private
%% One link to another node, on an established socket. It has three linked processes: the socket's owner, which shakes
%% hands and then watches the ticks, a writer, and a reader. Each packet has a length of four bytes before it, and an
%% empty one is a tick.
-module(ssl2_dist_link).

-export([run/3]).

-include_lib("kernel/include/dist_util.hrl").

%% The writer gathers packets up to this size for one send. While a send waits, the VM's own buffer for the link
%% fills, and that suspends the senders.
-define(BATCH_BYTES, 65536).
%% After a packet of this size the next is probably large too, so it is read by its length and is not copied again.
-define(LARGE_PACKET_BYTES, 16384).

%% Shake is one of dist_util's two handshakes, which go on to watch the link until it ends.
-spec run(fun((#hs_data{}) -> no_return()), ssl2:socket(), #hs_data{}) -> no_return().
run(Shake, Socket, Handshake) ->
    Writer = spawn_link(fun() -> start(Socket) end),
    try
        Shake(Handshake#hs_data{
            socket = Writer,
            f_send = fun(_, Packet) -> ssl2:send(Socket, Packet) end,
            f_recv = fun(_, Length, Timeout) -> as_list(ssl2:recv(Socket, Length, Timeout)) end,
            f_setopts_pre_nodeup = fun(_) -> ssl2:setopts(Socket, [{packet, raw}, {packet_size, 0}]) end,
            f_setopts_post_nodeup = fun(_) -> ok end,
            f_getll = fun(_) -> {ok, Writer} end,
            f_handshake_complete = fun(_, _, Handle) -> Writer ! {start, Handle}, ok end,
            mf_tick = fun(_) -> Writer ! tick, ok end,
            mf_getstat = fun(_) -> counts(Socket) end,
            mf_setopts = fun(_, Options) -> setopts(Socket, Options) end,
            mf_getopts = fun(_, Names) -> ssl2:getopts(Socket, Names) end
        })
    catch
        %% The engine would otherwise go on offering old messages to a node that has been declared down.
        exit:net_tick_timeout ->
            _ = ssl2:setopts(Socket, [{linger, {true, 0}}]),
            exit(net_tick_timeout)
    end.

as_list({ok, Packet}) -> {ok, binary_to_list(Packet)};
as_list(Error) -> Error.

%% They are there after a close too, which is the reader's to report.
counts(Socket) ->
    {{_, Reads, _}, {_, Writes, _}, Queued} = ssl2_nif:traffic(element(2, Socket)),
    {ok, Reads, Writes, Queued}.

setopts(Socket, Options) ->
    Own = [active, deliver, packet, packet_size, mode, header, send_timeout],
    case [Option || Option <- Options, Option =:= list orelse lists:member(hd(proplists:get_keys([Option])), Own)] of
        [] -> ssl2:setopts(Socket, Options);
        Refused -> {error, {badopts, Refused}}
    end.

%% Writing

start(Socket) ->
    receive
        {start, Handle} ->
            Reader = spawn_link(fun() -> receive start -> read(Socket, Handle, <<>>) end end),
            ok = erlang:dist_ctrl_input_handler(Handle, Reader),
            Reader ! start,
            _ = erlang:dist_ctrl_set_opt(Handle, get_size, true),
            write(Socket, Handle, [], 0)
    end.

write(Socket, Handle, Batch, Bytes) when Bytes >= ?BATCH_BYTES ->
    send(Socket, Batch),
    write(Socket, Handle, [], 0);
write(Socket, Handle, Batch, Bytes) ->
    case erlang:dist_ctrl_get_data(Handle) of
        {Size, Packet} ->
            write(Socket, Handle, [Batch, <<Size:32>> | Packet], Bytes + 4 + Size);
        none ->
            Bytes > 0 andalso send(Socket, Batch),
            ok = erlang:dist_ctrl_get_data_notification(Handle),
            await_data(Socket, Handle)
    end.

await_data(Socket, Handle) ->
    receive
        dist_data ->
            write(Socket, Handle, [], 0);
        tick ->
            send(Socket, <<0:32>>),
            await_data(Socket, Handle)
    end.

%% After a failure the reader ends the link, once it has passed on what the peer sent before it left.
send(Socket, Data) ->
    case ssl2:send(Socket, Data) of
        ok -> ok;
        {error, _} -> timer:sleep(infinity)
    end.

%% Reading

read(Socket, Handle, Bytes) ->
    case Bytes of
        <<0:32, Rest/binary>> ->
            read(Socket, Handle, Rest);
        <<Size:32, Packet:Size/binary, Rest/binary>> ->
            erlang:dist_ctrl_put_data(Handle, Packet),
            read(Socket, Handle, Rest);
        <<Size:32, Start/binary>> ->
            erlang:dist_ctrl_put_data(Handle, [Start, recv(Socket, Size - byte_size(Start))]),
            read_after(Size, Socket, Handle);
        <<>> ->
            read(Socket, Handle, recv(Socket, 0));
        Part ->
            read(Socket, Handle, <<Part/binary, (recv(Socket, 4 - byte_size(Part)))/binary>>)
    end.

read_after(Last, Socket, Handle) when Last >= ?LARGE_PACKET_BYTES ->
    <<Size:32>> = recv(Socket, 4),
    Size > 0 andalso erlang:dist_ctrl_put_data(Handle, recv(Socket, Size)),
    read_after(Size, Socket, Handle);
read_after(_, Socket, Handle) ->
    read(Socket, Handle, <<>>).

recv(Socket, Length) ->
    case ssl2:recv(Socket, Length) of
        {ok, Bytes} -> Bytes;
        {error, _} -> exit(connection_closed)
    end.
