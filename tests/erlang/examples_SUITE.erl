%% The programs in examples/, run as a user runs them.
-module(examples_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

suite() -> [{timetrap, {minutes, 2}}].

all() -> [echo_server, echo_server_names_a_missing_file, https_server_and_client].

init_per_suite(Config) -> test_libraries:with([cowboy], fun() -> test_certs:standard(Config) end).

end_per_suite(_) -> ok.

%% The echo server answers one client while another has not even shaken hands.
echo_server(Config) ->
    Port = start("echo_server", Config),
    {ok, _Silent} = gen_tcp:connect({127, 0, 0, 1}, Port, []),
    {ok, Socket} = test_pair:dial(Port, #{client => ssl}),
    ok = ssl:send(Socket, "hello"),
    ?assertEqual({ok, <<"hello">>}, ssl:recv(Socket, 5, test_wait:bound())).

%% It says which file it cannot read.
echo_server_names_a_missing_file(_) ->
    {1, Output} = test_os:run(example("echo_server"), ["0", "absent.pem", "absent.pem"]),
    ?assertNotEqual(nomatch, string:find(Output, "absent.pem"), Output).

%% The HTTPS server answers curl and the example client, which refuses it without its root.
https_server_and_client(Config) ->
    Url = test_http:url(start("https_server", Config), "/"),
    ?assertEqual({0, <<"Hello over HTTP/2\n">>}, test_http:curl(Config, Url, [])),
    {0, Response} = test_os:run(example("https_client"), [Url, maps:get(rootfile, proplists:get_value(root, Config))]),
    ?assertMatch([<<"HTTP/1.1 200 OK", _/binary>>, <<"Hello over HTTP/1.1\n">>],
                 binary:split(Response, <<"\r\n\r\n">>)),
    ?assertMatch({1, _}, test_os:run(example("https_client"), [Url])).

example(Name) -> test_os:root("examples/" ++ Name ++ ".escript").

start(Name, Config) ->
    #{certfile := Certfile, keyfile := Keyfile} = proplists:get_value(server, Config),
    Recompiled = #{env => [{"ERL_FLAGS", "-pa " ++ filename:dirname(code:which(test_libraries))}]},
    [Port] = test_os:expect(test_os:start(example(Name), ["0", Certfile, Keyfile], Recompiled), "port (\\d+)\n"),
    list_to_integer(Port).
