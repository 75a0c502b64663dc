%% @private
%% A sentence for every error that users see.
-module(ssl2_error_text).

-export([format/1, with_advice/2]).

-define(is_file(Name), (Name =:= certfile orelse Name =:= keyfile orelse Name =:= cacertfile orelse Name =:= crlfile)).
-define(PRIVATE_AUTHORITY,
    ". Only the system's roots are trusted. To trust a private authority or a self-signed server, give its "
    "certificate in {cacertfile, Path} or {cacerts, [Der]}"
).

-spec format(term()) -> string().
format({error, Reason}) -> format(Reason);
format(Reason) -> unicode:characters_to_list(sentence(Reason)).

%% A client that was given no roots, and refused a server for want of one, is told how to give it.
-spec with_advice({error, term()}, ssl2_tls_options:t()) -> {error, term()}.
with_advice({error, {tls_alert, {Alert, Text}}} = Error, #{cacertfile := system}) ->
    case [Flaw || Flaw <- ["(unknown_ca)", "(selfsigned_peer)"], string:find(Text, Flaw) =/= nomatch] of
        [] -> Error;
        _ -> {error, {tls_alert, {Alert, Text ++ ?PRIVATE_AUTHORITY}}}
    end;
with_advice(Error, _) ->
    Error.

sentence(closed) -> "The connection or listener is closed";
sentence(timeout) -> "The operation timed out";
sentence(no_peercert) -> "The peer presented no certificate";
sentence(protocol_not_negotiated) -> "No application protocol was negotiated";
sentence(not_owner) -> "The calling process does not own the socket";
sentence(not_supported) -> "This connection does not support the operation";
sentence(notsup) -> ["The engine does not renegotiate, nor give a connection back to TCP", ssl2_error:advice()];
sentence(wrong_password) -> "The password is wrong or missing";
sentence(no_certs) -> "There is no certificate in it";
sentence(ssl2_not_started) -> "The application ssl2 is not started";
sentence(ssl2_not_built) -> "ssl2 was built without its engine, which needs Linux";
sentence({other_otp, Compiled, Modules}) ->
    ["ssl2 was compiled by OTP ", term(Compiled), ", and OTP ", erlang:system_info(otp_release),
     " cannot load its modules ", term(Modules), ". Build it again with this OTP"];
sentence(bad_input) -> "The labels, contexts and lengths do not match, or one is too large";
sentence(exporter_master_secret_already_consumed) -> "Key material has already been exported from this connection";
sentence(einval) -> "An argument is invalid, or the call does not fit the socket's state";
sentence(eftype) -> "It is not a regular file";
sentence({tls_alert, {_, Text}}) -> shown(Text);
sentence({illegal_parameter, Value}) -> ["Keys are updated for write or read_write, not ", term(Value)];
sentence({invalid_packet, _}) -> "The peer sent a packet that is malformed or larger than packet_size";
sentence({options, {Name, Value}}) -> option(Name, Value);
sentence({options, {Name, Path, {error, Why}}}) -> option(Name, {Path, Why});
sentence({options, {socket_options, Name, _}}) -> option(socket_options, Name);
sentence({options, incompatible, Options}) -> ["These options cannot be used together: ", term(Options)];
sentence({option, server_only, Name}) -> ["Only a server takes the option ", term(Name)];
sentence({option, client_only, Name}) -> ["Only a client takes the option ", term(Name)];
sentence({quota, {Name, Text}}) -> ["The engine's quota on ", term(Name), " is used up: ", shown(Text)];
sentence({denied, Text}) -> ["The engine denied access: ", shown(Text)];
sentence({version, Text}) -> ["The engine is of an incompatible version: ", shown(Text)];
sentence({engine, Text}) -> ["The engine failed: ", shown(Text)];
sentence({exit_status, Status}) -> ["It exited with status ", term(Status)];
sentence({engine_unavailable, Path, Why}) -> ["No engine can be reached at ", shown(Path), ": ", clause(Why)];
sentence({replace_ssl, Why}) -> ["The module ssl cannot be replaced: ", term(Why)];
sentence(Reason) when is_atom(Reason) ->
    case inet:format_error(Reason) of
        "unknown POSIX error" ++ _ -> unexpected(Reason);
        Text -> string:titlecase(Text)
    end;
sentence(Reason) ->
    unexpected(Reason).

unexpected(Reason) -> ["Unexpected error: ", term(Reason)].

option(Name, {invalid, Text}) ->
    ["The option ", term(Name), " cannot be used: ", shown(Text)];
option(Name, {Path, Posix}) when ?is_file(Name) orelse Name =:= crl_cache, is_atom(Posix) ->
    ["The ", term(Name), " ", shown(Path), " cannot be read: ", clause(Posix)];
option(keyfile, {Path, {unexpected_content, _}}) ->
    ["The keyfile ", shown(Path), " holds no private key"];
option(Name, hidden) when ?is_file(Name) ->
    ["The option ", term(Name), " takes a file's name, and was given a key"];
option(cacerts, undefined) ->
    "The option verify_peer needs trust roots: give cacerts or cacertfile";
option(Name, _) when
    Name =:= crls; Name =:= crlfile; Name =:= rfc2818_verification_hostname; Name =:= fail_if_no_peer_cert
->
    ["The option ", term(Name), " has a bad value, or was given without verify_peer"];
option(Name, Value) ->
    case ssl2_tls_options:why_refused(Name) of
        undefined -> ["The option ", term({Name, Value}), " is unknown, has a bad value, or does not apply here"];
        Why -> ["The option ", term({Name, Value}), " is refused: ", Why, ssl2_error:advice()]
    end.

clause(Reason) ->
    [First | Rest] = format(Reason),
    [string:lowercase([First]), Rest].

shown(Text) when is_binary(Text) -> ssl2_error:text(Text);
shown(Text) ->
    case io_lib:deep_char_list(Text) of
        true -> Text;
        false -> term(Text)
    end.

term(Term) -> io_lib:format("~0tP", [Term, 20]).
