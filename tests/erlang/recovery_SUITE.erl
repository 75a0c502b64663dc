%% Workers, engines and the application itself die, stop and come back.
-module(recovery_SUITE).

-include("test.hrl").
-import(test_host, [await_metric/3]).
-import(test_wait, [async/1, await/1, bound/0]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [worker_dies, accepts_outlive_every_worker, replacement_backs_off, draining_worker_dies,
     stopped_worker_is_replaced, paused_engine_loses_nothing, engine_dies, embedded_engine_dies, path_is_taken,
     vm_starts_first, client_is_too_new, engine_is_too_new, refused_on_return, application_restarts,
     modules_are_reloaded, modules_are_unloaded,
     another_library_is_refused].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% Exactly the connections of the killed worker end, and another worker takes its place.
worker_dies(Config) ->
    Engine = test_host:start(),
    {_, Port} = serve(test_host:vm(Engine), Config),
    Sockets = [test_service:connect(Port) || _ <- lists:seq(1, 12)],
    [Victim, Survivor] = test_engine:workers(Engine),
    Filter = io_lib:format(".[] | select(.worker == ~b) | .peer | split(\":\")[1]", [Victim]),
    Ports = [binary_to_integer(Each) || Each <- test_host:query(Engine, "connections", lists:flatten(Filter))],
    IsLost = fun(Socket) -> lists:member(test_pair:port(ssl, Socket), Ports) end,
    {[_ | _] = Lost, [_ | _] = Kept} = lists:partition(IsLost, Sockets),
    test_os:signal(Victim, "KILL"),
    [?assertEqual({error, closed}, test_stream:recv(ssl, Socket, 0)) || Socket <- Lost],
    [ok = test_service:echo(Socket) || Socket <- Kept],
    [New] = test_wait:until(fun() -> [_] = test_engine:workers(Engine) -- [Victim, Survivor] end),
    test_wait:until(fun() ->
        ok = test_service:request(Port),
        test_host:metric(Engine, "ssl2_worker_handshakes_total{pid=\"" ++ integer_to_list(New) ++ "\"") > 0
    end).

%% An accept that waits while all workers die gets the next connection.
accepts_outlive_every_worker(Config) ->
    Engine = test_host:start(),
    test_host:attach(Engine),
    {Listener, Port} = test_pair:listen(Config, #{}),
    Acceptors = [async(fun() -> test_pair:accept(ssl2, Listener) end) || _ <- [1, 2, 3]],
    lists:foreach(fun test_wait:blocked/1, Acceptors),
    [test_os:signal(Worker, "KILL") || Worker <- test_engine:workers(Engine)],
    test_host:expect(Engine, "(?s)signal 9.*signal 9"),
    [test_service:connect(Port) || _ <- Acceptors],
    [?assertMatch({ok, _}, await(Acceptor)) || Acceptor <- Acceptors].

%% Each worker that dies young is replaced later than the last.
replacement_backs_off(_) ->
    Engine = test_host:start("workers = 1\n"),
    Kill = fun(_, Last) ->
        await_metric(Engine, "ssl2_workers{state=\"serving\"", 1),
        [Worker] = test_engine:workers(Engine),
        test_os:signal(Worker, "KILL"),
        [Text] = test_host:expect(Engine, [integer_to_list(Worker), " was killed by signal 9; replacing it in (\\d+)"]),
        ?assert(list_to_integer(Text) > Last),
        list_to_integer(Text)
    end,
    lists:foldl(Kill, 0, [1, 2, 3]).

%% A worker that dies while it drains has lost connections too, so it counts as a death. It needs no replacement.
draining_worker_dies(Config) ->
    Engine = test_upgrade:start("workers = 1\n"),
    {_, Port} = serve(test_host:vm(Engine), Config),
    _Held = test_service:connect(Port),
    [Old] = test_engine:workers(Engine),
    test_upgrade:drain(Engine),
    test_os:signal(Old, "KILL"),
    await_metric(Engine, "ssl2_worker_deaths_total", 1),
    ?assertMatch([_], test_engine:workers(Engine)).

%% A worker that stops answering is killed, and the accepts that it held are served. The other is left alone.
stopped_worker_is_replaced(Config) ->
    Engine = test_host:start("watchdog_seconds = 3"),
    test_host:attach(Engine),
    {Listener, Port} = test_pair:listen(Config, #{}),
    [Victim, Survivor] = test_engine:workers(Engine),
    test_os:signal(Victim, "STOP"),
    Acceptors = [async(fun() -> ssl2:accept(Listener) end) || _ <- [1, 2, 3, 4]],
    [{ok, _} = gen_tcp:connect(?LOOPBACK, Port, []) || _ <- Acceptors],
    [?assertMatch({ok, _}, await(Acceptor)) || Acceptor <- Acceptors],
    test_host:expect(Engine, ["worker ", integer_to_list(Victim), " has not answered for 3 s; killing it"]),
    await_metric(Engine, "ssl2_workers{state=\"serving\"", 2),
    ?assertEqual([false, true], lists:map(fun test_proc:alive/1, [Victim, Survivor])).

%% Time that the supervisor was stopped too is not held against a worker.
paused_engine_loses_nothing(Config) ->
    Engine = test_host:start("watchdog_seconds = 3"),
    {_, Port} = serve(test_host:vm(Engine), Config),
    Socket = test_service:connect(Port),
    test_engine:frozen(Engine, fun() -> timer:sleep(4500) end),
    ?assertEqual(0, test_host:metric(Engine, "ssl2_worker_deaths_total")),
    ok = test_service:echo(Socket).

%% Sockets report `closed'. A new engine replaces the stale socket file, and every VM finds it.
engine_dies(Config) ->
    #{socket := Path} = Engine = test_host:start(),
    test_host:attach(Engine),
    Other = test_host:vm(Engine),
    assert_closed_by(fun() -> kill(Engine) end, Config),
    ?assertMatch({ok, _}, file:read_file_info(Path)),
    Next = test_host:start("", #{socket => Path}),
    await_metric(Next, "ssl2_vms", 2),
    {_, Port} = serve(Other, Config),
    {ok, Socket} = test_pair:dial(Port, #{}),
    ok = test_service:echo(ssl2, Socket).

%% A private engine is started again.
embedded_engine_dies(Config) ->
    ok = application:start(ssl2),
    assert_closed_by(fun() -> kill(embedded) end, Config),
    {_, Port} = serve(here, Config),
    ok = test_service:request(Port).

%% An engine does not start on a live engine's path, nor on a file that is not a socket, and harms neither.
path_is_taken(_) ->
    #{socket := Path, config := File} = Engine = test_host:start(),
    Start = fun(Socket) -> test_os:run(test_os:build("bin/ssl2d"), ["--socket", Socket]) end,
    {1, Live} = Start(Path),
    ?assertNotEqual(nomatch, string:find(Live, ["another engine is already running on ", Path])),
    ?assertEqual(2, test_host:metric(Engine, "ssl2_workers")),
    {1, Plain} = Start(File),
    ?assertNotEqual(nomatch, string:find(Plain, "it exists and is not a socket")),
    ?assertEqual({ok, <<"workers = 2\n">>}, file:read_file(File)).

%% A VM waits for `attach_timeout' and then names the path. If the engine comes in time, it starts.
vm_starts_first(_) ->
    Path = filename:join(test_os:temp_dir(), "late.sock"),
    {error, {Reason, _}} = start_with([{engine, Path}, {attach_timeout, 200}]),
    ?assertEqual("No engine can be reached at " ++ Path ++ ": no such file or directory", ssl2:format_error(Reason)),
    Starting = async(fun() -> start_with([{engine, Path}, {attach_timeout, bound()}]) end),
    test_wait:blocked(Starting),
    test_host:start("", #{socket => Path}),
    ?assertEqual(ok, await(Starting)).

%% The engine refuses a client that shares no protocol with it, naming both releases and both protocols.
client_is_too_new(_) ->
    #{socket := Path} = test_host:start(),
    {ok, Socket} = gen_tcp:connect({local, Path}, 0, [local, binary, {packet, 4}, {active, false}]),
    Attach = #{oldest_protocol => 70, newest_protocol => 72, release => <<"70.1">>},
    ok = gen_tcp:send(Socket, ssl2_protobuf:encode(request, #{id => 1, attach => Attach})),
    {ok, Reply} = gen_tcp:recv(Socket, 0, bound()),
    #{error := #{kind := version, text := Text}} = ssl2_protobuf:decode(event, Reply),
    Expected = ["the client (ssl2 70.1) speaks protocol 70 to 72, but the engine (ssl2 ", release(),
                ") speaks protocol"],
    ?assertNotEqual(nomatch, string:prefix(Text, Expected)).

%% A VM gives up at once on an engine that refuses its protocol or picks an unknown one, and says why.
engine_is_too_new(_) ->
    Start = fun(Event) ->
        Path = filename:join(test_os:temp_dir(), "future.sock"),
        {ok, Listener} = gen_tcp:listen(0, [{ifaddr, {local, Path}}, binary, {packet, 4}, {active, false}]),
        Starting = async(fun() -> start_with([{engine, Path}, {attach_timeout, 10 * bound()}]) end),
        answer_attach(Listener, Event),
        {error, {Reason, _}} = await(Starting),
        ssl2:format_error(Reason)
    end,
    ?assertNotEqual(nomatch, string:find(Start(#{error => #{kind => version, text => <<"1 but 70">>}}), "1 but 70")),
    Expected = ["(ssl2 ", release(), ") speaks protocol 2, but the engine (ssl2 70.1) chose protocol 70"],
    ?assertNotEqual(nomatch, string:find(Start(#{attached => #{protocol => 70, release => <<"70.1">>}}), Expected)).

%% A call whose `attach_timeout' ends while a running VM tries again is told why the engine refused that VM.
refused_on_return(_) ->
    #{vm := Vm, listener := Listener, supervisor := Lost} = test_mock_engine:start(),
    ok = socket:close(Lost),
    {ok, Refused} = socket:accept(Listener, test_wait:bound()),
    test_mock_engine:answer(Refused, attach, #{error => #{kind => denied}}),
    {ok, _Unanswered} = socket:accept(Listener, test_wait:bound()),
    ?assertMatch({error, {engine_unavailable, _, {denied, _}}},
                 test_vm:call(Vm, ssl2_codec, client, ["localhost", [{verify, verify_none}]])).

%% Stopping delivers what was sent, closes every socket and ends the private engine. Nothing is left over.
application_restarts(Config) ->
    Cycle = fun() ->
        ok = application:start(ssl2),
        Engine = test_engine:pids(embedded),
        {Ours, Peer} = test_pair:connect(Config, #{server => ssl}),
        Data = test_stream:data(?MiB),
        Reader = async(fun() -> test_stream:drain(ssl, Peer) end),
        {Listener, Port} = test_pair:listen(Config, #{}),
        Acceptor = async(fun() -> ssl2:accept(Listener) end),
        assert_closed_by(fun() -> ok = ssl2:send(Ours, Data), ok = application:stop(ssl2) end, Config),
        ?assertEqual({error, closed}, await(Acceptor)),
        test_wait:equal({error, econnrefused}, fun() -> gen_tcp:connect(?LOOPBACK, Port, []) end),
        ?assert({Data, closed} == await(Reader)),
        ok = ssl:close(Peer),
        ?assertEqual({error, ssl2_not_started}, ssl2:connect(?LOOPBACK, 1, [], bound())),
        test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Engine) end)
    end,
    await(async(Cycle)),
    Descriptors = descriptors(),
    [await(async(Cycle)) || _ <- [1, 2, 3]],
    test_wait:until(fun() -> descriptors() =< Descriptors end).

%% Every module, the NIF's too, is loaded again under traffic, and no request fails.
modules_are_reloaded(Config) ->
    Vm = test_vm:start(),
    {_, Port} = serve(Vm, Config),
    Held = test_service:connect(Port),
    Load = test_service:load(3, fun() -> test_service:request(Port) end),
    Reload = fun(Module) ->
        {module, _} = code:ensure_loaded(Module),
        code:soft_purge(Module) andalso code:load_file(Module) == {module, Module}
    end,
    [begin
         test_service:advance(Load),
         Loaded = test_vm:call(Vm, fun() -> lists:filter(Reload, modules()) end),
         ?assertEqual([], [ssl2_nif, ssl2_dispatcher, ssl2_engine, ssl2_acceptor] -- Loaded),
         ok = test_service:echo(Held)
     end || _ <- [1, 2, 3]],
    test_service:finish(Load).

%% The modules are deleted and purged while a socket of the stopped application is still held, and then start again.
%% The old socket is no longer a socket, and harms nothing.
modules_are_unloaded(Config) ->
    test_vm:call(test_vm:start(), fun() ->
        {Old, _} = test_pair:connect(Config),
        ok = application:stop(ssl2),
        [code:Step(Module) || Module <- modules(), Step <- [purge, delete, purge]],
        [erlang:garbage_collect(Pid) || Pid <- processes()],
        ok = application:start(ssl2),
        {Client, Server} = test_pair:connect(Config),
        ok = test_stream:ping({ssl2, Client}, {ssl2, Server}),
        ?assertError(badarg, ssl2:send(Old, "late"))
    end).

%% Another copy of the NIF's library, which might be another build, cannot replace the one that made the open sockets.
another_library_is_refused(Config) ->
    Copy = test_user:public(code:lib_dir(ssl2)),
    test_vm:call(test_vm:start(), fun() ->
        {Client, Server} = test_pair:connect(Config),
        ok = logger:set_primary_config(level, none),
        true = code:replace_path(ssl2, filename:join(Copy, "ebin")),
        ?assertEqual({error, on_load_failure}, code:load_file(ssl2_nif)),
        test_stream:ping({ssl2, Client}, {ssl2, Server}),
        ok = application:stop(ssl2),
        [code:Step(ssl2_nif) || Step <- [purge, delete, purge]],
        ok = application:start(ssl2),
        {NewClient, NewServer} = test_pair:connect(Config),
        test_stream:ping({ssl2, NewClient}, {ssl2, NewServer}),
        ?assertError(badarg, ssl2:send(Client, "late"))
    end).

assert_closed_by(End, Config) ->
    {Passive, _} = test_pair:connect(Config, #{server => ssl}),
    {Active, _} = test_pair:connect(Config, #{server => ssl, client_options => [{active, true}]}),
    Reader = async(fun() -> ssl2:recv(Passive, 0) end),
    test_wait:blocked(Reader),
    End(),
    ?assertEqual({error, closed}, await(Reader)),
    receive {ssl2_closed, Active} -> ok after bound() -> error(no_closed_message) end,
    ?assertEqual({error, closed}, ssl2:send(Passive, "late")).

%% The workers must follow their supervisor.
kill(Engine) ->
    [Supervisor | _] = Pids = test_engine:pids(Engine),
    test_os:signal(Supervisor, "KILL"),
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Pids) end).

start_with(Env) -> test_vm:call(test_vm:start(#{env => Env, start => false}), application, start, [ssl2]).

answer_attach(Listener, Event) ->
    {ok, Socket} = gen_tcp:accept(Listener, bound()),
    {ok, _} = gen_tcp:recv(Socket, 0, bound()),
    ok = gen_tcp:send(Socket, ssl2_protobuf:encode(event, Event#{id => 1})).

serve(Vm, Config) -> test_service:start(Vm, 0, test_certs:identity(?config(server, Config))).

descriptors() ->
    [erlang:garbage_collect(Pid) || Pid <- processes()],
    test_proc:descriptors(test_proc:self()).

modules() -> key(modules).
release() -> key(vsn).

key(Name) ->
    _ = application:load(ssl2),
    {ok, Value} = application:get_key(ssl2, Name),
    Value.
