%% Real Cowboy through ssl2_cowboy, with curl, h2load and Gun on OTP's ssl as its clients.
-module(cowboy_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

-define(HTTP_VERSIONS, ["--http1.1", "--http2"]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [both_http_versions, large_bodies, static_file, h2load, websocket, client_certificate, no_client_certificate,
     proxy_header, tls_1_3_with_npn, own_alpn_list, renewed_certificate].

init_per_suite(Config) -> test_libraries:with([cowboy, gun], fun() -> test_pair:start(Config) end).

end_per_suite(_) -> test_pair:stop().

end_per_testcase(_, _) -> ok = cowboy:stop_listener(?MODULE).

%% curl gets HTTP/2 or HTTP/1.1 as it asks, and the engine does the handshakes.
both_http_versions(Config) ->
    Url = test_http:url(start(Config, []), "/"),
    Before = test_http:handshakes(),
    ?assertEqual({0, <<"https HTTP/2">>}, test_http:curl(Config, Url, ["--http2"])),
    ?assertEqual({0, <<"https HTTP/1.1">>}, test_http:curl(Config, Url, ["--http1.1"])),
    ?assertEqual({0, <<"https HTTP/1.1">>}, test_http:curl(Config, Url, ["--no-alpn"])),
    test_wait:equal(Before + 3, fun test_http:handshakes/0).

%% Megabytes go up and come back unchanged.
large_bodies(Config) ->
    Url = test_http:url(start(Config, []), "/echo"),
    {File, Body} = random_file(),
    [?assert({0, Body} =:= test_http:curl(Config, Url, [Http, "--data-binary", "@" ++ File]))
     || Http <- ?HTTP_VERSIONS].

%% cowboy_static sends a file.
static_file(Config) ->
    {File, Body} = random_file(),
    Url = test_http:url(start(Config, [], test_http:site(File)), "/file"),
    [?assert({0, Body} =:= test_http:curl(Config, Url, [Http])) || Http <- ?HTTP_VERSIONS].

%% Every request of h2load succeeds, on many connections and streams.
h2load(Config) ->
    Url = "https://127.0.0.1:" ++ integer_to_list(start(Config, [])),
    [begin
         {0, Output} = test_os:run("h2load", ["-n", "2000", "-c", "20", "-m", "5", Url | Args]),
         [?assertNotEqual(nomatch, string:find(Output, Text), Output)
          || Text <- ["Application protocol: " ++ Protocol, "2000 succeeded, 0 failed", "2000 2xx"]]
     end || {Protocol, Args} <- [{"h2", []}, {"http/1.1", ["--h1"]}]].

%% A WebSocket echoes frames, small and large.
websocket(Config) ->
    {Gun, {ok, http}} = test_http:gun(start(Config, []), http, test_certs:trust(proplists:get_value(root, Config))),
    Stream = gun:ws_upgrade(Gun, "/ws"),
    ?assertMatch({gun_upgrade, Gun, Stream, [<<"websocket">>], _}, test_wait:message()),
    [begin
         gun:ws_send(Gun, Frame),
         ?assert({gun_ws, Gun, Stream, Frame} =:= test_wait:message())
     end || Frame <- [{text, <<"hello">>}, {binary, rand:bytes(1000000)}]],
    gun:close(Gun).

%% A handler sees the client's certificate on either protocol, and a client without one is turned away.
client_certificate(Config) ->
    #{der := Der, bothfile := File} = Client = proplists:get_value(client, Config),
    Url = test_http:url(start(Config, test_certs:trust(Client)), "/cert"),
    [?assertEqual({0, Der}, test_http:curl(Config, Url, [Http, "--cert", File])) || Http <- ?HTTP_VERSIONS],
    ?assertMatch({Status, _} when Status =/= 0, test_http:curl(Config, Url, [])).

%% Where a certificate is optional, a request without one says so.
no_client_certificate(Config) ->
    Optional = [{fail_if_no_peer_cert, false} | test_certs:trust(proplists:get_value(root, Config))],
    ?assertEqual({0, <<"none">>}, test_http:curl(Config, test_http:url(start(Config, Optional), "/cert"), [])).

%% A PROXY header before the handshake reaches the handler.
proxy_header(Config) ->
    Url = test_http:url(start(Config, [], (test_http:site())#{proxy_header => true}), "/proxy"),
    ?assertEqual({0, <<"127.0.0.1">>}, test_http:curl(Config, Url, ["--haproxy-protocol"])).

%% A listener for TLS 1.3 alone that is also given next_protocols_advertised starts and negotiates h2.
tls_1_3_with_npn(Config) ->
    Port = start(Config, [{versions, ['tlsv1.3']}, {next_protocols_advertised, [<<"h2">>, <<"http/1.1">>]}]),
    ?assertEqual({0, <<"https HTTP/2">>}, test_http:curl(Config, test_http:url(Port, "/"), [])).

%% The caller's own ALPN list wins over the default.
own_alpn_list(Config) ->
    Port = start(Config, [{alpn_preferred_protocols, [<<"http/1.1">>]}]),
    ?assertEqual({0, <<"https HTTP/1.1">>}, test_http:curl(Config, test_http:url(Port, "/"), ["--http2"])).

%% A certificate renewed on disk goes to new connections, and an old connection carries on.
renewed_certificate(Config) ->
    Root = proplists:get_value(root, Config),
    [#{bothfile := File}, #{bothfile := NewFile, der := New}] = [test_certs:leaf(Root, #{}) || _ <- [old, new]],
    Port = start(Config, [{certfile, File}, {keyfile, File}]),
    {Gun, {ok, http2}} = test_http:gun(Port, http2, test_certs:trust(Root)),
    ok = file:rename(NewFile, File),
    test_wait:equal({ok, New}, fun() ->
        {ok, Socket} = test_pair:dial(Port, #{client => ssl}),
        try ssl:peercert(Socket) after ssl:close(Socket) end
    end),
    ?assertEqual({ok, <<"https HTTP/2">>}, gun:await_body(Gun, gun:get(Gun, "/"), test_wait:bound())),
    gun:close(Gun).

start(Config, Options) -> start(Config, Options, test_http:site()).
start(Config, Options, Site) ->
    Identity = test_certs:identity(proplists:get_value(server, Config)),
    {ok, _} = ssl2_cowboy:start_tls(?MODULE, [{ip, {127, 0, 0, 1}}, {port, 0} | Identity] ++ Options, Site),
    ranch:get_port(?MODULE).

random_file() ->
    Body = rand:bytes(3000000),
    {test_certs:write(test_os:temp_dir(), Body), Body}.
