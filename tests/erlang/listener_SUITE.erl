%% Listeners outlast engines and stalled workers, and their cost does not grow with their names or roots.
-module(listener_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0]).

suite() -> [{timetrap, {minutes, 3}}].

all() ->
    [engine_is_killed, embedded_engine_is_killed, engine_restarts_with_a_connection, shared_listener_and_a_new_engine,
     privileged_port, new_engine_refuses, closed_without_an_engine, stalled_worker, timed_out_accept_strands_nothing,
     many_hosts, hosts_are_chosen_by_the_worker, roots_are_shared, caches_are_bounded_in_bytes,
     fatal_configuration_is_tried_once, closed_listener_leaves_nothing, one_accept_holds_one_connection,
     joining_a_shared_port_during_a_restart, closing_beside_a_stalled_worker, withdrawn_identity_of_one_host,
     hosts_renew_apart, renewal_outlasts_a_death].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% The port stays bound, clients wait in the backlog, options can be set, and a waiting accept goes on waiting.
engine_is_killed(Config) ->
    Engine = attached(""),
    {Listener, Port} = test_pair:listen(Config, #{}),
    Acceptor = async(fun() -> test_pair:accept(ssl2, Listener) end),
    test_wait:blocked(Acceptor),
    kill(Engine),
    Client = test_tcp:dial(Port),
    ?assertEqual({error, timeout}, ssl2:accept(Listener, 100)),
    ok = ssl2:setopts(Listener, [{keepalive, true}]),
    ?assertEqual({ok, [{keepalive, true}]}, ssl2:getopts(Listener, [keepalive])),
    restart(Engine, ""),
    ?assertMatch({{ok, _}, {ok, _}}, {test_tcp:handshake(Client), await(Acceptor)}).

embedded_engine_is_killed(Config) ->
    ok = application:start(ssl2),
    {_, Port} = serve(here, 0, [], Config),
    [begin kill(embedded), ok = test_service:request(Port) end || _ <- [1, 2]].

%% As `systemctl restart' does it: the new engine starts only when the old one has given up on its last connection.
engine_restarts_with_a_connection(Config) ->
    #{process := Process} = Engine = attached("drain_seconds = 1"),
    {_, Port} = serve(here, 0, [], Config),
    _Held = test_service:connect(Port),
    test_os:signal(Process, "TERM"),
    {0, _} = test_os:wait(Process),
    Client = test_tcp:dial(Port),
    restart(Engine, ""),
    {ok, Socket} = test_tcp:handshake(Client),
    ok = test_service:echo(Socket).

%% Both VMs give the new engine the same socket, and a third can join them.
shared_listener_and_a_new_engine(Config) ->
    Engine = test_host:start(),
    [A, B] = [test_host:vm(Engine) || _ <- [1, 2]],
    {_, Port} = serve(A, 0, [{shared, true}], Config),
    {_, Port} = serve(B, Port, [{shared, true}], Config),
    kill(Engine),
    Next = restart(Engine, ""),
    test_host:await_metric(Next, "ssl2_listeners", 2),
    C = test_host:vm(Next),
    {_, Port} = serve(C, Port, [{shared, true}], Config),
    ?assertMatch([_], test_host:query(Next, "status", ".listeners[]")),
    test_wait:until(fun() ->
        ok = test_service:request(Port),
        lists:all(fun(Vm) -> map_get(handshakes, test_vm:call(Vm, ssl2, stats, [])) > 0 end, [A, B, C])
    end).

%% The VM could not bind that port itself. All of it runs in a network namespace.
privileged_port(Config) ->
    case test_user:available() andalso os:cmd("id -u") == "0\n" of
        true ->
            Network = test_network:start(#{}),
            {Program, Args} = test_network:exec(Network, near, [test_vm:erl()]),
            test_vm:call(test_vm:start(#{exec => {Program, Args}, start => false}), fun() ->
                {ok, _} = application:ensure_all_started(ssl),
                Rule = "[[allow]]\nuser = 54321\nports = [\"443\"]\n",
                #{socket := Path} = Engine = test_host:start(Rule),
                ok = file:change_mode(filename:dirname(Path), 8#755),
                Vm = test_user:vm({54321, []}, [{engine, Path}]),
                ok = test_vm:call(Vm, application, start, [ssl2]),
                #{der := Der, key := Key} = ?config(server, Config),
                {_, 443} = test_service:start(Vm, 443, [{cert, Der}, {key, Key}]),
                kill(Engine),
                restart(Engine, Rule),
                ok = test_service:request(443)
            end);
        false ->
            {skip, "it needs root"}
    end.

%% The log says why, once, and the listener serves again when the operator has put it right.
new_engine_refuses(Config) ->
    Engine = attached(""),
    {_, Port} = serve(here, 0, [], Config),
    Log = test_log:capture(),
    kill(Engine),
    Next = restart(Engine, test_host:own_rule("listeners = 0")),
    Lines = fun() -> [Line || Line <- string:split(test_log:text(Log), "\n", all), contains(Line, "refuses")] end,
    [Line] = test_wait:until(fun() -> [_] = Lines() end),
    ?assert(contains(Line, integer_to_list(Port)) andalso contains(Line, "listeners = 0")),
    Client = async(fun() -> test_service:request(Port) end),
    {0, _} = test_host:reload(Next, ""),
    ?assertEqual({ok, [Line]}, {await(Client), Lines()}),
    test_log:stop(Log).

closed_without_an_engine(Config) ->
    Engine = attached(""),
    {Listener, Port} = test_pair:listen(Config, #{}),
    kill(Engine),
    ok = ssl2:close(Listener),
    ?assertEqual({error, econnrefused}, gen_tcp:connect(?LOOPBACK, Port, [])),
    Next = restart(Engine, ""),
    test_host:await_metric(Next, "ssl2_vms", 1),
    ?assertEqual(0, test_host:metric(Next, "ssl2_listeners")).

%% The other workers serve every client, with one acceptor or with ten, and also of a listener that opens meanwhile.
stalled_worker(Config) ->
    Engine = attached("workers = 4\nwatchdog_seconds = 0"),
    Serve = fun(Count) ->
        {Listener, Port} = test_pair:listen(Config, #{}),
        Accept = fun Again() -> element(1, ssl2:accept(Listener)) == ok andalso Again() end,
        [spawn(Accept) || _ <- lists:seq(1, Count)],
        Port
    end,
    Early = lists:map(Serve, [1, 10]),
    [Stalled | _] = test_engine:workers(Engine),
    test_os:signal(Stalled, "STOP"),
    Ports = Early ++ lists:map(Serve, [1, 1, 1, 1]),
    _Clients = [test_tcp:dial(Port) || Port <- Ports, _ <- lists:seq(1, 50)],
    test_wait:equal(300, fun() -> ets:info(ssl2_socket_table, size) end),
    test_os:signal(Stalled, "CONT").

%% A VM whose accept has timed out takes no connection of a shared port from the others.
timed_out_accept_strands_nothing(Config) ->
    Engine = attached(""),
    {Listener, Port} = test_pair:listen(Config, #{server_options => [{shared, true}]}),
    ?assertEqual({error, timeout}, ssl2:accept(Listener, 100)),
    Client = async(fun() -> test_service:request(Port) end),
    {_, Port} = serve(test_host:vm(Engine), Port, [{shared, true}], Config),
    ?assertEqual(ok, await(Client)).

%% With 2,000 names, a silent connection holds as little, and a handshake takes as few reductions, as with one.
many_hosts(Config) ->
    ok = application:start(ssl2),
    Cost = fun(Count) ->
        Hosts = [{host(N), test_certs:identity(?config(server, Config))} || N <- lists:seq(1, Count)],
        {Listener, Port} = test_pair:listen(Config, #{server_options => [{sni_hosts, Hosts}]}),
        await(async(fun() -> cost_of_a_connection(Listener, Port) end))
    end,
    {{FewWords, FewSteps}, {Words, Steps}} = {Cost(1), Cost(2000)},
    ?assert(Words =< FewWords + 100 andalso Steps =< 2 * FewSteps, {{FewWords, FewSteps}, {Words, Steps}}).

%% The handshake ends although the process that waits for it is suspended before the hello comes.
hosts_are_chosen_by_the_worker(Config) ->
    ok = application:start(ssl2),
    #{der := Der} = Own = test_certs:leaf(?config(root, Config), #{}),
    Hosts = [{"A.test", test_certs:identity(Own)}],
    {Listener, Port} = test_pair:listen(Config, #{server_options => [{sni_hosts, Hosts}]}),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener, bound()),
    Server = async(fun() -> ssl2:handshake(Socket) end),
    test_wait:blocked(Server),
    erlang:suspend_process(Server),
    {ok, Client} = test_tcp:handshake(Tcp, [{server_name_indication, "a.TEST"}]),
    ?assertEqual({ok, Der}, ssl:peercert(Client)),
    erlang:resume_process(Server),
    ?assertEqual(ok, await(Server)).

%% A hundred clients with their own certificates and the same large trust store, given as a file or as a list.
roots_are_shared(Config) ->
    #{pem := Pem, der := Root, dir := Dir} = ?config(root, Config),
    Ders = [Der || {cert, Der, _} <- public_key:cacerts_get()],
    File = test_certs:write(Dir, [Pem, test_certs:pem('Certificate', Ders)]),
    {_, Port} = serve(test_vm:start(), 0, [], Config),
    ok = application:start(ssl2),
    Dial = fun(Roots) ->
        Identity = test_certs:identity(test_certs:client(?config(root, Config), #{})),
        {ok, Socket} = test_pair:dial(Port, #{client_options => [{verify, verify_peer}, Roots | Identity]}),
        ssl2:close(Socket)
    end,
    Round = fun(Count) ->
        [Dial(Roots) || Roots <- [{cacertfile, File}, {cacerts, [Root | Ders]}], _ <- lists:seq(1, Count)],
        footprint()
    end,
    Before = Round(2),
    ?assertMatch(Growth when Growth < 8 * ?MiB, Round(50) - Before).

%% Sixty different trust stores of a megabyte and more are not all kept.
caches_are_bounded_in_bytes(Config) ->
    #{pem := Pem, dir := Dir} = ?config(root, Config),
    {_, Port} = serve(test_vm:start(), 0, [], Config),
    Vm = test_vm:start(#{env => [{workers, 1}]}),
    Kept = test_vm:call(Vm, fun() ->
        [begin
             File = test_certs:write(Dir, [integer_to_list(N), binary:copy(<<"# a comment\n">>, 200000), Pem]),
             {ok, _} = test_pair:dial(Port, #{client_options => [{verify, verify_peer}, {cacertfile, File}]}),
             ok = file:delete(File)
         end || N <- lists:seq(1, 60)],
        [Dispatcher] = ssl2_group:members(ssl2_channel_sup),
        garbage_collect(Dispatcher),
        lists:sum([Size || {_, Size, _} <- lists:usort(element(2, process_info(Dispatcher, binary)))])
    end),
    ?assertMatch(_ when Kept < 40 * ?MiB, Kept).

%% Each worker of a mock engine dies of a configuration. Only one is given it.
fatal_configuration_is_tried_once(Config) ->
    #{vm := Vm} = Mock = test_mock_engine:start(),
    Deaths = counters:new(1, []),
    Die = fun Serve(Link) ->
        case test_link:recv(Link, request) of
            {#{ping := _, id := Id}, _} -> ok = test_link:send(Link, event, #{id => Id}, []), Serve(Link);
            {#{}, _} -> counters:add(Deaths, 1, 1), socket:close(Link)
        end
    end,
    Channels = [test_mock_engine:add_channel(Mock) || _ <- [1, 2, 3]],
    test_wait:equal(3, fun() -> length(test_vm:call(Vm, ssl2_group, members, [ssl2_channel_sup])) end),
    [spawn(fun() -> catch Die(Link) end) || #{link := Link} <- Channels],
    {error, Reason} = test_vm:call(Vm, ssl2, listen, [0, test_certs:identity(?config(server, Config))]),
    ?assertEqual({1, true}, {counters:get(Deaths, 1), contains(ssl2:format_error(Reason), "a worker died")}).

%% Its configuration goes from every worker, also after a renewal, but a socket that it accepted still shakes hands.
closed_listener_leaves_nothing(Config) ->
    ok = application:start(ssl2),
    Root = ?config(root, Config),
    [#{bothfile := File}, #{bothfile := NewFile, der := New}] = [test_certs:leaf(Root, #{}) || _ <- [1, 2]],
    Processes = erlang:system_info(process_count),
    {Listener, Port} = test_pair:listen(Config, #{cert => none, server_options => [{certfile, File}]}),
    Early = test_tcp:dial(Port),
    {ok, Accepted} = ssl2:accept(Listener, bound()),
    ok = file:rename(NewFile, File),
    test_wait:equal({ok, New}, fun() ->
        Server = async(fun() -> test_pair:accept(ssl2, Listener) end),
        Client = test_service:connect(Port),
        try ssl:peercert(Client) after await(Server), ssl:close(Client) end
    end),
    ok = ssl2:close(Listener),
    test_wait:equal(0, fun() -> map_get(tls_configurations, ssl2:stats()) end),
    test_wait:until(fun() -> erlang:system_info(process_count) =< Processes end),
    Server = async(fun() -> ssl2:handshake(Accepted, bound()) end),
    ?assertMatch({{ok, _}, ok}, {test_tcp:handshake(Early), await(Server)}).

%% What other workers took meanwhile goes back, and counts against no quota.
one_accept_holds_one_connection(Config) ->
    Engine = attached("workers = 4"),
    {Listener, Port} = test_pair:listen(Config, #{}),
    Clients = [test_tcp:dial(Port) || _ <- lists:seq(1, 12)],
    Accept = fun(Held) ->
        {ok, _} = ssl2:accept(Listener, bound()),
        ?assertEqual({error, timeout}, ssl2:accept(element(1, test_pair:listen(Config, #{})), 100)),
        test_host:await_metric(Engine, "ssl2_connections", Held)
    end,
    lists:foreach(Accept, lists:seq(1, 12)),
    ?assertEqual([{error, timeout}], lists:usort([gen_tcp:recv(Client, 0, 0) || Client <- Clients])).

%% The newcomer asks before the VM that holds the port has attached again.
joining_a_shared_port_during_a_restart(Config) ->
    Engine = test_host:start(),
    Holder = test_host:vm(Engine),
    {_, Port} = serve(Holder, 0, [{shared, true}], Config),
    OsPid = list_to_integer(test_vm:call(Holder, os, getpid, [])),
    test_host:attach(Engine),
    test_os:signal(OsPid, "STOP"),
    kill(Engine),
    Joined = async(fun() -> serve(here, Port, [{shared, true}], Config) end),
    Next = restart(Engine, ""),
    test_host:await_metric(Next, "ssl2_vms", 1),
    ?assertMatch({_, _}, test_pair:listen(Config, #{})),
    test_os:signal(OsPid, "CONT"),
    ?assertMatch({Service, Port} when is_pid(Service), await(Joined)).

closing_beside_a_stalled_worker(Config) ->
    Engine = attached("workers = 2\nwatchdog_seconds = 0"),
    {Service, Port} = serve(here, 0, [], Config),
    ok = test_service:request(Port),
    [Stalled | _] = test_engine:workers(Engine),
    test_os:signal(Stalled, "STOP"),
    test_service:stop(here, Service),
    ?assertEqual({error, econnrefused}, gen_tcp:connect(?LOOPBACK, Port, [])),
    ?assertMatch({_, Port}, serve(here, Port, [], Config)),
    ok = test_service:request(Port),
    test_os:signal(Stalled, "CONT").

%% New workers serve the other names, and that one again when its identity is back.
withdrawn_identity_of_one_host(Config) ->
    #{certfile := Cert, keyfile := Key, der := Der} = test_certs:leaf(?config(root, Config), #{}),
    Toml = lists:flatten(io_lib:format("[identities.x]\ncertfile = '~s'\nkeyfile = '~s'\n", [Cert, Key])),
    Engine = attached(Toml),
    {_, Port} = serve(here, 0, [{sni_hosts, [{"x.test", [{identity, "x"}]}]}], Config),
    kill(Engine),
    Next = restart(Engine, ""),
    ok = test_service:request(Port),
    ?assertMatch({error, {tls_alert, {handshake_failure, _}}}, presented(Port, "x.test")),
    {0, _} = test_host:reload(Next, Toml),
    ?assertEqual({ok, Der}, presented(Port, "x.test")).

%% Neither missing nor damaged files of one host hold up the renewal of another.
hosts_renew_apart(Config) ->
    ok = application:start(ssl2),
    [Gone, Damaged, Old, New] = [test_certs:leaf(?config(root, Config), #{}) || _ <- lists:seq(1, 4)],
    Hosts = [{host(N), [{certfile, File}, {keyfile, File}]}
             || {N, #{bothfile := File}} <- lists:zip([1, 2, 3], [Gone, Damaged, Old])],
    {_, Port} = serve(here, 0, [{sni_hosts, Hosts}], Config),
    Log = test_log:capture(),
    ok = file:delete(map_get(bothfile, Gone)),
    {ok, _} = file:copy(map_get(certfile, New), map_get(bothfile, Damaged)),
    ok = file:rename(map_get(bothfile, New), map_get(bothfile, Old)),
    test_wait:equal([{ok, Der} || #{der := Der} <- [Gone, Damaged, New]],
                    fun() -> [presented(Port, host(N)) || N <- [1, 2, 3]] end),
    [test_wait:until(fun() -> contains(test_log:text(Log), File) end) || #{bothfile := File} <- [Gone, Damaged]],
    test_log:stop(Log).

%% The worker dies while the listener waits for it to compile the new files.
renewal_outlasts_a_death(Config) ->
    Engine = attached("workers = 1\nwatchdog_seconds = 0"),
    Root = ?config(root, Config),
    [#{bothfile := File}, #{bothfile := NewFile, der := New}] = [test_certs:leaf(Root, #{}) || _ <- [1, 2]],
    {_, Port} = test_service:start(here, 0, [{certfile, File}]),
    [Worker] = test_engine:workers(Engine),
    [Owner] = [Pid || Pid <- processes(), proc_lib:translate_initial_call(Pid) =:= {ssl2_config_owner, init, 1}],
    [Channel] = ssl2_group:members(ssl2_channel_sup),
    ok = sys:install(Channel, {fun(_, {in, {request, {Pid, _}, _, #{roots := _}}}, _) when Pid =:= Owner ->
                                       test_os:signal(Worker, "KILL"),
                                       test_wait:until(fun() -> not test_proc:alive(Worker) end),
                                       done;
                                  (_, _, _) ->
                                       waiting
                               end, waiting}),
    ok = file:rename(NewFile, File),
    test_wait:down(Channel),
    test_wait:equal({ok, New}, fun() -> presented(Port, "localhost") end).

presented(Port, Name) ->
    case test_tcp:handshake(test_tcp:dial(Port), [{server_name_indication, Name}]) of
        {ok, Client} -> try ssl:peercert(Client) after ssl:close(Client) end;
        Error -> Error
    end.

%% The words in the table of sockets for one that is accepted, and the reductions of its handshake.
cost_of_a_connection(Listener, Port) ->
    Empty = ets:info(ssl2_socket_table, memory),
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener, bound()),
    Words = ets:info(ssl2_socket_table, memory) - Empty,
    Server = async(fun() -> ok = ssl2:handshake(Socket), process_info(self(), reductions) end),
    {ok, _} = test_tcp:handshake(Tcp, [{server_name_indication, host(1)}]),
    {reductions, Steps} = await(Server),
    ok = ssl2:close(Socket),
    test_wait:equal(0, fun() -> ets:info(ssl2_socket_table, size) end),
    {Words, Steps}.

host(N) -> "host" ++ integer_to_list(N) ++ ".test".

footprint() ->
    lists:foreach(fun erlang:garbage_collect/1, processes()),
    test_engine:footprint(binary).

attached(Toml) ->
    Engine = test_host:start(Toml),
    test_host:attach(Engine),
    Engine.

restart(#{socket := Path}, Toml) -> test_host:start(Toml, #{socket => Path}).

kill(Engine) ->
    [Supervisor | _] = Pids = test_engine:pids(Engine),
    test_os:signal(Supervisor, "KILL"),
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Pids) end).

serve(Vm, Port, Options, Config) ->
    test_service:start(Vm, Port, Options ++ test_certs:identity(?config(server, Config))).

contains(Text, Part) -> string:find(Text, Part) /= nomatch.
