%% Starting, reloading, upgrading and stopping an engine that is in use.
-module(maintenance_SUITE).

-include("test.hrl").
-import(test_engine, [ctl/2]).
-import(test_host, [metric/2, await_metric/3]).
-import(test_service, [echo/1, request/1]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [sample_configuration, service_manager_is_told, processes_are_hardened, reload_resizes, bad_reload_changes_nothing,
     upgrade_under_load, bad_upgrade_changes_nothing, stop_drains, stop_has_a_deadline].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% --check accepts the sample as it is shipped, and names the line of a fault.
sample_configuration(_) ->
    Check = fun(File) -> test_os:run(test_os:build("bin/ssl2d"), ["--check", "--config", File]) end,
    ?assertEqual({0, <<"the configuration is valid\n">>}, Check(test_os:root("packaging/ssl2d.toml"))),
    Bad = test_certs:write(test_os:temp_dir(), "workers = 2\nwrokers = 3\n"),
    {1, Output} = Check(Bad),
    ?assertNotEqual(nomatch, string:find(Output, [Bad, ":2: 'wrokers' is not a setting"])).

%% READY=1 comes once VMs can attach, and STOPPING=1 at SIGTERM.
service_manager_is_told(_) ->
    Path = filename:join(test_os:temp_dir(), "notify"),
    {ok, Socket} = gen_udp:open(0, [{ifaddr, {local, Path}}, binary, {active, false}]),
    #{process := Process} = Engine = test_host:start("", #{env => [{"NOTIFY_SOCKET", Path}]}),
    ?assertMatch({ok, {_, _, <<"READY=1">>}}, gen_udp:recv(Socket, 0, test_wait:bound())),
    ?assertEqual(2, metric(Engine, "ssl2_workers{state=\"serving\"")),
    test_os:signal(Process, "TERM"),
    ?assertMatch({ok, {_, _, <<"STOPPING=1">>}}, gen_udp:recv(Socket, 0, test_wait:bound())).

%% No process can dump core, and a worker has no capability, can gain no privilege and leads its own session.
processes_are_hardened(_) ->
    Engine = test_host:start(),
    await_metric(Engine, "ssl2_workers", 2),
    Shows = fun(Pid, File, Line) ->
        {ok, Text} = file:read_file(io_lib:format("/proc/~b/~s", [Pid, File])),
        ?assertMatch({_, {match, _}}, {Line, re:run(Text, Line, [multiline])})
    end,
    [Shows(Pid, "limits", "^Max core file size +0 +0 ") || Pid <- test_engine:pids(Engine)],
    [Shows(Pid, "status", Line) || Pid <- test_engine:workers(Engine), Line <- ["^NoNewPrivs:\t1$", "^CapPrm:\t0+$"]],
    [Shows(Pid, "status", ["^NSsid:\t", integer_to_list(Pid), "\\b"]) || Pid <- test_engine:workers(Engine)].

%% ssl2ctl and SIGHUP both apply a new number of workers under load.
reload_resizes(Config) ->
    #{process := Process} = Engine = test_host:start(),
    Port = serve(Engine, Config),
    Load = test_service:load(4, fun() -> request(Port) end),
    ?assertEqual({0, <<"reloaded\n">>}, test_host:reload(Engine, "workers = 3\n")),
    await_metric(Engine, "ssl2_workers", 3),
    test_service:advance(Load),
    test_host:configure(Engine, "workers = 1\n"),
    test_os:signal(Process, "HUP"),
    await_metric(Engine, "ssl2_workers", 1),
    test_service:finish(Load).

%% Each fault is explained to ssl2ctl, or in the log after SIGHUP, and the good part of a bad file is not applied.
bad_reload_changes_nothing(Config) ->
    #{process := Process} = Engine = test_host:start(),
    Port = serve(Engine, Config),
    Workers = test_engine:workers(Engine),
    Mismatched = (?config(server, Config))#{keyfile := maps:get(keyfile, ?config(client, Config))},
    Faults = [{"drain_seconds = = 1", "ssl2d.toml:2: "},
              {"[[allow]]\nuser = 'no such user'", "not a user on this host"},
              {"[identities.web]\ncertfile = 'missing.pem'", "missing.pem: No such file"},
              {test_host:identity("web", Mismatched, ""), "identity 'web': "},
              {"[tickets]\nkey_file = 'ssl2d.toml'", "must start with \"ssl2-ticket-keys 1\""},
              {["[metrics]\nlisten = '127.0.0.1:", integer_to_list(Port), "'"], "Address already in use"},
              {"worker_user = 'nobody'", "needs a restart"}],
    [begin
         {1, Output} = test_host:reload(Engine, ["workers = 1\n", Toml]),
         ?assertMatch({_, <<_/binary>>}, {Output, string:find(Output, Cause)})
     end || {Toml, Cause} <- Faults],
    test_host:configure(Engine, "workers = 0\n"),
    test_os:signal(Process, "HUP"),
    test_host:expect(Engine, "not reloaded; the old settings stay: .*'workers' must be a whole number from 1"),
    ?assertEqual(2, metric(Engine, "ssl2_workers{state=\"serving\"")),
    ?assertEqual(Workers, test_engine:workers(Engine)),
    ok = request(Port).

%% Workers come from the file now on disk. Through five upgrades no accept, connect, takeover or listen fails.
upgrade_under_load(Config) ->
    Engine = test_upgrade:start(""),
    test_host:attach(Engine),
    Port = serve(Engine, Config),
    Held = test_service:connect(Port),
    Requests = [fun() -> request(Port) end,
                fun() -> {ok, S} = test_pair:dial(Port, #{}), ok = test_service:echo(ssl2, S), ssl2:close(S) end,
                fun() -> take_over(Port) end,
                fun() -> {Listener, _} = test_pair:listen(Config, #{}), ssl2:close(Listener) end],
    Loads = [test_service:load(2, Request) || Request <- Requests],
    test_upgrade:install(Engine, test_upgrade:binary([{"ssl2d-worker", "ssl2d-second"}])),
    [begin
         lists:foreach(fun test_service:advance/1, Loads),
         ?assertMatch({0, <<"upgraded\n", _/binary>>}, ctl(Engine, ["upgrade"])),
         ok = echo(Held)
     end || _ <- lists:seq(1, 5)],
    lists:foreach(fun test_service:finish/1, Loads),
    ?assertEqual(["ssl2d-second", "ssl2d-second"], lists:map(fun test_proc:name/1, test_engine:workers(Engine))),
    ?assertEqual(0, metric(Engine, "ssl2_worker_deaths_total")).

%% If the new binary does not run, the old workers stay, and one that dies is replaced from the old binary.
bad_upgrade_changes_nothing(Config) ->
    Engine = test_upgrade:start(""),
    Port = serve(Engine, Config),
    test_upgrade:install(Engine, "not a program"),
    {1, Output} = ctl(Engine, ["upgrade"]),
    ?assertNotEqual(nomatch, string:find(Output, "not upgraded; the old workers stay")),
    ok = request(Port),
    [test_os:signal(Worker, "KILL") || Worker <- test_engine:workers(Engine)],
    await_metric(Engine, "ssl2_worker_deaths_total", 2),
    ok = request(Port).

%% After SIGTERM the path is free for the next engine, which takes the listener over, while
%% open connections go on to their end.
stop_drains(Config) ->
    #{process := Process, socket := Path} = Engine = test_host:start("drain_seconds = 600"),
    test_host:attach(Engine),
    {Listener, Port} = test_pair:listen(Config, #{}),
    {Ours, Peer} = test_pair:connect(Config, #{client => ssl2, server => ssl}),
    test_os:signal(Process, "TERM"),
    test_wait:equal({error, enoent}, fun() -> file:read_file_info(Path) end),
    Next = test_host:start("", #{socket => Path}),
    await_metric(Next, "ssl2_listeners", 1),
    test_tcp:dial(Port),
    {ok, _} = ssl2:accept(Listener, test_wait:bound()),
    await_metric(Next, "ssl2_connections", 1),
    await_metric(Next, "ssl2_vms", 1),
    test_stream:ping({ssl2, Ours}, {ssl, Peer}),
    ok = ssl2:close(Ours),
    ?assertMatch({0, _}, test_os:wait(Process)),
    ?assertEqual(1, metric(Next, "ssl2_vms")).

%% Connections that are still open at the deadline are closed, and no process is left.
stop_has_a_deadline(Config) ->
    #{process := Process, socket := Path} = Engine = test_host:start("drain_seconds = 1"),
    Socket = test_service:connect(serve(Engine, Config)),
    Pids = test_engine:pids(Engine),
    test_os:signal(Process, "TERM"),
    ?assertMatch({0, _}, test_os:wait(Process)),
    test_host:expect(Engine, "connections are still open at the deadline"),
    ?assertEqual({error, closed}, test_stream:recv(ssl, Socket, 0)),
    ?assertEqual([], lists:filter(fun test_proc:alive/1, Pids)),
    ?assertEqual({error, enoent}, file:read_file_info(Path)).

serve(Engine, Config) ->
    {_, Port} = test_service:start(test_host:vm(Engine), 0, test_certs:identity(?config(server, Config))),
    Port.

take_over(Port) ->
    {ok, Tcp} = gen_tcp:connect(?LOOPBACK, Port, [binary, {active, false}]),
    {ok, Socket} = ssl2_compat:connect(Tcp, [{verify, verify_none}, binary, {active, false}], test_wait:bound()),
    ok = test_service:echo(ssl2_compat, Socket),
    ssl2_compat:close(Socket).
