%% Connections of a chaos run that must deliver every byte that they accepted. Each sends to a reader that stalls at
%% random, and is then closed in order: by close, by its owner's exit, or by the application's stop.
%%
%% The readers are OTP's ssl in the VM of the test. A sender notes in a file what it has accepted, since its VM may be
%% killed. Only a fault that kills its worker or its VM excuses a loss, and nothing excuses damage.
-module(chaos_endings).

-export([start_readers/2, start/2, stop/0, excusing/3, verdict/1, judge/3]).

-define(SENDERS, 2).

%% In the test's VM. Returns what start/2 and the others need.
start_readers(Identity, Dir) ->
    {ok, _} = application:ensure_all_started(ssl),
    {ok, Listener} = ssl:listen(0, [binary, {active, false}, {ip, loopback}, {recbuf, 32768}, {backlog, 128},
                                    {log_level, none} | Identity]),
    Table = ets:new(?MODULE, [public, duplicate_bag]),
    spawn_link(fun() -> accept(Listener, Table) end),
    #{port => test_pair:port(ssl, Listener), file => filename:join(Dir, "accepted"), table => Table}.

%% Runs a fault that may end the connections of these VMs, given as process ids.
excusing(#{table := Table}, Vms, Fault) ->
    From = now_ms(),
    Result = Fault(),
    ets:insert(Table, [{excused, {Vm, From, now_ms()}} || Vm <- Vms]),
    Result.

%% Once the senders have stopped. Returns how many connections were whole, and how many had an excuse.
verdict(#{file := File, table := Table}) ->
    test_wait:until(fun() -> length(ets:lookup(Table, opened)) == length(ets:lookup(Table, ended)) end),
    [] = ets:lookup(Table, damaged),
    {ok, Sent} = file:consult(File),
    judge(Sent, maps:from_list([Ended || {ended, Ended} <- ets:lookup(Table, ended)]),
          [Excuse || {excused, Excuse} <- ets:lookup(Table, excused)]).

judge(Sent, Received, Excuses) ->
    Judge = fun(#{id := Id, vm := Vm, opened := Opened, accepted := Accepted} = Connection) ->
        {Count, Ended} = maps:get(Id, Received, {0, infinity}),
        case [1 || {Victim, From, To} <- Excuses, Victim == Vm, Opened =< To, From =< Ended] of
            _ when Count == Accepted -> whole;
            [_ | _] -> excused;
            [] -> error({lost, Connection, received, Count})
        end
    end,
    Verdicts = lists:map(Judge, Sent),
    maps:from_list([{Kind, length([1 || Verdict <- Verdicts, Verdict == Kind])} || Kind <- [whole, excused]]).

accept(Listener, Table) ->
    {ok, Socket} = ssl:transport_accept(Listener),
    ets:insert(Table, {opened, []}),
    Reader = spawn(fun() ->
        receive go -> ok end,
        Result = case ssl:handshake(Socket) of
            {ok, Tls} -> ok = ssl:setopts(Tls, [{packet, 4}]), read(Tls, none, 0, Table);
            {error, _} -> {none, 0}
        end,
        ets:insert(Table, {ended, {element(1, Result), {element(2, Result), now_ms()}}})
    end),
    _ = ssl:controlling_process(Socket, Reader),
    Reader ! go,
    accept(Listener, Table).

%% The longer stalls outlast the sender's close.
read(Socket, Known, Count, Table) ->
    timer:sleep(lists:nth(rand:uniform(8), [0, 0, 0, 0, 0, 20, 200, 1500])),
    case ssl:recv(Socket, 0) of
        {ok, <<First:64, _/binary>> = Message} ->
            Id = if Known == none -> First; true -> Known end,
            try chaos_traffic:check(Id, Count + 1, Message) catch error:Why -> ets:insert(Table, {damaged, Why}) end,
            read(Socket, Id, Count + 1, Table);
        {ok, Short} ->
            ets:insert(Table, {damaged, Short}),
            {Known, Count};
        {error, Reason} ->
            [ets:insert(Table, {damaged, Reason}) || {tls_alert, {bad_record_mac, _}} <- [Reason]],
            {Known, Count}
    end.

%% In a VM under test.
start(Plan, Seed) ->
    Senders = [spawn(fun() -> rand:seed(exsss, Seed + N), repeat(Plan) end) || N <- lists:seq(1, ?SENDERS)],
    persistent_term:put(?MODULE, Senders).

stop() ->
    [begin Sender ! stop, test_wait:down(Sender) end || Sender <- persistent_term:get(?MODULE)],
    ok.

repeat(Plan) ->
    Seed = rand:uniform(1 bsl 56),
    test_wait:down(spawn(fun() -> rand:seed(exsss, Seed), connect(Plan) end)),
    receive stop -> ok after 100 + rand:uniform(200) -> repeat(Plan) end.

connect(#{port := Port, file := File}) ->
    Opened = now_ms(),
    case ssl2:connect({127, 0, 0, 1}, Port, [{verify, verify_none}, {packet, 4}, {sndbuf, 16384}], 10000) of
        {ok, Socket} ->
            Id = rand:uniform(1 bsl 56),
            Accepted = send(Socket, Id, 0, rand:uniform(5)),
            Note = #{id => Id, vm => test_proc:self(), opened => Opened, accepted => Accepted},
            ok = file:write_file(File, io_lib:format("~w.~n", [Note]), [append]),
            case rand:uniform(3) of
                1 -> ssl2:close(Socket);
                2 -> timer:sleep(rand:uniform(1000));
                3 -> ok
            end;
        {error, _} ->
            ok
    end.

send(_, _, Total, Total) ->
    Total;
send(Socket, Id, Count, Total) ->
    Payload = binary:copy(<<Id:64>>, rand:uniform(lists:nth(rand:uniform(3), [100, 10000, 100000]))),
    case ssl2:send(Socket, chaos_traffic:message(Id, Count + 1, Payload)) of
        ok -> send(Socket, Id, Count + 1, Total);
        {error, _} -> Count
    end.

now_ms() -> os:system_time(millisecond).
