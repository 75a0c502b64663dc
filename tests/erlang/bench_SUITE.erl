%% ssl2-bench as a user runs it, at tiny sizes. It checks counts and the shape of results, never a speed.
-module(bench_SUITE).
-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

all() ->
    [
        counts_every_byte,
        receives_in_every_mode,
        runs_every_kind,
        leaves_out_peers_that_cannot_resume_or_verify,
        pings_beside_handshakes,
        weighs_memory,
        warms_up_outside_the_count,
        runs_two_nodes,
        loads_cowboy,
        serves_alone_under_wrk,
        gives_the_floor_of_bulk_figures,
        drives_one_engine_from_several_vms,
        runs_one_end_only,
        reports_absent_peers_when_moved,
        reports_a_peer_that_cannot_load,
        reports_a_failed_measurement,
        leaves_out_what_memory_cannot_hold,
        joins_results_into_a_page,
        refuses_bad_flags,
        documents_every_flag_and_workload,
        draws_figures_from_samples,
        reads_the_json_that_it_writes
    ].

%% Each peer moves exactly connections x count x size bytes in each run, and the peers take turns.
counts_every_byte(_) ->
    Svg = filename:join(test_os:temp_dir(), "chart.svg"),
    {Output, #{rows := [Row | _] = Rows}} = measure("--connections 2 --count 3 --size 300KB --runs 2 --svg " ++ Svg),
    ?assertEqual([<<"throughput">>, <<"vm_cpu">>, <<"engine_cpu">>], [Metric || #{metric := Metric} <- Rows]),
    ?assertEqual(for_each(peers(), [1800000, 1800000]), samples(bytes, Row)),
    {match, Turns} = re:run(Output, "reference, (\\w+):", [global, {capture, all_but_first, list}]),
    ?assertEqual(peers() ++ tl(peers()) ++ [hd(peers())], [list_to_atom(Peer) || [Peer] <- Turns]),
    ?assertMatch({match, _}, re:run(Output, "TLSv1.3, TLS_\\w+, X25519, ECDSA P-256")),
    ?assertMatch({_, ""}, xmerl_scan:file(Svg)).

%% Streams and echoes are complete with once, N and true.
receives_in_every_mode(_) ->
    {_, #{rows := Rows}} = measure("--workloads stream_1400,echo --mode once,2,true --connections 2 --count 50"),
    ?assertEqual([<<"once">>, <<"2">>, <<"true">>], lists:uniq([Mode || #{mode := Mode} <- Rows])),
    ?assertEqual(lists:duplicate(6, for_each(peers() -- [cpp], [100])), [samples(messages, Row) || Row <- Rows]).

%% The workloads that run for a time stop by themselves, with a figure for each peer.
runs_every_kind(_) ->
    {_, #{rows := Rows}} = measure("--workloads stream_100,round_trip,ping,handshakes --connections 1 --scale 0.002"),
    ?assertEqual(4, length(Rows)),
    [?assertMatch(#{Peer := #{median := Median}} when Median > 0, Cells) || #{peers := Cells} <- Rows, Peer <- peers()].

leaves_out_peers_that_cannot_resume_or_verify(_) ->
    {_, #{rows := Rows}} = measure("--workloads resumed,verified --peers ssl2,fast_tls,gen_tcp --count 2"),
    ?assertEqual([[ssl2], [ssl2]], [maps:keys(Cells) || #{peers := Cells} <- Rows]).

%% One ping and two handshakes, three times each.
pings_beside_handshakes(_) ->
    {_, #{rows := [Row]}} = measure("--workloads storm --connections 2 --count 3"),
    ?assertEqual(for_each(peers() -- [cpp], [9]), samples(messages, Row)).

%% The echoes that a scale workload makes before its clock starts are not in its figure.
warms_up_outside_the_count(_) ->
    {_, #{rows := [Row | _]}} = measure("--workloads scale_100 --connections 5 --count 3 --peers ssl2"),
    ?assertEqual(#{ssl2 => [15]}, samples(messages, Row)).

%% Memory is weighed over both ends of each connection, before and after a burst.
weighs_memory(_) ->
    {_, #{rows := [Idle, Later]}} = measure("--workloads idle --connections 20 --peers ssl2"),
    ?assertEqual(#{ssl2 => [40]}, samples(endpoints, Idle)),
    ?assertEqual(#{ssl2 => [40 * 256 * 1024]}, samples(bytes, Later)).

%% Every message and call arrives, over each kind of distribution.
runs_two_nodes(_) ->
    {_, #{rows := Rows}} = measure("--workloads cluster_1mb,cluster_round_trip --connections 2 --count 3"),
    ?assertEqual([for_each([ssl2, ssl, gen_tcp], [Bytes]) || Bytes <- [6000000, 1200]],
                 [samples(bytes, Row) || Row <- Rows]).

%% h2load gets every reply from Cowboy, over each transport.
loads_cowboy(_) ->
    test_libraries:with([cowboy], fun() ->
        {_, #{rows := [Row]}} = measure("--workloads http_1mb --connections 2 --count 3"),
        ?assertEqual(for_each([ssl2, ssl, gen_tcp], [6000000]), samples(bytes, Row))
    end).

%% wrk is answered through each peer, and the time of the engine or the proxy counts as the server's.
serves_alone_under_wrk(_) ->
    {_, #{rows := [Row]}} = measure("--workloads alone_100 --peers ssl2,haproxy --connections 4 --seconds 1"),
    ?assertMatch(#{ssl2 := [A], haproxy := [B]} when A > 0 andalso B > 0, samples(messages, Row)),
    ?assertMatch(#{ssl2 := [A], haproxy := [B]} when A > 0 andalso B > 0, samples(engine_cpu_seconds, Row)).

%% The floor is gen_tcp's figure with the cipher's time added, and small messages have none.
gives_the_floor_of_bulk_figures(_) ->
    {_, #{rows := [Bulk, Small]}} = measure("--workloads single,stream_1400 --peers gen_tcp --count 2"),
    ?assertMatch(#{floor := [Floor], peers := #{gen_tcp := #{median := Plain}}} when Floor < Plain, Bulk),
    ?assertMatch(#{floor := []}, Small),
    Machine = #{cipher_cost => #{seal => 0.25, open => 0.75}, cores => 2, vms => 1},
    Of = fun(Metric, Median) ->
        Workload = #{size => 1000000, connections => 4},
        [round(Value) || Value <- ssl2_bench_floor:of_row(Workload, Metric, #{gen_tcp => #{median => Median}}, Machine)]
    end,
    ?assertEqual({[1000], [550]}, {Of(throughput, 2000.0), Of(reply_cpu, 300.0)}).

%% The bytes of all the VMs add up.
drives_one_engine_from_several_vms(_) ->
    {_, #{rows := [Row | _]}} = measure("--vms 2 --workers 1 --peers ssl2,cpp --connections 2 --count 3 --size 1000"),
    ?assertEqual(for_each([ssl2, cpp], [12000]), samples(bytes, Row)).

%% One invocation is the servers and another the clients; a peer that is not served is absent.
runs_one_end_only(_) ->
    Server = test_os:start(program(), words("--listen 127.0.0.1:0 --peers ssl2,cpp")),
    [Port] = test_os:expect(Server, "Listening on 127.0.0.1:(\\d+) "),
    {_, #{rows := [Row | _], absent := Absent}} =
        measure(["--connect 127.0.0.1:", Port, " --peers ssl2,ssl,cpp --connections 2 --count 3 --size 1000"]),
    test_os:stop(Server),
    ?assertEqual(for_each([ssl2, cpp], [6000]), samples(bytes, Row)),
    ?assertMatch([#{peer := <<"ssl">>}], Absent).

%% A copy in another folder runs from there, and says which peers it lacks.
reports_absent_peers_when_moved(_) ->
    Root = test_os:temp_dir(),
    Script = "cp -rL --parents bin/ssl2-bench lib/ssl2_bench/ebin \"$0\"",
    {0, _} = test_os:run("sh", ["-c", Script, Root], #{cd => test_os:build(".")}),
    Flags = words("--peers ssl2,gen_tcp,cpp --count 1 --size 10 --runs 1"),
    {0, Output} = test_os:run(filename:join(Root, "bin/ssl2-bench"), Flags, #{env => [{"ERL_LIBS", false}]}),
    ?assertMatch({match, _}, re:run(Output, "(?s)reference, gen_tcp: \\d.*Absent: cpp .*Absent: ssl2 ")).

%% A library with a module that this OTP refuses is absent, and the others are measured.
reports_a_peer_that_cannot_load(_) ->
    Libraries = test_os:temp_dir(),
    Beam = filename:join(Libraries, "p1_tls/ebin/fast_tls.beam"),
    ok = filelib:ensure_dir(Beam),
    ok = file:write_file(Beam, "FOR1"),
    Flags = words("--peers fast_tls,gen_tcp --count 1 --size 10 --runs 1"),
    {0, Output} = test_os:run(program(), Flags, #{env => [{"ERL_LIBS", Libraries}]}),
    Expected = "(?s)^\\[1/1] reference, gen_tcp: \\d.*Absent: fast_tls \\(fast_tls was compiled for another OTP",
    ?assertMatch({match, _}, re:run(Output, Expected), Output).

%% A peer that cannot be measured is named, the others go on, and the status says so.
reports_a_failed_measurement(_) ->
    Socket = filename:join(test_os:temp_dir(), "none.sock"),
    {1, Output} = run("--peers ssl2,gen_tcp --count 1 --size 10 --runs 1 --engine " ++ Socket),
    ?assertMatch({match, _}, re:run(Output, "(?s)reference, gen_tcp: \\d.*Failed: ssl2 on reference: no engine at")).

%% A workload that would exhaust the machine is not started.
leaves_out_what_memory_cannot_hold(_) ->
    {1, Output} = run("--peers ssl --size 100000000MB"),
    ?assertMatch({match, _}, re:run(Output, "reference would take about [0-9.]+ GB of memory"), Output).

%% --report replaces only what lies between the page's marks, with a line for each build, and marks a loss.
joins_results_into_a_page(_) ->
    Folder = test_os:temp_dir(),
    {_, #{environment := Environment, rows := [Row | _]} = Results} = measure("--peers gen_tcp --count 1 --size 10"),
    Write = fun(Otp, Median) ->
        Cells = #{ssl2 => #{median => Median}, ssl => #{median => 1000.0}},
        Built = Environment#{otp := Otp, engine := <<"ssl2d; BoringSSL (API 43)">>},
        test_certs:write(Folder, ssl2_bench_json:encode(Results#{environment := Built, rows := [Row#{peers := Cells}]}))
    end,
    Page = test_certs:write(Folder, "Before\n<!-- results -->\nstale\n<!-- end of results -->\nAfter\n"),
    Files = [Write(<<"25">>, 1.0), Write(<<"29">>, 500.0), Write(<<"25">>, 2500.0)],
    ?assertEqual({0, <<>>}, test_os:run(program(), ["--report" | Files] ++ ["--page", Page])),
    {ok, Text} = file:read_file(Page),
    ?assertMatch({match, _}, re:run(Text, "(?s)^Before\n(?!.*stale).*-->\nAfter\n$")),
    ?assertNotEqual(nomatch, string:find(Text, "(OTP 25, BoringSSL API 43) | 2,500 | 1,000 | - | 2.50x |\n")),
    ?assertNotEqual(nomatch, string:find(Text, "(OTP 29, BoringSSL API 43) | 500 | 1,000 | - | 0.50x (worse) |\n")),
    ?assertMatch({_, ""}, xmerl_scan:file(filename:rootname(Page) ++ ".svg")).

%% A bad command line measures nothing, and names what is wrong.
refuses_bad_flags(_) ->
    [
        begin
            {Status, Output} = run(Flags),
            ?assertMatch({Expected, {match, _}}, {Status, re:run(Output, ["^ssl2-bench: .*", Text])}, Output)
        end
     || {Flags, Expected, Text} <- [
            {"--speed", 2, "unknown flag --speed"},
            {"--size 0", 2, "bad value for --size"},
            {"--peers ssl,tls", 2, "bad value for --peers"},
            {"--runs", 2, "--runs needs a value"},
            {"--count 1 --seconds 1", 2, "exclude each other"},
            {"--json /dev/null/results.json", 1, "cannot write"},
            {"--report /dev/null", 1, "does not hold results"}
        ]
    ].

%% All that --help lists is in the manual page.
documents_every_flag_and_workload(_) ->
    {0, Help} = run("--help"),
    {match, Terms} = re:run(Help, "^  (\\S+)", [global, multiline, {capture, all_but_first, binary}]),
    {ok, Page} = file:read_file(filename:join(os:getenv("SSL2_TEST_ROOT"), "docs/man/ssl2-bench.1")),
    ?assertEqual([], [Term || [Term] <- Terms, string:find(Page, string:replace(Term, "-", "\\-", all)) =:= nomatch]).

%% Rates, percentiles and medians are what arithmetic says.
draws_figures_from_samples(_) ->
    Latencies = lists:seq(200000, 1000, -1000),
    Sample = #{bytes => 4000000000, seconds => 2.0, vm_cpu_seconds => 3.0, latencies_ns => Latencies},
    Values = [ssl2_bench_metrics:value(Metric, Sample) || Metric <- [throughput, vm_cpu, median_latency, p99_latency]],
    ?assertEqual([2000.0, 0.75, 100.0, 198.0], Values),
    ?assertEqual(#{median => 2.0, min => 1.0, max => 9.0}, ssl2_bench_metrics:summary([9.0, 1.0, 2.0])),
    ?assertMatch(#{median := 3.0}, ssl2_bench_metrics:summary([9.0, 1.0, 2.0, 4.0])).

%% Awkward text and numbers come back as they were, and broken JSON is refused.
reads_the_json_that_it_writes(_) ->
    Term = #{text => <<"\"a\\\n\t±"/utf8>>, numbers => [-1, 1.0e-7, 2.5e20], empty => [#{}, []], flag => true},
    ?assertEqual({ok, Term}, ssl2_bench_json:decode(ssl2_bench_json:encode(Term))),
    [?assertEqual(error, ssl2_bench_json:decode(Text)) || Text <- [<<>>, <<"[1,">>, <<"{\"a\" 1}">>, <<"1 2">>]].

peers() -> [ssl2, ssl] ++ [fast_tls || expects_fast_tls()] ++ [gen_tcp, cpp].

%% Debian's fast_tls is part of Debian's OTP alone.
expects_fast_tls() -> erlang:system_info(otp_release) =:= "25" orelse code:which(fast_tls) =/= non_existing.

program() -> test_os:build("bin/ssl2-bench").

words(Text) -> string:lexemes(unicode:characters_to_list(Text), " ").

run(Flags) -> test_os:run(program(), words(Flags), #{timeout => 5 * test_wait:bound()}).

measure(Flags) ->
    Json = filename:join(test_os:temp_dir(), "results.json"),
    {Status, Output} = run(["--runs 1 --json ", Json, " ", Flags]),
    ?assertEqual(0, Status, Output),
    {Output, ssl2_bench_results:read(Json)}.

samples(Key, #{peers := Cells}) ->
    maps:map(fun(_, #{samples := Samples}) -> [maps:get(Key, Sample) || Sample <- Samples] end, Cells).

for_each(Peers, Value) -> maps:from_keys(Peers, Value).
