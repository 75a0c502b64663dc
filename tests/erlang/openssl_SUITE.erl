%% The openssl command as the peer, in both roles and on both versions, with certificates verified both ways.
-module(openssl_SUITE).

-include("test.hrl").
-import(test_stream, [recv/3]).

suite() -> [{timetrap, {minutes, 2}}].

all() -> [{group, tls1_2}, {group, tls1_3}].

groups() -> [{Version, [], [s_client, s_server, download, half_close, short_records]}
             || Version <- [tls1_2, tls1_3]].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

init_per_group(Version, Config) -> [{version_flag, "-" ++ atom_to_list(Version)} | Config].
end_per_group(_, _) -> ok.

%% s_client exchanges data with an ssl2 server, and sees close_notify when it closes.
s_client(Config) ->
    {Socket, Program} = accept_s_client(Config, ["-state"]),
    converse(Socket, Program, ?config(client, Config)),
    ok = ssl2:close(Socket),
    test_os:expect(Program, "alert read:warning:close notify"),
    ?assertMatch({0, _}, test_os:wait(Program)).

%% An ssl2 client exchanges data with s_server, which sees close_notify when it closes.
s_server(Config) ->
    {Socket, Program} = connect_to_s_server(Config, ["-state"]),
    converse(Socket, Program, ?config(server, Config)),
    ok = ssl2:close(Socket),
    test_os:expect(Program, "alert read:warning:close notify").

%% A large file from s_server arrives whole.
download(Config) ->
    Data = test_stream:data(8 * ?MiB),
    ok = file:write_file(filename:join(?config(priv_dir, Config), "file"), Data),
    {Socket, _} = connect_to_s_server(Config, ["-HTTP"]),
    ok = ssl2:send(Socket, "GET /file HTTP/1.0\r\n\r\n"),
    {Got, closed} = test_stream:drain(ssl2, Socket),
    test_stream:same(Data, Got).

%% shutdown(write) delivers a large message to s_client, whose own close then ends the stream.
half_close(Config) ->
    {Socket, Program} = accept_s_client(Config, ["-quiet", "-verify_quiet"]),
    Data = test_stream:data(4 * ?MiB),
    ok = ssl2:send(Socket, Data),
    ok = ssl2:shutdown(Socket, write),
    {0, Output} = test_os:wait(Program),
    %% Some versions begin with a line about the connection.
    Banner = byte_size(Output) - byte_size(Data),
    ?assert(Banner >= 0 andalso Banner < 100, Banner),
    test_stream:same(Data, binary:part(Output, Banner, byte_size(Data))),
    ?assertEqual({error, closed}, recv(ssl2, Socket, 0)).

%% A client that asks for max_fragment_length gets no longer record, in the handshake or after it.
short_records(Config) ->
    {Socket, Program} = accept_s_client(Config, ["-maxfraglen", "512", "-msg", "-ign_eof"]),
    ok = ssl2:send(Socket, binary:copy(<<"a\n">>, 10000)),
    ok = ssl2:close(Socket),
    {0, Output} = test_os:wait(Program),
    Header = "<<< [^\n]*RecordHeader[^\n]*\n +1. 03 03 (..) (..)",
    {match, Lengths} = re:run(Output, Header, [global, {capture, all_but_first, list}]),
    ?assert(length(Lengths) > 20000 div 512, Lengths),
    %% A nonce and a tag take 24 bytes.
    ?assertEqual([], [Length || Length <- Lengths, list_to_integer(lists:append(Length), 16) > 512 + 24]).

accept_s_client(Config, Args) ->
    {Listener, Port} = test_pair:listen(Config, #{server_options => test_certs:trust(?config(root, Config))}),
    Target = ["-connect", "127.0.0.1:" ++ integer_to_list(Port), "-verify_hostname", "localhost"],
    Program = openssl(Config, client, ["s_client" | Target ++ Args]),
    {ok, Socket} = test_pair:accept(ssl2, Listener),
    {Socket, Program}.

connect_to_s_server(Config, Args) ->
    Program = openssl(Config, server, ["s_server", "-accept", "127.0.0.1:0", "-naccept", "1", "-Verify", "2" | Args]),
    [Port] = test_os:expect(Program, "ACCEPT .*:(\\d+)\n"),
    Cert = ?config(client, Config),
    Options = test_certs:identity(Cert) ++ test_certs:trust(Cert),
    {ok, Socket} = test_pair:dial(list_to_integer(Port), #{client_options => Options}),
    {Socket, Program}.

openssl(Config, Role, Args) ->
    #{certfile := Cert, keyfile := Key, rootfile := Root} = ?config(Role, Config),
    Common = [?config(version_flag, Config), "-cert", Cert, "-key", Key, "-CAfile", Root, "-verify_return_error"],
    test_os:start("openssl", Args ++ Common, #{cd => ?config(priv_dir, Config)}).

converse(Socket, Program, #{der := Der}) ->
    ?assertEqual({ok, Der}, ssl2:peercert(Socket)),
    ok = ssl2:send(Socket, "from ssl2\n"),
    test_os:expect(Program, "from ssl2\n"),
    test_os:write(Program, "from openssl\n"),
    ?assertEqual({ok, <<"from openssl\n">>}, recv(ssl2, Socket, 13)).
