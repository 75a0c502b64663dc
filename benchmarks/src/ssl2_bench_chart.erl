%% @private
%% An SVG chart of how many times better than ssl something is. The scale is logarithmic, and losses point left.
-module(ssl2_bench_chart).

-export([peers/1, draw/2]).

%% A name for the legend, and whose figures to take from which rows.
-type series() :: {unicode:chardata(), ssl2_bench_peers:t(), [ssl2_bench_results:row()]}.

-define(WIDTH, 900).
-define(PLOT_LEFT, 390).
-define(PLOT_RIGHT, 840).
-define(ROW, 18).
-define(BAR, 12).
-define(COLOURS, {"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"}).

-spec peers(ssl2_bench_results:t()) -> unicode:chardata().
peers(#{rows := Rows, environment := #{otp := Otp}}) ->
    Series = [{atom_to_list(Peer), Peer, Rows} || Peer <- ssl2_bench_results:peers(Rows) -- [ssl]],
    draw(["Times better than ssl on OTP ", Otp], Series).

-spec draw(unicode:chardata(), [series()]) -> unicode:chardata().
draw(Heading, Series) ->
    Bars = [
        {{Title, Unit}, Index, Gain}
     || {Index, {_, Peer, Rows}} <- lists:enumerate(Series),
        #{title := Title, unit := Unit} = Row <- Rows,
        Gain <- gain(Peer, Row)
    ],
    Logarithms = [0, 1 | [math:log2(Gain) || {_, _, Gain} <- Bars]],
    Range = {floor(lists:min(Logarithms)), ceil(lists:max(Logarithms))},
    Top = (length(Series) + 4) * ?ROW,
    {Groups, Bottom} = lists:mapfoldl(
        fun(Label, Y) -> group(Label, [{Index, Gain} || {Of, Index, Gain} <- Bars, Of =:= Label], Y, Range) end,
        Top,
        lists:uniq([Label || {Label, _, _} <- Bars])
    ),
    Content = [
        rectangle(0, 0, ?WIDTH, Bottom, "white"),
        text(?PLOT_LEFT, 1.3 * ?ROW, [{'font-weight', "bold"}, {'font-size', 14}], Heading),
        [legend(Index, Name) || {Index, {Name, _, _}} <- lists:enumerate(Series)],
        grid(Range, Top, Bottom),
        Groups
    ],
    Size = [{width, ?WIDTH}, {height, Bottom}, {viewBox, io_lib:format("0 0 ~b ~b", [?WIDTH, Bottom])}],
    tag(svg, [{xmlns, "http://www.w3.org/2000/svg"}, {'font-family', "sans-serif"}, {'font-size', 11} | Size], Content).

gain(Peer, #{better := Better} = Row) ->
    case ssl2_bench_results:ratio(Peer, Row) of
        none -> [];
        Ratio when Better =:= <<"higher">> -> [Ratio];
        Ratio -> [1 / Ratio]
    end.

x(Logarithm, {Least, Most}) -> ?PLOT_LEFT + (Logarithm - Least) / (Most - Least) * (?PLOT_RIGHT - ?PLOT_LEFT).

colour(Index) -> element((Index - 1) rem tuple_size(?COLOURS) + 1, ?COLOURS).

legend(Index, Name) ->
    Y = (Index + 1) * ?ROW,
    [rectangle(?PLOT_LEFT, Y, ?BAR, ?BAR, colour(Index)), text(?PLOT_LEFT + ?ROW, Y + ?BAR - 2, [], Name)].

grid({Least, Most} = Range, Top, Bottom) ->
    [
        [
            rectangle(x(Power, Range), Top - 4, 1, Bottom - Top, if Power =:= 0 -> "black"; true -> "#dddddd" end),
            text(x(Power, Range), Top - 8, [{'text-anchor', "middle"}], tick(Power))
        ]
     || Power <- lists:seq(Least, Most)
    ].

tick(0) -> "ssl";
tick(Power) when Power > 0 -> [integer_to_list(1 bsl Power), "x"];
tick(Power) -> ["1/", integer_to_list(1 bsl -Power)].

group({Title, Unit}, Bars, Top, Range) ->
    Labels = [
        text(?PLOT_LEFT - 10, Top + ?BAR - 2, [{'text-anchor', "end"}], Title),
        text(?PLOT_LEFT - 10, Top + 2 * ?BAR - 1, [{'text-anchor', "end"}, {fill, "#666666"}], Unit)
    ],
    Drawn = [bar(Bar, Top + (Place - 1) * ?BAR, Range) || {Place, Bar} <- lists:enumerate(Bars)],
    {[Labels, Drawn], Top + (max(2, length(Bars)) + 1) * ?BAR}.

bar({Index, Gain}, Y, Range) ->
    [Left, Right] = lists:sort([x(0, Range), x(math:log2(Gain), Range)]),
    [
        rectangle(Left, Y, Right - Left, ?BAR - 2, colour(Index)),
        text(Right + 4, Y + ?BAR - 3, [{'font-size', 10}], [ssl2_bench_number:format(Gain), "x"])
    ].

rectangle(X, Y, Width, Height, Fill) -> tag(rect, [{x, X}, {y, Y}, {width, Width}, {height, Height}, {fill, Fill}], []).

text(X, Y, Attributes, Text) ->
    Escaped = string:replace(string:replace(Text, "&", "&amp;", all), "<", "&lt;", all),
    tag(text, [{x, X}, {y, Y} | Attributes], Escaped).

tag(Name, Attributes, Content) ->
    io_lib:format("<~s~ts>~ts</~s>~n", [Name, lists:map(fun attribute/1, Attributes), Content, Name]).

attribute({Name, Number}) when is_number(Number) -> attribute({Name, integer_to_list(round(Number))});
attribute({Name, Text}) -> [" ", atom_to_list(Name), "=\"", Text, "\""].
