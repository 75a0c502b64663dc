#!/usr/bin/env escript
%% Writes the module ssl2_schema, the tables for ssl2_protobuf, from protoc's descriptor set.
%% The field numbers below are those of google/protobuf/descriptor.proto.
-mode(compile).

main([CodecSource, Descriptors, Output]) ->
    {ok, Codec, Beam} = compile:file(CodecSource, [binary, report]),
    {module, Codec} = code:load_binary(Codec, CodecSource, Beam),
    {ok, Set} = file:read_file(Descriptors),
    Types = lists:append([types(<<>>, all(4, File), all(5, File)) || File <- all(1, Set)]),
    Messages = [{Name, [field(Field) || Field <- all(2, Message)]} || {message, Name, Message} <- Types],
    Enums = [{Name, [{snake(one(1, V)), one(2, V)} || V <- all(2, Enum)]} || {enum, Name, Enum} <- Types],
    ok = file:write_file(Output, [
        "%% @private\n%% Generated from schemas/.\n-module(ssl2_schema).\n-export([field/2, defaults/1, enum/2]).\n",
        "-spec field(atom(), atom() | integer()) ->\n"
        "    {atom() | integer(), ssl2_protobuf:rule(), ssl2_protobuf:type()} | unknown.\n",
        [
            io_lib:format("field(~w, ~w) -> ~w;~n", [Name, From, {To, Rule, Type}])
         || {Name, Fields} <- Messages,
            {Key, Number, Rule, Type, _} <- Fields,
            {From, To} <- [{Key, Number}, {Number, Key}]
        ],
        "field(_, Number) when is_integer(Number) -> unknown.\n-spec defaults(atom()) -> map().\n",
        lists:join(";\n", [io_lib:format("defaults(~w) -> ~w", [N, defaults(Fs, Enums)]) || {N, Fs} <- Messages]),
        ".\n-spec enum(atom(), atom() | integer()) -> atom() | integer().\n",
        [
            io_lib:format("enum(~w, ~w) -> ~w;~n", [Name, From, To])
         || {Name, Values} <- Enums, {Atom, Number} <- Values, {From, To} <- [{Atom, Number}, {Number, Atom}]
        ],
        "enum(_, Number) when is_integer(Number) -> Number.\n"
    ]).

%% A nested type's name starts with its parent's.
types(Parent, Messages, Enums) ->
    Name = fun(Type) -> <<Parent/binary, (one(1, Type))/binary>> end,
    [{enum, snake(Name(Enum)), Enum} || Enum <- Enums] ++
        lists:append([[{message, snake(Name(M)), M} | types(Name(M), all(3, M), all(4, M))] || M <- Messages]).

field(Field) ->
    Rule = maps:get(one(4, Field), #{1 => one, 3 => repeated}),
    {binary_to_atom(one(1, Field)), one(3, Field), Rule, type(one(5, Field), Field), all(9, Field) =/= []}.

type(Type, _) when Type =:= 3; Type =:= 5 -> int;
type(Type, _) when Type =:= 4; Type =:= 13 -> uint;
type(8, _) -> bool;
type(Type, _) when Type =:= 9; Type =:= 12 -> bytes;
type(11, Field) -> {message, referenced(Field)};
type(14, Field) -> {enum, referenced(Field)}.

referenced(Field) ->
    <<".ssl2.proto.", Name/binary>> = one(6, Field),
    snake(binary:replace(Name, <<".">>, <<>>, [global])).

defaults(Fields, Enums) ->
    maps:from_list([{Key, Value} || {Key, _, Rule, Type, false} <- Fields, Value <- default(Rule, Type, Enums)]).

default(repeated, _, _) -> [[]];
default(one, {message, _}, _) -> [];
default(one, {enum, Name}, Enums) -> [Atom || {Atom, 0} <- proplists:get_value(Name, Enums)];
default(one, Type, _) -> [maps:get(Type, #{uint => 0, int => 0, bool => false, bytes => <<>>})].

snake(Name) ->
    list_to_atom(string:lowercase(re:replace(Name, "([a-z0-9])([A-Z])", "\\1_\\2", [global, {return, list}]))).

all(Number, Message) -> [Value || {N, Value} <- ssl2_protobuf:fields(Message), N =:= Number].

one(Number, Message) -> hd(all(Number, Message)).
