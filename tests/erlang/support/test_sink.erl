%% A peer that takes one connection's data at a given pace, and tells what arrived. It is OTP's ssl behind a relay,
%% which sets the pace on the wire and sees how the connection ends.
%%
%%   {Sink, Port} = test_sink:start(Config, #{rate => 150000}),
%%   {Size, close_notify} = test_sink:result(Sink).
%%
%% rate => bytes a second, pause => Ms | infinity (once, soon after the handshake; resume/1 ends it), ip => Address,
%% chatter => true to send all the time. The end is close_notify, eof or reset. Bytes that differ from those of
%% test_sender:data/1 are an error.
-module(test_sink).

-export([start/2, await_data/1, resume/1, hang_up/1, result/1]).

-define(HANDSHAKE_BYTES, 8192).
-define(CHUNK_BYTES, 16384).

start(Config, Pace) ->
    {ok, _} = application:ensure_all_started(ssl),
    Starter = self(),
    Sink = spawn(fun() ->
        {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, maps:get(ip, Pace, {127, 0, 0, 1})},
                                            {recbuf, 65536}, {buffer, ?CHUNK_BYTES}, {show_econnreset, true},
                                            {exit_on_close, false}]),
        Starter ! {self(), inet:port(Listener)},
        answer(serve(Listener, Config, Pace))
    end),
    receive {Sink, {ok, Port}} -> {Sink, Port} end.

%% Until the sender is past its handshake.
await_data(Sink) ->
    test_wait:until(fun() -> lists:member({flowing, true}, element(2, process_info(Sink, dictionary))) end).

resume(Sink) -> Sink ! resume.

%% Ends a connection whose other end is gone. What has arrived is still read.
hang_up(Sink) ->
    {dictionary, Keys} = process_info(Sink, dictionary),
    gen_tcp:shutdown(proplists:get_value(socket, Keys), read).

result(Sink) ->
    Monitor = monitor(process, Sink),
    Sink ! {result, self()},
    receive
        {Sink, {Bytes, End}} ->
            demonitor(Monitor, [flush]),
            test_stream:same(test_sender:data(byte_size(Bytes)), Bytes),
            {byte_size(Bytes), End};
        {'DOWN', Monitor, _, _, Reason} ->
            error(Reason)
    end.

answer(Result) -> receive {result, From} -> From ! {self(), Result} end.

serve(Listener, Config, Pace) ->
    {ok, Outer} = gen_tcp:accept(Listener),
    put(socket, Outer),
    {TlsListener, Port} = test_pair:listen(Config, #{server => ssl, version => 'tlsv1.3'}),
    Inner = test_tcp:dial(Port),
    Reader = test_wait:async(fun() ->
        {ok, Tls} = test_pair:accept(ssl, TlsListener),
        [spawn(fun() -> chatter(Tls) end) || #{chatter := true} <- [Pace]],
        drain(Tls, [])
    end),
    spawn(fun() -> pass_back(Inner, Outer) end),
    End = relay(Outer, Inner, Pace, <<>>, 0),
    gen_tcp:close(Outer),
    gen_tcp:shutdown(Inner, write),
    {test_wait:await(Reader), End}.

drain(Tls, Parts) ->
    case ssl:recv(Tls, 0) of
        {ok, Part} -> drain(Tls, [Parts, Part]);
        {error, _} -> iolist_to_binary(Parts)
    end.

chatter(Tls) ->
    timer:sleep(50),
    ssl:send(Tls, "more") == ok andalso chatter(Tls).

pass_back(Inner, Outer) ->
    case gen_tcp:recv(Inner, 0) of
        {ok, Bytes} -> gen_tcp:send(Outer, Bytes), pass_back(Inner, Outer);
        {error, _} -> ok
    end.

relay(Outer, Inner, #{pause := Ms} = Pace, Tail, Count) when Count > ?HANDSHAKE_BYTES ->
    put(flowing, true),
    receive resume -> ok after Ms -> ok end,
    relay(Outer, Inner, maps:remove(pause, Pace), Tail, Count);
relay(Outer, Inner, Pace, Tail, Count) ->
    put(flowing, Count > ?HANDSHAKE_BYTES),
    case gen_tcp:recv(Outer, 0) of
        {ok, Bytes} ->
            _ = gen_tcp:send(Inner, Bytes),
            Seen = <<Tail/binary, Bytes/binary>>,
            Last = binary:part(Seen, byte_size(Seen), -min(24, byte_size(Seen))),
            relay(Outer, Inner, keep_pace(Pace, byte_size(Bytes)), Last, Count + byte_size(Bytes));
        {error, Reason} ->
            ending(Tail, Reason)
    end.

%% A record of this size holds an alert.
ending(<<23, 3, 3, 19:16, _:19/binary>>, _) -> close_notify;
ending(_, closed) -> eof;
ending(_, _) -> reset.

keep_pace(#{rate := Rate} = Pace, Bytes) ->
    Now = erlang:monotonic_time(millisecond),
    Due = max(maps:get(due, Pace, Now), Now - 100) + Bytes * 1000 / Rate,
    timer:sleep(max(0, round(Due - Now))),
    Pace#{due => Due};
keep_pace(Pace, _) ->
    Pace.
