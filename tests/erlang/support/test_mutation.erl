%% Random inputs, from the calling process's `rand' state.
%%
%%   mutate(Bytes, Others)     a few small changes to Bytes, some of them spliced in from Others
%%   message(Type)             any message that the schema allows, such as an `event', for ssl2_protobuf:encode/2
%%   field(Type, Name)         any value for one of its fields
-module(test_mutation).

-export([mutate/2, message/1, field/2, pick/1]).

mutate(Bytes, Others) ->
    lists:foldl(fun(_, Last) -> change(Last, Others) end, Bytes, lists:seq(1, rand:uniform(4))).

message(Type) ->
    maps:from_list([{Name, field(Type, Name)} || Number <- lists:seq(1, 40), rand:uniform(3) > 1,
                                                 {Name, _, _} <- [ssl2_schema:field(Type, Number)]]).

field(Type, Name) ->
    case ssl2_schema:field(Type, Name) of
        {_, one, Kind} -> value(Kind);
        {_, repeated, Kind} -> [value(Kind) || _ <- lists:seq(2, rand:uniform(3))]
    end.

pick(List) -> lists:nth(rand:uniform(length(List)), List).

change(Bytes, Others) ->
    {Head, Tail} = cut(Bytes),
    Rest = case Tail of <<_, After/binary>> -> After; <<>> -> <<>> end,
    iolist_to_binary(case rand:uniform(7) of
        1 -> [Head, rand:bytes(1), Rest];
        2 -> [Head, pick([0, 1, 2, 3, 4, 32, 48, 127, 128, 255, $\r, $\n, $., $:, $9]), Rest];
        3 -> [Head, rand:bytes(rand:uniform(8)), Tail];
        4 -> [Head, Rest];
        5 -> [Head, element(2, cut(Tail))];
        6 -> [Head, element(1, cut(Tail)), Tail];
        7 -> [Head, element(2, cut(pick(Others)))]
    end).

cut(Bytes) -> split_binary(Bytes, rand:uniform(byte_size(Bytes) + 1) - 1).

value(uint) -> pick([0, 1, rand:uniform(16), rand:uniform(1 bsl rand:uniform(64)) - 1, 16#304, 1 bsl 64 - 1]);
value(int) -> pick([0, 1, -1, rand:uniform(64)]);
value(bool) -> pick([true, false]);
value(double) -> rand:normal();
value(bytes) -> rand:bytes(pick([0, 1, 4, 4, 16, rand:uniform(300)]));
value({enum, Name}) -> ssl2_schema:enum(Name, rand:uniform(18) - 1);
value({message, Type}) -> message(Type).
