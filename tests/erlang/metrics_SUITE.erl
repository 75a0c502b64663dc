%% Prometheus text from ssl2ctl and ssl2:metrics/0, the example alerts, and finding and sizing an embedded engine.
-module(metrics_SUITE).

-include("test.hrl").
-import(test_certs, [identity/1, leaf/2]).
-import(test_metrics, [values/3]).

suite() -> [{timetrap, {minutes, 3}}].

all() ->
    [by_listener, handshakes, through_upgrade_and_death, own_metrics, embedded_engine, example_alerts, cgroup_limit].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    Fetch = test_os:root("scripts/fetch-test-libraries"),
    {0, Printed} = test_os:run(Fetch, ["--promtool"], #{timeout => 120000}),
    Folder = lists:last(string:lexemes(binary_to_list(Printed), "\n")),
    [{promtool, filename:join(Folder, "promtool")} | test_certs:standard(Config)].
end_per_suite(_) -> ok.

init_per_testcase(Case, Config) when Case == embedded_engine; Case == cgroup_limit ->
    Config;
init_per_testcase(_, Config) ->
    Engine = test_host:start(),
    test_host:attach(Engine),
    {_, Port} = test_service:start(here, 0, [{reuseport, true} | identity(?config(server, Config))]),
    [{engine, Engine}, {port, Port} | Config].
end_per_testcase(_, _) -> test_host:detach().

%% Each listener has its own series, also two on one port, and outgoing connections count for none.
by_listener(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    {_, Port} = test_service:start(here, Port, [{reuseport, true} | identity(?config(server, Config))]),
    {_, Other} = test_service:start(here, 0, identity(?config(server, Config))),
    [ok = test_service:echo(test_service:connect(Port)) || _ <- [1, 2, 3]],
    {ok, Own} = ssl2:connect("localhost", Other, test_certs:trust(?config(root, Config))),
    ok = test_service:echo(ssl2, Own),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Other, []),
    ok = gen_tcp:close(Tcp),
    Names = ["connections", "connections_opened_total", "handshakes_total", "sent_bytes_total",
             "handshake_failures_total"],
    test_wait:equal([[1], [2], [1], [5000], [1]], fun() -> of_listener(Engine, Other, Names) end),
    ?assertMatch([[A, B]] when A + B == 3, of_listener(Engine, Port, ["handshakes_total"])),
    ?assertEqual(5, test_host:metric(Engine, "ssl2_handshakes_total")),
    {0, Whole} = test_engine:ctl(Engine, ["metrics"]),
    [assert_passes_promtool(Text, Config) || Text <- [Whole, ssl2:metrics()]].

%% Versions, groups and times are counted, and a client that is slow to say hello lands in a later bucket.
handshakes(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    {ok, Old} = test_pair:dial(Port, #{client => ssl, version => 'tlsv1.2', client_options => [{eccs, [secp256r1]}]}),
    ok = test_service:echo(Old),
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, [binary, {active, false}]),
    test_wait:until(fun() -> lists:member(<<"handshaking">>, test_host:query(Engine, "connections", ".[].state")) end),
    timer:sleep(300),
    {ok, Slow} = ssl:connect(Tcp, [{verify, verify_none}, {versions, ['tlsv1.3']}, {supported_groups, [x25519]}]),
    ok = test_service:echo(Slow),
    Samples = test_metrics:of_engine(Engine),
    [?assertEqual([1], values(Samples, "ssl2_negotiated_versions_total", #{version => Version}))
     || Version <- [<<"TLSv1.2">>, <<"TLSv1.3">>]],
    [?assertEqual([1], values(Samples, "ssl2_negotiated_groups_total", #{group => Group}))
     || Group <- [<<"secp256r1">>, <<"x25519">>]],
    Time = fun(Suffix, Labels) -> values(Samples, "ssl2_handshake_duration_seconds_" ++ Suffix, Labels) end,
    ?assertMatch({[2], [2], [Quick], [Sum]} when Quick < 2 andalso Sum > 0.3 andalso Sum < 120,
                 {Time("count", #{}), Time("bucket", #{le => <<"+Inf">>}), Time("bucket", #{le => <<"0.25">>}),
                  Time("sum", #{})}),
    {0, Version} = test_os:run(test_os:build("bin/ssl2d"), ["--version"]),
    [_, Library] = string:lexemes(Version, "\n"),
    ?assertEqual([1], values(Samples, "ssl2_tls_library_info", #{library => Library})).

%% Counts and certificates stay, and a connection from before an upgrade goes on counting for its listener.
through_upgrade_and_death(Config) ->
    [Engine, Port] = [?config(Key, Config) || Key <- [engine, port]],
    Socket = test_service:connect(Port),
    ok = test_service:echo(Socket),
    Names = ["ssl2_listener_connections", "ssl2_listener_connections_opened_total", "ssl2_listener_sent_bytes_total",
             "ssl2_negotiated_versions_total", "ssl2_handshake_duration_seconds_count"],
    Await = fun(Expected) ->
        Look = fun(Samples) ->
            {[lists:sum(values(Samples, Name, #{})) || Name <- Names],
             length(values(Samples, "ssl2_certificate_expiry_timestamp_seconds", #{}))}
        end,
        test_wait:equal({Expected, 1}, fun() -> Look(test_metrics:of_engine(Engine)) end),
        ?assertEqual({Expected, 1}, Look(test_metrics:parse(ssl2:metrics())))
    end,
    Await([1, 1, 5000, 1, 1]),
    {0, _} = test_engine:ctl(Engine, ["upgrade"]),
    ok = test_service:echo(Socket),
    Await([1, 1, 10000, 1, 1]),
    [test_os:signal(Worker, "KILL") || Worker <- test_engine:workers(Engine)],
    test_host:await_metric(Engine, "ssl2_worker_deaths_total", 2),
    test_wait:equal(2, fun() -> maps:get(workers, ssl2:stats()) end),
    ok = test_service:request(Port),
    Await([0, 2, 15000, 2, 2]).

%% A VM sees its own traffic, listeners and certificates, and the identities that it may use. Nothing else.
own_metrics(Config) ->
    [Engine, Port, Root] = [?config(Key, Config) || Key <- [engine, port, root]],
    [Allowed, Denied, Theirs] = [leaf(Root, #{names => [Name]}) || Name <- ["allowed", "denied", "theirs"]],
    {0, _} = test_host:reload(Engine, [test_host:identity("a", Allowed, ""),
                                       test_host:identity("d", Denied, "users = [54321]")]),
    Other = test_host:vm(Engine),
    {_, OtherPort} = test_service:start(Other, 0, identity(Theirs)),
    [ok = test_service:request(Each) || Each <- [Port, OtherPort, OtherPort]],
    Look = fun(Text) ->
        Samples = test_metrics:parse(Text),
        {values(Samples, "ssl2_handshakes_total", #{}), values(Samples, "ssl2_listener_handshakes_total", #{}),
         lists:sort([Name || {_, #{name := Name}, _} <- Samples]),
         [Name || {Name, Labels, _} <- Samples, is_map_key(vm, Labels) orelse is_map_key(pid, Labels)]}
    end,
    ?assertEqual({[1], [1], [<<"allowed">>, <<"localhost">>], []}, Look(ssl2:metrics())),
    ?assertEqual({[2], [2], [<<"allowed">>, <<"theirs">>], []}, Look(test_vm:call(Other, ssl2, metrics, []))),
    test_host:detach(),
    ?assertEqual({error, ssl2_not_started}, ssl2:metrics()).

%% ssl2ctl lists the VMs that have an embedded engine, and reaches each by the VM's pid, also after an upgrade.
embedded_engine(Config) ->
    Vm = test_vm:start(),
    Pid = integer_to_list(test_vm:os_pid(Vm)),
    Ctl = fun(Args) -> test_os:run(test_os:build("bin/ssl2ctl"), Args) end,
    {_, Port} = test_service:start(Vm, 0, identity(?config(server, Config))),
    ok = test_service:request(Port),
    Supervisor = test_engine:supervisor({embedded, test_vm:os_pid(Vm)}),
    {0, Engines} = Ctl(["engines"]),
    ?assertMatch({match, _}, re:run(Engines, ["^", Pid, " +", integer_to_list(Supervisor), " +@"], [multiline])),
    {0, _} = Ctl(["--vm", Pid, "upgrade"]),
    {0, Whole} = Ctl(["--vm", Pid, "metrics"]),
    [?assertEqual([1], values(test_metrics:parse(Text), "ssl2_listener_handshakes_total", #{}))
     || Text <- [Whole, test_vm:call(Vm, ssl2, metrics, [])]],
    test_vm:stop(Vm),
    test_wait:until(fun() -> not test_proc:alive(Supervisor) end),
    {1, Refusal} = Ctl(["--vm", Pid, "status"]),
    ?assertMatch({match, _}, re:run(Refusal, ["process ", Pid, " has no embedded engine"])).

%% The rules fire when they should, and name only metrics that a VM has.
example_alerts(Config) ->
    Rules = test_os:root("packaging/alerts.yml"),
    Tests = test_os:root("tests/erlang/support/alerts_test.yml"),
    [?assertMatch({0, _}, test_os:run(?config(promtool, Config), Args))
     || Args <- [["check", "rules", Rules], ["test", "rules", Tests]]],
    {ok, Text} = file:read_file(Rules),
    {match, Names} = re:run(Text, "ssl2_\\w+?(?=(?:_bucket)?\\b)", [global, {capture, first, binary}]),
    Metrics = ssl2:metrics(),
    ?assertEqual([], [Name || [Name] <- Names, string:find(Metrics, ["# TYPE ", Name, " "]) == nomatch]).

%% In a mount namespace where the cgroups' files allow half a core, only a default number of workers is lowered.
cgroup_limit(_) ->
    test_user:available() orelse throw({skip, "it needs root or sudo"}),
    Limit = "for point in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -t tmpfs none $point && cd $point &&"
            "echo 50000 100000 > cpu.max && echo 50000 > cpu.cfs_quota_us && echo 100000 > cpu.cfs_period_us; done;"
            "cd /; exec \"$@\"",
    Count = "ok = application:start(ssl2), io:format(\"~p\", [maps:get(workers, ssl2:stats())]), halt().",
    Preload = ["LD_PRELOAD=" ++ Libraries || Libraries <- [os:getenv("LD_PRELOAD")], is_list(Libraries)],
    Erl = ["env" | Preload] ++
        [test_vm:erl(), "+S", "8:8", "-noinput", "-pa", filename:join(code:lib_dir(ssl2), "ebin")],
    Run = fun(Command) -> test_user:run(root, ["unshare", "--mount", "sh", "-c", Limit, "sh" | Command]) end,
    ?assertEqual({0, <<"1">>}, Run(Erl ++ ["-eval", Count])),
    ?assertEqual({0, <<"3">>}, Run(Erl ++ ["-ssl2", "workers", "3", "-eval", Count])).

of_listener(Engine, Port, Names) ->
    Samples = test_metrics:of_engine(Engine),
    Address = <<"127.0.0.1:", (integer_to_binary(Port))/binary>>,
    [values(Samples, "ssl2_listener_" ++ Name, #{address => Address}) || Name <- Names].

%% promtool does not look for duplicate series, which parse/1 does.
assert_passes_promtool(Text, Config) ->
    test_metrics:parse(Text),
    File = test_certs:write(test_os:temp_dir(), Text),
    Check = "\"$0\" check metrics < \"$1\"",
    ?assertEqual({0, <<>>}, test_os:run("sh", ["-c", Check, ?config(promtool, Config), File])).
