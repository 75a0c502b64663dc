%% @private
%% The errors of opening a socket, in the shapes that OTP 29's `ssl' gives them.
-module(ssl2_compat_error).

-export([listener/1, connection/1]).

-define(is_file(Name), (Name =:= certfile orelse Name =:= keyfile orelse Name =:= cacertfile)).
%% The engine's words, which follow the file's name, and `ssl''s reason for each.
-define(FILE_FLAWS, [{"no password was given|the password is wrong", wrong_password},
                     {"there is no certificate in it", no_certs},
                     {"there is no private key in it", {unexpected_content, missing_single_key}}]).

-spec listener(Result) -> Result | {error, term()}.
listener({error, {options, {Name, {invalid, Text}}}} = Error) when ?is_file(Name) ->
    hd([{error, {options, {Name, {Path, Why}}}}
        || {Words, Why} <- ?FILE_FLAWS,
           {match, [Path]} <- [re:run(Text, ["^(.*?): .*(", Words, ")"], [unicode, {capture, [1], list}])]] ++ [Error]);
listener(Result) ->
    Result.

-spec connection(Result) -> Result | {error, term()}.
connection({error, {unsupported, Reason}}) ->
    {error, Reason};
connection(Result) ->
    case listener(Result) of
        {error, {options, {Name, {Path, Why}}}} when ?is_file(Name), Path =/= invalid ->
            {error, {options, {Name, Path, {error, Why}}}};
        Other ->
            Other
    end.
