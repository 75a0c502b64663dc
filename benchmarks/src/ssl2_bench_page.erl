%% @private
%% Joins results into one Markdown table and one chart, for the manual.
-module(ssl2_bench_page).

-export([publish/2]).

-define(BEGIN, <<"<!-- results -->\n">>).
-define(END, <<"<!-- end of results -->">>).

-spec publish([ssl2_bench_results:t()], ssl2_bench_flags:t()) -> ok.
publish(AllResults, #{page := Page}) ->
    {Before, After} = surroundings(Page),
    Chart = filename:rootname(Page) ++ ".svg",
    write_chart(Chart, AllResults),
    Image = ["![ssl2 beside ssl, as times better or worse](", filename:basename(Chart), ")\n\n"],
    ssl2_bench_results:write_file(Page, [Before, ?BEGIN, Image, markdown(AllResults), ?END, After], []);
publish(AllResults, Flags) ->
    [write_chart(Chart, AllResults) || #{svg := Chart} <- [Flags]],
    io:put_chars(markdown(AllResults)).

surroundings(Page) ->
    Pattern = ["(?s)^(.*)", ?BEGIN, ".*", ?END, "(.*)\\z"],
    case re:run(ssl2_bench_results:read_file(Page), Pattern, [{capture, all_but_first, binary}]) of
        {match, [Before, After]} -> {Before, After};
        nomatch -> ssl2_bench_error:fail("~ts lacks the lines ~ts and ~ts", [Page, string:trim(?BEGIN), ?END])
    end.

write_chart(File, AllResults) ->
    Series = [{Build, ssl2, Rows} || {Build, Rows} <- builds(AllResults)],
    Chart = ssl2_bench_chart:draw("ssl2: times better than ssl in the same run", Series),
    ssl2_bench_results:write_file(File, Chart, []).

%% Results of the same build add up. Where two have the same row, the later one's counts.
builds(AllResults) ->
    [
        {Build, latest([Row || #{rows := Rows} = Results <- AllResults, build(Results) =:= Build, Row <- Rows])}
     || Build <- lists:uniq(lists:map(fun build/1, AllResults))
    ].

latest(Rows) ->
    Latest = maps:from_list([{label(Row), Row} || Row <- Rows]),
    [maps:get(Label, Latest) || Label <- lists:uniq(lists:map(fun label/1, Rows))].

build(#{environment := #{otp := Otp, engine := Engine, vms := Vms}}) ->
    Library =
        case re:run(Engine, "BoringSSL \\(API (\\d+)", [{capture, all_but_first, binary}]) of
            {match, [Api]} -> ["BoringSSL API ", Api];
            nomatch -> Engine
        end,
    unicode:characters_to_binary(["OTP ", Otp, ", ", Library, [io_lib:format(", ~b VMs", [Vms]) || Vms > 1]]).

markdown(AllResults) ->
    Builds = builds(AllResults),
    Entries = [{Build, Row} || {Build, Rows} <- Builds, Row <- Rows],
    Peers = ssl2_bench_results:peers([Row || {_, Row} <- Entries]),
    Labels = lists:uniq([label(Row) || {_, Row} <- Entries]),
    [
        line(["Workload" | [["`", atom_to_list(Peer), "`"] || Peer <- Peers]] ++ ["Floor", "`ssl2` / `ssl`"]),
        line(["---", "--:", "--:" | ["--:" || _ <- Peers]]),
        [
            line([[Label, [[" (", Build, ")"] || length(Builds) > 1]] | figures(Peers, Row)])
         || Label <- Labels, {Build, Row} <- Entries, label(Row) =:= Label
        ],
        "\n",
        [["- ", Fact, "\n"] || Fact <- lists:uniq(lists:flatmap(fun facts/1, AllResults))]
    ].

label(#{title := Title, unit := Unit}) -> <<Title/binary, ": ", Unit/binary>>.

figures(Peers, Row) -> ssl2_bench_table:cells(Peers, Row) ++ [ssl2_bench_table:ratio(Row)].

line(Cells) -> ["| ", lists:join(" | ", Cells), " |\n"].

facts(#{environment := #{command := Command, runs := Runs} = Environment} = Results) ->
    [
        ["Hardware: ", ssl2_bench_table:machine(Environment)],
        ["Software: ", build(Results)],
        ["TLS: ", ssl2_bench_table:parameters(Environment)],
        ["Command: `", Command, "` (runs: ", integer_to_list(Runs), ")"]
        | [[build(Results), ": ", Note] || Note <- ssl2_bench_table:notes(Results)]
    ].
