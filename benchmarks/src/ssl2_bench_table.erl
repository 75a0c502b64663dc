%% @private
%% Results as text.
-module(ssl2_bench_table).

-export([text/1, cells/2, ratio/1, machine/1, parameters/1, notes/1]).

-spec text(ssl2_bench_results:t()) -> unicode:chardata().
text(#{environment := Environment, rows := Rows} = Results) ->
    #{otp := Otp, engine := Engine, runs := Runs, vms := Vms} = Environment,
    Peers = ssl2_bench_results:peers(Rows),
    Header = ["" | [atom_to_list(Peer) || Peer <- Peers]] ++ ["floor", "ssl2/ssl"],
    Titles = lists:uniq([Title || #{title := Title} <- Rows]),
    Lines = lists:append([section(Title, Peers, Rows) || Title <- Titles]),
    [
        ["\n", machine(Environment), "\nOTP ", Otp, "; ", Engine, "\n", parameters(Environment), "\n"],
        io_lib:format("Runs: ~b, as median and half the range. VMs per peer: ~b.~n~n", [Runs, Vms]),
        [align([Header | Lines]) || Lines =/= []],
        [[Note, "\n"] || Note <- notes(Results)]
    ].

section(Title, Peers, Rows) ->
    Own = [Row || #{title := Of} = Row <- Rows, Of =:= Title],
    [[Title] | [[["  ", Unit] | cells(Peers, Row)] ++ [ratio(Row)] || #{unit := Unit} = Row <- Own]].

%% A line of one cell is a heading.
align([Header | _] = Lines) ->
    [First | Widths] = [
        lists:max([string:length(lists:nth(Column, Line)) || [_, _ | _] = Line <- Lines])
     || Column <- lists:seq(1, length(Header))
    ],
    [
        case Line of
            [Heading] -> [Heading, "\n"];
            [Label | Cells] -> [string:pad(Label, First), lists:zipwith(fun pad/2, Cells, Widths), "\n"]
        end
     || Line <- Lines
    ].

pad(Cell, Width) -> string:pad(Cell, Width + 3, leading).

%% A row's cells: one for each peer, and then the floor.
-spec cells([ssl2_bench_peers:t()], ssl2_bench_results:row()) -> [unicode:chardata()].
cells(Peers, #{peers := Cells} = Row) -> [cell(maps:get(Peer, Cells, none)) || Peer <- Peers] ++ [floor_cell(Row)].

floor_cell(#{floor := [Floor]}) -> ssl2_bench_number:format(Floor);
floor_cell(#{}) -> "-".

cell(none) ->
    "-";
cell(#{median := Median, min := Least, max := Most, samples := [_, _ | _]}) when Median > 0 ->
    [ssl2_bench_number:format(Median), " ±", integer_to_list(round(50 * (Most - Least) / Median)), "%"];
cell(#{median := Median}) ->
    ssl2_bench_number:format(Median).

-spec ratio(ssl2_bench_results:row()) -> unicode:chardata().
ratio(#{better := Better} = Row) ->
    case ssl2_bench_results:ratio(ssl2, Row) of
        none -> "-";
        Ratio when (Ratio < 1) =:= (Better =:= <<"higher">>) -> [ssl2_bench_number:format(Ratio), "x (worse)"];
        Ratio -> [ssl2_bench_number:format(Ratio), "x"]
    end.

-spec machine(map()) -> unicode:chardata().
machine(#{processor := Processor, cores := Cores, kernel := Kernel}) ->
    io_lib:format("~ts, ~b cores, Linux ~ts", [Processor, Cores, Kernel]).

-spec parameters(map()) -> unicode:chardata().
parameters(#{tls := #{version := Version, cipher := Cipher, group := Group, key := Key}}) ->
    lists:join(", ", [Version, Cipher, Group, Key]).

-spec notes(ssl2_bench_results:t()) -> [unicode:chardata()].
notes(#{absent := Absent, failures := Failures}) ->
    [["Absent: ", Peer, " (", Reason, ")"] || #{peer := Peer, reason := Reason} <- Absent] ++
        [["Failed: ", Peer, " on ", Name, ": ", Why] || #{peer := Peer, workload := Name, reason := Why} <- Failures].
