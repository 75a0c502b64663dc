%% Debian's RabbitMQ, unmodified, serves AMQP to pika on the engine.
-module(rabbitmq_SUITE).

-include("test.hrl").

%% It waits through two heartbeats, for which the server reads the counters of the port inside the socket.
-define(CLIENT,
    "import pika, ssl, sys\n"
    "port, roots, own = sys.argv[1:]\n"
    "context = ssl.create_default_context(cafile=roots)\n"
    "context.load_cert_chain(own)\n"
    "connection = pika.BlockingConnection(pika.ConnectionParameters(\n"
    "    '127.0.0.1', int(port), ssl_options=pika.SSLOptions(context, 'localhost'), heartbeat=1,\n"
    "    socket_timeout=30, stack_timeout=30, credentials=pika.credentials.ExternalCredentials()))\n"
    "channel = connection.channel()\n"
    "channel.confirm_delivery()\n"
    "channel.queue_declare('queue')\n"
    "body = bytes(range(256)) * 4000\n"
    "channel.basic_publish('', 'queue', body)\n"
    "connection.sleep(2)\n"
    "print(channel.basic_get('queue', auto_ack=True)[2] == body)\n"
    "connection.close()\n").

suite() -> [{timetrap, {minutes, 3}}].

all() -> [mutual_tls_behind_a_proxy].

%% The client logs in by its certificate, and the server takes its address from HAProxy's header. One that is
%% refused is in the server's log.
mutual_tls_behind_a_proxy(_) ->
    Dir = test_os:temp_dir(),
    %% From Python 3.13 on, a client demands key identifiers.
    SubjectKey = {{2, 5, 29, 14}, false, test_der:octets("root")},
    AuthorityKey = {{2, 5, 29, 35}, false, test_der:sequence([test_der:tagged(16#80, "root")])},
    #{rootfile := Roots} = Root = test_certs:root(Dir, #{extensions => [SubjectKey]}),
    {0, Printed} = test_os:run(test_os:root("scripts/fetch-test-libraries"), ["--rabbitmq"], #{timeout => 120000}),
    Home = binary_to_list(lists:last(string:lexemes(Printed, "\n"))),
    [Amqp, Proxy, Epmd, Distribution] = free_ports(4),
    Environment = environment(Dir, Epmd, Distribution),
    configure(Dir, Amqp, test_certs:leaf(Root, #{extensions => [AuthorityKey]})),
    test_os:start(filename:join(code:root_dir(), "bin/epmd"), [], #{env => Environment}),
    %% Its script stays as the VM's parent unless input is allowed, and the VM would then outlive a failed test.
    Server = test_os:start(Home ++ "/sbin/rabbitmq-server", [],
                           #{env => [{"ERL_AFLAGS", "-s ssl2_replace"}, {"RABBITMQ_ALLOW_INPUT", "true"},
                                     {"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-noinput +sbwt none"} | Environment]}),
    start_proxy(Dir, Proxy, Amqp),
    test_wait:until(fun() -> {_, _} = binary:match(test_os:output(Server), <<"Server startup complete">>) end, 120000),
    #{bothfile := Own} = test_certs:client(Root, #{cn => "alice"}),
    ?assertEqual({0, <<"True\n">>},
                 test_os:run("/usr/bin/python3", ["-c", ?CLIENT, integer_to_list(Proxy), Roots, Own])),
    test_os:expect(Server, " -> 127.0.0.1:" ++ integer_to_list(Proxy) ++ "\\)?: user 'alice' authenticated"),
    #{bothfile := Expired} = test_certs:client(Root, #{cn => "bob", valid => {-9, -1}}),
    ?assertMatch({1, _}, test_os:run("/usr/bin/python3", ["-c", ?CLIENT, integer_to_list(Proxy), Roots, Expired])),
    test_os:expect(Server, "\\[notice\\].* ssl2 handshake failed: .*alert certificate_expired.*CN=bob"),
    Ask = "io:format(\"~w.\", [rpc:call(rabbit@localhost, ssl2, stats, [])])",
    Asker = test_vm:eval(Ask, #{env => Environment, args => ["-sname", "asker@localhost", "-dist_listen", "false"]}),
    {0, Answer} = test_os:wait(Asker),
    {ok, Stats} = erl_parse:parse_term(element(2, erl_scan:string(binary_to_list(Answer)))),
    ?assertMatch(#{handshakes := 1, bytes_sent := Out, bytes_received := In, on_otp := OnOtp}
                     when Out > 1024000 andalso In > 1024000 andalso OnOtp == #{}, Stats),
    test_os:signal(Server, "TERM"),
    ?assertMatch({0, _}, test_os:wait(Server)).

free_ports(Count) ->
    case lists:usort([test_os:free_port() || _ <- lists:seq(1, Count)]) of
        Ports when length(Ports) == Count -> Ports;
        _ -> free_ports(Count)
    end.

environment(Dir, Epmd, Distribution) ->
    [{"HOME", Dir}, {"ERL_LIBS", test_os:build("lib")}, {"ERL_EPMD_ADDRESS", "127.0.0.1"},
     {"ERL_EPMD_PORT", integer_to_list(Epmd)}, {"RABBITMQ_DIST_PORT", integer_to_list(Distribution)},
     {"RABBITMQ_NODENAME", "rabbit@localhost"}, {"RABBITMQ_LOGS", "-"}
     | [{"RABBITMQ_" ++ Name, filename:join(Dir, File)}
        || {Name, File} <- [{"CONFIG_FILE", "rabbitmq.conf"}, {"CONF_ENV_FILE", "none"}, {"MNESIA_BASE", "data"},
                            {"ADVANCED_CONFIG_FILE", "none.config"}, {"LOG_BASE", "log"},
                            {"ENABLED_PLUGINS_FILE", "plugins"}]]].

configure(Dir, Port, #{certfile := Certfile, keyfile := Keyfile, rootfile := Roots}) ->
    ok = file:write_file(filename:join(Dir, "plugins"), "[rabbitmq_auth_mechanism_ssl]."),
    Lines = ["listeners.tcp = none", ["listeners.ssl.1 = 127.0.0.1:", integer_to_list(Port)], "proxy_protocol = true",
             ["ssl_options.certfile = ", Certfile], ["ssl_options.keyfile = ", Keyfile],
             ["ssl_options.cacertfile = ", Roots], "ssl_options.verify = verify_peer",
             "ssl_options.fail_if_no_peer_cert = true", "auth_mechanisms.1 = EXTERNAL",
             "ssl_cert_login_from = common_name", "default_user = alice",
             "distribution.listener.interface = 127.0.0.1"],
    ok = file:write_file(filename:join(Dir, "rabbitmq.conf"), [[Line, "\n"] || Line <- Lines]).

start_proxy(Dir, Port, Target) ->
    File = filename:join(Dir, "haproxy.cfg"),
    ok = file:write_file(File, io_lib:format("global~n maxconn 10~nlisten amqp~n bind 127.0.0.1:~b~n"
                                             " timeout connect 1m~n timeout client 1m~n timeout server 1m~n"
                                             " server rabbit 127.0.0.1:~b send-proxy-v2~n", [Port, Target])),
    test_os:start(os:find_executable("haproxy", os:getenv("PATH") ++ ":/usr/sbin"), ["-db", "-f", File]).
