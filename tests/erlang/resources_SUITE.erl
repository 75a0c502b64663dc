%% What connections cost the VM and the engine, and that it is given back: descriptors, memory, files and schedulers.
-module(resources_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0]).
-import(test_stream, [data/1, recv/3]).

suite() -> [{timetrap, {minutes, 4}}].

all() ->
    [failed_handshakes, abandoned_sockets, idle_after_a_burst, spinning_ends, other_sockets_are_served,
     accepts_read_no_files, stall_is_seen, huge_binary, huge_iolist, huge_packet_to_an_active_owner,
     flood_of_tiny_packets, huge_string, beside_crypto, late_connects_cost_the_same, little_address_space].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

%% After 100 failed handshakes, each closed with ok, descriptors and memory are back in the VM and the engine.
failed_handshakes(Config) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Stranger = test_certs:trust(test_certs:root(?config(priv_dir, Config), #{})),
    assert_leaves_nothing(fun() ->
        Client = async(fun() -> test_pair:dial(Port, #{client_options => Stranger}) end),
        {ok, Socket} = ssl2:accept(Listener, bound()),
        ?assertMatch({error, _}, ssl2:handshake(Socket, bound())),
        ?assertEqual(ok, ssl2:close(Socket)),
        ?assertMatch({error, {tls_alert, {unknown_ca, _}}}, await(Client))
    end).

%% Sockets and listeners that their owners never close are freed when the owners exit.
abandoned_sockets(Config) ->
    assert_leaves_nothing(fun() ->
        await(async(fun() ->
            {Client, _} = test_pair:connect(Config),
            ok = ssl2:send(Client, <<0:80000>>),
            test_pair:listen(Config, #{})
        end))
    end).

%% When 1,000 connections have sent 1 MiB each and gone idle, memory falls back to the idle figure.
idle_after_a_burst(Config) ->
    Pairs = connect_many(Config, 1000),
    Idle = memory(),
    Data = data(?MiB),
    Lanes = [async(fun() ->
                 [begin ok = ssl2:send(Client, Data), ?assert(recv(ssl2, Server, ?MiB) == {ok, Data}) end
                  || {N, {Client, Server}} <- lists:enumerate(Pairs), N rem 50 == Lane]
             end) || Lane <- lists:seq(0, 49)],
    lists:foreach(fun test_wait:await/1, Lanes),
    assert_memory_within(Idle, 8 * ?MiB),
    [test_stream:ping({ssl2, Client}, {ssl2, Server}) || {Client, Server} <- Pairs].

%% Quick round trips make both sides poll. After them comes a whole second in which neither uses a clock tick.
spinning_ends(Config) ->
    {Client, Server} = test_pair:connect(Config),
    [test_stream:ping({ssl2, Client}, {ssl2, Server}) || _ <- lists:seq(1, 2000)],
    Pids = [test_proc:self() | test_proc:descendants(test_proc:self())],
    test_wait:until(fun() ->
        Before = test_proc:cpu_ticks(Pids),
        timer:sleep(1000),
        ?assertEqual(Before, test_proc:cpu_ticks(Pids))
    end).

%% While traffic keeps a dispatcher and its scheduler awake, the VM still polls its other sockets.
other_sockets_are_served(Config) ->
    Vm = test_vm:start(#{env => [{workers, 1}, {spin_microseconds, 100000}], args => ["+S", "1"]}),
    test_vm:call(Vm, fun() ->
        {ok, Listener} = gen_tcp:listen(0, [{ip, loopback}, binary, {active, true}]),
        {ok, Sender} = gen_tcp:connect({127, 0, 0, 1}, element(2, inet:port(Listener)), []),
        {ok, Receiver} = gen_tcp:accept(Listener, bound()),
        Pass = fun(_) ->
            ok = gen_tcp:send(Sender, "x"),
            receive {tcp, Receiver, <<"x">>} -> ok after bound() -> error(starved) end
        end,
        %% The VM leaves a socket to its schedulers after ten reads.
        lists:foreach(Pass, lists:seq(1, 20)),
        {Client, Server} = test_pair:connect(Config),
        Ping = fun() -> test_stream:ping({ssl2, Client}, {ssl2, Server}) end,
        %% After this rest, it is the doorbell that wakes the dispatcher.
        timer:sleep(200),
        [Ping() || _ <- lists:seq(1, 100)],
        Traffic = spawn(fun Again() -> Ping(), Again() end),
        try lists:foreach(Pass, lists:seq(1, 20)) after exit(Traffic, kill) end
    end),
    test_vm:stop(Vm).

%% 1,000 accepts touch the certificate files by the clock, not by the count, and hold no scheduler.
accepts_read_no_files(Config) ->
    Reads = [{open, 2}, {read_file, 1}, {read_file_info, 1}, {read_file_info, 2}],
    %% Loading code reads files too.
    ok = code:ensure_modules_loaded(element(2, application:get_key(ssl2, modules))),
    connect_many(Config, 1),
    test_schedule:assert_short(fun() ->
        erlang:trace_pattern({prim_file, '_', '_'}, true, [call_count]),
        {Micros, _} = timer:tc(fun() -> await(async(fun() -> length(connect_many(Config, 1000)) end)) end),
        Accesses = lists:sum([element(2, erlang:trace_info({prim_file, Name, Arity}, call_count))
                              || {Name, Arity} <- Reads]),
        erlang:trace_pattern({prim_file, '_', '_'}, false, [call_count]),
        ?assert(Accesses > 0 andalso Accesses < 20 + 4 * (Micros div 1000000), Accesses)
    end).

%% The measure of the cases below does see a call that never yields.
stall_is_seen(_) ->
    Data = data(128 * ?MiB),
    ?assertError({long_schedule, _}, test_schedule:assert_short(fun() -> put(copy, <<1:1, Data/binary>>) end)).

%% Sending and receiving one 256 MiB binary holds no scheduler.
huge_binary(Config) ->
    Data = data(256 * ?MiB),
    assert_smooth(Config, [], Data, fun(Socket) -> {ok, Got} = recv(ssl2, Socket, byte_size(Data)), Got end).

%% Nor does a message of very many small parts.
huge_iolist(Config) ->
    Data = lists:duplicate(2000, lists:duplicate(1000, <<"0123456789">>)),
    assert_smooth(Config, [{packet, 4}], Data, fun(Socket) -> {ok, Got} = recv(ssl2, Socket, 0), Got end).

%% Nor does a 256 MiB packet that the dispatcher delivers.
huge_packet_to_an_active_owner(Config) ->
    assert_smooth(Config, [{packet, 4}, {active, true}], data(256 * ?MiB), fun(Socket) ->
        {ssl2, Socket, Got} = test_wait:message(),
        Got
    end).

%% Nor do 200,000 one-byte packets that arrive together for an active owner.
flood_of_tiny_packets(Config) ->
    process_flag(message_queue_data, off_heap),
    {Client, Server} = test_pair:connect(Config, #{server_options => [{packet, 1}, {active, true}]}),
    Packets = binary:copy(<<1, "x">>, 200000),
    test_schedule:assert_short(fun() ->
        ok = ssl2:send(Client, Packets),
        [{ssl2, Server, <<"x">>} = test_wait:message() || <<_:16>> <= Packets],
        ok
    end).

%% Nor does a long string, sent as one and received as one.
huge_string(Config) ->
    assert_smooth(Config, [list, {packet, 4}], binary_to_list(data(4 * ?MiB)), fun(Socket) ->
        {ok, Got} = recv(ssl2, Socket, 0),
        iolist_to_binary(Got)
    end).

%% What a connect that times out costs its dispatcher does not depend on how many sockets are open.
late_connects_cost_the_same(Config) ->
    test_vm:call(test_vm:start(#{env => [{workers, 1}]}), fun() ->
        Few = cost_of_late_connects(),
        Pairs = connect_many(Config, 400),
        ?assertMatch({_, Many} when Many < 2 * Few, {Few, cost_of_late_connects()}),
        length(Pairs)
    end).

%% Under `ulimit -v' the segments are smaller. Where not even those fit, the start fails and says why.
little_address_space(Config) ->
    Limited = {os:find_executable("prlimit"), ["--as=3072000000", "env", "MALLOC_ARENA_MAX=2", test_vm:erl()]},
    test_vm:call(test_vm:start(#{exec => Limited, args => ["+S", "2"], env => [{workers, 2}]}), fun() ->
        ?assertEqual(2, map_get(workers, ssl2:stats())),
        {Client, Server} = test_pair:connect(Config),
        Data = data(8 * ?MiB),
        ok = ssl2:send(Client, Data),
        test_stream:same(Data, element(2, recv(ssl2, Server, byte_size(Data))))
    end),
    #{socket := Path} = Engine = test_engine:start(#{args => ["--workers", "1"]}),
    [Worker] = test_wait:until(fun() -> [_] = test_engine:workers(Engine) end),
    test_host:expect(Engine, "is ready on"),
    {ok, Pages} = file:read_file(io_lib:format("/proc/~b/statm", [Worker])),
    Limit = integer_to_list(4096 * element(1, string:to_integer(Pages)) + 4 * ?MiB),
    {0, _} = test_os:run("prlimit", ["--pid", integer_to_list(Worker), "--as=" ++ Limit]),
    Vm = test_vm:start(#{env => [{engine, Path}], start => false}),
    {error, {Reason, _}} = test_vm:call(Vm, application, start, [ssl2]),
    ?assertEqual({engine_unavailable, Path, enomem}, Reason),
    ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "memory")).

%% crypto, ssl and ssl2 work in one VM, because the NIF neither brings nor exports any TLS symbol.
beside_crypto(Config) ->
    {Client, Server} = test_pair:connect(Config, #{client => ssl}),
    test_stream:ping({ssl, Client}, {ssl2, Server}),
    ?assertMatch(<<16#ba7816bf:32, _/binary>>, crypto:hash(sha256, "abc")),
    Nif = filename:join(code:priv_dir(ssl2), "ssl2_nif.so"),
    ?assertEqual({0, <<"nif_init\n">>}, test_os:run("nm", ["--dynamic", "--defined-only", "--just-symbols", Nif])),
    {0, Headers} = test_os:run("objdump", ["--private-headers", Nif]),
    ?assertMatch([{match, _}, nomatch], [re:run(Headers, ["NEEDED +lib", Name]) || Name <- ["c", "(ssl|crypto)"]]).

assert_smooth(Config, Options, Data, Receive) ->
    {Client, Server} = test_pair:connect(Config, #{client_options => Options, server_options => Options}),
    test_schedule:assert_short(fun() ->
        ok = ssl2:send(Client, Data),
        %% Kept until the measure ends: the VM frees a huge binary in one step, whoever made it.
        put(make_ref(), Receive(Server))
    end),
    [_ | _] = Received = [Got || {Key, Got} <- get(), is_reference(Key)],
    [test_stream:same(iolist_to_binary(Data), Got) || Got <- Received].

%% In reductions. The engine has refused each connect by the time that the dispatcher hears of its timeout.
cost_of_late_connects() ->
    [Dispatcher] = ssl2_group:members(ssl2_channel_sup),
    Port = test_os:free_port(),
    Callers = test_engine:frozen(embedded, fun() ->
        Waiting = [async(fun() -> ssl2:connect(?LOOPBACK, Port, [{verify, verify_none}], 2000) end)
                   || _ <- lists:seq(1, 50)],
        lists:foreach(fun test_wait:blocked/1, Waiting),
        ok = sys:suspend(Dispatcher),
        Waiting
    end),
    ?assertEqual([{error, timeout}], lists:usort(lists:map(fun test_wait:await/1, Callers))),
    {reductions, Before} = process_info(Dispatcher, reductions),
    ok = sys:resume(Dispatcher),
    _ = sys:statistics(Dispatcher, get),
    element(2, process_info(Dispatcher, reductions)) - Before.

connect_many(Config, Count) ->
    {Listener, Port} = test_pair:listen(Config, #{}),
    Owner = self(),
    Acceptor = async(fun() ->
        [begin {ok, S} = test_pair:accept(ssl2, Listener), ok = ssl2:controlling_process(S, Owner), S end
         || _ <- lists:seq(1, Count)]
    end),
    Clients = [begin {ok, S} = test_pair:dial(Port, #{}), S end || _ <- lists:seq(1, Count)],
    Servers = await(Acceptor),
    ok = ssl2:close(Listener),
    lists:zip(Clients, Servers).

%% The first rounds pay for what is made once: code, compiled configurations, the workers' buffers.
assert_leaves_nothing(Round) ->
    Before = counts(),
    [Round() || _ <- lists:seq(1, 20)],
    Memory = memory(),
    [Round() || _ <- lists:seq(1, 100)],
    test_wait:until(fun() ->
        After = counts(),
        [?assert(maps:get(Kind, After) =< Count + 4, {Before, After}) || {Kind, Count} <- maps:to_list(Before)]
    end),
    assert_memory_within(Memory, ?MiB div 2).

assert_memory_within(Before, Slack) ->
    test_wait:until(fun() ->
        After = memory(),
        [?assert(maps:get(Part, After) - Size < Slack, {Before, After}) || {Part, Size} <- maps:to_list(Before)]
    end).

counts() ->
    #{descriptors => test_proc:descriptors([test_proc:self() | test_engine:pids(embedded)]),
      rows => ets_rows(), processes => erlang:system_info(process_count)}.

ets_rows() ->
    lists:sum([ets:info(T, size) || T <- ets:all(), lists:prefix("ssl2", atom_to_list(ets:info(T, name)))]).

memory() ->
    lists:foreach(fun erlang:garbage_collect/1, processes()),
    #{vm => erlang:memory(total), engine => test_engine:memory(embedded)}.
