%% @private
%% Protobuf messages as maps, driven by the tables that the build generates from schemas/.
%%
%% A message is named in snake case and an enum value in lower case. The members of a oneof are plain keys. Decoding
%% gives absent scalars their default, and leaves out absent messages, oneof members and optional fields.
-module(ssl2_protobuf).

-export([encode/2, decode/2, fields/1]).

-type type() :: uint | int | bool | bytes | {message, atom()} | {enum, atom()}.
-type rule() :: one | repeated.
-export_type([type/0, rule/0]).

-define(VARINT, 0).
-define(FIXED64, 1).
-define(DELIMITED, 2).
-define(FIXED32, 5).

%% A field of type bytes takes iodata.
-spec encode(atom(), map()) -> binary().
encode(Name, Message) ->
    iolist_to_binary(message(Name, Message)).

%% Fails with an exception on malformed input. Unknown fields are skipped.
-spec decode(atom(), binary()) -> map().
decode(Name, Binary) ->
    lists:foldr(fun(Field, Message) -> store(Name, Field, Message) end, ssl2_schema:defaults(Name), fields(Binary)).

%% The numbered fields of any message, in order.
-spec fields(binary()) -> [{pos_integer(), non_neg_integer() | binary()}].
fields(<<>>) ->
    [];
fields(Binary) ->
    {Key, AfterKey} = read_varint(Binary, 0, 0),
    {Value, Rest} = read_value(Key band 7, AfterKey),
    [{Key bsr 3, Value} | fields(Rest)].

message(Name, Message) ->
    Fields = lists:sort([{ssl2_schema:field(Name, Key), Value} || {Key, Value} <- maps:to_list(Message)]),
    [field(Number, Type, Each) || {{Number, Rule, Type}, Value} <- Fields, Each <- each(Rule, Value)].

each(one, Value) -> [Value];
each(repeated, Values) -> Values.

field(Number, uint, Value) when Value >= 0 -> [varint(Number bsl 3 bor ?VARINT), varint(Value)];
field(Number, int, Value) -> field(Number, uint, Value band (1 bsl 64 - 1));
field(Number, bool, true) -> field(Number, uint, 1);
field(Number, bool, false) -> field(Number, uint, 0);
field(Number, {enum, Name}, Value) -> field(Number, int, ssl2_schema:enum(Name, Value));
field(Number, {message, Name}, Value) -> field(Number, bytes, message(Name, Value));
field(Number, bytes, Value) -> [varint(Number bsl 3 bor ?DELIMITED), varint(iolist_size(Value)), Value].

varint(N) when N < 128 -> N;
varint(N) -> [N band 127 bor 128, varint(N bsr 7)].

read_varint(<<0:1, Bits:7, Rest/binary>>, Shift, Sum) when Shift < 63; Bits < 2 ->
    {Bits bsl Shift bor Sum, Rest};
read_varint(<<1:1, Bits:7, Rest/binary>>, Shift, Sum) when Shift < 63 ->
    read_varint(Rest, Shift + 7, Bits bsl Shift bor Sum).

read_value(?VARINT, Binary) -> read_varint(Binary, 0, 0);
read_value(?FIXED64, Binary) -> split_binary(Binary, 8);
read_value(?FIXED32, Binary) -> split_binary(Binary, 4);
read_value(?DELIMITED, Binary) ->
    {Size, Rest} = read_varint(Binary, 0, 0),
    split_binary(Rest, Size).

store(Name, {Number, Raw}, Message) ->
    case ssl2_schema:field(Name, Number) of
        {Key, one, Type} -> Message#{Key => value(Type, Raw)};
        {Key, repeated, Type} -> Message#{Key := values(Type, Raw) ++ map_get(Key, Message)};
        unknown -> Message
    end.

values(bytes, Raw) -> [value(bytes, Raw)];
values({message, _} = Type, Raw) -> [value(Type, Raw)];
values(Type, Raw) when is_integer(Raw) -> [value(Type, Raw)];
values(_, <<>>) -> [];
values(Type, Packed) ->
    {Raw, Rest} = read_varint(Packed, 0, 0),
    [value(Type, Raw) | values(Type, Rest)].

value(uint, Raw) when is_integer(Raw) -> Raw;
value(int, Raw) when Raw >= 1 bsl 63 -> Raw - (1 bsl 64);
value(int, Raw) when is_integer(Raw) -> Raw;
value(bool, Raw) -> Raw =/= 0;
value({enum, Name}, Raw) when is_integer(Raw) -> ssl2_schema:enum(Name, Raw);
value({message, Name}, Raw) -> decode(Name, Raw);
%% The bytes are copied, so that a field which is stored for long does not keep the whole frame in memory.
value(bytes, Raw) -> binary:copy(Raw).
