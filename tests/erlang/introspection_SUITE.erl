%% What a VM can tell of its own sockets: ssl2:sockets/0, ssl2:i/0, and events for the telemetry library.
-module(introspection_SUITE).

-include("test.hrl").

suite() -> [{timetrap, {minutes, 2}}].

all() -> [sockets, table, listing_beside_churn, handshake_events, engine_events, certificate_events,
          telemetry_is_never_loaded].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

init_per_testcase(_, Config) ->
    test_wait:equal([], fun ssl2:sockets/0),
    Config.

end_per_testcase(_, _) ->
    _ = code:purge(telemetry),
    code:delete(telemetry).

%% Each connection is there once, as the term that its owner has, whatever its API and its transport.
sockets(Config) ->
    {Client, Server} = test_pair:connect(Config, #{server => ssl2_compat, host => "localhost"}),
    ok = ssl2:send(Client, <<"hello">>),
    {ok, <<"hello">>} = ssl2_compat:recv(Server, 5, test_wait:bound()),
    Other = spawn_link(timer, sleep, [infinity]),
    ok = ssl2_compat:controlling_process(Server, Other),
    {{ok, Near}, {ok, Far}, Self} = {ssl2:sockname(Client), ssl2:peername(Client), self()},
    ?assertMatch([#{socket := Server, owner := Other, local := Far, peer := Near, bytes_sent := 0, bytes_received := 5,
                    role := server, state := established, server_name := "localhost", distribution := false},
                  #{socket := Client, owner := Self, local := Near, peer := Far, bytes_sent := 5, bytes_received := 0,
                    role := client, protocol := 'tlsv1.3'}],
                 lists:sort(fun(#{bytes_sent := A}, #{bytes_sent := B}) -> A =< B end, ssl2:sockets())),
    test_wait:kill(Other),
    ok = ssl2:close(Client),
    test_wait:equal([], fun ssl2:sockets/0),
    {ok, Codec} = ssl2_codec:client("a.test", [{verify, verify_none}]),
    Plain = ssl2_codec:plain(Codec),
    ?assertMatch([#{socket := Plain, state := handshaking, peer := undefined}], ssl2:sockets()).

table(Config) ->
    #{port := Port} = Served = test_tls:serve(Config, #{}),
    test_tls:visit(Served, #{client_options => [{server_name_indication, "a\n\e.test"}]}),
    true = register(?MODULE, self()),
    ct:capture_start(),
    ok = ssl2:i(),
    ct:capture_stop(),
    Address = "127.0.0.1:" ++ integer_to_list(Port),
    ?assertMatch([["State", "Role", "Local", "Peer", "Owner", "Sent", "Received", "Protocol", "Server", "name"],
                  ["listening", "server", Address, "-", "introspection_SUITE", "-", "-", "-", "-"],
                  ["established", "client", From, Address, "introspection_SUITE", "4", "4", "tlsv1.3", _],
                  ["established", "server", Address, From, _, "4", "4", "tlsv1.3", "a\\x0a\\x1b.test"]],
                 [string:lexemes(Line, " ") || Line <- string:lexemes(lists:flatten(ct:capture_get()), "\n")]).

%% Listing disturbs no listener that is opening, and no socket that is closing.
listing_beside_churn(Config) ->
    Lister = spawn_link(fun Again() -> _ = {ssl2:sockets(), ssl2_listener:all()}, Again() end),
    [[ok = ssl2:close(Socket) || Socket <- tuple_to_list(test_pair:connect(Config))] || _ <- lists:seq(1, 30)],
    test_wait:kill(Lister).

%% Each start has one stop, across a pause too.
handshake_events(Config) ->
    load_telemetry(),
    {Client, Server} = test_pair:connect(Config, #{host => "localhost"}),
    [begin
         {ok, Peer} = ssl2:peername(Socket),
         {#{system_time := _, monotonic_time := Start}, #{telemetry_span_context := Span, socket := Socket}} =
             event([handshake, start], Role),
         {#{duration := Duration, monotonic_time := Stop}, Metadata} = event([handshake, stop], Role),
         ?assertEqual(Stop - Start, Duration),
         ?assertMatch(#{telemetry_span_context := Span, result := ok, peer := Peer, protocol := 'tlsv1.3',
                        server_name := "localhost", session_resumption := false}, Metadata)
     end || {Role, Socket} <- [{client, Client}, {server, Server}]],
    {Listener, Port} = test_pair:listen(Config, #{server_options => [{handshake, hello}]}),
    Caller = test_wait:async(fun() -> test_pair:dial(Port, #{}) end),
    {ok, Paused} = ssl2:accept(Listener, test_wait:bound()),
    {paused, _} = ssl2:handshake(Paused, test_wait:bound()),
    ok = ssl2:handshake_cancel(Paused),
    {error, _} = test_wait:await(Caller),
    [begin
         {_, #{telemetry_span_context := Span}} = event([handshake, start], Role),
         ?assertMatch({_, #{telemetry_span_context := Span, result := error, error := {tls_alert, {user_canceled, _}}}},
                      event([handshake, stop], Role))
     end || Role <- [client, server]],
    ?assertEqual([], test_wait:messages()).

certificate_events(Config) ->
    load_telemetry(),
    Old = test_certs:leaf(?config(root, Config), #{}),
    New = test_certs:leaf(?config(root, Config), #{key => {same_as, Old}, names => ["new.test"], valid => {-95, 5}}),
    {ok, _} = ssl2:listen(0, test_certs:identity(Old)),
    ok = file:rename(map_get(certfile, New), map_get(certfile, Old)),
    File = iolist_to_binary(map_get(certfile, Old)),
    [receive
         {[ssl2, certificate, Event], #{seconds_left := Left}, Metadata} ->
             ?assertMatch({Expected, 5, #{names := [<<"new.test">>], file := File, validity := expiring}},
                          {Event, round(Left / 86400), Metadata})
     after test_wait:bound() -> error({no_event, Expected})
     end || Expected <- [renewed, expiring]].

engine_events(_) ->
    load_telemetry(),
    Next = fun() -> receive {[ssl2, engine, Event], _, #{engine := embedded} = Metadata} -> {Event, Metadata} end end,
    test_os:signal(test_engine:supervisor(embedded), "KILL"),
    ?assertMatch([{down, #{reason := _}}, {up, _}], [Next() || _ <- [1, 2]]),
    ok = application:stop(ssl2),
    ?assertMatch({down, #{reason := shutdown}}, Next()),
    ?assertEqual({[], ok}, {ssl2:sockets(), ssl2:i()}),
    ok = application:start(ssl2),
    ?assertMatch({up, _}, Next()).

%% It is on the code path, and nobody has asked for it.
telemetry_is_never_loaded(Config) ->
    Folder = test_os:temp_dir(),
    ok = file:write_file(filename:join(Folder, "telemetry.beam"), telemetry_beam()),
    true = code:add_patha(Folder),
    test_pair:connect(Config),
    ?assertEqual({false, {module, telemetry}}, {code:is_loaded(telemetry), code:ensure_loaded(telemetry)}),
    code:del_path(Folder).

load_telemetry() ->
    true = register(telemetry, self()),
    {module, _} = code:load_binary(telemetry, "telemetry", telemetry_beam()).

%% Stands in for the library, and sends each event to the process of its name.
telemetry_beam() ->
    Source = ["-module(telemetry).", "-export([execute/3]).",
              "execute(Event, Measurements, Metadata) -> catch telemetry ! {Event, Measurements, Metadata}, ok."],
    Forms = [element(2, erl_parse:parse_form(element(2, erl_scan:string(Form)))) || Form <- Source],
    {ok, telemetry, Beam} = compile:forms(Forms),
    Beam.

event(Name, Role) ->
    receive {[ssl2 | Name], Measurements, #{role := Role} = Metadata} -> {Measurements, Metadata}
    after test_wait:bound() -> error({no_event, Name, Role})
    end.
