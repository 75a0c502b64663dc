%% @private
%% The outside client of a server that is alone on its core: wrk, on another.
-module(ssl2_bench_wrk).

-export([load/5]).

%% wrk rounds what it prints by itself.
-define(REPORT,
    "function done(all, latency)\n"
    "  local e = all.errors\n"
    "  io.write(string.format('result %d %d %d %d %d\\n', all.requests, all.bytes, all.duration,\n"
    "    latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout))\n"
    "end\n"
).

%% OpenSSL's configuration lets wrk offer nothing but the pinned parameters. The one latency is the median.
-spec load(ssl2_bench_peers:t(), ssl2_bench_workloads:t(), inet:ip_address(), inet:port_number(), file:filename()) ->
    map().
load(Peer, #{connections := Connections, size := Size} = Workload, Ip, Port, Scratch) ->
    #{limit := {seconds, Seconds}} = Workload,
    Script = filename:join(Scratch, "report.lua"),
    ok = file:write_file(Script, ?REPORT),
    Url = uri_string:recompose(#{scheme => scheme(Peer), host => inet:ntoa(Ip), port => Port, path => "/"}),
    Flags = io_lib:format("--threads 1 --timeout 60 --connections ~b --duration ~b", [Connections, ceil(Seconds)]),
    Close = [Word || #{variant := new_connections} <- [Workload], Word <- ["--header", "Connection: close"]],
    Wrk = ["wrk", "--script", Script, Url | Close ++ string:lexemes(lists:flatten(Flags), " ")],
    Core = integer_to_list(lists:last(ssl2_bench_proc:outer_cores())),
    Output = ssl2_bench_program:run("env", [ssl2_bench_tls:openssl_variable(Scratch), "taskset", "-c", Core | Wrk]),
    case re:run(Output, "result (\\d+) (\\d+) (\\d+) (\\d+) 0\n", [{capture, all_but_first, binary}]) of
        {match, Figures} ->
            [Replies, Bytes, Microseconds, Median] = lists:map(fun binary_to_integer/1, Figures),
            Replies > 0 andalso Bytes >= Replies * Size orelse ssl2_bench_error:fail("wrk lacks bytes: ~ts", [Output]),
            #{messages => Replies, bytes => Replies * Size, latencies_ns => [Median * 1000],
              seconds => Microseconds / 1.0e6};
        nomatch ->
            ssl2_bench_error:fail("wrk met errors: ~ts", [Output])
    end.

scheme(gen_tcp) -> "http";
scheme(_) -> "https".
