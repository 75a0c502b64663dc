%% @private
%% JSON, which OTP 25 lacks. Keys are atoms; other atoms are written as strings.
-module(ssl2_bench_json).

-export([encode/1, decode/1]).

-define(TOKEN, "\"(?:[^\"\\\\]|\\\\.)*+\"|[-+.\\w]+|\\S").

-spec encode(term()) -> binary().
encode(Term) -> iolist_to_binary([write(Term), "\n"]).

write(Map) when is_map(Map) ->
    ["{", lists:join(",", [[write(Key), ":", write(Value)] || {Key, Value} <- lists:sort(maps:to_list(Map))]), "}"];
write(List) when is_list(List) -> ["[", lists:join(",\n", lists:map(fun write/1, List)), "]"];
write(Literal) when is_boolean(Literal); Literal =:= null -> atom_to_binary(Literal);
write(Atom) when is_atom(Atom) -> write(atom_to_binary(Atom));
write(Integer) when is_integer(Integer) -> integer_to_binary(Integer);
write(Float) when is_float(Float) -> float_to_binary(Float, [short]);
write(Text) when is_binary(Text) -> [$", [escape(Byte) || <<Byte>> <= Text], $"].

escape(Byte) when Byte =:= $"; Byte =:= $\\ -> [$\\, Byte];
escape(Byte) when Byte < $\s -> io_lib:format("\\u~4.16.0b", [Byte]);
escape(Byte) -> Byte.

-spec decode(binary()) -> {ok, term()} | error.
decode(Text) ->
    try
        {match, Tokens} = re:run(Text, ?TOKEN, [global, {capture, first, binary}]),
        {Term, []} = value(lists:append(Tokens)),
        {ok, Term}
    catch
        error:_ -> error
    end.

value([<<"{">> | Tokens]) ->
    {Members, Rest} = sequence(fun member/1, <<"}">>, Tokens),
    {maps:from_list(Members), Rest};
value([<<"[">> | Tokens]) ->
    sequence(fun value/1, <<"]">>, Tokens);
value([Token | Rest]) ->
    {scalar(Token), Rest}.

member([Key, <<":">> | Tokens]) ->
    {Value, Rest} = value(Tokens),
    {{binary_to_atom(scalar(Key)), Value}, Rest}.

sequence(_, Close, [Close | Rest]) ->
    {[], Rest};
sequence(Read, Close, Tokens) ->
    case Read(Tokens) of
        {Last, [Close | Rest]} ->
            {[Last], Rest};
        {Item, [<<",">> | More]} ->
            {Items, Rest} = sequence(Read, Close, More),
            {[Item | Items], Rest}
    end.

scalar(<<$", Text/bits>>) -> unicode:characters_to_binary(unescape(Text));
scalar(Literal) when Literal =:= <<"true">>; Literal =:= <<"false">>; Literal =:= <<"null">> -> binary_to_atom(Literal);
scalar(Number) ->
    case string:to_integer(Number) of
        {Integer, <<>>} -> Integer;
        {Integer, <<E, Power/bits>>} when E =:= $e; E =:= $E -> Integer * math:pow(10, binary_to_integer(Power));
        _ -> binary_to_float(Number)
    end.

unescape(<<$">>) -> [];
unescape(<<"\\u", Hex:4/binary, Rest/bits>>) -> [binary_to_integer(Hex, 16) | unescape(Rest)];
unescape(<<$\\, Code, Rest/bits>>) ->
    [maps:get(Code, #{$b => $\b, $f => $\f, $n => $\n, $r => $\r, $t => $\t}, Code) | unescape(Rest)];
unescape(<<Character/utf8, Rest/bits>>) -> [Character | unescape(Rest)].
