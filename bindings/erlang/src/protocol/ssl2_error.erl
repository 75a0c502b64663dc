%% @private
%% The engine's errors as the terms that users see.
-module(ssl2_error).

-export([result/1, from_engine/1, advice/0, text/1]).

-define(NO_RENEGOTIATION, 100).

%% The result of a request, with the engine's error in the form of any other.
-spec result({ok, Value} | {error, term()} | {engine_error, map()}) -> {ok, Value} | {error, term()}.
result({engine_error, Error}) -> {error, from_engine(Error)};
result(Result) -> Result.

%% Takes an Error message.
-spec from_engine(map()) -> term().
from_engine(#{kind := closed}) -> closed;
from_engine(#{kind := draining}) -> closed;
from_engine(#{kind := timeout}) -> timeout;
from_engine(#{kind := bad_request}) -> einval;
from_engine(#{kind := posix, posix := Errno}) -> ssl2_nif:posix(Errno);
from_engine(#{kind := tls_alert, alert := Number, text := Text, unsupported := Unsupported}) ->
    Advice = [Char || Unsupported orelse Number =:= ?NO_RENEGOTIATION, Char <- advice()],
    {tls_alert, {alert(Number), text(Text) ++ Advice}};
from_engine(#{kind := option, option := Name, text := Text}) -> {options, {name(Name), {invalid, text(Text)}}};
from_engine(#{kind := quota, option := Name, text := Text}) -> {quota, {name(Name), text(Text)}};
from_engine(#{kind := Kind, text := Text}) when Kind =:= denied; Kind =:= version -> {Kind, text(Text)};
from_engine(#{text := Text}) -> {engine, text(Text)}.

%% A sentence about `keep_on_otp', for the end of an error that OTP's `ssl' might not have had. It is empty unless
%% `replace_ssl' is on.
-spec advice() -> string().
advice() ->
    case application:get_env(ssl2, replace_ssl) of
        {ok, true} -> ". Under replace_ssl, the setting keep_on_otp leaves a peer or a port with OTP's ssl";
        _ -> ""
    end.

alert(Number) ->
    case ssl2_tls_names:name(alert, Number) of
        Number -> unknown_alert;
        Name -> Name
    end.

%% Makes no new atom, or a faulty engine could fill the atom table.
name(Binary) ->
    try
        binary_to_existing_atom(Binary)
    catch
        error:badarg -> Binary
    end.

%% Decodes the engine's text as UTF-8 if it is valid, and as Latin-1 otherwise.
-spec text(binary()) -> string().
text(Binary) ->
    case unicode:characters_to_list(Binary) of
        Text when is_list(Text) -> Text;
        _ -> binary_to_list(Binary)
    end.
