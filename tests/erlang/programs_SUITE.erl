%% The three introductory programs, word for word, each in a fresh VM. Their ports are fixed, so a lock keeps
%% concurrent test runs apart.
-module(programs_SUITE).

-include("test.hrl").

-define(SERVER, "
    application:start(ssl2),
    {ok, ListenSocket} = ssl2:listen(9999, [{certfile, \"cert.pem\"}, {keyfile, \"key.pem\"}, {reuseaddr, true}]),
    {ok, Socket} = ssl2:accept(ListenSocket),
    ssl2:handshake(Socket),
    ssl2:setopts(Socket, [{active, once}]),
    receive AMessage -> io:format(\"~p~n\", [AMessage]) end.").

-define(CLIENT, "
    application:start(ssl2),
    {ok, Socket} = ssl2:connect(\"localhost\", 9999, [], infinity),
    ssl2:send(Socket, \"foo\").").

-define(RANCH, "
    {ok, _} = ranch:start_listener(tcp_echo, ranch_ssl2, [{port, 5555}, {certfile, CertPath}], echo_protocol, [])").

suite() -> [{timetrap, {minutes, 3}}].

all() -> [server_and_client, ranch, halt_after_a_large_send].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    Dir = ?config(priv_dir, Config),
    #{pem := Pem, key_pem := KeyPem} = Cert = test_certs:self_signed(Dir, #{}),
    ok = file:write_file(filename:join(Dir, "cert.pem"), Pem),
    ok = file:write_file(filename:join(Dir, "key.pem"), KeyPem),
    [{cert, Cert} | Config].

end_per_suite(_) -> ok.

%% The server prints `foo' though the client's VM halts straight after send.
server_and_client(Config) ->
    reserve(9999),
    Server = test_vm:eval(?SERVER, #{cd => ?config(priv_dir, Config)}),
    await_listener(9999, Server),
    ?assertMatch({0, _}, test_os:wait(test_vm:eval(?CLIENT))),
    {0, Output} = test_os:wait(Server),
    ?assertMatch({match, _}, re:run(Output, "\\A{ssl2,.*,\\s*<<\"foo\">>}\n\\z", [dotall]), Output).

%% A Ranch listener echoes, with the certificate and its key in one file and nothing started but Ranch.
ranch(Config) ->
    reserve(5555),
    #{bothfile := File} = ?config(cert, Config),
    Code = io_lib:format("application:ensure_all_started(ranch), CertPath = ~p, ~s, io:get_line(\"\").",
                         [File, ?RANCH]),
    Server = test_vm:eval(lists:flatten(Code)),
    await_listener(5555, Server),
    {ok, Client} = test_pair:dial(5555, #{client => ssl}),
    ok = ssl:send(Client, "foo"),
    ?assertEqual({ok, <<"foo">>}, test_stream:recv(ssl, Client, 3)),
    test_os:write(Server, "\n"),
    ?assertEqual({0, <<>>}, test_os:wait(Server)).

%% A very large message also arrives whole when its VM halts straight after send, and the reader is late.
halt_after_a_large_send(Config) ->
    {Listener, Port} = test_pair:listen([{server, ?config(cert, Config)}], #{server => ssl}),
    Code = "application:start(ssl2), {ok, S} = ssl2:connect({127,0,0,1}, ~b, []), ssl2:send(S, binary:copy(~p, ~b)).",
    Client = test_vm:eval(lists:flatten(io_lib:format(Code, [Port, <<"0123456">>, 4 * ?MiB]))),
    {ok, Socket} = test_pair:accept(ssl, Listener),
    timer:sleep(1500),
    {Got, closed} = test_stream:drain(ssl, Socket),
    test_stream:same(binary:copy(<<"0123456">>, 4 * ?MiB), Got),
    ?assertMatch({0, _}, test_os:wait(Client)).

%% Holds the lock until the case ends, and makes sure that no other program would get the client's connection.
reserve(Port) ->
    File = "/tmp/ssl2-test-port-" ++ integer_to_list(Port) ++ ".lock",
    test_os:expect(test_os:start("flock", ["--no-fork", File, "sh", "-c", "echo locked; exec cat"]), "locked"),
    test_wait:equal(false, fun() -> is_listening(Port) end).

await_listener(Port, Server) ->
    test_wait:until(fun() -> is_listening(Port) orelse error({not_listening, test_os:output(Server)}) end).

is_listening(Port) ->
    Tables = os:cmd("cat /proc/net/tcp /proc/net/tcp6"),
    re:run(Tables, io_lib:format(":~4.16.0B 0+:0000 0A", [Port])) /= nomatch.
