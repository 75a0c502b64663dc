%% An upgrade moves connections to the new program, in whatever state they are. See also live_upgrade_SUITE.
-module(handover_SUITE).

-include("test.hrl").
-import(test_engine, [ctl/2]).
-import(test_host, [metric/2, await_metric/3]).
-import(test_upgrade, [upgrade/1]).
-import(test_wait, [async/1, await/1, bound/0]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [keys_move, bytes_on_their_way_move, endings_move, stall_limit_holds, openings_move, handshakes_finish,
     old_worker_dies_in_a_handshake, codecs_move, draining_worker_moves, full_worker_moves, quotas_hold,
     reports_go_on, supervisor_keeps_its_state, embedded_engine, other_format_drains].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_upgrade:if_possible(fun() -> test_certs:standard(Config) end).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% Each cipher goes on in both roles and versions, with its exporter, its counts, and key updates that were under way.
keys_move(Config) ->
    Engine = attached(""),
    Pairs = [begin
                 Suites = [S || #{cipher := C} = S <- ssl:cipher_suites(exclusive, Version), C == Cipher],
                 Spec = #{version => Version, Peer => ssl, Options => [{ciphers, Suites}]},
                 {Client, Server} = test_pair:connect(Config, Spec),
                 if Peer == server -> {Version, Client, Server}; true -> {Version, Server, Client} end
             end || Version <- ['tlsv1.2', 'tlsv1.3'], Cipher <- [aes_128_gcm, aes_256_gcm, chacha20_poly1305],
                    {Peer, Options} <- [{client, client_options}, {server, server_options}]],
    Ping = fun() -> [test_stream:ping({ssl2, Ours}, {ssl, Theirs}) || {_, Ours, Theirs} <- Pairs] end,
    Update = fun() -> [ok = ssl2:update_keys(Ours, read_write) || {'tlsv1.3', Ours, _} <- Pairs] end,
    Facts = fun() ->
        {[{ok, [_]} = ssl2:export_key_materials(S, [<<"label">>], [no_context], [32], false) || {_, S, _} <- Pairs],
         lists:sort(test_host:query(Engine, "connections", ".[] | del(.worker, .age_seconds)")),
         maps:remove(ring_bytes, ssl2:stats())}
    end,
    Ping(),
    Update(),
    Before = Facts(),
    upgrade(Engine),
    ?assertEqual(Before, Facts()),
    [begin Ping(), Update(), upgrade(Engine) end || _ <- [1, 2]],
    Ping().

%% Half a record, and all that waits in the rings, the worker and the kernel in both directions, arrives once.
bytes_on_their_way_move(Config) ->
    Engine = attached(""),
    {A, B} = test_pair:connect(Config),
    [ToB, ToA] = [test_stream:fill(Socket) || Socket <- [A, B]],
    {Ours, Codec, Tcp} = carried_peer(Config),
    ok = ssl2_codec:push_plaintext(Codec, "in two halves"),
    {ok, <<Half:11/binary, Rest/binary>>} = ssl2_codec:pull_ciphertext(Codec, bound()),
    ok = gen_tcp:send(Tcp, Half),
    ?assertEqual({error, timeout}, ssl2:recv(Ours, 0, 50)),
    [upgrade(Engine) || _ <- [1, 2]],
    ok = gen_tcp:send(Tcp, Rest),
    ?assertEqual({ok, <<"in two halves">>}, test_stream:recv(ssl2, Ours, 0)),
    [begin
         {ok, Got} = test_stream:recv(ssl2, To, byte_size(Sent)),
         test_stream:same(Sent, Got)
     end || {To, Sent} <- [{B, ToB}, {A, ToA}]],
    test_stream:ping({ssl2, A}, {ssl2, B}).

%% Connections that were closed, or whose VM has halted, deliver all with close_notify. A half-closed one still reads.
endings_move(Config) ->
    Engine = attached(""),
    Sinks = [begin
                 {Sink, Port} = test_sink:start(Config, #{pause => infinity}),
                 Vm = test_sender:vm(#{env => [{engine, map_get(socket, Engine)}]}),
                 test_sender:send(Vm, #{port => Port, size => Size, then => Steps}),
                 test_sink:await_data(Sink),
                 {Sink, Size}
             end || {Size, Steps} <- [{8000000, [close, wait]}, {8000000, [halt]}, {200000, [close, halt]}]],
    await_metric(Engine, "ssl2_vms", 3),
    {Ours, Peer} = test_pair:connect(Config, #{server_options => [{exit_on_close, false}]}),
    ok = ssl2:shutdown(Ours, write),
    {error, closed} = test_stream:recv(ssl2, Peer, 0),
    [upgrade(Engine) || _ <- [1, 2]],
    [test_sink:resume(Sink) || {Sink, _} <- Sinks],
    [?assertEqual({Size, close_notify}, test_sink:result(Sink)) || {Sink, Size} <- Sinks],
    await_metric(Engine, "ssl2_vms", 2),
    ok = ssl2:send(Peer, "still open"),
    ok = ssl2:close(Peer),
    ?assertEqual({<<"still open">>, closed}, test_stream:drain(ssl2, Ours)),
    await_metric(Engine, "ssl2_connections", 0).

%% Upgrades that come more often than the limit do not keep a stalled connection for ever.
stall_limit_holds(Config) ->
    Engine = attached("close_stall_seconds = 3"),
    {Sink, Port} = test_sink:start(Config, #{pause => infinity}),
    {ok, Socket} = test_pair:dial(Port, #{}),
    ok = ssl2:send(Socket, test_sender:data(8000000)),
    spawn(ssl2, close, [Socket]),
    test_wait:equal([<<"closing">>], fun() -> states(Engine) end),
    upgrade(Engine),
    ?assertEqual(1, metric(Engine, "ssl2_connections")),
    test_wait:until(fun() -> timer:sleep(1500), upgrade(Engine), metric(Engine, "ssl2_connections") == 0 end),
    test_sink:resume(Sink),
    ?assertMatch({_, reset}, test_sink:result(Sink)).

%% A waiting accept, a connect that has no answer yet, and an accepted connection with its listener's hosts, which is
%% closed by now.
openings_move(Config) ->
    Engine = attached(""),
    #{der := Der} = Own = test_certs:leaf(?config(root, Config), #{}),
    Hosts = #{server_options => [{sni_hosts, [{"a.test", test_certs:identity(Own)}]}]},
    [{Open, OpenPort}, {Closed, ClosedPort}] = [test_pair:listen(Config, Hosts) || _ <- [1, 2]],
    Early = test_tcp:dial(ClosedPort),
    {ok, Accepted} = ssl2:accept(Closed, bound()),
    ok = ssl2:close(Closed),
    Acceptor = async(fun() -> test_pair:accept(ssl2, Open) end),
    {Full, FullPort} = test_pair:listen(Config, #{server => ssl, server_options => [{backlog, 0}]}),
    Filler = test_tcp:dial(FullPort),
    Dialer = async(fun() -> test_pair:dial(FullPort, #{}) end),
    lists:foreach(fun test_wait:blocked/1, [Acceptor, Dialer]),
    upgrade(Engine),
    Handshaker = async(fun() -> ssl2:handshake(Accepted, bound()) end),
    [begin
         {ok, Client} = test_tcp:handshake(Tcp, [{server_name_indication, "a.test"}]),
         ?assertEqual({ok, Der}, ssl:peercert(Client))
     end || Tcp <- [Early, test_tcp:dial(OpenPort)]],
    ?assertMatch([ok, {ok, _}], [await(Handshaker), await(Acceptor)]),
    ok = gen_tcp:close(Filler),
    {ok, _} = ssl:transport_accept(Full, bound()),
    {ok, _} = test_pair:accept(ssl, Full),
    ?assertMatch({ok, _}, await(Dialer)).

%% Handshakes that wait for the peer or for the VM finish or fail as they would have, and hold up nothing else.
handshakes_finish(Config) ->
    Engine = attached("workers = 1\n"),
    [Old] = test_engine:workers(Engine),
    #{der := Der} = Own = test_certs:leaf(?config(root, Config), #{}),
    Hosts = [{sni_hosts, [{"a.test", test_certs:identity(Own)}]}],
    Waiting = [{Version, handshaking_server(Config, Hosts)} || Version <- ['tlsv1.2', 'tlsv1.3']],
    [{_, Garbled, GarbledTcp}, {_, Left, LeftTcp}, {GivenUp, _, _}] =
        [handshaking_server(Config, []) || _ <- [1, 2, 3]],
    {Paused, Pausing, PausedTcp} = handshaking_server(Config, [{handshake, hello}]),
    Dialer = async(fun() -> receive go -> ssl:peercert(element(2, test_tcp:handshake(PausedTcp))) end end),
    ok = gen_tcp:controlling_process(PausedTcp, Dialer),
    Dialer ! go,
    {paused, _} = await(Pausing),
    {Silent, SilentPort} = test_pair:listen(Config, #{server => ssl}),
    Client = async(fun() -> {ok, S} = test_pair:dial(SilentPort, #{}), test_stream:recv(ssl2, S, 0) end),
    test_wait:equal(lists:duplicate(7, <<"handshaking">>), fun() -> states(Engine) end),
    Upgrade = test_upgrade:begin_upgrade(Engine),
    {A, B} = test_pair:connect(Config),
    test_stream:ping({ssl2, A}, {ssl2, B}),
    ?assertMatch({1, <<"ssl2ctl: not upgraded; another upgrade is under way\n">>}, ctl(Engine, ["upgrade"])),
    [begin
         {ok, Peer} = test_tcp:handshake(Tcp, [{versions, [Version]}, {server_name_indication, "a.test"}]),
         ?assertEqual([ok, {ok, Der}], [await(Handshaker), ssl:peercert(Peer)]),
         test_stream:ping({ssl, Peer}, {ssl2, Socket})
     end || {Version, {Socket, Handshaker, Tcp}} <- Waiting],
    ok = gen_tcp:send(GarbledTcp, "GET / HTTP/1.0\r\n\r\n"),
    ok = gen_tcp:close(LeftTcp),
    ?assertMatch([{error, {tls_alert, _}}, {error, closed}], [await(Garbled), await(Left)]),
    ok = ssl2:handshake_continue(Paused, test_certs:identity(Own) ++ test_certs:trust(Own) ++ [{verify, verify_none}]),
    ?assertEqual({ok, Der}, await(Dialer)),
    {ok, Server} = test_pair:accept(ssl, Silent),
    ok = ssl:send(Server, "hello"),
    ?assertEqual({ok, <<"hello">>}, await(Client)),
    ?assert(test_proc:alive(Old)),
    ok = ssl2:close(GivenUp),
    test_upgrade:finish_upgrade(Upgrade).

%% A handshake keeps its trace and its diagnosis, and a connection the server name for its report.
reports_go_on(Config) ->
    Engine = attached("workers = 1\n"),
    {_, Waiting, Tcp} = handshaking_server(Config, [{log_level, debug}, {versions, ['tlsv1.3']}]),
    {Named, Handshaker, NamedTcp} = handshaking_server(Config, []),
    {ok, _} = test_tcp:handshake(NamedTcp, [{server_name_indication, "b.test"}]),
    ok = await(Handshaker),
    Upgrade = test_upgrade:begin_upgrade(Engine),
    Log = test_log:capture(),
    {error, _} = test_tcp:handshake(Tcp, [{versions, ['tlsv1.2']}, {server_name_indication, "a.test"}]),
    {error, {tls_alert, _}} = await(Waiting),
    test_upgrade:finish_upgrade(Upgrade),
    ok = gen_tcp:send(NamedTcp, <<23, 3, 3, 32:16, 0:256>>),
    {error, {tls_alert, _}} = ssl2:recv(Named, 0, bound()),
    ok = ssl2_reporter:flush(),
    Pattern = "received ClientHello.*a.test.*client offers versions TLS 1.2.*b.test., alert bad_record_mac",
    ?assertMatch({match, _}, re:run(test_log:text(Log), Pattern, [dotall]), test_log:text(Log)),
    test_log:stop(Log).

%% Only the handshakes are lost. One that the VM has paused, and leaves so, does not stand in the next upgrade's way.
old_worker_dies_in_a_handshake(Config) ->
    Engine = attached("workers = 1\n"),
    [Old] = test_engine:workers(Engine),
    {A, B} = test_pair:connect(Config),
    {_, Handshaker, _} = handshaking_server(Config, []),
    {Paused, Pausing, Tcp} = handshaking_server(Config, [{handshake, hello}]),
    {ok, Codec} = ssl2_codec:client("localhost", test_certs:trust(?config(root, Config))),
    {ok, Hello} = ssl2_codec:pull_ciphertext(Codec, bound()),
    ok = ssl2_codec:close(Codec),
    ok = gen_tcp:send(Tcp, Hello),
    {paused, _} = await(Pausing),
    Upgrade = test_upgrade:begin_upgrade(Engine),
    test_os:signal(Old, "KILL"),
    ?assertEqual({error, closed}, await(Handshaker)),
    test_upgrade:finish_upgrade(Upgrade),
    upgrade(Engine),
    ?assertEqual({error, closed}, ssl2:handshake_continue(Paused, [])),
    test_stream:ping({ssl2, A}, {ssl2, B}).

%% So do connections whose ciphertext goes through the VM: in the handshake, established, and with one half closed.
codecs_move(Config) ->
    Engine = attached("workers = 1\n"),
    {Client, Server} = codec_pair(Config),
    Upgrade = test_upgrade:begin_upgrade(Engine),
    shake_codecs(Client, Server),
    test_upgrade:finish_upgrade(Upgrade),
    ok = ssl2_codec:push_plaintext(Client, "last words"),
    ok = ssl2:close(ssl2_codec:plain(Client)),
    {ok, Ciphertext} = test_stream:recv(ssl2, ssl2_codec:carrier(Client), 10),
    ok = ssl2_codec:push_ciphertext(Server, Ciphertext),
    upgrade(Engine),
    {Rest, closed} = test_stream:drain(ssl2, ssl2_codec:carrier(Client)),
    ok = ssl2_codec:push_ciphertext(Server, Rest),
    ok = ssl2:close(ssl2_codec:carrier(Server)),
    upgrade(Engine),
    ?assertEqual({<<"last words">>, closed}, test_stream:drain(ssl2, ssl2_codec:plain(Server))),
    [ok = ssl2_codec:close(Codec) || Codec <- [Client, Server]],
    await_metric(Engine, "ssl2_connections", 0).

%% A worker that a reload has left to drain moves too, and goes on draining.
draining_worker_moves(Config) ->
    Engine = attached(""),
    Pairs = [test_pair:connect(Config, #{server => ssl}) || _ <- [1, 2]],
    {0, _} = test_host:reload(Engine, "workers = 1\n"),
    upgrade(Engine),
    ?assertEqual([<<"draining">>, <<"serving">>], lists:sort(test_host:query(Engine, "status", ".workers[].state"))),
    [begin test_stream:ping({ssl2, Ours}, {ssl, Peer}), ok = ssl2:close(Ours) end || {Ours, Peer} <- Pairs],
    await_metric(Engine, "ssl2_workers", 1).

%% A worker that has no descriptor left for another connection moves too, and is no fuller afterwards.
full_worker_moves(Config) ->
    Engine = test_upgrade:start("workers = 1\n", #{through => ["prlimit", "--nofile=400:400"]}),
    test_host:attach(Engine),
    {_, Port} = test_service:start(test_vm:start(), 0, test_certs:identity(?config(server, Config))),
    Fill = fun More() ->
        case test_pair:dial(Port, #{}) of {ok, Socket} -> [Socket | More()]; {error, emfile} -> [] end
    end,
    [Last | Others] = Fill(),
    Descriptors = test_engine:descriptors(Engine),
    [upgrade(Engine) || _ <- [1, 2]],
    test_wait:equal(Descriptors, fun() -> test_engine:descriptors(Engine) end),
    [ok = test_service:echo(ssl2, Socket) || Socket <- [Last | Others]].

%% A user at the limit loses nothing and gains nothing.
quotas_hold(Config) ->
    Engine = attached(test_host:own_rule("connections = 3\ntls_configurations = 1\nmemory = '8 MiB'")),
    Connect = fun() -> element(1, test_pair:connect(Config, #{server => ssl})) end,
    [First, _, _] = [Connect() || _ <- [1, 2, 3]],
    Charged = metric(Engine, "ssl2_charged_bytes"),
    upgrade(Engine),
    ?assertEqual(Charged, metric(Engine, "ssl2_charged_bytes")),
    {_, Port} = test_pair:listen(Config, #{server => ssl}),
    ?assertMatch({error, {quota, {connections, _}}}, test_pair:dial(Port, #{})),
    ok = ssl2:close(First),
    await_metric(Engine, "ssl2_connections", 2),
    ?assertMatch({error, {quota, {tls_configurations, _}}}, test_pair:dial(Port, #{version => 'tlsv1.2'})),
    test_host:detach(),
    await_metric(Engine, "ssl2_charged_bytes", 0).

%% It reads no file again, and a scrape that has begun is answered. Afterwards it still replaces workers, admits VMs,
%% closes listeners and obeys signals.
supervisor_keeps_its_state(Config) ->
    #{certfile := Certfile} = Cert = test_certs:leaf(?config(root, Config), #{}),
    #{process := Process} = Engine =
        attached([test_host:identity("web", Cert, ""), "[metrics]\nlisten = '127.0.0.1:0'\n"]),
    [Metrics] = test_host:expect(Engine, "metrics are at http://127.0.0.1:(\\d+)/metrics"),
    {Service, Port} = test_service:start(here, 0, [{identity, "web"}]),
    KillWorker = fun(Deaths) ->
        test_os:signal(hd(test_engine:workers(Engine)), "KILL"),
        await_metric(Engine, "ssl2_worker_deaths_total", Deaths),
        test_wait:until(fun() -> map_get(workers, ssl2:stats()) == 2 end),
        ok = test_service:request(Port),
        await_metric(Engine, "ssl2_connections", 0)
    end,
    KillWorker(1),
    Filter = "(.engine | .worker_deaths, .handshakes), (.vms[] | .id, .handshakes), .users[].handshakes, .listeners",
    Status = fun() -> test_host:query(Engine, "status", Filter) end,
    [<<"1">>, <<"1">>, _, <<"1">>, <<"1">>, _] = Before = Status(),
    Scrape = test_tcp:dial(list_to_integer(Metrics)),
    ok = gen_tcp:send(Scrape, "GET /met"),
    ok = file:delete(Certfile),
    test_host:configure(Engine, "not = toml = at all"),
    upgrade(Engine),
    ?assertEqual(Before, Status()),
    ok = gen_tcp:send(Scrape, "rics HTTP/1.0\r\n\r\n"),
    {Page, closed} = test_stream:drain(gen_tcp, Scrape),
    ?assertMatch({match, _}, re:run(Page, "^ssl2_handshakes_total\\S* 1$", [multiline])),
    KillWorker(2),
    test_vm:stop(test_host:vm(Engine)),
    ok = test_service:stop(here, Service),
    ?assertEqual(0, metric(Engine, "ssl2_listeners")),
    test_host:configure(Engine, "workers = 1\n"),
    test_os:signal(Process, "HUP"),
    await_metric(Engine, "ssl2_workers", 1),
    test_os:signal(Process, "TERM"),
    ?assertMatch({0, _}, test_os:wait(Process)).

%% One call moves it to the program of a release in another folder, and it still ends with its VM.
embedded_engine(Config) ->
    Vm = test_vm:start(#{env => [{workers, 2}]}),
    Engine = {embedded, test_vm:os_pid(Vm)},
    {_, Port} = test_service:start(Vm, 0, test_certs:identity(?config(server, Config))),
    Held = [test_service:connect(Port) || _ <- [1, 2, 3, 4]],
    Release = filename:join(test_os:temp_dir(), "ssl2-99"),
    Program = filename:join(Release, "priv/ssl2d"),
    ok = filelib:ensure_dir(Program),
    ok = file:make_symlink(filename:join(code:lib_dir(ssl2), "ebin"), Release ++ "/ebin"),
    true = test_vm:call(Vm, code, replace_path, [ssl2, Release ++ "/ebin"]),
    ?assertEqual({error, enoent}, test_vm:call(Vm, ssl2, upgrade_engine, [])),
    [begin
         Before = test_engine:pids(Engine),
         test_upgrade:install(#{program => Program}, test_upgrade:binary([])),
         ?assertEqual(ok, test_vm:call(Vm, ssl2, upgrade_engine, [])),
         test_upgrade:assert_replaced(Engine, Before, Program),
         [ok = test_service:echo(Socket) || Socket <- Held]
     end || _ <- [1, 2]],
    ok = test_service:request(Port),
    Pids = test_engine:pids(Engine),
    test_vm:kill(Vm),
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Pids) end),
    attached(""),
    ?assertMatch({error, {denied, _}}, ssl2:upgrade_engine()).

%% A program that cannot take the state serves new connections, while the old workers drain, and ssl2ctl says so.
other_format_drains(Config) ->
    Engine = attached("workers = 1\n"),
    {_, Port} = test_service:start(here, 0, test_certs:identity(?config(server, Config))),
    Held = test_service:connect(Port),
    test_upgrade:drain(Engine),
    ok = test_service:echo(Held),
    Later = test_service:connect(Port),
    Names = fun() -> lists:sort(lists:map(fun test_proc:name/1, test_engine:workers(Engine))) end,
    ?assertEqual(["ssl2d-second", "ssl2d-worker"], Names()),
    ok = ssl:close(Held),
    test_wait:equal(["ssl2d-second"], Names),
    {1, Again} = ctl(Engine, ["upgrade"]),
    ?assertMatch({match, _}, re:run(Again, "the workers have moved, but the old supervisor stays.*cannot take")),
    ok = test_service:echo(Later),
    ok = test_service:request(Port).

attached(Toml) ->
    Engine = test_upgrade:start(Toml),
    test_host:attach(Engine),
    Engine.

states(Engine) -> test_host:query(Engine, "connections", ".[].state").

%% Its handshake has begun, and the other end has not said a word.
handshaking_server(Config, Options) ->
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options}),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener, bound()),
    Handshaker = async(fun() -> ssl2:handshake(Socket, bound()) end),
    test_wait:blocked(Handshaker),
    {Socket, Handshaker, Tcp}.

codec_pair(Config) ->
    {ok, Client} = ssl2_codec:client("localhost", test_certs:trust(?config(root, Config))),
    {ok, Server} = ssl2_codec:server(test_certs:identity(?config(server, Config))),
    {ok, Hello} = ssl2_codec:pull_ciphertext(Client, bound()),
    ok = ssl2_codec:push_ciphertext(Server, Hello),
    {Client, Server}.

shake_codecs(Client, Server) ->
    [test_wait:equal(ok, fun() ->
         [ssl2_codec:push_ciphertext(To, Bytes)
          || {From, To} <- [{Client, Server}, {Server, Client}], {ok, Bytes} <- [ssl2_codec:pull_ciphertext(From, 0)]],
         ssl2_codec:await_handshake(Codec, 0)
     end) || Codec <- [Client, Server]].

%% A server socket whose peer is a codec, so that the test decides when each byte of ciphertext comes.
carried_peer(Config) ->
    {Socket, Handshaker, Tcp} = handshaking_server(Config, []),
    {ok, Codec} = ssl2_codec:client("localhost", test_certs:trust(?config(root, Config))),
    Carry = fun() ->
        [gen_tcp:send(Tcp, Bytes) || {ok, Bytes} <- [ssl2_codec:pull_ciphertext(Codec, 0)]],
        [ssl2_codec:push_ciphertext(Codec, Bytes) || {ok, Bytes} <- [gen_tcp:recv(Tcp, 0, 0)]],
        element(1, ssl2:connection_information(Socket)) == ok
    end,
    test_wait:until(Carry),
    ok = await(Handshaker),
    {Socket, Codec, Tcp}.
