%% Prometheus text as a list of {Name, Labels, Value}.
%%
%%   Samples = test_metrics:parse(ssl2:metrics()),       % or of_engine(Engine); fails on a duplicate series
%%   [1, 2] = test_metrics:values(Samples, "ssl2_listener_connections", #{user => <<"root">>}).       % sorted
-module(test_metrics).

-export([parse/1, of_engine/1, values/3]).

parse(Text) ->
    Lines = binary:split(iolist_to_binary(Text), <<"\n">>, [global, trim]),
    Samples = [sample(Line) || <<First, _/binary>> = Line <- Lines, First /= $#],
    Series = [{Name, Labels} || {Name, Labels, _} <- Samples],
    [] = Series -- lists:usort(Series),
    Samples.

of_engine(Engine) ->
    {0, Text} = test_engine:ctl(Engine, ["metrics"]),
    parse(Text).

values(Samples, Name, Wanted) ->
    lists:sort([Value || {Its, Labels, Value} <- Samples, Its == Name, maps:merge(Labels, Wanted) == Labels]).

sample(Line) ->
    [Series, Value] = string:split(Line, " ", trailing),
    [Name | Labels] = binary:split(Series, [<<"{">>, <<"=\"">>, <<"\",">>, <<"\"}">>], [global, trim]),
    {binary_to_list(Name), labels(Labels), try binary_to_integer(Value) catch _:_ -> binary_to_float(Value) end}.

labels([]) -> #{};
labels([Name, Value | Rest]) -> (labels(Rest))#{binary_to_atom(Name) => Value}.
