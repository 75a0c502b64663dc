%% What is said about a certificate that is loaded, is renewed or nears its end, and which renewals are refused.
-module(expiry_SUITE).

-include("test.hrl").
-import(test_certs, [identity/1]).

-define(GAUGE, "ssl2_certificate_expiry_timestamp_seconds").
-define(EXPIRED, {-9, -1}).
-define(EXPIRING, {-95, 5}).
-define(SECOND, (1 / 86400)).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [listener_is_logged, listener_in_the_vm, last_tenth_begins, daily_warnings, client_is_logged_once, many_hosts,
     expired_files_are_refused, one_host_is_refused, early_files_wait, identities, listing].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    ok = logger:set_module_level(ssl2_certificate_log, info),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

init_per_testcase(_, Config) ->
    ok = application:start(ssl2),
    [{log, test_log:capture()} | Config].
end_per_testcase(_, Config) ->
    test_log:stop(?config(log, Config)),
    test_host:detach().

%% Loading and renewing name the certificate and its end, and the gauge follows.
listener_is_logged(Config) ->
    Old = leaf(Config, #{names => ["old.test", {10, 0, 0, 1}]}),
    New = leaf(Config, #{names => [], cn => "New\nforged", valid => ?EXPIRING}),
    test_service:start(here, 0, identity(Old)),
    await_log(Config, ["info: ssl2 has loaded the certificate for old.test, 10.0.0.1 in ", map_get(certfile, Old),
                       ", which is valid until ", ends(Old)]),
    ?assertEqual([not_after(Old)], gauge()),
    overwrite(Old, New),
    Which = ["the certificate for CN=New\\0Aforged in ", map_get(certfile, Old),
             ", which expires soon, at ", ends(New)],
    [await_log(Config, [Start, Which]) || Start <- ["notice: ssl2 has renewed ", "warning: ssl2 is using "]],
    test_wait:equal([not_after(New)], fun gauge/0).

%% A listener that accepts in the VM has its current certificate in the gauge, even while no handshake uses it.
listener_in_the_vm(Config) ->
    [Old, New] = [leaf(Config, #{valid => {-1, Days}}) || Days <- [30, 60]],
    {ok, Listener} = ssl2_compat:listen(0, [test_transport:cb_info(), {wrapped, true} | identity(Old)]),
    ?assertEqual([not_after(Old)], gauge()),
    overwrite(Old, New),
    test_wait:equal([not_after(New)], fun gauge/0),
    ok = ssl2_compat:close(Listener),
    test_wait:equal([], fun gauge/0).

%% A certificate that was fine when it was loaded is warned of when its last tenth begins, and when it ends.
last_tenth_begins(Config) ->
    Cert = leaf(Config, #{valid => {-7 * ?SECOND, 3 * ?SECOND}}),
    test_service:start(here, 0, identity(Cert)),
    await_log(Config, ["which expired at ", ends(Cert)]),
    ?assertEqual(1, count(Config, "which expires soon")).

%% Reviewed whenever the roll asks for it, a warning comes daily, until the certificate is no longer in use.
daily_warnings(_) ->
    Hour = 3600,
    Certificate = #{fingerprint => <<"f">>, names => [], more_names => 0, file => <<>>, not_before => 0,
                    not_after => 600 * Hour},
    {[{loaded, _}], Tracker} =
        ssl2_certificate_tracker:hold({self(), id}, [Certificate], 0, ssl2_certificate_tracker:new()),
    Run = fun Run(Before, Until, Times) ->
        case ssl2_certificate_tracker:next_review(Before) of
            Now when Now < Until ->
                {Events, After} = ssl2_certificate_tracker:review(Now, Before),
                Run(After, Until, Times ++ [Now div Hour || {expiring, _} <- Events]);
            _ ->
                {Times, Before}
        end
    end,
    {Times, Later} = Run(Tracker, 650 * Hour, []),
    ?assertEqual([540, 564, 588, 600, 624, 648], Times),
    {[], Empty} = Run(ssl2_certificate_tracker:release(self(), 650 * Hour, Later), 900 * Hour, []),
    ?assertEqual(never, ssl2_certificate_tracker:next_review(Empty)).

%% However often a client connects, on however many workers and with whatever other options.
client_is_logged_once(Config) ->
    Cert = leaf(Config, #{names => ["client.test"], valid => ?EXPIRED}),
    {_, Port} = test_service:start(here, 0, identity(?config(server, Config))),
    [{ok, _} = ssl2:connect("localhost", Port, [{depth, N div 4 + 1} | identity(Cert) ++ test_certs:trust(Cert)])
     || N <- lists:seq(1, 20)],
    ?assertEqual(lists:sort([not_after(Cert), not_after(?config(server, Config))]), gauge()),
    ?assertEqual([1, 1], [count(Config, [Verb, " the certificate for client.test"]) || Verb <- ["loaded", "using"]]).

%% Thousands of hosts make a few lines, with the first to expire among them. All are in the metrics, whose text is then
%% longer than one event.
many_hosts(Config) ->
    Root = test_certs:root(none, #{}),
    Name = fun(N) -> lists:duplicate(200, $a) ++ integer_to_list(N) end,
    Host = fun(N) ->
        #{der := Der, key := Key} = test_certs:leaf(Root, #{names => [Name(N)], key => {same_as, Root},
                                                            valid => {-1, N + 1}}),
        {Name(N), [{cert, Der}, {key, Key}]}
    end,
    {ok, Listener} = ssl2:listen(0, [{sni_hosts, lists:map(Host, lists:seq(1, 6500))}]),
    await_log(Config, "left out 6490 more report(s) of certificate_loaded"),
    ?assertEqual([10, 1], [count(Config, Text) || Text <- ["has loaded", [Name(1), ","]]]),
    ?assert(iolist_size(ssl2:metrics()) > 2 bsl 20),
    ?assertEqual(6500, length(gauge())),
    ok = ssl2:close(Listener),
    test_wait:equal([], fun gauge/0).

%% The old certificate stays and the log says why. The roots are still renewed, and so is the next good certificate.
expired_files_are_refused(Config) ->
    [Old, Expired, Next] = [leaf(Config, Options) || Options <- [#{}, #{valid => ?EXPIRED}, #{}]],
    #{rootfile := Roots} = test_certs:root(?config(priv_dir, Config), #{}),
    {_, Port} = test_service:start(here, 0, [{verify, verify_peer}, {cacertfile, Roots} | identity(Old)]),
    overwrite(Old, Expired),
    await_log(Config, ["which expired at ", ends(Expired)]),
    ?assertEqual(1, count(Config, "old certificates: [^\n]*which expired")),
    {ok, _} = file:copy(map_get(rootfile, Old), Roots),
    Client = [{versions, ['tlsv1.2']}, {reuse_sessions, false} | identity(?config(client, Config))],
    test_wait:equal(map_get(der, Old), fun() -> presented(Port, Client) end),
    ?assertEqual([0, 0], [count(Config, Verb) || Verb <- ["has renewed", "is using"]]),
    test_wait:equal([not_after(Old)], fun gauge/0),
    overwrite(Old, Next),
    test_wait:equal(map_get(der, Next), fun() -> presented(Port, Client) end).

%% One host's expired files hold no other host back. One that had expired already takes whatever comes.
one_host_is_refused(Config) ->
    Validities = [{"a", {-1, 30}, ?EXPIRED}, {"b", {-1, 30}, {-1, 30}}, {"c", ?EXPIRED, ?EXPIRED}],
    Hosts = [{Name, leaf(Config, #{valid => Old}), leaf(Config, #{valid => New})} || {Name, Old, New} <- Validities],
    {_, Port} = test_service:start(here, 0, [{sni_hosts, [{Name, identity(Old)} || {Name, Old, _} <- Hosts]}]),
    [overwrite(Old, New) || {_, Old, New} <- Hosts],
    [{_, #{der := A}, _}, {_, _, #{der := B}}, {_, _, #{der := C}}] = Hosts,
    test_wait:equal([C, B, A], fun() -> [presented(Port, [{server_name_indication, [Name]}]) || Name <- "cba"] end).

%% A certificate that is not valid yet takes over once it is, from files and as an identity.
early_files_wait(Config) ->
    Old = leaf(Config, #{}),
    Engine = test_host:start(test_host:identity("web", Old, "")),
    test_host:attach(Engine),
    Ports = [element(2, test_service:start(here, 0, Options)) || Options <- [identity(Old), [{identity, "web"}]]],
    #{der := Der} = Early = leaf(Config, #{valid => {5 * ?SECOND, 30}}),
    overwrite(Old, Early),
    Start = not_after(Early) - 30 * 86400 + 4,
    test_wait:until(fun() ->
        Presented = [presented(Port, []) || Port <- Ports],
        lists:member(Der, Presented) andalso os:system_time(second) < Start andalso exit(presented_too_early),
        Presented == [Der, Der]
    end).

%% The engine logs its identities, `--check' and a reload warn, and neither a renewal nor a reload steps back.
identities(Config) ->
    [#{der := Der} = Web, Expired, Expiring] =
        [leaf(Config, #{valid => Days}) || Days <- [{-1, 30}, ?EXPIRED, ?EXPIRING]],
    Toml = test_host:identity("web", Web, ""),
    #{config := File} = Engine = test_host:start(Toml),
    Check = fun() -> test_os:run(test_os:build("bin/ssl2d"), ["--config", File, "--check"]) end,
    Says = fun({0, Text}, Pattern) -> ?assertMatch({{match, _}, _}, {re:run(Text, Pattern, [multiline]), Text}) end,
    test_host:expect(Engine, ["info: identity 'web' has the certificate for localhost, .* valid until ", ends(Web)]),
    Says(Check(), "^the configuration is valid"),
    test_host:attach(Engine),
    {_, Port} = test_service:start(here, 0, [{identity, "web"}]),
    overwrite(Web, Expired),
    Stays = ["warning: the old certificate stays for identity 'web': .* expired at ", ends(Expired)],
    test_host:expect(Engine, Stays),
    Says(Check(), ["^warning: identity 'web' has .* expired at ", ends(Expired), "\nthe engine would start"]),
    Says(test_host:reload(Engine, Toml), Stays),
    {0, _} = test_engine:ctl(Engine, ["upgrade"]),
    ?assertEqual({Der, [not_after(Web)]}, {presented(Port, []), gauge()}),
    overwrite(Web, Expiring),
    Soon = ["warning: identity 'web' has .* expires soon, at ", ends(Expiring)],
    test_host:expect(Engine, Soon),
    Says(test_host:reload(Engine, Toml), Soon),
    ?assertEqual(map_get(der, Expiring), presented(Port, [])).

%% Each certificate once, with who has it, the first to expire first. Those of a VM go with it.
listing(Config) ->
    [Shared, Identity] = [leaf(Config, #{names => [Name], valid => Days})
                          || {Name, Days} <- [{"shared.test", ?EXPIRED}, {"identity.test", {-1, 30}}]],
    Engine = test_host:start(test_host:identity("web", Identity, "users = [54321]")),
    Vms = [test_host:vm(Engine) || _ <- [1, 2]],
    [test_service:start(Vm, 0, identity(Shared)) || Vm <- Vms ++ Vms],
    Filter = ".[] | [.names[0], .state, .identity, (.vms | length)]",
    Rows = fun() -> test_host:query(Engine, "certificates", Filter) end,
    Listed = <<"[\"identity.test\",\"valid\",\"web\",0]">>,
    ?assertEqual([<<"[\"shared.test\",\"expired\",null,2]">>, Listed], Rows()),
    ?assertEqual([string:lowercase(binary:encode_hex(crypto:hash(sha256, map_get(der, Shared))))],
                 test_host:query(Engine, "certificates", ".[0].fingerprint")),
    {0, Table} = test_engine:ctl(Engine, ["certificates"]),
    ?assertMatch({match, _}, re:run(Table, [ends(Identity), " +valid +web +54321 +- +\\S+ +identity.test\n"])),
    ?assertEqual([not_after(Shared), not_after(Identity)],
                 test_metrics:values(test_metrics:of_engine(Engine), ?GAUGE, #{})),
    lists:foreach(fun test_vm:stop/1, Vms),
    test_wait:equal([Listed], Rows).

leaf(Config, Options) -> test_certs:leaf(?config(root, Config), Options).

overwrite(Old, New) ->
    [{ok, _} = file:copy(map_get(File, New), map_get(File, Old)) || File <- [certfile, keyfile]].

presented(Port, Options) ->
    case ssl:connect(?LOOPBACK, Port, [{verify, verify_none}, {log_level, none} | Options], test_wait:bound()) of
        {ok, Socket} -> {ok, Der} = ssl:peercert(Socket), ssl:close(Socket), Der;
        Error -> Error
    end.

gauge() -> test_metrics:values(test_metrics:parse(ssl2:metrics()), ?GAUGE, #{}).

await_log(Config, Text) -> test_wait:until(fun() -> count(Config, ["\\Q", Text, "\\E"]) > 0 end).

count(Config, Pattern) ->
    sys:get_status(ssl2_certificate_log),
    ssl2_reporter:flush(),
    length(re:split(test_log:text(?config(log, Config)), Pattern)) - 1.

not_after(Cert) -> calendar:rfc3339_to_system_time(ends(Cert)).

ends(#{file := File}) ->
    {0, <<"notAfter=", Day:10/binary, " ", Time:9/binary, "\n">>} =
        test_os:run("openssl", ["x509", "-in", File, "-noout", "-enddate", "-dateopt", "iso_8601"]),
    binary_to_list(<<Day/binary, "T", Time/binary>>).
