%% Erlang distribution between nodes on loopback. cluster_SUITE has a whole cluster under faults.
-module(dist_SUITE).

-include("test.hrl").
-import(test_node, [connect/2, disconnect/2, exchange/2, name/1, await_log/2]).
-import(test_vm, [call/2, call/4]).

-define(VERIFY, {verify, verify_peer}).

suite() -> [{timetrap, {minutes, 3}}].

all() -> [{group, options}, {group, life}, {group, links}].

groups() ->
    [{options, [parallel], [talks_to_inet_tls, says_why_it_does_not_boot, verifies_both_sides, checks_allowed_names,
                            identity_on_a_shared_engine, renews_certificates, watches_certificates,
                            reads_files_of_inet_tls]},
     {life, [parallel], [outlives_the_application, starts_after_the_application, delivers_at_the_end,
                         delivers_queued_messages, worker_and_engine_die, code_is_loaded_again]},
     {links, [parallel], [ipv6, remote_shell, kernel_settings, ticks_and_back_pressure, large_message_on_a_slow_link]}].

init_per_suite(Config) ->
    Port = integer_to_list(test_os:free_port()),
    Epmd = test_os:start("epmd", ["-port", Port, "-address", "127.0.0.1"], #{keep => true}),
    test_wait:until(fun() -> {0, _} = test_os:run("epmd", ["-port", Port, "-names"]) end),
    [{epmd, Epmd}, {epmd_args, ["-epmd_port", Port]} | test_certs:standard(Config)].

end_per_suite(Config) -> test_os:stop(?config(epmd, Config)).

%% Either may connect. Both read the same command line, in which the file's options win.
talks_to_inet_tls(Config) ->
    #{certfile := Certfile, keyfile := Keyfile, rootfile := Roots} = ?config(server, Config),
    Args = lists:append([["-ssl_dist_opt", Role ++ "_certfile", Certfile, Role ++ "_keyfile", Keyfile,
                          "-ssl_dist_opt", Role ++ "_cacertfile", Roots, Role ++ "_verify", "verify_peer",
                          Role ++ "_depth", "2"] || Role <- ["server", "client"]])
        ++ ["-ssl_dist_opt", "server_fail_if_no_peer_cert", "true", "server_secure_renegotiate", "true"],
    Ours = test_node:start(maps:remove(options, plan(Config, #{args => Args}))),
    Otp = test_node:start(maps:remove(options, plan(Config, #{args => Args, proto => "inet_tls"}))),
    Newer = start(Config, #{options => options(Config, [{versions, ['tlsv1.3']}], [{versions, ['tlsv1.3']}]),
                           args => ["-hidden", "-ssl_dist_opt", "client_cacertfile", "absent.pem"]}),
    [begin exchange(From, To), disconnect(From, To) end
     || {From, To} <- [{Ours, Otp}, {Otp, Ours}, {Newer, Ours}, {Ours, Newer}]],
    ?assertMatch(#{handshakes := 4}, call(Ours, ssl2, stats, [])).

says_why_it_does_not_boot(Config) ->
    #{certfile := Certfile, rootfile := Roots} = Cert = ?config(server, Config),
    [{server, Files}, _] = Good = test_node:options(Cert),
    Faults = [
        {"client options: there are no roots", #{options => [{server, Files}]}},
        {"server options: there are no roots", #{options => [{server, test_certs:identity(Cert)}, {client, Files}]}},
        {"server options: there is no certificate", #{options => [{server, [{cacertfile, Roots}]}, {client, Files}]}},
        {"none in its client options", #{options => [{server, Files}, {client, [{cacertfile, Roots}]}]}},
        {"does not match", #{options => options(Config, [{keyfile, map_get(keyfile, ?config(client, Config))}], [])}},
        {"absent.pem cannot be read", #{options => options(Config, [], [{cacertfile, "absent.pem"}])}},
        {"needs the module absent", #{options => Good, args => ["-ssl_dist_opt", "server_verify_fun", "{absent,f,0}"]}},
        {"syntax error at line 2", #{options => <<"[{server,\n[{password, \"hush\" hush}]}].">>}},
        {"must hold one expression, outside comments", #{options => <<"%% [].\n">>}},
        {"one is left over", #{options => Good, args => ["-ssl_dist_opt", "server_certfile", Certfile, "hush"]}},
        {"No engine can be reached",
         #{options => Good, args => ["-ssl2", "engine", "\"/absent\"", "attach_timeout", "0"]}}
    ],
    [begin
         {Status, Output} = test_os:wait(test_vm:eval("ok", #{args => test_node:arguments(plan(Config, Plan))})),
         ?assertMatch({1, {match, _}, nomatch},
                      {Status, re:run(Output, ["\\Assl2 cannot start distribution: .*", Why, ".*\\s*\\z"]),
                       re:run(Output, "hush")}, Output)
     end || {Why, Plan} <- Faults].

%% Nothing in the first node's options asks for it.
verifies_both_sides(Config) ->
    #{rootfile := Roots} = Root = ?config(root, Config),
    Vm = start(Config, #{}),
    Elsewhere = test_certs:identity(test_certs:leaf(Root, #{names => ["elsewhere.test"]})),
    Lax = start(Config, #{options => [{server, [{verify, verify_none} | Elsewhere]}, {client, [{cacertfile, Roots}]}]}),
    ?assertNot(connect(Lax, Vm)),
    await_log(Vm, "ssl2 makes no link from 127.0.0.1"),
    await_log(Vm, "ssl2 handshake failed: distribution, listener 127.0.0.1:"),
    ?assertNot(connect(Vm, Lax)),
    await_log(Vm, "hostname_check_failed"),
    await_log(Vm, "names elsewhere.test"),
    Blind = start(Config, #{options => [{client, [{verify, verify_none}]}], args => ["-dist_listen", "false"]}),
    exchange(Blind, Lax).

%% Under net_kernel:allow/1, a peer's certificate must name the host of the node that it says it is.
checks_allowed_names(Config) ->
    For = fun(Host) ->
        start(Config, #{options => test_node:options(test_certs:leaf(?config(root, Config), #{names => [Host]})),
                       args => ["-dist_listen", "false"]})
    end,
    [Honest, Impostor, Unlisted] = lists:map(For, ["localhost", "elsewhere.test", "localhost"]),
    Plain = start(Config, #{}),
    WithFun = start(Config, #{options => options(Config, [{verify_fun, {fun inet_tls_dist:verify_client/3, []}}], [])}),
    [begin
         ok = call(Vm, net_kernel, allow, [[name(Honest), name(Impostor)]]),
         ?assertEqual([true, false, false], [connect(From, Vm) || From <- [Honest, Impostor, Unlisted]]),
         await_log(Vm, Why)
     end || {Vm, Why} <- [{Plain, "names no host"}, {WithFun, "cert_no_hostname_nor_ip_match"}]].

%% The nodes and the application are one client of the host's engine each, and the links come back when it does.
identity_on_a_shared_engine(Config) ->
    #{rootfile := Roots} = Cert = ?config(server, Config),
    Toml = test_host:identity("node", Cert, ""),
    #{socket := Path} = Engine = test_host:start(Toml),
    Options = [{Role, [{identity, node}, {cacertfile, Roots}]} || Role <- [server, client]],
    [A, B] = [start(Config, #{options => Options, args => ["-ssl2", "engine", "\"" ++ Path ++ "\""]}) || _ <- [a, b]],
    ok = call(A, application, start, [ssl2]),
    exchange(A, B),
    ?assertEqual({2, []}, {test_host:metric(Engine, "ssl2_vms"), engine(A)}),
    ?assertEqual(lists:sort([atom_to_binary(name(Vm)) || Vm <- [A, B]]),
                 lists:sort(test_host:query(Engine, "status", ".vms[].name"))),
    ends_links(A, fun() -> [test_os:signal(Pid, "KILL") || Pid <- test_engine:pids(Engine)] end),
    ?assertNot(connect(A, B)),
    test_host:start(Toml, #{socket => Path}),
    exchange(B, A).

%% In both roles. While the certificate is new and the key is not, the old pair stays.
renews_certificates(Config) ->
    [#{der := OldDer} = Old, #{der := NewDer} = New] = [test_certs:leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Vm = start(Config, #{options => test_node:options(Old)}),
    Remember = [?VERIFY, {verify_fun, {fun ?MODULE:remember/4, []}}],
    Other = start(Config, #{options => options(Config, Remember, Remember)}),
    Presented = fun() ->
        [begin true = connect(From, To), disconnect(From, To), call(Other, persistent_term, get, [?MODULE]) end
         || {From, To} <- [{Vm, Other}, {Other, Vm}]]
    end,
    Renew = fun(File) -> ok = file:rename(map_get(File, New), map_get(File, Old)) end,
    Renew(certfile),
    ?assertEqual([OldDer, OldDer], Presented()),
    await_log(Vm, "keeps distribution's old certificates"),
    Renew(keyfile),
    ?assertEqual([NewDer, NewDer], Presented()),
    #{certfile := Expired} = test_certs:leaf(?config(root, Config), #{key => {same_as, New}, valid => {-9, -1}}),
    ok = file:rename(Expired, map_get(certfile, Old)),
    await_log(Vm, "which expired at"),
    ?assertEqual([NewDer, NewDer], Presented()).

%% A node that makes no link still warns of its certificate, and has it in its metrics.
watches_certificates(Config) ->
    Old = test_certs:leaf(?config(root, Config), #{}),
    New = test_certs:leaf(?config(root, Config), #{key => {same_as, Old}, names => ["new.test"], valid => {-95, 5}}),
    Vm = start(Config, #{options => test_node:options(Old)}),
    Names = fun() -> [Name || {_, #{name := Name}, _} <- test_metrics:parse(call(Vm, ssl2, metrics, []))] end,
    test_wait:equal([<<"localhost">>], Names),
    ok = file:rename(map_get(certfile, New), map_get(certfile, Old)),
    await_log(Vm, "which expires soon"),
    test_wait:equal([<<"new.test">>], Names).

remember(_, Der, valid_peer, State) -> persistent_term:put(?MODULE, Der), {valid, State};
remember(_, _, valid, State) -> {valid, State};
remember(_, _, {extension, _}, State) -> {unknown, State};
remember(_, _, Reason, _) -> {fail, Reason}.

%% It has a byte order mark, Windows's line ends, a call, and options that only tune inet_tls.
reads_files_of_inet_tls(Config) ->
    #{bothfile := Both, rootfile := Roots} = ?config(server, Config),
    Common = io_lib:format("{certfile, ~p}, {cacertfile, ~p}, {secure_renegotiate, true}, {ktls, true}", [Both, Roots]),
    Text = [16#feff, "%% Caf", 16#e9, "\r\n[{server, [", Common, "]},\r\n {client, [", Common,
            ", {customize_hostname_check, [{match_fun, public_key:pkix_verify_hostname_match_fun(https)}]}]}]."],
    [A, B] = [start(Config, #{options => unicode:characters_to_binary(Text, unicode, Encoding)})
              || Encoding <- [utf8, {utf16, little}]],
    exchange(A, B).

outlives_the_application(Config) ->
    [Vm, Other] = [start(Config, #{}) || _ <- [a, b]],
    true = connect(Vm, Other),
    Before = {engine(Vm), link_owner(Vm, Other)},
    NotStarted = fun() -> ?assertEqual({error, ssl2_not_started}, call(Vm, ssl2, connect, [?LOOPBACK, 1, []])) end,
    [begin
         NotStarted(),
         ok = call(Vm, application, start, [ssl2]),
         assert_stop_closes_sockets(Vm, Config),
         exchange(Vm, Other)
     end || _ <- [1, 2]],
    ?assertEqual(Before, {engine(Vm), link_owner(Vm, Other)}),
    ok = call(Vm, application, set_env, [ssl2, engine, "/another"]),
    ?assertMatch({error, {{options, {engine, _}}, _}}, call(Vm, application, start, [ssl2])).

%% net_kernel:start/2 finds the application's engine, and neither's stop disturbs the other.
starts_after_the_application(Config) ->
    Cert = test_certs:leaf(?config(root, Config), #{}),
    {Name, Unnamed} = maps:take(name, plan(Config, #{options => test_node:options(Cert)})),
    [Vm, Other] = [test_node:start(Unnamed), start(Config, #{})],
    Start = fun() -> call(Vm, net_kernel, start, [Name, #{name_domain => shortnames}]) end,
    ok = call(Vm, application, start, [ssl2]),
    Engine = engine(Vm),
    {_, Port} = test_service:start(Vm, 0, test_certs:identity(Cert)),
    Held = test_service:connect(Port),
    #{rootfile := Roots} = Cert,
    ok = file:rename(map_get(keyfile, Cert), Roots ++ ".away"),
    ?assertMatch({error, _}, Start()),
    await_log(Vm, "ssl2 cannot start distribution: in the client options: The keyfile"),
    ok = file:rename(Roots ++ ".away", map_get(keyfile, Cert)),
    {ok, _} = Start(),
    exchange(Other, Vm),
    ok = call(Vm, net_kernel, stop, []),
    ok = test_service:echo(Held),
    {ok, _} = test_wait:until(fun() -> {ok, _} = Start() end),
    exchange(Vm, Other),
    Owner = link_owner(Vm, Other),
    ok = call(Vm, application, stop, [ssl2]),
    exchange(Vm, Other),
    ?assertEqual({Engine, Owner}, {engine(Vm), link_owner(Vm, Other)}).

%% The message is still in the VM when that begins to end, and takes longer than the second that the kernel gives a
%% distribution that was started late.
delivers_at_the_end(Config) ->
    Ending = fun({When, Steps}) ->
        Named = plan(Config, #{}),
        {Name, Unnamed} = maps:take(name, Named),
        Vm = test_sender:vm(#{args => test_node:arguments(case When of boot -> Named; late -> Unnamed end)}),
        [{ok, _} = call(Vm, net_kernel, start, [Name, #{name_domain => shortnames}]) || When == late],
        {Sink, Port} = test_sink:start(Config, #{rate => 2 * ?MiB}),
        test_sender:send(Vm, #{port => Port, size => 8 * ?MiB, then => Steps, options => [{sndbuf, 16384}]}),
        ?assertEqual({8 * ?MiB, close_notify}, test_sink:result(Sink)),
        test_sender:await_exit(Vm)
    end,
    Endings = [{boot, [init_stop]}, {late, [init_stop]}, {boot, [halt]}, {boot, [stop, halt]}],
    [test_wait:await(Pid) || Pid <- [test_wait:async(fun() -> Ending(Each) end) || Each <- Endings]].

%% The peer is frozen, so most of the messages are still in the VM's own queue when the link is ended.
delivers_queued_messages(Config) ->
    Count = 2000,
    Ending = fun({When, End}) ->
        Named = plan(Config, #{args => ["+zdbbl", "65536"]}),
        {Name, Unnamed} = maps:take(name, Named),
        [Vm, Other] = [test_node:start(case When of boot -> Named; late -> Unnamed end), start(Config, #{})],
        [{ok, _} = call(Vm, net_kernel, start, [Name, #{name_domain => shortnames}]) || When == late],
        {Sink, Node} = {test_vm:spawn(Other, fun() -> timer:sleep(infinity) end), name(Other)},
        true = connect(Vm, Other),
        unlink(Vm),
        frozen(Other, fun() ->
            call(Vm, fun() ->
                [Sink ! {Number, <<0:80000>>} || Number <- lists:seq(1, Count)],
                End == stop orelse (disconnect_node(Node) andalso test_wait:equal([], fun erlang:nodes/0))
            end),
            peer:cast(Vm, init, stop, []),
            %% The kernel has begun to stop by then, and waits.
            timer:sleep(1500)
        end),
        test_wait:down(Vm),
        test_wait:equal([], fun() -> call(Other, erlang, nodes, []) end),
        Numbers = call(Other, fun() -> [Number || {Number, _} <- element(2, process_info(Sink, messages))] end),
        ?assertEqual({When, End, Count, true}, {When, End, length(Numbers), Numbers == lists:seq(1, Count)})
    end,
    Endings = [{boot, stop}, {late, stop}, {boot, disconnect}],
    [test_wait:await(Pid) || Pid <- [test_wait:async(fun() -> Ending(Each) end) || Each <- Endings]].

%% As in a release's upgrade, whose purge kills every process that is still in the old code.
code_is_loaded_again(Config) ->
    [Vm, Other] = [start(Config, #{}) || _ <- [a, b]],
    exchange(Vm, Other),
    Owner = link_owner(Vm, Other),
    [call(Each, fun() ->
         {ok, Modules} = application:get_key(ssl2, modules),
         Loaded = lists:filter(fun erlang:module_loaded/1, Modules),
         [{module, _} = code:load_file(Module) || Module <- Loaded],
         lists:foreach(fun code:purge/1, Loaded)
     end) || Each <- [Vm, Other]],
    exchange(Vm, Other),
    ?assertEqual(Owner, link_owner(Vm, Other)),
    disconnect(Vm, Other),
    exchange(Other, Vm).

%% The first message after each is answered. The application's resource file need not stay loaded.
worker_and_engine_die(Config) ->
    [Vm, Other] = [start(Config, #{}) || _ <- [a, b]],
    ok = call(Vm, application, unload, [ssl2]),
    Core = call(Vm, erlang, whereis, [ssl2_engine]),
    exchange(Vm, Other),
    [begin
         ends_links(Vm, fun() -> [test_os:signal(Pid, "KILL") || Pid <- Victims(engine(Vm))] end),
         test_wait:equal([], fun() -> call(Other, erlang, nodes, []) end),
         exchange(From, To)
     end || Victims <- [fun erlang:tl/1, fun(All) -> All end], {From, To} <- [{Vm, Other}, {Other, Vm}]],
    ?assertEqual(Core, call(Vm, erlang, whereis, [ssl2_engine])).

%% One certificate has the address only as a DNS name, which is where OTP 25's inet_tls looks for it.
ipv6(Config) ->
    Start = fun(Name, Proto, Names) ->
        Cert = test_certs:leaf(?config(root, Config), #{names => Names}),
        start(Config, #{name => Name, proto => Proto, options => test_node:options(Cert, [?VERIFY], [?VERIFY])})
    end,
    Ours = Start('ours@::1', "inet6_ssl2", ["::1", ?LOOPBACK6]),
    Otp = Start('otp@::1', "inet6_tls", ["::1"]),
    ?assertNot(connect(Ours, Start('other@::1', "inet6_ssl2", ["::2", ?LOOPBACK]))),
    exchange(Ours, Otp),
    ?assertMatch({ok, {net_address, {?LOOPBACK6, _}, "::1", tls, inet6}},
                 call(Ours, net_kernel, node_info, [name(Otp), address])),
    disconnect(Ours, Otp),
    exchange(Otp, Ours).

%% The shell gets its name from the other node, is hidden, and needs only a client's options.
remote_shell(Config) ->
    Vm = start(Config, #{}),
    Plan = plan(Config, #{name => undefined@localhost, options => tl(options(Config, [], [])),
                          args => ["-remsh", atom_to_list(name(Vm))]}),
    Command = lists:flatten(lists:join(" ", [test_vm:erl() | test_node:arguments(Plan)])),
    Shell = test_os:start("script", ["-qec", Command, "/dev/null"], #{env => [{"TERM", "xterm"}]}),
    test_os:expect(Shell, "1> "),
    test_os:write(Shell, "{6 * 7, node()}.\n"),
    test_os:expect(Shell, ["{42,", atom_to_list(name(Vm)), "}"]),
    ?assertMatch({[], [_]}, call(Vm, fun() -> {nodes(), nodes(hidden)} end)).

%% A silent client holds up no other.
kernel_settings(Config) ->
    First = test_os:free_port(),
    {ok, Taken} = gen_tcp:listen(First, [{ip, ?LOOPBACK}]),
    Vm = start(Config, #{args => ["-kernel", "inet_dist_listen_min", integer_to_list(First), "check_ip", "true",
                                 "inet_dist_listen_max", integer_to_list(First + 9),
                                 "inet_dist_listen_options", "[{keepalive,true}]"]}),
    Other = start(Config, #{args => ["-kernel", "inet_dist_connect_options", "[{ip,{127,0,0,3}}]"]}),
    {ok, Names} = call(Vm, net_adm, names, ["localhost"]),
    {_, Port} = lists:keyfind(hd(string:split(atom_to_list(name(Vm)), "@")), 1, Names),
    ?assert(Port > First andalso Port =< First + 9),
    ?assertEqual({error, econnrefused}, gen_tcp:connect({127, 0, 0, 2}, Port, [])),
    {ok, Silent} = gen_tcp:connect(?LOOPBACK, Port, []),
    exchange(Other, Vm),
    Node = name(Other),
    ?assertMatch({ok, {net_address, {{127, 0, 0, 3}, _}, _, _, _}}, call(Vm, net_kernel, node_info, [Node, address])),
    ok = call(Vm, net_kernel, setopts, [Node, [{nodelay, false}]]),
    ?assertEqual({ok, [{keepalive, true}, {nodelay, false}]},
                 call(Vm, net_kernel, getopts, [Node, [keepalive, nodelay]])),
    ?assertEqual({error, {badopts, [{packet, 2}]}}, call(Vm, net_kernel, setopts, [Node, [{packet, 2}]])),
    lists:foreach(fun gen_tcp:close/1, [Taken, Silent]).

%% An idle link lives on. To a frozen node, a sender is suspended and little is buffered, until the link times out and
%% is reset.
ticks_and_back_pressure(Config) ->
    [Vm, Other] = [start(Config, #{args => ["-kernel", "net_ticktime", "4"]}) || _ <- [a, b]],
    true = connect(Vm, Other),
    Owner = link_owner(Vm, Other),
    timer:sleep(6000),
    ?assertEqual(Owner, link_owner(Vm, Other)),
    Node = name(Other),
    frozen(Other, fun() ->
        call(Vm, fun() ->
            ok = net_kernel:monitor_nodes(true, [nodedown_reason]),
            erlang:system_monitor(self(), [busy_dist_port]),
            {Sent, Data} = {counters:new(1, []), rand:bytes(50000)},
            Send = fun(_) -> erlang:send({nobody, Node}, Data, [noconnect]) == ok andalso counters:add(Sent, 1, 1) end,
            Sender = spawn(fun() -> lists:foreach(Send, lists:seq(1, 10000)) end),
            ?assertMatch({monitor, Sender, busy_dist_port, _}, test_wait:message()),
            receive {nodedown, Node, Why} -> ?assertEqual([{nodedown_reason, net_tick_timeout}], Why) end,
            ?assert(counters:get(Sent, 1) < 1000),
            test_wait:equal(0, fun() -> map_get(connections, ssl2:stats()) end)
        end)
    end).

%% A message that is sent before its link is up is not cut into fragments, and this one takes longer than the ticks
%% allow for silence. Neither end keeps it alive afterwards.
large_message_on_a_slow_link(Config) ->
    {Size, Port} = {12000000, test_os:free_port()},
    {ok, Relay} = gen_tcp:listen(0, [binary, {ip, ?LOOPBACK}, {active, false}, {buffer, 65536}]),
    {ok, RelayPort} = inet:port(Relay),
    Start = fun(At, Args) ->
        start(Config, #{args => ["-erl_epmd_port", integer_to_list(At), "-kernel", "net_ticktime", "4" | Args]})
    end,
    [Vm, Other] = [Start(RelayPort, ["-dist_listen", "false"]), Start(Port, [])],
    spawn_link(fun() ->
        {ok, Near} = gen_tcp:accept(Relay),
        {ok, Far} = gen_tcp:connect(?LOOPBACK, Port, [binary, {active, false}]),
        spawn_link(fun() -> relay(Far, Near, Size div 7) end),
        relay(Near, Far, Size div 7)
    end),
    Node = name(Other),
    Send = fun() -> erpc:call(Node, erlang, byte_size, [binary:copy(<<0:8000>>, Size div 1000)]) end,
    ?assertEqual(Size, call(Vm, Send)),
    [test_wait:until(fun() -> call(Each, erlang, memory, [binary]) < Size div 2 end, 10000) || Each <- [Vm, Other]].

relay(From, To, BytesPerSecond) ->
    case gen_tcp:recv(From, 0) of
        {ok, Bytes} ->
            timer:sleep(1000 * byte_size(Bytes) div BytesPerSecond),
            _ = gen_tcp:send(To, Bytes),
            relay(From, To, BytesPerSecond);
        {error, _} ->
            gen_tcp:close(To)
    end.

%% It thaws even if the caller is killed, since a frozen VM would never end.
frozen(Vm, Fun) ->
    {Caller, OsPid} = {self(), test_vm:os_pid(Vm)},
    Thawer = spawn(fun() ->
        monitor(process, Caller),
        receive _ -> test_os:signal(OsPid, "CONT") end
    end),
    test_os:signal(OsPid, "STOP"),
    Fun(),
    Thawer ! thaw,
    test_wait:down(Thawer).

assert_stop_closes_sockets(Vm, Config) ->
    Identity = test_certs:identity(?config(server, Config)),
    {_, Port} = test_service:start(Vm, 0, Identity),
    Held = test_service:connect(Port),
    ok = test_service:echo(Held),
    Carried = fun() ->
        {Sink, SinkPort} = test_sink:start(Config, #{}),
        test_sender:send(Vm, #{port => SinkPort, size => 1000000, over => cb_info, then => [stop, wait]}),
        test_sink:result(Sink)
    end,
    ?assertEqual({1000000, close_notify}, Carried()),
    ?assertEqual({error, closed}, ssl:recv(Held, 0, test_wait:bound())),
    test_wait:equal(undefined, fun() -> call(Vm, erlang, whereis, [ssl2_sup]) end),
    test_wait:equal({error, econnrefused}, fun() -> gen_tcp:connect(?LOOPBACK, Port, []) end).

ends_links(Vm, Fault) ->
    [_] = call(Vm, erlang, nodes, []),
    Fault(),
    test_wait:equal([], fun() -> call(Vm, erlang, nodes, []) end).

engine(Vm) -> test_engine:pids({embedded, test_vm:os_pid(Vm)}).

link_owner(Vm, Other) -> {ok, _} = call(Vm, net_kernel, node_info, [name(Other), owner]).

options(Config, Server, Client) -> test_node:options(?config(server, Config), Server, Client).

start(Config, Plan) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_node:start(plan(Config, Plan)).

plan(Config, Plan) ->
    Name = list_to_atom(lists:concat(["n", erlang:unique_integer([positive]), "@localhost"])),
    Loopback = case Plan of #{proto := "inet6" ++ _} -> "{0,0,0,0,0,0,0,1}"; _ -> "{127,0,0,1}" end,
    %% `global' would make a link again that a case has just ended.
    Args = ?config(epmd_args, Config) ++
        ["-connect_all", "false", "-kernel", "inet_dist_use_interface", Loopback | maps:get(args, Plan, [])],
    maps:merge(#{name => Name, options => options(Config, [], [])}, Plan#{args => Args}).
