%% @private
%% The figures that can be drawn from one measurement.
-module(ssl2_bench_metrics).

-export([unit/1, better/1, value/2, summary/1]).

-spec unit(atom()) -> binary().
unit(throughput) -> <<"MB/s">>;
unit(messages) -> <<"thousand messages/s">>;
unit(echoes) -> <<"thousand echoes/s">>;
unit(calls) -> <<"thousand calls/s">>;
unit(requests) -> <<"thousand requests/s">>;
unit(handshakes) -> <<"handshakes/s">>;
unit(opened) -> <<"connections opened/s">>;
unit(median_latency) -> <<"median, microseconds">>;
unit(p99_latency) -> <<"p99, microseconds">>;
unit(vm_cpu) -> <<"VM CPU, s/GB">>;
unit(engine_cpu) -> <<"engine CPU, s/GB">>;
unit(reply_cpu) -> <<"CPU per reply, microseconds">>;
unit(idle_memory) -> <<"KiB/idle endpoint">>;
unit(later_memory) -> <<"KiB/idle endpoint afterwards">>.

-spec better(atom()) -> higher | lower.
better(Metric) ->
    case lists:member(Metric, [throughput, messages, echoes, calls, requests, handshakes, opened]) of
        true -> higher;
        false -> lower
    end.

-spec value(atom(), ssl2_bench_measure:sample()) -> float().
value(throughput, #{bytes := Bytes, seconds := Seconds}) -> Bytes / Seconds / 1.0e6;
value(handshakes, #{messages := Count, seconds := Seconds}) -> Count / Seconds;
value(Metric, #{messages := Count, seconds := Seconds}) when
    Metric =:= messages; Metric =:= echoes; Metric =:= calls; Metric =:= requests
->
    Count / Seconds / 1000;
value(opened, #{connections := Count, opening_seconds := Seconds}) -> Count / Seconds;
value(median_latency, #{latencies_ns := Latencies}) -> percentile(50, Latencies) / 1000;
value(p99_latency, #{latencies_ns := Latencies}) -> percentile(99, Latencies) / 1000;
value(vm_cpu, #{vm_cpu_seconds := Seconds, bytes := Bytes}) -> Seconds / Bytes * 1.0e9;
value(engine_cpu, #{engine_cpu_seconds := Seconds, bytes := Bytes}) -> Seconds / Bytes * 1.0e9;
value(reply_cpu, #{vm_cpu_seconds := Vm, engine_cpu_seconds := Engine, messages := Replies}) ->
    (Vm + Engine) / Replies * 1.0e6;
value(idle_memory, #{idle_kib := #{vm := Vm, engine := Engine}, endpoints := Ends}) -> (Vm + Engine) / Ends;
value(later_memory, #{later_kib := #{vm := Vm, engine := Engine}, endpoints := Ends}) -> (Vm + Engine) / Ends.

percentile(Percent, Values) ->
    lists:nth((length(Values) * Percent + 99) div 100, lists:sort(Values)).

-spec summary([float(), ...]) -> #{median := float(), min := float(), max := float()}.
summary(Values) ->
    Sorted = lists:sort(Values),
    Count = length(Sorted),
    Median = (lists:nth((Count + 1) div 2, Sorted) + lists:nth(Count div 2 + 1, Sorted)) / 2,
    #{median => Median, min => hd(Sorted), max => lists:last(Sorted)}.
