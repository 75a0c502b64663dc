%% One VM's part in a chaos run: it serves a shared port and is its client. Each message carries its connection, its
%% number and a checksum, and both ends check them. A fault may end a connection, and nothing else.
%% chaos_endings adds connections that must not end early.
-module(chaos_traffic).

-export([start/2, stop/0, kill_owners/1, message/3, check/3]).

-import(chaos_watch, [timed/2, count/2]).

-define(CLIENTS, 4).
-define(ACCEPTORS, 3).
-define(OPTIONS, [{packet, 4}, {send_timeout, 100}]).
-define(MAX_BYTES, 400000).

%% `patience' is the timeout of a connect or handshake.
start(#{address := Address, identity := Identity, patience := Patience}, Seed) ->
    persistent_term:put(chaos_patience, Patience),
    rand:seed(exsss, Seed),
    persistent_term:get(?MODULE, none) /= none orelse persistent_term:put(?MODULE, rand:bytes(2 * ?MAX_BYTES)),
    Roles = [fun() -> listen(Address, Identity) end | lists:duplicate(?CLIENTS, fun() -> client(Address) end)],
    register(?MODULE, run(fun() -> keep(maps:from_list([{watch(Role), Role} || Role <- Roles])) end)),
    ok.

%% Returns once every connection has run to its end.
stop() ->
    ?MODULE ! stop,
    test_wait:until(fun() -> whereis(?MODULE) == undefined andalso owners() == [] end, 3 * test_wait:bound()),
    ok.

kill_owners(Seed) ->
    rand:seed(exsss, Seed),
    [exit(Pid, kill) || Pid <- owners(), rand:uniform(3) == 1],
    ok.

message(Id, Number, Payload) -> [<<Id:64, Number:32, (erlang:crc32(Payload)):32>>, Payload].

check(Id, Number, Message) ->
    case Message of
        <<Id:64, Number:32, Sum:32, Payload/binary>> -> erlang:crc32(Payload) == Sum orelse error({corrupt, Number});
        _ -> error({out_of_place, Id, Number, Message})
    end.

keep(Running) ->
    receive
        {'DOWN', _, _, Pid, _} ->
            {Role, Rest} = maps:take(Pid, Running),
            keep(Rest#{watch(Role) => Role});
        stop ->
            [Pid ! stop || Pid <- maps:keys(Running)]
    end.

watch(Role) ->
    Pid = owner(fun() -> timer:sleep(rand:uniform(20)), Role() end),
    monitor(process, Pid),
    Pid.

%% An exception is logged, and so becomes a fault.
run(Fun) ->
    Seed = rand:uniform(1 bsl 56),
    spawn(fun() -> rand:seed(exsss, Seed), Fun() end).

owner(Fun) -> run(fun() -> put(?MODULE, owner), Fun() end).
patience() -> persistent_term:get(chaos_patience).

owners() ->
    [Pid || Pid <- processes(), {_, Keys} <- [process_info(Pid, dictionary)], lists:keymember(?MODULE, 1, Keys)].

listen({Ip, Port}, Identity) ->
    case ssl2:listen(Port, [{ip, Ip}, {shared, true}, {reuseaddr, true} | Identity ++ ?OPTIONS]) of
        {ok, Listener} ->
            [start_acceptor(Listener) || _ <- lists:seq(1, ?ACCEPTORS)],
            Until = fun Wait() -> receive stop -> ok after 100 -> is_open(Listener) andalso Wait() end end,
            Until();
        {error, Reason} ->
            ended(listen, Reason)
    end.

is_open(Listener) -> element(1, ssl2:sockname(Listener)) == ok.

%% Acceptors cannot be killed, but the connections that they hand over can.
start_acceptor(Listener) ->
    run(fun Accept() ->
        case timed(rand:uniform(200), fun(Timeout) -> ssl2:accept(Listener, Timeout) end) of
            {ok, Socket} ->
                Server = owner(fun() -> receive go -> serve(Socket) end end),
                _ = ssl2:controlling_process(Socket, Server),
                Server ! go,
                Accept();
            {error, timeout} -> Accept();
            {error, closed} -> ok
        end
    end).

serve(Socket) ->
    case timed(patience(), fun(Timeout) -> ssl2:handshake(Socket, Timeout) end) of
        ok -> echo(Socket, any, 1);
        {error, Reason} -> ended(handshake, Reason)
    end.

echo(Socket, Known, Number) ->
    case next(Socket) of
        {ok, <<First:64, _/binary>> = Message} ->
            Id = if Known == any -> First; true -> Known end,
            check(Id, Number, Message),
            send(Socket, Message) andalso echo(Socket, Id, Number + 1);
        {error, Reason} ->
            ended(server, Reason)
    end.

client({Ip, Port}) ->
    Options = [{verify, verify_none} | ?OPTIONS],
    case timed(patience(), fun(Timeout) -> ssl2:connect(Ip, Port, Options, Timeout) end) of
        {ok, Socket} ->
            [Id, Total] = [rand:uniform(Max) || Max <- [1 bsl 56, 40]],
            owner(fun() -> talk(Socket, Id, 1, Total) end),
            hear(Socket, Id, 1, Total);
        {error, Reason} ->
            ended(connect, Reason)
    end.

%% A sender that is killed leaves its reader to give up.
talk(Socket, Id, Number, Total) ->
    timer:sleep(rand:uniform(30) - 1),
    Size = rand:uniform(lists:nth(rand:uniform(4), [20, 2000, 40000, ?MAX_BYTES])),
    Payload = binary:part(persistent_term:get(?MODULE), rand:uniform(?MAX_BYTES), Size),
    send(Socket, message(Id, Number, Payload)) andalso Number < Total andalso talk(Socket, Id, Number + 1, Total).

hear(Socket, _, Number, Total) when Number > Total ->
    count(completed, 1),
    rand:uniform(2) == 1 andalso ssl2:close(Socket),
    assert_no_late_reply();
hear(Socket, Id, Number, Total) ->
    case next(Socket) of
        {ok, Message} ->
            check(Id, Number, Message),
            count(checked_bytes, byte_size(Message)),
            hear(Socket, Id, Number + 1, Total);
        {error, Reason} ->
            ended(client, Reason)
    end.

%% A send that timed out has sent nothing, so it is repeated.
send(Socket, Message) ->
    case timed(100, fun(_) -> ssl2:send(Socket, Message) end) of
        ok -> true;
        {error, timeout} -> send(Socket, Message);
        {error, Reason} -> ended(send, Reason), false
    end.

%% Passive and active reads alternate, with timeouts so short that they often fall inside a message.
next(Socket) -> next(Socket, erlang:monotonic_time(millisecond) + 8 * patience()).
next(Socket, GiveUp) ->
    Wait = rand:uniform(40) - 1,
    Result = case rand:uniform(2) of
        1 -> timed(Wait, fun(Timeout) -> ssl2:recv(Socket, 0, Timeout) end);
        2 -> next_active(Socket, Wait)
    end,
    case Result == {error, timeout} andalso erlang:monotonic_time(millisecond) < GiveUp of
        true -> next(Socket, GiveUp);
        false -> Result
    end.

next_active(Socket, Wait) ->
    case ssl2:setopts(Socket, [{active, once}]) == ok andalso take(Socket, Wait) of
        false -> {error, closed};
        {error, timeout} -> _ = ssl2:setopts(Socket, [{active, false}]), take(Socket, 0);
        Result -> Result
    end.

take(Socket, Wait) ->
    receive
        {ssl2, Socket, Message} -> {ok, Message};
        {ssl2_closed, Socket} -> {error, closed};
        {ssl2_error, Socket, Reason} -> {error, Reason}
    after Wait -> {error, timeout}
    end.

%% An alert would mean that ciphertext was damaged.
ended(Where, Reason) ->
    Usual = [closed, timeout, econnreset, econnrefused, epipe, enotconn, eaddrinuse, ssl2_not_started],
    lists:member(Reason, Usual) orelse error({unusual_error, Where, Reason}),
    count(broken, length([1 || Where == client])),
    assert_no_late_reply().

assert_no_late_reply() ->
    [] = [Message || Message <- test_wait:messages(), Message /= stop, not is_closed(Message)].

is_closed({ssl2_closed, _}) -> true;
is_closed(_) -> false.
