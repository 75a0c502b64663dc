%% @private
%% What a bulk figure would be if TLS cost nothing but its cipher: gen_tcp's figure, plus the cipher's time.
-module(ssl2_bench_floor).

-export([cipher_cost/0, of_row/4]).
-export_type([cost/0]).

%% CPU seconds per GB. It is empty if the program that measures it is not built.
-type cost() :: #{seal => float(), open => float()}.

-define(BULK_BYTES, 1000000).

-spec cipher_cost() -> cost().
cipher_cost() ->
    Program = ssl2_bench_program:beside("lib/ssl2_bench/priv/ssl2-bench-cipher"),
    case filelib:is_regular(Program) of
        true ->
            #{cipher := Cipher} = ssl2_bench_tls:pinned(),
            Output = ssl2_bench_program:run(Program, [binary_to_list(Cipher)]),
            {ok, Tokens, _} = erl_scan:string(binary_to_list(Output)),
            {ok, Cost} = erl_parse:parse_term(Tokens),
            Cost;
        false ->
            #{}
    end.

%% One figure, or none if the row is not about bulk.
-spec of_row(ssl2_bench_workloads:t(), atom(), #{atom() => map()}, map()) -> [float()].
of_row(#{size := Size} = Workload, Metric, #{gen_tcp := #{median := Plain}}, #{cipher_cost := #{seal := _}} = Machine)
        when Size >= ?BULK_BYTES ->
    with_cipher(Metric, Plain, Workload, Machine);
of_row(_, _, _, _) ->
    [].

%% The cipher's work is taken to spread over every core that an end of a connection could use.
with_cipher(throughput, MBps, #{connections := Connections}, #{cipher_cost := Cost, cores := Cores, vms := Vms}) ->
    #{seal := Seal, open := Open} = Cost,
    [1 / (1 / MBps + (Seal + Open) / 1000 / min(Cores, 2 * Connections * Vms))];
with_cipher(reply_cpu, Microseconds, #{size := Size}, #{cipher_cost := #{seal := Seal}}) ->
    [Microseconds + Seal * Size / 1000];
with_cipher(_, _, _, _) ->
    [].
