%% With {replace_ssl, true}, unmodified libraries that call `ssl' run on the engine.
-module(replace_ssl_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [off_by_default, bad_setting, restored_on_stop, restored_after_a_crash, same_exports_and_shape,
     defaults_of_this_otp, bad_calls_hold_no_secrets,
     protocol_version_setting, earlier_sockets_carry_on, dtls_stays_with_otp, httpc_and_httpd, embedded_release,
     release_without_ssl, cowboy_and_curl, gun_and_cowboy, gun_through_a_proxy].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(inets),
    ok = application:load(ssl2),
    test_libraries:with([cowboy, gun], fun() -> test_certs:standard(Config) end).

end_per_suite(_) -> ok.

end_per_testcase(_, _) ->
    _ = application:stop(ssl2),
    code:purge(ssl),
    {module, ssl} = code:load_file(ssl),
    application:unset_env(ssl, protocol_version),
    application:unset_env(ssl2, replace_ssl).

%% Without the setting, ssl is left alone.
off_by_default(_) ->
    Original = ssl:module_info(md5),
    ok = application:start(ssl2),
    ?assertEqual(Original, ssl:module_info(md5)).

%% A value that is not a boolean stops the application from starting.
bad_setting(_) ->
    application:set_env(ssl2, replace_ssl, yes),
    ?assertMatch({error, {{options, {replace_ssl, yes}}, _}}, application:start(ssl2)).

%% When ssl2 stops, its sockets are closed and new ones are OTP's again, time after time.
restored_on_stop(Config) ->
    [begin
         replace(),
         {Client, _} = Pair = on_engine(2, fun() -> pair(Config, #{}) end),
         exchange(Pair),
         ok = application:stop(ssl2),
         ?assertEqual([{error, closed}, ok], [ssl:send(Client, "late"), ssl:close(Client)]),
         exchange(pair(Config, #{}))
     end || _ <- [1, 2, 3]].

%% They are also OTP's again when ssl2 dies.
restored_after_a_crash(Config) ->
    replace(),
    exit(whereis(ssl2_sup), kill),
    test_wait:until(fun() -> not lists:keymember(ssl2, 1, application:which_applications()) end),
    exchange(pair(Config, #{})).

%% The stand-in exports all that the original does, has its lists, and its sockets and messages look alike.
same_exports_and_shape(Config) ->
    {Exports, {Original, _}} = {ssl:module_info(exports), pair(Config, #{})},
    Lists = fun() -> {ssl:cipher_suites(all, 'tlsv1.2'), ssl:versions(), ssl:groups(), ssl:eccs()} end,
    Listed = Lists(),
    replace(),
    ?assertEqual(Listed, Lists()),
    ?assertEqual([], Exports -- ssl:module_info(exports)),
    {Client, Server} = on_engine(2, fun() -> pair(Config, #{client_options => [{active, true}]}) end),
    ?assertEqual({sslsocket, tuple_size(Original)}, {element(1, Client), tuple_size(Client)}),
    ok = ssl:send(Server, "hi"),
    ?assertEqual({ssl, Client, <<"hi">>}, test_wait:message()).

%% Whether a client verifies unasked, whether a server insists on a certificate, and which of two options wins, are as
%% on the running OTP.
defaults_of_this_otp(Config) ->
    Stranger = [{cacertfile, maps:get(rootfile, test_certs:root(test_os:temp_dir(), #{}))}],
    Outcomes = fun() ->
        {Listener, Port} = test_pair:listen(Config, #{server => ssl}),
        spawn(fun() -> test_pair:accept(ssl, Listener), test_wait:message() end),
        Unasked = ssl:connect("localhost", Port, [{active, false}]),
        Trust = test_certs:trust(proplists:get_value(root, Config)),
        {_, Insisting} = test_pair:attempt(Config, #{client => ssl, server => ssl, server_options => Trust}),
        Twice = [[{verify, verify_peer}, {verify, verify_none}], [{verify, verify_none}, {verify, verify_peer}]],
        Repeated = [test_pair:attempt(Config, #{client => ssl, server => ssl, client_options => Verify ++ Stranger})
                    || Verify <- Twice],
        [element(1, Result) || Result <- [Unasked, Insisting | [C || {C, _} <- Repeated]]]
    end,
    Original = Outcomes(),
    replace(),
    ?assertEqual(Original, Outcomes()).

%% Options that are not a list are refused without showing in the stack trace.
bad_calls_hold_no_secrets(_) ->
    replace(),
    Map = #{password => "sesame"},
    [try apply(ssl, Function, Args) of
         Result -> error({no_exception, Result})
     catch
         error:function_clause:Stack -> ?assertEqual(nomatch, string:find(io_lib:format("~p", [Stack]), "sesame"))
     end || {Function, Args} <- [{listen, [0, Map]}, {connect, [{127, 0, 0, 1}, 1, Map]}, {connect, [no_socket, Map]},
                                 {handshake, [no_socket, Map]}, {handshake, [no_socket, Map, 0]}]].

%% The ssl application's protocol_version setting still binds.
protocol_version_setting(Config) ->
    replace(),
    application:set_env(ssl, protocol_version, ['tlsv1.2']),
    {Client, _} = on_engine(2, fun() -> pair(Config, #{}) end),
    ?assertEqual({ok, [{protocol, 'tlsv1.2'}]}, ssl:connection_information(Client, [protocol])).

%% Connections and listeners that OTP opened before keep working, and can talk to the engine's.
earlier_sockets_carry_on(Config) ->
    Pair = pair(Config, #{}),
    {Listener, Port} = test_pair:listen(Config, #{server => ssl}),
    replace(),
    exchange(Pair),
    Acceptor = test_wait:async(fun() -> test_pair:accept(ssl, Listener) end),
    {ok, Client} = on_engine(1, fun() -> test_pair:dial(Port, #{client => ssl}) end),
    test_wait:until(fun() -> ssl:send(Client, "") =:= ok end),
    ?assertMatch({ok, _}, test_wait:await(Acceptor)).

%% DTLS, which the engine lacks, goes on working.
dtls_stays_with_otp(Config) ->
    replace(),
    Dtls = [{protocol, dtls}, {active, false}, binary],
    {ok, Listener} = ssl:listen(0, [{ip, {127, 0, 0, 1}} | Dtls] ++ identity(Config)),
    Server = test_wait:async(fun() ->
        {ok, Socket} = test_pair:accept(ssl, Listener),
        ssl:recv(Socket, 0, test_wait:bound())
    end),
    {ok, Client} = ssl:connect({127, 0, 0, 1}, test_pair:port(ssl, Listener), [{verify, verify_none} | Dtls]),
    ok = ssl:send(Client, "datagram"),
    ?assertEqual({ok, <<"datagram">>}, test_wait:await(Server)).

%% httpc makes a verified request to httpd, and refuses it when it trusts another root.
httpc_and_httpd(Config) ->
    replace(),
    Dir = test_os:temp_dir(),
    Page = rand:bytes(300000),
    ok = file:write_file(filename:join(Dir, "page"), Page),
    {ok, Httpd} = inets:start(httpd, [{port, 0}, {bind_address, {127, 0, 0, 1}}, {server_name, "localhost"},
                                      {server_root, Dir}, {document_root, Dir},
                                      {socket_type, {ssl, identity(Config)}}]),
    [{port, Port}] = httpd:info(Httpd, [port]),
    Get = fun(Root) ->
        Match = [{match_fun, public_key:pkix_verify_hostname_match_fun(https)}],
        Tls = [{customize_hostname_check, Match} | test_certs:trust(Root)],
        httpc:request(get, {test_http:url(Port, "/page"), [{"connection", "close"}]}, [{ssl, Tls}],
                      [{body_format, binary}])
    end,
    ?assertMatch({ok, {{_, 200, _}, _, Page}}, on_engine(2, fun() -> Get(proplists:get_value(root, Config)) end)),
    ?assertMatch({error, {failed_connect, [_, {_, _, {tls_alert, {unknown_ca, _}}}]}}, Get(test_certs:root(Dir, #{}))),
    ok = inets:stop(httpd, Httpd).

%% It works in a release that loads its code at boot, holds no compiler, and has stripped its beams.
embedded_release(Config) ->
    run_release([crypto, asn1, public_key, ssl, ssl2], Config).

%% It works in a release that leaves the ssl application out.
release_without_ssl(Config) ->
    run_release([ssl2], Config).

%% cowboy:start_tls/3 serves curl on both protocols, client certificates included.
cowboy_and_curl(Config) ->
    replace(),
    #{der := Der, bothfile := File} = Client = proplists:get_value(client, Config),
    with_cowboy(identity(Config) ++ test_certs:trust(Client), fun(Port) ->
        Curl = fun(Path, Http) -> test_http:curl(Config, test_http:url(Port, Path), [Http, "--cert", File]) end,
        on_engine(3, fun() ->
            ?assertEqual({0, <<"https HTTP/2">>}, Curl("/", "--http2")),
            ?assertEqual({0, <<"https HTTP/1.1">>}, Curl("/", "--http1.1")),
            ?assertEqual({0, Der}, Curl("/cert", "--http2"))
        end)
    end).

%% Gun makes verified requests on both protocols, and refuses a server that it does not trust.
gun_and_cowboy(Config) ->
    replace(),
    Body = rand:bytes(500000),
    with_cowboy(identity(Config), fun(Port) ->
        [on_engine(2, fun() ->
             {Gun, {ok, Protocol}} = test_http:gun(Port, Protocol, trust(Config)),
             ?assert({ok, Body} =:= gun:await_body(Gun, gun:post(Gun, "/echo", [], Body), test_wait:bound())),
             gun:close(Gun)
         end) || Protocol <- [http, http2]],
        Stranger = test_certs:trust(test_certs:root(test_os:temp_dir(), #{})),
        ?assertMatch({_, {error, {shutdown, {tls_alert, {unknown_ca, _}}}}}, test_http:gun(Port, http, Stranger))
    end).

%% Gun asks a proxy for a tunnel, and then upgrades its gen_tcp socket.
gun_through_a_proxy(Config) ->
    replace(),
    with_cowboy(identity(Config), fun(Port) ->
        {ok, Gun} = gun:open("localhost", start_proxy(Port), #{retry => 0}),
        Origin = #{host => "localhost", port => Port, transport => tls, protocols => [http2],
                   tls_opts => trust(Config)},
        on_engine(2, fun() ->
            ?assertMatch({response, fin, 200, _}, gun:await(Gun, gun:connect(Gun, Origin), test_wait:bound())),
            ?assertEqual({ok, <<"https HTTP/2">>}, gun:await_body(Gun, gun:get(Gun, "/"), test_wait:bound()))
        end),
        gun:close(Gun)
    end).

replace() ->
    application:set_env(ssl2, replace_ssl, true),
    ok = application:start(ssl2).

%% Runs Fun, and checks that the engine has counted this many handshakes for it.
on_engine(Handshakes, Fun) ->
    Before = test_http:handshakes(),
    Result = Fun(),
    test_wait:equal(Before + Handshakes, fun test_http:handshakes/0),
    Result.

identity(Config) -> test_certs:identity(proplists:get_value(server, Config)).

trust(Config) -> [{server_name_indication, "localhost"} | test_certs:trust(proplists:get_value(root, Config))].

pair(Config, Spec) -> test_pair:connect(Config, Spec#{client => ssl, server => ssl}).

exchange({Client, Server}) ->
    ok = ssl:send(Client, "ping"),
    ?assertEqual({ok, <<"ping">>}, ssl:recv(Server, 4, test_wait:bound())).

with_cowboy(Options, Fun) ->
    {ok, _} = cowboy:start_tls(?MODULE, [{ip, {127, 0, 0, 1}}, {port, 0} | Options], test_http:site()),
    try Fun(ranch:get_port(?MODULE)) after cowboy:stop_listener(?MODULE) end.

start_proxy(Port) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, {127, 0, 0, 1}}]),
    spawn_link(fun() ->
        {ok, Client} = gen_tcp:accept(Listener),
        {tcp, Client, <<"CONNECT ", _/binary>>} = test_wait:message(),
        {ok, Origin} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary]),
        ok = gen_tcp:send(Client, "HTTP/1.1 200 OK\r\n\r\n"),
        relay(#{Client => Origin, Origin => Client})
    end),
    element(2, inet:port(Listener)).

relay(Other) ->
    receive
        {tcp, From, Data} -> gen_tcp:send(maps:get(From, Other), Data), relay(Other);
        {tcp_closed, _} -> ok
    end.

run_release(Applications, Config) ->
    Dir = test_os:temp_dir(),
    Boot = filename:join(Dir, "release"),
    Stripped = [stripped(Name, Dir) || Name <- Applications, Name == ssl orelse Name == ssl2],
    [application:load(Name) || Name <- Applications],
    Versions = [{Name, element(2, application:get_key(Name, vsn))} || Name <- [kernel, stdlib | Applications]],
    Release = {release, {"test", "1"}, {erts, erlang:system_info(version)}, Versions},
    ok = file:write_file(Boot ++ ".rel", io_lib:format("~p.", [Release])),
    {ok, _, _} = systools:make_script(Boot, [local, silent, no_warn_sasl, {path, Stripped}]),
    Code = io_lib:format(
        "embedded = code:get_mode(), true = lists:prefix(~p, code:which(ssl)),"
        "{ok, L} = ssl:listen(0, [{ip, {127,0,0,1}} | ~p]),"
        "{ok, {_, Port}} = ssl:sockname(L),"
        "spawn(fun() -> {ok, A} = ssl:transport_accept(L), {ok, S} = ssl:handshake(A), ssl:send(S, \"hi\") end),"
        "{ok, C} = ssl:connect(\"localhost\", Port, [{active, false} | ~p]),"
        "io:format(\"~~p\", [ssl2:recv(C, 2)]), halt().", [Dir, identity(Config), trust(Config)]),
    Args = ["-boot", Boot, "-mode", "embedded", "-noshell", "-ssl2", "replace_ssl", "true", "-eval",
            lists:flatten(Code)],
    ?assertEqual({0, <<"{ok,\"hi\"}">>}, test_os:run(test_vm:erl(), Args, #{env => [{"ERL_LIBS", false}]})).

stripped(Application, Dir) ->
    Copy = filename:join(Dir, Application),
    {0, _} = test_os:run("cp", ["-RL", code:lib_dir(Application), Copy]),
    {ok, [_ | _]} = beam_lib:strip_files(filelib:wildcard(Copy ++ "/ebin/*.beam")),
    Copy ++ "/ebin".
