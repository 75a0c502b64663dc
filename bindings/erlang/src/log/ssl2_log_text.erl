%% @private
%% Text for a line of the log, which a peer can neither break nor forge.
-module(ssl2_log_text).

-export([printable/1, quoted/1, address/1]).

-define(MAX_CHARACTERS, 4000).

%% Every character but printable ASCII is written as an escape.
-spec printable(string()) -> string().
printable(Text) ->
    lists:flatmap(fun escape/1, lists:sublist(Text, ?MAX_CHARACTERS)).

-spec quoted(string()) -> string().
quoted(Text) ->
    Inner = lists:flatmap(fun(Char) when Char =:= $"; Char =:= $\\ -> [$\\, Char]; (Char) -> [Char] end, Text),
    [$" | printable(Inner)] ++ [$"].

%% Takes an address of a socket's row.
-spec address(term()) -> string().
address({Ip, Port}) when tuple_size(Ip) =:= 4 -> lists:concat([inet:ntoa(Ip), ":", Port]);
address({Ip, Port}) when tuple_size(Ip) =:= 8 -> lists:concat(["[", inet:ntoa(Ip), "]:", Port]);
address({local, Path}) when is_binary(Path) -> "unix:" ++ printable(binary_to_list(Path));
address(_) -> "unknown".

escape(Char) when Char >= $\s, Char =< $~ -> [Char];
escape(Char) when Char < 256 -> lists:flatten(io_lib:format("\\x~2.16.0b", [Char]));
escape(Char) -> lists:flatten(io_lib:format("\\x{~.16b}", [Char])).
