%% What ssl2ctl, the metrics listener and ssl2:stats/0 show.
-module(monitoring_SUITE).

-include("test.hrl").
-import(test_engine, [ctl/2]).
-import(test_host, [metric/2, await_metric/3, query/3]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [status, connections, own_share, totals_outlive_workers, failures_by_cause, metrics_over_http,
     hostile_text_stays_text, stopped_worker_hides_nothing, no_engine].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

init_per_testcase(_, Config) ->
    Engine = test_host:start("[metrics]\nlisten = '127.0.0.1:0'"),
    test_host:attach(Engine),
    {_, Port} = test_service:start(here, 0, test_certs:identity(?config(server, Config))),
    [{engine, Engine}, {port, Port} | Config].
end_per_testcase(_, _) -> test_host:detach().

%% JSON and tables name the workers, the VM and its listener, with rates and memory.
status(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    Socket = test_service:connect(Port),
    Load = test_service:load(1, fun() -> test_service:echo(Socket) end),
    Workers = [integer_to_binary(Pid) || Pid <- lists:sort(test_engine:workers(Engine))],
    [Vm, Address] = [list_to_binary(os:getpid()), <<"127.0.0.1:", (integer_to_binary(Port))/binary>>],
    Filter = "([.workers[].pid] | sort[]), .vms[].pid, .listeners[].address, .engine.connections,"
             "(.engine.sent_bytes_per_second, .vms[0].ring_bytes, .workers[0].resident_bytes | . > 0)",
    Expected = Workers ++ [Vm, Address, <<"1">>, <<"true">>, <<"true">>, <<"true">>],
    test_wait:equal(Expected, fun() -> query(Engine, "status", Filter) end),
    test_service:finish(Load),
    {0, Tables} = ctl(Engine, ["status"]),
    [assert_line(Tables, Line) || Line <- [["^", hd(Workers), " +\\S+ +serving +[.0-9]+ MiB "], ["^", Address, " "],
                                           ["^\\d+ +nonode@nohost +", Vm, " "]]].

%% Every connection is listed once, over several pages and VMs, with what was negotiated and moved.
connections(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    {ok, Socket} = test_pair:dial(Port, #{client => ssl, host => "localhost", version => 'tlsv1.2'}),
    ok = test_service:echo(Socket),
    Peer = "127.0.0.1:" ++ integer_to_list(test_pair:port(ssl, Socket)),
    assert_line(element(2, ctl(Engine, ["connections"])),
                [Peer, " +established +\\d+ s +4.8 KiB +4.8 KiB +TLSv1.2 +- +localhost$"]),
    {_, Other} = test_service:start(test_host:vm(Engine), 0, test_certs:identity(?config(server, Config))),
    [{ok, _} = gen_tcp:connect(?LOOPBACK, Each, []) || Each <- [Other | lists:duplicate(600, Port)]],
    await_metric(Engine, "ssl2_connections", 602),
    ?assertEqual([<<"602">>, <<"602">>, <<"2">>],
                 query(Engine, "connections", "length, (map(.peer + .local), map(.vm) | unique | length)")).

%% A VM's statistics hold its own traffic and no other's.
own_share(Config) ->
    Other = test_host:vm(?config(engine, Config)),
    Socket = test_service:connect(?config(port, Config)),
    ok = test_service:echo(Socket),
    ?assertMatch(#{workers := 2, listeners := 1, connections := 1, connections_opened := 1, handshakes := 1,
                   bytes_sent := 5000, bytes_received := 5000}, ssl2:stats()),
    ?assertMatch(#{workers := 2, listeners := 0, connections := 0, handshakes := 0, bytes_sent := 0},
                 test_vm:call(Other, ssl2, stats, [])).

%% What drained workers and departed VMs did stays counted.
totals_outlive_workers(Config) ->
    Engine = ?config(engine, Config),
    [ok = test_service:request(?config(port, Config)) || _ <- [1, 2]],
    {0, _} = ctl(Engine, ["upgrade"]),
    await_metric(Engine, "ssl2_workers", 2),
    ok = test_service:request(?config(port, Config)),
    test_host:detach(),
    await_metric(Engine, "ssl2_vms", 0),
    ?assertEqual([3, 15000], [metric(Engine, Name) || Name <- ["ssl2_handshakes_total", "ssl2_sent_bytes_total"]]).

%% Failed handshakes are counted by cause, the same in every view.
failures_by_cause(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    Stranger = test_certs:trust(test_certs:root(?config(priv_dir, Config), #{})),
    [{error, _} = test_pair:dial(Port, #{client => ssl, version => 'tlsv1.2', client_options => Stranger})
     || _ <- [1, 2]],
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, []),
    ok = gen_tcp:close(Tcp),
    test_wait:equal(#{<<"unknown_ca">> => 2, <<"closed">> => 1},
                    fun() -> maps:get(handshake_failures, ssl2:stats()) end),
    assert_line(element(2, ctl(Engine, ["metrics"])), "^ssl2_handshake_failures_total{.*,cause=\"unknown_ca\"} 2$"),
    assert_line(element(2, ctl(Engine, ["status"])), "^unknown_ca +2$").

%% The listener serves /metrics and nothing else, also while idle connections fill it, until a reload removes it.
metrics_over_http(Config) ->
    Engine = ?config(engine, Config),
    [Port] = test_host:expect(Engine, "metrics are at http://127.0.0.1:(\\d+)/metrics"),
    Get = fun(Path) -> test_os:run("curl", ["-si", "--noproxy", "*", "http://127.0.0.1:" ++ Port ++ Path]) end,
    [{ok, _} = gen_tcp:connect(?LOOPBACK, list_to_integer(Port), []) || _ <- lists:seq(1, 50)],
    {0, Response} = Get("/metrics"),
    [assert_line(Response, Line) || Line <- ["^HTTP/1.1 200 ", "^Content-Type: text/plain", "^ssl2_vms{.*} 1$"]],
    ?assertMatch({0, <<"HTTP/1.1 404 ", _/binary>>}, Get("/")),
    {0, _} = test_host:reload(Engine, ""),
    ?assertMatch({7, _}, Get("/metrics")).

%% A server name and a VM's name with quotes, line ends, escapes and broken UTF-8 forge no line, field or label.
hostile_text_stays_text(Config) ->
    #{socket := Path} = Engine = ?config(engine, Config),
    Text = <<"a\"} 1\nforged \\\e[2J", 255>>,
    Shown = <<"a\"} 1\\x0aforged \\\\x1b[2J\\xff">>,
    {ok, _} = test_pair:dial(?config(port, Config),
                             #{client => ssl, client_options => [{server_name_indication, binary_to_list(Text)}]}),
    {ok, Link} = gen_tcp:connect({local, Path}, 0, [local, {packet, 4}, {active, false}]),
    Attach = #{oldest_protocol => 2, newest_protocol => 2, name => Text, release => <<"1\nforged">>},
    ok = gen_tcp:send(Link, ssl2_protobuf:encode(request, #{id => 1, attach => Attach})),
    test_host:expect(Engine, ["\\Q", Shown, "\\E.* attached"]),
    test_wait:equal([Shown], fun() -> query(Engine, "connections", ".[].server_name") end),
    ?assertEqual([Shown], query(Engine, "status", ".vms[1].name")),
    Outputs = [Output || Command <- ["metrics", "status", "connections"], {0, Output} <- [ctl(Engine, [Command])]],
    [?assertEqual(nomatch, re:run(Output, "[^ -~\n]|\nforged")) || Output <- [test_host:log(Engine) | Outputs]],
    Sample = "^(# .*|\\w+({(\\w+=\"([^\"\\\\]|\\\\[\\\\\"])*\",?)+})? \\d+(\\.\\d+)?)$",
    [assert_line(Line, Sample) || Line <- binary:split(hd(Outputs), <<"\n">>, [global, trim])].

%% A worker that does not answer is shown as such, beside the others, until it does.
stopped_worker_hides_nothing(Config) ->
    Engine = ?config(engine, Config),
    {0, _} = test_host:reload(Engine, "watchdog_seconds = 0"),
    [Worker, _] = test_engine:workers(Engine),
    test_os:signal(Worker, "STOP"),
    ?assertEqual([<<"serving">>, <<"unresponsive">>], query(Engine, "status", "[.workers[].state] | sort[]")),
    ?assertMatch({0, _}, ctl(Engine, ["connections"])),
    test_os:signal(Worker, "CONT"),
    await_metric(Engine, "ssl2_workers{state=\"serving\"", 2).

%% ssl2ctl names the path that it tried.
no_engine(_) ->
    Path = filename:join(test_os:temp_dir(), "none.sock"),
    Expected = iolist_to_binary(["ssl2ctl: cannot reach an engine at ", Path, ": No such file or directory\n"]),
    ?assertEqual({1, Expected}, ctl(#{socket => Path}, ["status"])).

assert_line(Text, Pattern) ->
    re:run(Text, Pattern, [multiline]) /= nomatch orelse error({no_line, iolist_to_binary(Pattern), Text}).
