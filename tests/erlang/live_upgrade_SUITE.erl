%% Upgrades under checksummed traffic: many in a row, and with either side killed or stopped at each step.
%% scripts/upgrade-run sets the size of the first, and gives it a second build.
-module(live_upgrade_SUITE).

-include("test.hrl").
-import(upgrade_traffic, [advance/1, look/1, stop/1]).

-define(KILL, 9).
-define(STOP, 19).
%% Steps of a new worker.
-define(AFTER_THE_STATE, 12).
-define(AFTER_THE_COMMIT, 18).

suite() -> [{timetrap, {minutes, 30}}].

all() ->
    [many_upgrades, old_worker_is_killed, new_worker_is_killed, either_is_stopped, new_worker_stalls,
     old_worker_stalls_after_the_commit, idle_connections_do_not_grow, watchdog_blames_the_new_worker,
     crash_stops_the_upgrade, trial_is_killed, supervisor_cannot_resume].

init_per_suite(Config) -> test_upgrade:if_possible(fun() -> test_pair:start(Config) end).
end_per_suite(_) -> test_pair:stop().

%% No connection is dropped, a cluster link among them, and no new one fails. Each time every process runs the other
%% build. At the end the embedded engine of the link's other node is upgraded too.
many_upgrades(Config) ->
    [Connections, Upgrades, Hosts] = [list_to_integer(os:getenv("SSL2_UPGRADE_" ++ What, Default))
                                      || {What, Default} <- [{"CONNECTIONS", "600"}, {"COUNT", "4"}, {"HOSTS", "20"}]],
    Engine = test_upgrade:start(""),
    {Vm, OtherNode} = cluster(Engine, Config),
    Port = serve(Vm, [{sni_hosts, hosts(Hosts, Config)}], Config),
    Start = fun(Count, Spec) -> [upgrade_traffic:start(Port, Spec(N)) || N <- lists:seq(1, Count)] end,
    Crowd = Start(Connections, fun(N) -> (mix(N))#{size => 2000, pause => Connections div 5} end),
    Bulk = Start(2, fun(N) -> (mix(N))#{size => 300000, window => 4, pause => 50} end),
    Probes = Start(8, fun(_) -> #{size => 100, pause => 2} end),
    Newcomers = Start(2, fun(N) -> (mix(N))#{size => 100, pause => 10, reconnect => true} end),
    Name = test_node:name(Vm),
    Link = upgrade_traffic:start(fun(Bytes) -> test_vm:call(OtherNode, erpc, call, [Name, binary, copy, [Bytes]]) end,
                                 #{size => 5000, pause => 5}),
    All = [Link | Crowd ++ Bulk ++ Probes ++ Newcomers],
    Longest = fun(Clients) -> lists:max([Time || #{longest := Time} <- look(Clients)]) div 1000 end,
    Measure = fun(Action) ->
        look(All),
        Logged = length(test_upgrade:pauses(Engine)),
        Took = Action(),
        advance(All),
        #{took => Took, pause => lists:max([0 | lists:nthtail(Logged, test_upgrade:pauses(Engine))]),
          echo => Longest(Probes), crowd => Longest([Link | Crowd]), connect => Longest(Newcomers)}
    end,
    Builds = {test_upgrade:binary([]), other_build()},
    Upgrade = fun(N) -> fun() -> test_upgrade:upgrade(Engine, element(1 + N rem 2, Builds)) end end,
    {Calm, Rounds} = lists:unzip([{Measure(fun() -> 0 end), Measure(Upgrade(N))} || N <- lists:seq(1, Upgrades)]),
    ok = test_vm:call(OtherNode, ssl2, upgrade_engine, []),
    advance([Link]),
    Echoes = lists:sum([Count || #{echoes := Count} <- look(All)]),
    Dropped = [Reason || Reason <- stop(All), Reason /= ok],
    lists:foreach(fun test_vm:stop/1, [OtherNode, Vm]),
    io:format(user, "~b connections and ~b hosts, ~b upgrades, ~b echoes checked, ~b connections dropped~n~s",
              [Connections, Hosts, Upgrades, Echoes, length(Dropped), table(Calm, Rounds)]),
    ?assertEqual([], Dropped),
    ?assertEqual(0, test_host:metric(Engine, "ssl2_worker_deaths_total")).

%% Up to the commit its connections end, as when any worker dies. From then on they are safe.
old_worker_is_killed(Config) ->
    Outcomes = [Outcome || {Outcome, _} <- at_each_step(old, ?KILL, stage(Config))],
    ?assertMatch({[_, _, _, _ | _], [intact]}, lists:splitwith(fun(Outcome) -> Outcome == closed end, Outcomes)).

%% Until it has accepted the state, the old worker carries on and ssl2ctl says so. The last three steps follow that.
new_worker_is_killed(Config) ->
    Outcomes = at_each_step(new, ?KILL, stage(Config)),
    {[_, _, _, _ | _] = Before, [_, _, Last]} = lists:split(length(Outcomes) - 3, Outcomes),
    [?assertMatch({intact, {1, <<"ssl2ctl: not upgraded; worker ", _/binary>>}}, Outcome) || Outcome <- Before],
    ?assertMatch({closed, {1, <<"ssl2ctl: partly upgraded; new worker ", _/binary>>}}, Last).

%% The other side runs on meanwhile, as far as it can. The logged pause lasts until the new worker serves.
either_is_stopped(Config) ->
    #{engine := Engine} = Stage = stage(Config),
    spawn_link(fun Wake() ->
        Stopped = [Pid || Pid <- test_engine:workers(Engine), test_proc:state(Pid) == "T"],
        timer:sleep(30),
        [test_os:signal(Pid, "CONT") || Pid <- Stopped],
        Wake()
    end),
    [?assertMatch({?AFTER_THE_COMMIT, [{intact, 0}]},
                  {length(Outcomes), lists:usort([{Outcome, Status} || {Outcome, {Status, _}} <- Outcomes])})
     || Role <- [old, new], Outcomes <- [at_each_step(Role, ?STOP, Stage)]],
    {intact, _} = sabotage(new, ?AFTER_THE_COMMIT - 1, ?STOP, Stage),
    test_wait:until(fun() -> ?assert(lists:last(test_upgrade:pauses(Engine)) >= 30) end).

%% It has nothing more to do, so the next worker need not wait for it.
old_worker_stalls_after_the_commit(Config) ->
    Toml = "workers = 2\nwatchdog_seconds = 3600\n",
    #{engine := Engine, plan := Plan} = stage(Toml, #{through => on_one_core()}, Config),
    Old = test_engine:workers(Engine),
    ok = file:write_file(Plan, io_lib:format("ssl2d-worker 0 ~b ~b", [?AFTER_THE_COMMIT, ?STOP])),
    Second = test_upgrade:binary([{"ssl2d-worker", "ssl2d-second"}]),
    Upgrade = test_wait:async(fun() -> test_upgrade:upgrade(Engine, Second) end),
    [test_host:expect(Engine, ["has taken over from worker ", integer_to_list(Pid), "\n"]) || Pid <- Old],
    [Stopped] = test_wait:until(fun() -> [_] = [Pid || Pid <- Old, test_proc:state(Pid) == "T"] end),
    test_os:signal(Stopped, "CONT"),
    test_wait:await(Upgrade).

%% A move touches 3 KiB for each connection beforehand, and an idle one needs less.
idle_connections_do_not_grow(Config) ->
    Engine = test_upgrade:start("workers = 1\n"),
    Port = serve(test_host:vm(Engine), [], Config),
    Sockets = [begin {ok, Socket} = ssl2:connect("localhost", Port, []), Socket end || _ <- lists:seq(1, 800)],
    Private = fun() -> test_proc:private_memory(hd(test_engine:workers(Engine))) end,
    Before = Private(),
    test_upgrade:upgrade(Engine),
    ?assertMatch(Growth when Growth < 512, (Private() - Before) div 800),
    lists:foreach(fun ssl2:close/1, Sockets).

%% It stops with all the keys in hand. The old worker goes on after a while, and the next upgrade works.
new_worker_stalls(Config) ->
    #{engine := Engine} = Stage = stage(Config),
    {intact, {1, Output}} = sabotage(new, ?AFTER_THE_STATE, ?STOP, Stage),
    ?assertNotEqual(nomatch, string:find(Output, "did not answer in time")),
    ?assertMatch([_], test_engine:workers(Engine)),
    test_upgrade:upgrade(Engine).

%% The old worker is silent while it waits, and a short limit must not cost its connections.
watchdog_blames_the_new_worker(Config) ->
    Stage = stage("workers = 1\nwatchdog_seconds = 2\n", #{}, Config),
    ?assertMatch({intact, {1, <<"ssl2ctl: not upgraded; worker ", _/binary>>}},
                 sabotage(new, ?AFTER_THE_STATE, ?STOP, Stage)).

%% A program that dies as soon as it has connections gets no more of them, and the last one replaces it.
crash_stops_the_upgrade(Config) ->
    #{engine := Engine, plan := Plan} = stage("workers = 2\n", #{through => on_one_core()}, Config),
    Old = test_engine:workers(Engine),
    test_upgrade:install(Engine, test_upgrade:binary([{"ssl2d-worker", "ssl2d-second"}])),
    ok = file:write_file(Plan, io_lib:format("ssl2d-second 0 ~b ~b", [?AFTER_THE_COMMIT, ?KILL])),
    ?assertMatch({1, <<"ssl2ctl: partly upgraded; new worker ", _/binary>>}, test_engine:ctl(Engine, ["upgrade"])),
    ?assertMatch([_], lists:filter(fun test_proc:alive/1, Old)),
    test_wait:equal(["ssl2d-worker", "ssl2d-worker"],
                    fun() -> lists:map(fun test_proc:name/1, test_engine:workers(Engine)) end),
    test_upgrade:upgrade(Engine).

%% If the new program does not survive its trial as a supervisor, the old one stays and works.
trial_is_killed(Config) ->
    #{engine := Engine} = Stage = stage(Config),
    {intact, {1, Output}} = sabotage(trial, 2, ?KILL, Stage),
    ?assertNotEqual(nomatch, string:find(Output, "the old supervisor stays")),
    test_upgrade:upgrade(Engine).

%% The same if it can read the state, but fails while it builds on it.
supervisor_cannot_resume(Config) ->
    #{engine := Engine, plan := Plan, port := Port} = stage(Config),
    Client = upgrade_traffic:start(Port, #{client => ssl, size => 100, pause => 10}),
    ok = file:write_file(Plan, "unwatched"),
    {1, Output} = test_engine:ctl(Engine, ["upgrade"]),
    ?assertMatch({_, {match, _}}, {Output, re:run(Output, "the old supervisor stays: watching a descriptor")}),
    ok = file:delete(Plan),
    test_upgrade:upgrade(Engine),
    advance([Client]),
    ?assertEqual([ok], stop([Client])).

%% Until there is no such step.
at_each_step(Role, Signal, Stage) ->
    Outcomes = fun From(Step) ->
        case sabotage(Role, Step, Signal, Stage) of
            not_reached -> [];
            Outcome -> [Outcome | From(Step + 1)]
        end
    end(1),
    ct:log("~p", [Outcomes]),
    Outcomes.

stage(Config) -> stage("workers = 1\n", #{}, Config).
stage(Toml, Options, Config) ->
    Plan = filename:join(test_os:temp_dir(), "plan"),
    Env = [{"LD_PRELOAD", test_os:build("tests/saboteur.so")}, {"SSL2_TEST_SABOTAGE", Plan}],
    Engine = test_upgrade:start(Toml, Options#{env => Env}),
    #{engine => Engine, plan => Plan, port => serve(test_host:vm(Engine), [], Config)}.

%% So that workers move one at a time.
on_one_core() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    {match, [Core]} = re:run(Status, "Cpus_allowed_list:\\s*(\\d+)", [{capture, all_but_first, list}]),
    ["taskset", "--cpu-list", Core].

%% The peers are OTP's ssl, which answers a record with a used nonce by an alert. So two owners of a key would show as
%% something other than `closed', or the `einval' that ssl gives on a socket that has just been reset.
sabotage(Role, Step, Signal, #{engine := Engine, plan := Plan, port := Port}) ->
    Clients = [upgrade_traffic:start(Port, #{client => ssl, version => Version, size => 50000, window => 4})
               || Version <- ['tlsv1.2', 'tlsv1.3']],
    advance(Clients),
    [Supervisor, Worker] = test_engine:pids(Engine),
    Named = if Role == trial -> Supervisor; true -> Worker end,
    ok = file:write_file(Plan, io_lib:format("~s ~b ~b ~b", [Role, Named, Step, Signal])),
    Said = test_engine:ctl(Engine, ["upgrade"]),
    advance(Clients),
    Outcome = case lists:usort(stop(Clients)) of
        [ok] -> intact;
        Reasons -> ?assertEqual([], Reasons -- [closed, einval]), closed
    end,
    case file:delete(Plan) of
        ok -> ?assertMatch({intact, {0, _}}, {Outcome, Said}), not_reached;
        {error, enoent} -> {Outcome, Said}
    end.

%% A node on the engine, and one that is linked to it and would not connect again.
cluster(#{socket := Path}, Config) ->
    Common = ["-erl_epmd_port", integer_to_list(test_os:free_port()), "-kernel", "dist_auto_connect", "never",
              "inet_dist_use_interface", "{127,0,0,1}"],
    Start = fun(Name, Args) ->
        test_node:start(#{name => Name, options => test_node:options(test_certs:leaf(?config(root, Config), #{})),
                          args => Common ++ Args})
    end,
    Vm = Start('served@127.0.0.1', ["-ssl2", "engine", "\"" ++ Path ++ "\""]),
    Other = Start('other@127.0.0.1', ["-dist_listen", "false"]),
    ok = test_vm:call(Vm, application, start, [ssl2]),
    true = test_node:connect(Other, Vm),
    {Vm, Other}.

serve(Vm, Options, Config) ->
    test_vm:call(Vm, upgrade_traffic, serve, [Options ++ test_certs:identity(?config(server, Config))]).

hosts(Count, Config) ->
    [{"host" ++ integer_to_list(N) ++ ".test", [{cert, Der}, {key, Key}]}
     || N <- lists:seq(1, Count), #{der := Der, key := Key} <- [test_certs:leaf(?config(root, Config), #{})]].

%% Most clients are on this VM's own engine, which is not upgraded.
mix(N) ->
    #{version => element(1 + N rem 2, {'tlsv1.2', 'tlsv1.3'}), client => if N rem 21 == 0 -> ssl; true -> ssl2 end}.

other_build() ->
    case os:getenv("SSL2_UPGRADE_OTHER") of
        false -> test_upgrade:binary([{"ssl2d-worker", "ssl2d-second"}]);
        Path -> {ok, Binary} = file:read_file(Path), ?assert(Binary /= test_upgrade:binary([])), Binary
    end.

%% Calm rounds alternate with the upgrades, and show how long the load and the host alone make an echo wait.
table(Calm, Rounds) ->
    Spread = fun(Key, Each) ->
        Sorted = lists:sort([map_get(Key, Round) || Round <- Each]),
        [lists:nth((length(Sorted) + 1) div 2, Sorted), lists:last(Sorted)]
    end,
    Row = fun(Title, Key) ->
        io_lib:format("~-44s~16b~7b~16b~7b~n", [Title | Spread(Key, Calm) ++ Spread(Key, Rounds)])
    end,
    [io_lib:format("~-44s~16s~7s~16s~7s~n", ["Milliseconds", "calm: median", "worst", "upgrade: median", "worst"]),
     Row("The longest pause of a worker", pause),
     Row("The longest echo of eight that never rest", echo), Row("The longest echo of all the others", crowd),
     Row("The longest new connection, with one echo", connect), Row("Until no process runs the old program", took)].
