%% @private
%% Why a list of options needs OTP's `ssl'. A cause is the name of an option, and comes with a sentence for the log.
%% OTP is left to judge the values that the engine does not take, so a bad one gets OTP's own error.
-module(ssl2_otp_cause).

-export([predict/4, of_refusal/2]).

-include_lib("kernel/include/file.hrl").

-type t() :: {Cause :: atom(), Why :: unicode:chardata()}.
-export_type([t/0]).

-define(CREDENTIAL, [cert, certfile, key, keyfile]).
%% The options that only a worker can refuse, and those that they depend on.
-define(COMPILED, [password, certs_keys, sni_hosts, verify, cacerts, cacertfile, crl_check, crl_cache, versions,
                   ciphers, eccs, supported_groups, signature_algs, signature_algs_cert | ?CREDENTIAL]).

%% Finds a cause before the engine is tried: an option that it would ignore, or would refuse only once it has a
%% connection that it cannot give back.
-spec predict(client | server, listener | connection, list(), ssl2_deadline:t()) -> t() | none.
predict(Role, Kind, Options, Deadline) ->
    case lists:filtermap(fun(Option) -> ignored(Role, Option, Options) end, Options) ++ outdated(Kind, Options) of
        [Cause | _] ->
            Cause;
        [] ->
            Compiled = [Option || {Name, _} = Option <- Options, lists:member(Name, ?COMPILED)],
            check_on_worker(Role, Kind, Compiled, Deadline)
    end.

%% The cause behind an error from the engine, if OTP might not have had that error.
-spec of_refusal(term(), list()) -> t() | none.
of_refusal(Reason, Options) ->
    case cause(Reason, Options) of
        none -> none;
        Cause -> {Cause, string:replace(ssl2_error_text:format(Reason), ssl2_error:advice(), "")}
    end.

ignored(_, {protocol, dtls}, _) -> {true, {protocol, "The engine has no DTLS"}};
ignored(_, {erl_dist, true}, _) -> {true, {erl_dist, "It is distribution over inet_tls"}};
ignored(client, {max_fragment_length, Size}, _) when Size =/= undefined ->
    {true, {max_fragment_length, "The engine cannot ask for short records"}};
ignored(client, {certificate_authorities, true}, _) ->
    {true, {certificate_authorities, "The engine cannot name a client's roots"}};
ignored(_, {Name, Protocols}, Options) when
    Name =:= next_protocols_advertised orelse Name =:= client_preferred_next_protocols, Protocols =/= undefined
->
    HasAlpn = lists:any(fun(Alpn) -> lists:keymember(Alpn, 1, Options) end,
                        [alpn_advertised_protocols, alpn_preferred_protocols]),
    not HasAlpn andalso {true, {Name, "The engine has no NPN, and the options have no ALPN"}};
ignored(_, _, _) ->
    false.

%% OTP refuses these options when TLS 1.3 is the only version, and Ranch counts on that error.
outdated(listener, Options) ->
    [{incompatible_options, "An option is for versions before TLS 1.3"}
     || lists:keyfind(versions, 1, lists:reverse(Options)) =:= {versions, ['tlsv1.3']},
        {Name, Value} <- Options, Value =/= undefined,
        lists:member(Name, [beast_mitigation, client_renegotiation, next_protocols_advertised, padding_check,
                            reuse_session, reuse_sessions, secure_renegotiate])];
outdated(connection, _) ->
    [].

cause({options, {Name, {invalid, _}}}, Options) when
    Name =:= cert; Name =:= certfile; Name =:= key; Name =:= keyfile
->
    case ssl2_otp_keys:are_sound(Options) of
        true -> key;
        false -> none
    end;
cause({options, {Name, {_Path, Posix}}}, _) when
    Name =:= certfile orelse Name =:= keyfile orelse Name =:= cacertfile, is_atom(Posix)
->
    none;
cause({options, {Name, _} = Option}, _) ->
    case ssl2_tls_options:is_known(Name) orelse ssl2_inet:is_socket_option(Option) of
        true -> Name;
        false -> none
    end;
cause(enoprotoopt, _) -> raw;
cause({options, incompatible, _}, _) -> incompatible_options;
cause({option, _OnlyForOneRole, Name}, _) -> Name;
cause(_, _) -> none.

%% A worker is asked once for each set of options and each state of their files.
check_on_worker(Role, Kind, Options, Deadline) ->
    Key = {options, Role, Kind, erlang:md5(term_to_binary(lists:map(fun fingerprint/1, Options)))},
    case ssl2_tls_cache:get_note(Key) of
        [Verdict] ->
            Verdict;
        [] ->
            case compile(Role, Kind, Options, Deadline) of
                ok -> note(Key, check_roots(Role, Options));
                {error, Reason} -> of_refusal(Reason, Options)
            end
    end.

note(Key, Verdict) ->
    ssl2_tls_cache:put_note(Key, Verdict),
    Verdict.

check_roots(Role, Options) ->
    Verifies = Role =:= client orelse lists:member({verify, verify_peer}, Options),
    case Verifies andalso ssl2_otp_keys:lacks_roots(Role, Options) of
        true -> {cacerts, "A root has a key that the engine lacks or will not take"};
        false -> none
    end.

%% A listener needs no trial here, because its options are compiled before its port opens.
compile(_, listener, _, _) ->
    ok;
compile(Role, connection, Options, Deadline) ->
    case ssl2_tls:prepare(Role, ssl, Options) of
        {ok, Tls} -> load(ssl2_server_config:new(Tls), ssl2_engine:responsive_channel(Deadline), Deadline);
        {error, _} = Error -> Error
    end.

load({ok, Config}, {ok, Channel}, Deadline) ->
    case ssl2_server_config:load(Config, opening, Channel, fun() -> Deadline end) of
        ok -> ssl2_server_config:drop(ssl2_server_config:id(Config), Channel);
        {error, _} = Error -> Error
    end;
load({ok, _}, NoChannel, _) -> NoChannel;
load(NoConfig, _, _) -> NoConfig.

%% A short stand-in for an option in the cache's key, whose cost does not grow with the number of roots. A collision
%% only makes two sets of options share a verdict.
fingerprint({cacerts, [First | _] = Roots}) when length(Roots) > 8 -> {length(Roots), First, lists:last(Roots)};
fingerprint({password, _}) -> password;
fingerprint({certs_keys, List}) when length(List) >= 0 ->
    [lists:map(fun fingerprint/1, maps:to_list(Each)) || #{} = Each <- List];
fingerprint({Name, Path}) when Name =:= certfile; Name =:= keyfile; Name =:= cacertfile ->
    case file:read_file_info(Path, [raw, {time, posix}]) of
        {ok, #file_info{size = Size, inode = Inode, ctime = Changed}} -> {Name, Size, Inode, Changed};
        {error, _} -> {Name, Path}
    end;
fingerprint(Option) -> Option.
