%% @private
%% The command line.
-module(ssl2_bench_flags).

-export([parse/1, help/0]).
-export_type([t/0]).

-type t() :: #{atom() => term()}.

-define(DEFAULTS, #{runs => 3, scale => 1, mode => [passive], vms => 1, timeout => 600}).
-define(QUICK, #{workloads => ssl2_bench_workloads:named("all"), scale => 0.1}).

flags() ->
    [
        {workloads, "LIST", workloads, "names from below, or table, scale, all or cluster (default: reference)"},
        {peers, "LIST", peers, "any of ssl2, ssl, fast_tls, gen_tcp, cpp, haproxy (default: all that suit)"},
        {mode, "LIST", modes, "receive modes: passive (default), once, true, or N for {active, N}"},
        {connections, "N", count, "concurrent connections, in each VM"},
        {size, "BYTES", size, "of one message, such as 1400, 64KB, 100MB or 1MiB"},
        {count, "N", count, "messages per connection"},
        {seconds, "S", number, "send for this long, in place of a count"},
        {runs, "N", count, "interleaved runs of each measurement (default: 3)"},
        {scale, "F", number, "multiplies the workloads' counts and durations (default: 1)"},
        {quick, "", switch, "short for --workloads all --scale 0.1"},
        {vms, "N", count, "run the workload in N VMs at once, on one engine"},
        {workers, "N", count, "the engine's workers (default: its own choice)"},
        {engine, "PATH", text, "use the running engine at this socket"},
        {listen, "IP:PORT", endpoint, "be the servers only, on PORT and the ten ports after it"},
        {connect, "HOST:PORT", endpoint, "be the clients only, of an ssl2-bench that listens there"},
        {timeout, "S", count, "the longest that one step, or --listen, may take (default: 600)"},
        {json, "FILE", text, "write the results, with every sample"},
        {svg, "FILE", text, "write a chart"},
        {report, "FILE...", files, "measure nothing: print one Markdown table for these JSON results"},
        {page, "FILE", text, "with --report: put the table into this page, and the chart beside it"},
        {help, "", switch, "show this"}
    ].

-spec help() -> unicode:chardata().
help() ->
    [
        "Usage: ssl2-bench [FLAGS]\nRuns workloads over ssl2 and its peers, side by side.\n\n",
        [help_line(["--", atom_to_list(Name), " ", Value], Text) || {Name, Value, _, Text} <- flags()],
        "\nWorkloads:\n",
        [
            help_line(atom_to_list(Name), ssl2_bench_workloads:describe(Workload))
         || #{name := Name} = Workload <- lists:flatmap(fun ssl2_bench_workloads:named/1, ["all", "cluster"])
        ]
    ].

help_line(Term, Text) ->
    ["  ", string:pad(Term, 22), Text, "\n"].

%% Throws {usage, Text}.
-spec parse([string()]) -> t().
parse(Arguments) ->
    Given = parse(lists:flatmap(fun split_value/1, Arguments), #{}),
    [
        usage("--~s and --~s exclude each other", [A, B])
     || {A, B} <- [{count, seconds}, {listen, connect}, {listen, vms}, {engine, workers}],
        is_map_key(A, Given),
        is_map_key(B, Given)
    ],
    is_map_key(page, Given) andalso not is_map_key(report, Given) andalso usage("--page needs --report", []),
    maps:merge(maps:merge(?DEFAULTS, preset(Given)), Given#{arguments => Arguments}).

preset(#{quick := true}) -> ?QUICK;
preset(#{}) -> #{workloads => ssl2_bench_workloads:named("reference")}.

split_value("--" ++ _ = Flag) -> string:split(Flag, "=");
split_value(Value) -> [Value].

parse([], Given) ->
    Given;
parse([Flag | Rest], Given) ->
    case [{Name, Type} || {Name, _, Type, _} <- flags(), Flag =:= "--" ++ atom_to_list(Name)] of
        [{Name, Type}] ->
            {Value, Later} = take(Flag, Type, Rest),
            parse(Later, Given#{Name => Value});
        [] ->
            usage("unknown flag ~ts", [Flag])
    end.

take(_Flag, switch, Rest) ->
    {true, Rest};
take(Flag, _Type, []) ->
    usage("~ts needs a value", [Flag]);
take(_Flag, files, [First | Rest]) ->
    {More, Later} = lists:splitwith(fun(Argument) -> not lists:prefix("--", Argument) end, Rest),
    {[First | More], Later};
take(Flag, Type, [Text | Rest]) ->
    try
        {value(Type, Text), Rest}
    catch
        error:_ -> usage("bad value for ~ts: ~ts", [Flag, Text])
    end.

value(text, Text) ->
    Text;
value(count, Text) ->
    positive(list_to_integer(Text));
value(number, Text) ->
    case string:to_float(Text) of
        {Float, ""} -> positive(Float);
        _ -> value(count, Text)
    end;
value(size, Text) ->
    {Number, Unit} = string:to_integer(string:uppercase(Text)),
    positive(Number * unit(Unit));
value(endpoint, Text) ->
    [Host, Digits] = string:split(Text, ":", trailing),
    Port = list_to_integer(Digits),
    true = Host =/= "" andalso Port >= 0 andalso Port =< 65525,
    {string:trim(Host, both, "[]"), Port};
value(List, Text) ->
    lists:uniq(lists:append([[_ | _] = members(List, Name) || Name <- string:split(Text, ",", all)])).

members(workloads, Name) -> ssl2_bench_workloads:named(Name);
members(peers, Name) -> [Peer || Peer <- ssl2_bench_peers:all(), atom_to_list(Peer) =:= Name];
members(modes, Name) when Name =:= "passive"; Name =:= "once"; Name =:= "true" -> [list_to_atom(Name)];
members(modes, Digits) -> [N || N <- [value(count, Digits)], N =< 32767].

unit(Unit) when Unit =:= ""; Unit =:= "B" -> 1;
unit(Unit) when Unit =:= "K"; Unit =:= "KB" -> 1000;
unit(Unit) when Unit =:= "M"; Unit =:= "MB" -> 1000000;
unit("KIB") -> 1024;
unit("MIB") -> 1024 * 1024.

positive(Number) when Number > 0 -> Number.

-spec usage(io:format(), [term()]) -> no_return().
usage(Format, Arguments) ->
    throw({usage, io_lib:format(Format, Arguments)}).
