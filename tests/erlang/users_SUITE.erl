%% VMs and commands of other Unix users. The suite needs root, or sudo without a password.
-module(users_SUITE).

-include("test.hrl").
-include_lib("kernel/include/file.hrl").

-define(NOBODY, {65534, []}).
-define(GROUP, 54321).
-define(MEMBER, {54322, [?GROUP]}).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [refused_by_default, mode_is_set_before_listening, admitted_by_name, admitted_by_group, identities_are_for_some,
     listeners_stay_with_their_user, commands_are_for_the_operator, own_metrics, workers_change_user, unmapped_callers,
     embedded_as_the_overflow_user].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    case test_user:available() of
        true -> test_certs:standard(Config);
        false -> {skip, "needs root, or sudo without a password"}
    end.
end_per_suite(_) -> ok.

init_per_testcase(Case, Config) when Case == unmapped_callers; Case == embedded_as_the_overflow_user ->
    [Unshare | Args] = unshare("65534"),
    case test_os:run(Unshare, Args ++ ["true"]) of
        {0, _} -> Config;
        _ -> {skip, "needs user namespaces"}
    end;
init_per_testcase(_, Config) ->
    Config.

end_per_testcase(_, _) -> ok.

%% The socket's mode keeps others out. If that is widened, the engine still does.
refused_by_default(_) ->
    #{socket := Path} = test_host:start(),
    Vm = test_user:vm(?NOBODY, [{engine, Path}, {attach_timeout, 200}]),
    ?assertMatch({error, {{engine_unavailable, Path, eacces}, _}}, start(Vm)),
    ok = file:change_mode(Path, 8#666),
    ok = test_vm:call(Vm, application, set_env, [ssl2, attach_timeout, test_wait:bound()]),
    {error, {{engine_unavailable, Path, {denied, Text}}, _}} = start(Vm),
    ?assertEqual("the engine's configuration does not admit user nobody", Text).

%% Once the socket answers, admitted users can reach it, and the rest of the start does not undo an operator's chmod.
mode_is_set_before_listening(_) ->
    Plan = test_certs:write(test_os:temp_dir(), "listening"),
    Env = [{"LD_PRELOAD", test_os:build("tests/saboteur.so")}, {"SSL2_TEST_SABOTAGE", Plan}],
    #{socket := Path} = Engine = test_host:start("[[allow]]\nuser = 'nobody'", #{env => Env}),
    Mode = fun() -> {ok, #file_info{mode = Bits}} = file:read_file_info(Path), Bits band 8#777 end,
    Supervisor = test_engine:supervisor(Engine),
    test_wait:equal("T", fun() -> test_proc:state(Supervisor) end),
    ?assertEqual(8#666, Mode()),
    ok = file:change_mode(Path, 8#660),
    test_os:signal(Supervisor, "CONT"),
    test_host:expect(Engine, "is ready on"),
    ?assertEqual(8#660, Mode()).

%% A user gets its own ports and quotas, and loses its connections when a reload no longer admits it.
admitted_by_name(Config) ->
    Port = test_os:free_port(),
    Engine = test_host:start(["[[allow]]\nuser = 'nobody'\nlisteners = 1\nports = [0, ", integer_to_list(Port), "]"]),
    Vm = attached(?NOBODY, Engine),
    {error, {denied, Text}} = test_service:start(Vm, Port - 1, in_memory(Config)),
    ?assertNotEqual(nomatch, string:find(Text, "user nobody listen on port " ++ integer_to_list(Port - 1))),
    {_, Port} = test_service:start(Vm, Port, in_memory(Config)),
    ?assertMatch({error, {quota, {listeners, _}}}, test_service:start(Vm, 0, in_memory(Config))),
    Own = test_host:vm(Engine),
    [{_, _}, {_, OwnPort}] = [{_, _} = test_service:start(Own, 0, in_memory(Config)) || _ <- [1, 2]],
    [Theirs, Ours] = [test_service:connect(Each) || Each <- [Port, OwnPort]],
    ok = test_service:echo(Theirs),
    ?assertEqual(1, test_host:metric(Engine, "ssl2_connections{user=\"nobody\"")),
    {0, _} = test_host:reload(Engine, ""),
    ?assertEqual({error, closed}, test_stream:recv(ssl, Theirs, 0)),
    ?assertEqual(0, test_host:metric(Engine, "ssl2_listeners{user=\"nobody\"")),
    ok = test_service:echo(Ours).

%% A rule for a group admits its members only. Without `ports' they may connect, but not listen.
admitted_by_group(Config) ->
    #{socket := Path} = Engine = test_host:start(["[[allow]]\ngroup = ", integer_to_list(?GROUP)]),
    {_, Port} = test_service:start(test_host:vm(Engine), 0, in_memory(Config)),
    Vm = attached(?MEMBER, Engine),
    ?assertMatch({ok, _}, test_vm:call(Vm, test_pair, dial, [Port, #{}])),
    ?assertMatch({error, {denied, _}}, test_service:start(Vm, 0, in_memory(Config))),
    ?assertMatch({error, {{engine_unavailable, _, {denied, _}}, _}}, start(test_user:vm(?NOBODY, [{engine, Path}]))).

%% A user serves with a key that it cannot read, if the identity names it or one of its groups.
identities_are_for_some(Config) ->
    #{keyfile := Keyfile, der := Der} = Cert = ?config(server, Config),
    ok = file:change_mode(Keyfile, 8#600),
    Engine = test_host:start(["[[allow]]\nuser = 54322\nports = [0]\n",
                              test_host:identity("named", Cert, "users = [54322]"),
                              test_host:identity("grouped", Cert, ["groups = [", integer_to_list(?GROUP), "]"]),
                              test_host:identity("others", Cert, "users = ['nobody']"),
                              test_host:identity("own", Cert, "")]),
    Vm = attached(?MEMBER, Engine),
    ?assertEqual({error, eacces}, test_vm:call(Vm, file, read_file, [Keyfile])),
    [begin
         {_, Port} = test_service:start(Vm, 0, [{identity, Name}]),
         ?assertEqual({ok, Der}, ssl:peercert(test_service:connect(Port)))
     end || Name <- [named, grouped]],
    [?assertMatch({error, {options, {identity, _}}}, test_service:start(Vm, 0, [{identity, Name}]))
     || Name <- [others, own]].

%% A shared listener is not shared with another user.
listeners_stay_with_their_user(Config) ->
    Engine = test_host:start("[[allow]]\nuser = 'nobody'\nports = ['0-65535']"),
    Options = [{shared, true} | in_memory(Config)],
    {_, Port} = test_service:start(test_host:vm(Engine), 0, Options),
    ?assertEqual({error, eaddrinuse}, test_service:start(attached(?NOBODY, Engine), Port, Options)).

%% A user who may attach still may not see or command the engine.
commands_are_for_the_operator(_) ->
    #{socket := Path} = test_host:start("[[allow]]\nuser = 'nobody'"),
    Ctl = test_user:public(test_os:build("bin/ssl2ctl")),
    [?assertEqual({1, <<"ssl2ctl: only the engine's own user and root may do this\n">>},
                  test_user:run(?NOBODY, [Ctl, "--socket", Path, Command]))
     || Command <- ["status", "connections", "certificates", "metrics", "reload", "upgrade"]].

%% Its VM has metrics of its own, in which no other user appears.
own_metrics(Config) ->
    Engine = test_host:start("[[allow]]\nuser = 'nobody'\nports = [0]"),
    [Vm, _] = Vms = [attached(?NOBODY, Engine), test_host:vm(Engine)],
    [ok = test_service:request(element(2, test_service:start(Each, 0, in_memory(Config)))) || Each <- Vms],
    Samples = test_metrics:parse(test_vm:call(Vm, ssl2, metrics, [])),
    ?assertEqual([<<"nobody">>], lists:usort([User || {_, #{user := User}, _} <- Samples])),
    ?assertEqual([1], test_metrics:values(Samples, "ssl2_handshakes_total", #{})).

%% An engine started by root runs its workers as `worker_user', with no group or capability, and they serve.
%% So do those that take over from them in an upgrade.
workers_change_user(Config) ->
    Dir = test_os:temp_dir(),
    [Path, File] = [filename:join(Dir, Name) || Name <- ["engine.sock", "ssl2d.toml"]],
    test_host:configure(#{config => File}, ["workers = 1\nworker_user = 'nobody'\n", test_host:own_rule("")]),
    %% The shell stops the engine when its input ends, as a user without root could not.
    {Program, Args} = test_user:command(root, ["sh", "-c", "\"$@\" & read -r _; kill -KILL $!", "sh",
                                               test_os:build("bin/ssl2d"), "--socket", Path, "--config", File]),
    Process = test_os:start("sh", ["-c", "\"$@\"; exit", "sh", Program | Args]),
    [First] = test_os:expect(Process, "worker (\\d+) is serving"),
    assert_unprivileged(First),
    {_, Port} = test_service:start(test_host:vm(#{socket => Path}), 0, in_memory(Config)),
    Held = test_service:connect(Port),
    ?assertMatch({0, _}, test_user:run(root, [test_os:build("bin/ssl2ctl"), "--socket", Path, "upgrade"])),
    [Worker] = test_os:expect(Process, "worker (\\d+) has taken over"),
    assert_unprivileged(Worker),
    ok = test_service:echo(Held),
    ok = test_service:request(Port),
    test_os:write(Process, "\n"),
    test_wait:until(fun() -> not test_proc:alive(list_to_integer(Worker)) end).

assert_unprivileged(Worker) ->
    {ok, Status} = file:read_file(["/proc/", Worker, "/status"]),
    [?assertMatch({Line, {match, _}}, {Line, re:run(Status, Line, [multiline])})
     || Line <- ["^Uid:(\t65534){4}$", "^Gid:(\t65534){4}$", "^Groups:\\s*$", "^CapPrm:\t0+$", "^NoNewPrivs:\t1$"]],
    ?assertMatch({1, _}, test_user:run(?NOBODY, ["cat", "/proc/" ++ Worker ++ "/environ"])).

%% In a user namespace every caller that is not mapped looks like user 65534, and its groups like group 65534. That
%% makes it neither the engine's own user nor one that a rule names.
unmapped_callers(_) ->
    Ctl = test_user:public(test_os:build("bin/ssl2ctl")),
    [begin
         #{socket := Path} = Engine = test_host:start(Rule, #{through => unshare(Id)}),
         ok = file:change_mode(Path, 8#666),
         {error, {{engine_unavailable, _, {denied, Text}}, _}} = start(test_user:vm(?MEMBER, [{engine, Path}])),
         ?assertNotEqual(nomatch, string:find(Text, "not mapped")),
         ?assertMatch({1, _}, test_user:run(?MEMBER, [Ctl, "--socket", Path, "status"])),
         ?assertMatch({0, _}, test_engine:ctl(Engine, ["status"])),
         test_vm:stop(test_host:vm(Engine))
     end || {Id, Rule} <- [{"65534", ""}, {"1000", "[[allow]]\nuser = 65534"}, {"1000", "[[allow]]\ngroup = 65534"}]].

%% A VM that really is user 65534 in its namespace still gets its own engine.
embedded_as_the_overflow_user(Config) ->
    [Unshare | Args] = unshare("65534"),
    Vm = test_vm:start(#{exec => {os:find_executable(Unshare), Args ++ [test_vm:erl()]}}),
    {_, Port} = test_service:start(Vm, 0, in_memory(Config)),
    ok = test_service:request(Port),
    test_vm:stop(Vm).

%% The command that runs a program as Id, in a namespace that maps only this user.
unshare(Id) -> ["unshare", "--user", "--map-user", Id, "--map-group", Id].

attached(User, #{socket := Path}) ->
    Vm = test_user:vm(User, [{engine, Path}]),
    ok = start(Vm),
    Vm.

start(Vm) -> test_vm:call(Vm, application, start, [ssl2]).

in_memory(Config) ->
    #{der := Der, key := Key} = ?config(server, Config),
    [{cert, Der}, {key, Key}].
