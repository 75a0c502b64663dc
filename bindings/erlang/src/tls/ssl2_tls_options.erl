%% @private
%% Checks each TLS option by itself, one clause each, and gathers them in a map. docs/tls-options.md is the reference.
%% Errors are thrown, as `{options, {Name, Value}}' or `{wrong_role, Only, {Name, Value}}'.
-module(ssl2_tls_options).

-export([parse/2, without_socket_options/1, merge/2, why_refused/1, shown/2]).

-type t() :: #{atom() => term()}.
-export_type([t/0]).

-define(CREDENTIAL, [cert, certfile, key, keyfile, password, chain]).
-define(IS_TEXT(Value), (is_binary(Value) orelse is_list(Value))).

-spec parse(client | server, [term()]) -> t().
parse(Role, Options) ->
    Last = maps:from_list([{canonical(Name), Option} || {Name, _} = Option <- lists:map(fun pair/1, Options)]),
    maps:filtermap(fun(Name, Option) -> parse_option(Role, Name, Option) end, Last).

%% For options that come after the socket was opened.
-spec without_socket_options(list()) -> list().
without_socket_options(Options) ->
    [Option || Option <- ssl2_inet:flatten(Options), not ssl2_inet:is_socket_option(Option)].

%% Adds options, as those for one host or one handshake are added to a listener's.
-spec merge(t(), t()) -> t().
merge(Old, New) ->
    Replaced = [Name || {Given, Value} <- maps:to_list(New), Name <- replaces(Given, Value)],
    maps:merge(maps:without(Replaced, Old), New).

%% What the engine lacks that the option would need, if that is why it is refused.
-spec why_refused(term()) -> string() | undefined.
why_refused(Name) when Name =:= protocol; Name =:= use_srtp -> "DTLS is not supported";
why_refused(Name) when Name =:= psk_identity; Name =:= srp_identity; Name =:= user_lookup_fun ->
    "PSK and SRP are not supported";
why_refused(renegotiate_at) -> "renegotiation is not supported";
why_refused(Name) when Name =:= stapling; Name =:= ocsp_stapling -> "OCSP stapling is not supported";
why_refused(Name) when Name =:= crl_cache; Name =:= crl_check ->
    "CRLs are never fetched: give them in crls, in crlfile or in a folder of ssl_crl_hash_dir, with verify_peer";
why_refused(early_data) -> "early data is not supported";
why_refused(cert_policy_opts) -> "certificate policies cannot be required";
why_refused(allow_any_ca_purpose) -> "an issuer's extended key usage is always checked";
why_refused(erl_dist) -> "Erlang distribution runs on the engine with -proto_dist inet_ssl2";
why_refused(ktls) -> "kernel TLS is not supported";
why_refused(_) -> undefined.

%% A value as an error may repeat it: `hidden' if it may hold a key or a password.
-spec shown(atom(), term()) -> term().
shown(Name, Value) ->
    Secret = [cert, chain, key, password, certs_keys, sni_hosts, stateless_tickets_seed, srp_identity,
              user_lookup_fun, use_ticket, reuse_session],
    IsCompound = not is_atom(Value) andalso not is_number(Value),
    case IsCompound andalso (lists:member(Name, Secret) orelse holds_secret(Value, Secret)) of
        true -> hidden;
        false -> Value
    end.

canonical(verify_type) -> verify;
canonical(Name) -> Name.

pair({Name, _} = Option) when is_atom(Name) -> Option;
pair(Name) when is_atom(Name) -> throw({options, {Name, true}});
pair(Option) when tuple_size(Option) > 2 -> throw({options, {element(1, Option), shown(element(1, Option), Option)}});
pair(Other) -> throw({options, {not_an_option, shown(not_an_option, Other)}}).

parse_option(Role, Name, {Spelling, Value}) ->
    try check(Role, Name, Value) of
        ignore -> false;
        {ok, Checked} -> only_for(Role, Name, Value) andalso {true, Checked}
    catch
        error:_ -> throw({options, {Spelling, shown(Name, Value)}})
    end.

only_for(Role, Name, Value) ->
    Only = role_of(Name),
    Only =:= both orelse Only =:= Role orelse throw({wrong_role, Only, {Name, shown(Name, Value)}}).

role_of(Name) ->
    Server = [alpn_preferred_protocols, sni_hosts, sni_fun, honor_cipher_order, stateless_tickets_seed],
    Client = [alpn_advertised_protocols, server_name_indication, customize_hostname_check, use_ticket, fallback],
    case {lists:member(Name, Server), lists:member(Name, Client)} of
        {true, _} -> server;
        {_, true} -> client;
        _ -> both
    end.

%% Such as a key in an option for a file's name, or a list of options inside another.
holds_secret(Bytes, _) when is_binary(Bytes) -> binary:match(Bytes, <<"PRIVATE KEY-----">>) =/= nomatch;
holds_secret("PRIVATE KEY-----" ++ _, _) -> true;
holds_secret([Head | Tail], Names) -> holds_secret(Head, Names) orelse holds_secret(Tail, Names);
holds_secret({Name, Value}, Names) -> lists:member(Name, Names) orelse holds_secret([Name, Value], Names);
holds_secret(Map, Names) when is_map(Map) -> holds_secret(maps:to_list(Map), Names);
holds_secret(_, _) -> false.

%% Fails on a value that is bad or refused.
check(_, Name, undefined) ->
    true = lists:member(Name, [
        cert, key, cacerts, verify_fun, sni_fun, server_name_indication, alpn_advertised_protocols,
        alpn_preferred_protocols, next_protocols_advertised, client_preferred_next_protocols, next_protocol_selector,
        signature_algs, signature_algs_cert, supported_groups, use_ticket, reuse_session, early_data, anti_replay,
        stateless_tickets_seed, max_fragment_length, hibernate_after, dh, psk_identity, srp_identity, user_lookup_fun,
        use_srtp
    ]),
    ignore;
%% Certificates and keys
check(_, Name, Path) when Name =:= certfile; Name =:= keyfile; Name =:= cacertfile; Name =:= crlfile ->
    false = holds_secret(Path, []),
    {ok, path(Path)};
check(_, cert, Der) when is_binary(Der) -> {ok, ssl2_secret:hide([Der])};
check(_, cert, [_ | _] = Ders) -> {ok, ssl2_secret:hide(parts(Ders))};
check(_, Name, []) when Name =:= chain; Name =:= crls -> ignore;
check(_, chain, Pems) -> {ok, ssl2_secret:hide(parts(Pems))};
check(_, key, {Type, Der}) when is_binary(Der) ->
    true = lists:member(Type, [rsa, 'RSAPrivateKey', 'ECPrivateKey', 'PrivateKeyInfo']),
    {ok, ssl2_secret:hide([Der])};
check(_, password, Fun) when is_function(Fun, 0) -> {ok, ssl2_secret:hide(password(Fun()))};
check(_, password, Text) -> {ok, ssl2_secret:hide(password(Text))};
check(Role, certs_keys, List) -> {ok, [credential(Role, Map) || Map <- List, Map =/= #{}]};
check(_, identity, Name) when is_atom(Name) -> {ok, atom_to_binary(Name)};
check(_, identity, Name) -> {ok, text(Name)};
%% Verification
check(_, verify, Mode) when Mode =:= verify_none; Mode =:= verify_peer -> {ok, Mode};
check(_, cacerts, Pems) -> {ok, ssl2_tls_config:encode_source(roots, cacerts, parts(Pems))};
check(_, crls, Pems) -> {ok, ssl2_tls_config:encode_source(crls, crls, parts(Pems))};
check(_, crl_cache, {ssl_crl_hash_dir, {_, [{dir, Folder}]}}) -> {ok, {folder, path(Folder)}};
check(_, crl_cache, {ssl_crl_cache, {_, []}}) -> {ok, inserted};
check(_, crl_cache, {Module, {_, Arguments}} = Cache) when is_atom(Module), is_list(Arguments) -> {ok, {other, Cache}};
check(_, crl_check, Mode) when is_boolean(Mode); Mode =:= peer; Mode =:= best_effort -> {ok, Mode};
check(_, depth, Depth) when is_integer(Depth), Depth >= 0, Depth =< 255 -> {ok, Depth};
check(_, rfc2818_verification_hostname, Ip) when is_tuple(Ip) -> {ok, text(inet:ntoa(Ip))};
check(_, rfc2818_verification_hostname, Name) -> {ok, host_name(Name)};
check(_, verify_fun, {Fun, _} = WithState) when is_function(Fun, 3); is_function(Fun, 4) -> {ok, WithState};
check(_, verify_fun, Fun) when is_function(Fun, 1) -> {ok, {fun ssl2_tls_verify:legacy_fun/3, Fun}};
check(_, Name, Fun) when Name =:= partial_chain orelse Name =:= sni_fun, is_function(Fun, 1) -> {ok, Fun};
check(_, customize_hostname_check, []) -> ignore;
check(_, customize_hostname_check, List) -> {ok, ssl2_tls_verify:hostname_rules(List)};
check(_, Name, Flag) when
    Name =:= fail_if_no_peer_cert; Name =:= certificate_authorities; Name =:= honor_cipher_order; Name =:= fallback
->
    {ok, boolean(Flag)};
%% Algorithms
check(_, versions, Names) ->
    Numbers = [hd(ssl2_tls_names:number(version, Name)) || Name <- Names],
    {ok, some([Number || Number <- Numbers, Number >= 16#0303])};
check(_, ciphers, []) -> ignore;
check(_, ciphers, Suites) -> {ok, some(ssl2_tls_names:suite_numbers(Suites))};
check(_, Name, Groups) when Name =:= supported_groups; Name =:= eccs ->
    true = lists:all(fun is_atom/1, Groups),
    {ok, some([Number || Group <- Groups, Number <- ssl2_tls_names:number(group, Group)])};
check(_, Name, Schemes) when Name =:= signature_algs; Name =:= signature_algs_cert ->
    {ok, some(ssl2_tls_names:scheme_numbers(Schemes))};
%% Names and protocols
check(_, Name, Protocols) when Name =:= alpn_advertised_protocols; Name =:= alpn_preferred_protocols ->
    true = lists:all(fun(Protocol) -> byte_size(Protocol) > 0 andalso byte_size(Protocol) < 256 end, Protocols),
    {ok, Protocols};
check(_, server_name_indication, disable) -> {ok, disable};
check(_, server_name_indication, Name) -> {ok, host_name(Name)};
check(_, sni_hosts, []) -> ignore;
check(_, sni_hosts, Hosts) -> {ok, maps:from_list(lists:reverse(lists:map(fun sni_host/1, Hosts)))};
check(_, handshake, Mode) when Mode =:= hello; Mode =:= full -> {ok, Mode};
%% Resumption
check(client, session_tickets, Mode) when Mode =:= disabled; Mode =:= manual; Mode =:= auto -> {ok, Mode};
check(server, session_tickets, Mode) ->
    true = lists:member(Mode, [disabled, stateful, stateless, stateful_with_cert, stateless_with_cert]),
    {ok, Mode};
check(_, use_ticket, [#{ticket := Ticket} | _]) when is_binary(Ticket) -> {ok, ssl2_secret:hide(Ticket)};
check(_, stateless_tickets_seed, Seed) when byte_size(Seed) >= 16 -> {ok, ssl2_secret:hide(Seed)};
check(client, reuse_sessions, save) -> {ok, save};
check(_, reuse_sessions, Flag) -> {ok, boolean(Flag)};
check(client, reuse_session, Id) when is_binary(Id) -> {ok, {id, Id}};
check(client, reuse_session, {Id, Data}) when is_binary(Id), is_binary(Data) -> {ok, {data, ssl2_secret:hide(Data)}};
check(server, reuse_session, Fun) when is_function(Fun, 4) -> {ok, never};
%% Limits and secrets
check(_, max_handshake_size, Size) when is_integer(Size), Size > 0, Size < 1 bsl 24 -> {ok, Size};
check(_, key_update_at, infinity) -> ignore;
check(_, key_update_at, Bytes) when is_integer(Bytes), Bytes > 0 -> {ok, min(Bytes, 1 bsl 63)};
check(_, keep_secrets, {When, Fun} = Log) when When =:= keylog orelse When =:= keylog_hs, is_function(Fun, 1) ->
    {ok, Log};
check(_, keep_secrets, Flag) -> {ok, boolean(Flag)};
%% Logging
check(_, log_level, Level) ->
    true = lists:member(Level, [none, all, emergency, alert, critical, error, warning, notice, info, debug]),
    {ok, Level};
check(_, log_alert, Flag) -> {ok, boolean(Flag)};
check(Role, Name, Value) ->
    true = is_harmless(Role, Name, Value),
    ignore.

%% Options that change nothing here, and the values of refused options that ask for nothing.
is_harmless(_, Name, Flag) when
    Name =:= verify_client_once; Name =:= secure_renegotiate; Name =:= middlebox_comp_mode; Name =:= padding_check;
    Name =:= honor_ecc_order; Name =:= cookie; Name =:= ocsp_nonce; Name =:= client_renegotiation
->
    is_boolean(Flag);
is_harmless(_, Name, false) ->
    lists:member(Name, [erl_dist, ktls, ocsp_stapling, allow_any_ca_purpose]);
is_harmless(_, Name, List) when
    Name =:= next_protocols_advertised; Name =:= receiver_spawn_opts; Name =:= sender_spawn_opts;
    Name =:= psk_groups; Name =:= ocsp_responder_certs
->
    is_list(List);
is_harmless(_, client_preferred_next_protocols, Preference) -> is_list(element(2, Preference));
is_harmless(server, dh, Der) -> is_binary(Der);
is_harmless(server, dhfile, Path) -> ?IS_TEXT(Path);
is_harmless(_, next_protocol_selector, Fun) -> is_function(Fun, 1);
is_harmless(_, hibernate_after, Time) -> Time =:= infinity orelse (is_integer(Time) andalso Time >= 0);
is_harmless(_, beast_mitigation, Mode) -> lists:member(Mode, [disabled, one_n_minus_one, zero_n]);
is_harmless(client, max_fragment_length, Size) -> lists:member(Size, [512, 1024, 2048, 4096]);
is_harmless(server, early_data, Mode) -> Mode =:= disabled;
is_harmless(server, anti_replay, Filter) -> Filter =:= '10k' orelse Filter =:= '100k' orelse tuple_size(Filter) =:= 3;
is_harmless(_, cb_info, Transport) -> element(1, Transport) =:= gen_tcp;
is_harmless(_, ssl_imp, _) -> true;
is_harmless(_, Name, Value) ->
    lists:member({Name, Value}, [{protocol, tls}, {stapling, no_staple}, {cert_policy_opts, []}]).

credential(Role, Map) ->
    [] = maps:keys(Map) -- [identity | ?CREDENTIAL],
    parse(Role, maps:to_list(Map)).

sni_host({Host, Options}) ->
    Parsed = parse(server, without_socket_options(Options)),
    false = is_map_key(sni_hosts, Parsed) orelse is_map_key(sni_fun, Parsed),
    {string:lowercase(host_name(Host)), Parsed}.

%% public_key:cacerts_get/0 gives records {cert, Der, Decoded}.
parts(List) ->
    lists:flatmap(fun part/1, List).

part({cert, Der, _}) when is_binary(Der) -> [Der];
part(Bytes) when is_binary(Bytes) -> [Bytes];
part([Char | _] = Pem) when is_integer(Char) -> [text(Pem)];
part(Nested) -> parts(Nested).

path(Path) when is_binary(Path), Path =/= <<>> -> Path;
path([_ | _] = Path) -> [_ | _] = unicode:characters_to_list(Path).

password(Bytes) when is_binary(Bytes) -> Bytes;
password(Chars) when is_list(Chars) -> <<_/binary>> = unicode:characters_to_binary(Chars).

host_name(Name) ->
    Host = string:trim(text(Name), trailing, "."),
    true = byte_size(Host) > 0 andalso byte_size(Host) < 256 andalso binary:match(Host, <<0>>) =:= nomatch,
    Host.

text(Text) when ?IS_TEXT(Text) -> <<_, _/binary>> = unicode:characters_to_binary(Text).

boolean(Flag) when is_boolean(Flag) -> Flag.

some([_ | _] = List) -> List.

replaces(Name, _) when Name =:= certs_keys; Name =:= identity -> [certs_keys, identity | ?CREDENTIAL];
replaces(Name, _) when Name =:= cert; Name =:= certfile -> [certs_keys, identity, cert, certfile, chain];
replaces(Name, _) when Name =:= key; Name =:= keyfile -> [key, keyfile];
replaces(Name, _) when Name =:= cacerts; Name =:= cacertfile -> [cacerts, cacertfile];
replaces(Name, _) when Name =:= crls; Name =:= crlfile -> [crls, crlfile];
replaces(Name, _) when Name =:= sni_hosts; Name =:= sni_fun -> [sni_hosts, sni_fun];
replaces(log_alert, _) -> [log_level];
replaces(verify, verify_none) -> [fail_if_no_peer_cert, crls, crlfile, crl_check, rfc2818_verification_hostname];
replaces(verify, verify_peer) -> [fail_if_no_peer_cert];
replaces(_, _) -> [].
