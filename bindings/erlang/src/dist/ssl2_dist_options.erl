%% @private
%% Reads `-ssl_dist_opt' and `-ssl_dist_optfile', and adds distribution's defaults. No error repeats a value that
%% could be a secret.
-module(ssl2_dist_options).

-export([read/1, format_error/1]).

-define(BYTE_ORDER_MARK, 16#feff).

%% The last of a repeated option wins, so the file overrides the command line.
-spec read(client | server) -> {ok, [term()]} | {error, {refused, unicode:chardata()}}.
read(Role) ->
    try
        {ok, with_defaults(Role, from_arguments(Role, arguments(ssl_dist_opt)) ++ from_file(Role))}
    catch
        throw:{refused, _} = Reason -> {error, Reason}
    end.

-spec format_error(term()) -> string().
format_error({refused, Text}) ->
    unicode:characters_to_list(Text);
format_error({Role, Reason}) when Role =:= client; Role =:= server ->
    lists:concat(["in the ", Role, " options: ", format_error(Reason)]);
format_error({options, incompatible, [{verify, verify_peer}, {cacerts, undefined}]}) ->
    "there are no roots to verify other nodes with. Give cacertfile or cacerts in -ssl_dist_optfile or -ssl_dist_opt, "
    "or say {verify, verify_none}";
format_error(Reason) ->
    ssl2_error_text:format(Reason).

%% Links are few and last long. A resumed session would save little, and would not show a renewed certificate.
%% `erl_dist' and `ktls' only say how inet_tls does its work.
with_defaults(Role, Given) ->
    Verifies = proplists:get_value(verify, lists:reverse(Given), verify_peer) =:= verify_peer,
    [{verify, verify_peer}] ++ [{fail_if_no_peer_cert, true} || Role =:= server, Verifies] ++
        proplists:delete(erl_dist, proplists:delete(ktls, Given)) ++
        [{reuse_sessions, false}, {session_tickets, disabled}].

arguments(Flag) ->
    case init:get_argument(Flag) of
        {ok, Lists} -> lists:append(Lists);
        error -> []
    end.

from_arguments(_, []) ->
    [];
from_arguments(Role, [Key, Text | Rest]) ->
    case {string:split(Key, "_"), atom_to_list(Role)} of
        {[Own, Name], Own} -> [{list_to_atom(Name), value(Key, Name, Text)} | from_arguments(Role, Rest)];
        {[Other, _], _} when Other =:= "client"; Other =:= "server" -> from_arguments(Role, Rest);
        _ -> refuse("-ssl_dist_opt has a name that starts with neither client_ nor server_", [])
    end;
from_arguments(_, [_]) ->
    refuse("-ssl_dist_opt takes names and values in pairs, and one is left over", []).

value(Key, Name, Text) ->
    try
        value(Name, Text)
    catch
        error:_ -> refuse("-ssl_dist_opt ~ts has a bad value", [Key])
    end.

value("ciphers", Suite) ->
    [Suite];
value("versions", Version) ->
    [list_to_atom(Version)];
value("verify_fun", Text) ->
    {Module, Function, State} = term(Text),
    {fun Module:Function/3, State};
value(Name, Text) ->
    case lists:suffix("file", Name) orelse lists:member(Name, ["password", "identity"]) of
        true -> Text;
        false -> term(Text)
    end.

term(Text) ->
    {ok, Tokens, _} = erl_scan:string(Text ++ "."),
    {ok, Term} = erl_parse:parse_term(Tokens),
    Term.

from_file(Role) ->
    case lists:usort(arguments(ssl_dist_optfile)) of
        [] -> [];
        [Path] -> section(Role, Path, evaluate(Path, characters(Path)));
        _ -> refuse("-ssl_dist_optfile takes one file", [])
    end.

section(Role, Path, Sections) ->
    IsSection = fun
        ({Name, Options}) when Name =:= client orelse Name =:= server, length(Options) >= 0 -> true;
        (_) -> false
    end,
    case is_list(Sections) andalso lists:all(IsSection, Sections) of
        true -> proplists:get_value(Role, lists:reverse(Sections), []);
        false -> refuse("~ts must hold a list of {server, Options} and {client, Options}", [Path])
    end.

characters(Path) ->
    case file:read_file(Path) of
        {ok, Bytes} ->
            case unicode:characters_to_list(Bytes, encoding(Bytes)) of
                Characters when is_list(Characters) -> Characters -- [?BYTE_ORDER_MARK];
                _ -> refuse("~ts is not in the encoding that it names", [Path])
            end;
        {error, Reason} ->
            refuse("~ts cannot be read: ~ts", [Path, file:format_error(Reason)])
    end.

encoding(Bytes) ->
    case epp:read_encoding_from_binary(Bytes) of
        none -> element(1, unicode:bom_to_encoding(Bytes));
        Named -> Named
    end.

%% The file holds an expression and not a term, so that its options can have funs.
evaluate(Path, Characters) ->
    Parsed = case erl_scan:string(Characters) of
        {ok, [], _} -> {ok, []};
        {ok, Tokens, _} -> erl_parse:parse_exprs(Tokens);
        {error, Fault, _} -> {error, Fault}
    end,
    case Parsed of
        {ok, [Expression]} ->
            try erl_eval:expr(Expression, erl_eval:new_bindings()) of
                {value, Value, _} -> Value
            catch
                _:Reason -> refuse("~ts fails when it is evaluated: ~w", [Path, kind(Reason)])
            end;
        {ok, _} ->
            refuse("~ts must hold one expression, outside comments", [Path]);
        {error, {Line, _, _}} ->
            refuse("~ts has a syntax error at line ~w. It must hold one expression and a full stop", [Path, Line])
    end.

kind(Reason) when tuple_size(Reason) > 0 -> kind(element(1, Reason));
kind(Reason) when is_atom(Reason) -> Reason;
kind(_) -> error.

-spec refuse(string(), list()) -> no_return().
refuse(Format, Arguments) ->
    throw({refused, io_lib:format(Format, Arguments)}).
