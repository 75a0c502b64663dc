%% @private
%% Checks each TLS option by itself, and gathers them in a map. rule/2 is the one list of the options, and
%% docs/tls-options.md is their reference. Errors are thrown, as `{options, {Name, Value}}' or
%% `{wrong_role, Only, {Name, Value}}'.
-module(ssl2_tls_options).

-export([parse/2, is_known/1, why_refused/1, without_socket_options/1, merge/2, verification_funs/1, shown/2]).

%% A value that its option's rule neither takes nor ignores is refused.
-record(rule, {
    %% The values that have an effect, or a fun that returns the checked value and fails on a bad one.
    takes = [] :: [term()] | fun((term()) -> term()),
    %% The values that are accepted and change nothing, or a test for them.
    ignores = [] :: [term()] | fun((term()) -> boolean()),
    %% Whether `undefined' may be given, which is the same as leaving the option out.
    nullable = false :: boolean(),
    role = both :: client | server | both,
    %% What the engine lacks, if that is the reason for refusing the other values.
    why_refused :: string() | undefined
}).

-type t() :: #{atom() => term()}.
-export_type([t/0]).

-define(CREDENTIAL, [cert, certfile, key, keyfile, password, chain]).
-define(BOOLEAN, [true, false]).
-define(IS_TEXT(Value), (is_binary(Value) orelse is_list(Value))).

-define(NO_DTLS, "DTLS is not supported").
-define(NO_PSK, "PSK and SRP are not supported").
-define(NO_OCSP, "OCSP stapling is not supported").
-define(NO_CRL_FETCH,
    "CRLs are never fetched: give them in crls, in crlfile or in a folder of ssl_crl_hash_dir, with verify_peer"
).

-spec parse(client | server, [term()]) -> t().
parse(Role, Options) ->
    Last = maps:from_list([{canonical(Name), Option} || {Name, _} = Option <- lists:map(fun pair/1, Options)]),
    maps:filtermap(fun(Name, Option) -> parse_option(Role, Name, Option) end, Last).

%% Whether this is the name of a TLS option, even of one that is always refused.
-spec is_known(term()) -> boolean().
is_known(Name) ->
    rule(server, canonical(Name)) =/= unknown.

%% What the engine lacks that the option would need, if that is why it is refused.
-spec why_refused(term()) -> string() | undefined.
why_refused(Name) ->
    case rule(server, Name) of
        #rule{why_refused = Why} -> Why;
        unknown -> undefined
    end.

%% Drops the socket options from a list that is given after the socket was opened.
-spec without_socket_options(list()) -> list().
without_socket_options(Options) ->
    [Option || Option <- ssl2_inet:flatten(Options), not ssl2_inet:is_socket_option(Option)].

%% Adds options, as those for one host or one handshake are added to a listener's.
-spec merge(t(), t()) -> t().
merge(Old, New) ->
    Replaced = [Name || {Given, Value} <- maps:to_list(New), Name <- replaces(Given, Value)],
    maps:merge(maps:without(Replaced, Old), New).

%% The options whose funs take part in verifying a peer. If there is none, the engine decides alone.
-spec verification_funs(t()) -> [{atom(), term()}].
verification_funs(Options) ->
    Names = [verify_fun | [Name || #{verify := verify_peer} <- [Options],
                                   Name <- [partial_chain, customize_hostname_check]]],
    [{Name, Funs} || Name <- Names, #{Name := Funs} <- [Options], Funs =/= wildcards].

%% The form in which an error may repeat a value: `hidden' if the value may hold a key or a password.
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
    Rule = rule(Role, Name),
    try check(Rule, Value) of
        ignore -> false;
        {ok, Checked} when Rule#rule.role =:= both; Rule#rule.role =:= Role -> {true, Checked};
        {ok, _} -> throw({wrong_role, Rule#rule.role, {Name, shown(Name, Value)}})
    catch
        error:_ -> throw({options, {Spelling, shown(Name, Value)}})
    end.

%% Fails on an unknown option, and on a value that is bad or refused.
check(#rule{nullable = true}, undefined) ->
    ignore;
check(#rule{takes = Takes, ignores = Ignores}, Value) when Value =/= undefined ->
    case is_ignored(Ignores, Value) of
        true -> ignore;
        false -> {ok, take(Takes, Value)}
    end.

is_ignored(Values, Value) when is_list(Values) -> lists:member(Value, Values);
is_ignored(Test, Value) -> Test(Value).

take(Values, Value) when is_list(Values) -> true = lists:member(Value, Values), Value;
take(Check, Value) -> Check(Value).

%% Finds a secret in the wrong place, such as a key given as a file's name, or a list of options inside another.
holds_secret(Bytes, _) when is_binary(Bytes) -> binary:match(Bytes, <<"PRIVATE KEY-----">>) =/= nomatch;
holds_secret("PRIVATE KEY-----" ++ _, _) -> true;
holds_secret([Head | Tail], Names) -> holds_secret(Head, Names) orelse holds_secret(Tail, Names);
holds_secret({Name, Value}, Names) -> lists:member(Name, Names) orelse holds_secret([Name, Value], Names);
holds_secret(Map, Names) when is_map(Map) -> holds_secret(maps:to_list(Map), Names);
holds_secret(_, _) -> false.

%% Certificates and keys
rule(_, certfile) -> #rule{takes = fun file/1};
rule(_, keyfile) -> #rule{takes = fun file/1};
rule(_, cert) -> #rule{takes = fun cert/1, nullable = true};
rule(_, chain) -> #rule{takes = fun(Pems) -> ssl2_secret:hide(parts(Pems)) end, ignores = [[]]};
rule(_, key) -> #rule{takes = fun key/1, nullable = true};
rule(_, password) -> #rule{takes = fun password/1};
rule(Role, certs_keys) -> #rule{takes = fun(List) -> [credential(Role, Map) || Map <- List, Map =/= #{}] end};
rule(_, identity) -> #rule{takes = fun identity/1};
%% Verification
rule(_, verify) -> #rule{takes = [verify_none, verify_peer]};
rule(_, cacertfile) -> #rule{takes = fun file/1};
rule(_, cacerts) -> #rule{takes = fun(Pems) -> source(roots, cacerts, Pems) end, nullable = true};
rule(_, crlfile) -> #rule{takes = fun file/1};
rule(_, crls) -> #rule{takes = fun(Pems) -> source(crls, crls, Pems) end, ignores = [[]]};
rule(_, crl_cache) -> #rule{takes = fun crl_cache/1, why_refused = ?NO_CRL_FETCH};
rule(_, crl_check) -> #rule{takes = [peer, best_effort | ?BOOLEAN], why_refused = ?NO_CRL_FETCH};
rule(_, depth) -> #rule{takes = fun(Depth) -> within(Depth, 0, 255) end};
rule(_, rfc2818_verification_hostname) -> #rule{takes = fun host_or_address/1};
rule(_, verify_fun) -> #rule{takes = fun verify_fun/1, nullable = true};
rule(_, partial_chain) -> #rule{takes = fun unary_fun/1};
rule(_, customize_hostname_check) -> #rule{takes = fun hostname_rules/1, ignores = [[]], role = client};
rule(_, fail_if_no_peer_cert) -> #rule{takes = ?BOOLEAN};
rule(_, certificate_authorities) -> #rule{takes = ?BOOLEAN};
%% Algorithms
rule(_, versions) -> #rule{takes = fun versions/1};
rule(_, fallback) -> #rule{takes = ?BOOLEAN, role = client};
rule(_, ciphers) -> #rule{takes = fun(Suites) -> some(ssl2_tls_names:suite_numbers(Suites)) end, ignores = [[]]};
rule(_, honor_cipher_order) -> #rule{takes = ?BOOLEAN, role = server};
rule(_, supported_groups) -> #rule{takes = fun groups/1, nullable = true};
rule(_, eccs) -> #rule{takes = fun groups/1};
rule(_, signature_algs) -> #rule{takes = fun schemes/1, nullable = true};
rule(_, signature_algs_cert) -> #rule{takes = fun schemes/1, nullable = true};
%% Names and protocols
rule(_, alpn_advertised_protocols) -> #rule{takes = fun protocols/1, nullable = true, role = client};
rule(_, alpn_preferred_protocols) -> #rule{takes = fun protocols/1, nullable = true, role = server};
rule(_, server_name_indication) -> #rule{takes = fun server_name/1, nullable = true, role = client};
rule(_, sni_hosts) -> #rule{takes = fun sni_hosts/1, ignores = [[]], role = server};
rule(_, sni_fun) -> #rule{takes = fun unary_fun/1, nullable = true, role = server};
rule(_, handshake) -> #rule{takes = [hello, full]};
%% Resumption
rule(client, session_tickets) -> #rule{takes = [disabled, manual, auto]};
rule(server, session_tickets) ->
    #rule{takes = [disabled, stateful, stateless, stateful_with_cert, stateless_with_cert]};
rule(_, use_ticket) -> #rule{takes = fun first_ticket/1, nullable = true, role = client};
rule(_, stateless_tickets_seed) -> #rule{takes = fun ticket_seed/1, nullable = true, role = server};
rule(Role, reuse_sessions) -> #rule{takes = ?BOOLEAN ++ [save || Role =:= client]};
rule(Role, reuse_session) -> #rule{takes = fun(Value) -> reuse_session(Role, Value) end, nullable = true};
%% Limits, secrets and logging
rule(_, max_handshake_size) -> #rule{takes = fun(Size) -> within(Size, 1, 1 bsl 24 - 1) end};
rule(_, key_update_at) -> #rule{takes = fun key_update_at/1, ignores = [infinity]};
rule(_, keep_secrets) -> #rule{takes = fun keep_secrets/1};
rule(_, log_level) -> #rule{takes = [none, all, emergency, alert, critical, error, warning, notice, info, debug]};
rule(_, log_alert) -> #rule{takes = ?BOOLEAN};
%% Options of `ssl' that have nothing to act on here
rule(_, verify_client_once) -> #rule{ignores = ?BOOLEAN};
rule(_, secure_renegotiate) -> #rule{ignores = ?BOOLEAN};
rule(_, client_renegotiation) -> #rule{ignores = ?BOOLEAN};
rule(_, middlebox_comp_mode) -> #rule{ignores = ?BOOLEAN};
rule(_, padding_check) -> #rule{ignores = ?BOOLEAN};
rule(_, honor_ecc_order) -> #rule{ignores = ?BOOLEAN};
rule(_, cookie) -> #rule{ignores = ?BOOLEAN};
rule(_, ocsp_nonce) -> #rule{ignores = ?BOOLEAN};
rule(_, ocsp_responder_certs) -> #rule{ignores = fun is_list/1};
rule(_, psk_groups) -> #rule{ignores = fun is_list/1};
rule(_, receiver_spawn_opts) -> #rule{ignores = fun is_list/1};
rule(_, sender_spawn_opts) -> #rule{ignores = fun is_list/1};
rule(_, next_protocols_advertised) -> #rule{ignores = fun is_list/1, nullable = true};
rule(_, client_preferred_next_protocols) ->
    #rule{ignores = fun(Preference) -> is_list(element(2, Preference)) end, nullable = true};
rule(_, next_protocol_selector) -> #rule{ignores = fun(Fun) -> is_function(Fun, 1) end, nullable = true};
rule(Role, dh) -> #rule{ignores = fun(Der) -> Role =:= server andalso is_binary(Der) end, nullable = true};
rule(Role, dhfile) -> #rule{ignores = fun(Path) -> Role =:= server andalso ?IS_TEXT(Path) end};
rule(_, hibernate_after) -> #rule{ignores = fun is_timeout/1, nullable = true};
rule(_, beast_mitigation) -> #rule{ignores = [disabled, one_n_minus_one, zero_n]};
rule(Role, max_fragment_length) ->
    #rule{ignores = [Size || Role =:= client, Size <- [512, 1024, 2048, 4096]], nullable = true};
rule(Role, anti_replay) ->
    #rule{ignores = fun(Filter) -> Role =:= server andalso is_replay_filter(Filter) end, nullable = true};
rule(_, cb_info) -> #rule{ignores = fun(Transport) -> element(1, Transport) =:= gen_tcp end};
rule(_, ssl_imp) -> #rule{ignores = fun(_) -> true end};
%% Options that are refused, unless their value asks for nothing
rule(_, protocol) -> #rule{ignores = [tls], why_refused = ?NO_DTLS};
rule(_, use_srtp) -> #rule{nullable = true, why_refused = ?NO_DTLS};
rule(_, psk_identity) -> #rule{nullable = true, why_refused = ?NO_PSK};
rule(_, srp_identity) -> #rule{nullable = true, why_refused = ?NO_PSK};
rule(_, user_lookup_fun) -> #rule{nullable = true, why_refused = ?NO_PSK};
rule(_, renegotiate_at) -> #rule{why_refused = "renegotiation is not supported"};
rule(_, stapling) -> #rule{ignores = [no_staple], why_refused = ?NO_OCSP};
rule(_, ocsp_stapling) -> #rule{ignores = [false], why_refused = ?NO_OCSP};
rule(Role, early_data) ->
    #rule{ignores = [disabled || Role =:= server], nullable = true, why_refused = "early data is not supported"};
rule(_, cert_policy_opts) -> #rule{ignores = [[]], why_refused = "certificate policies cannot be required"};
rule(_, allow_any_ca_purpose) ->
    #rule{ignores = [false], why_refused = "an issuer's extended key usage is always checked"};
rule(_, erl_dist) ->
    #rule{ignores = [false], why_refused = "Erlang distribution runs on the engine with -proto_dist inet_ssl2"};
rule(_, ktls) -> #rule{ignores = [false], why_refused = "kernel TLS is not supported"};
rule(_, _) -> unknown.

file(Path) ->
    false = holds_secret(Path, []),
    path(Path).

cert(Der) when is_binary(Der) -> ssl2_secret:hide([Der]);
cert([_ | _] = Ders) -> ssl2_secret:hide(parts(Ders)).

key({Type, Der}) when is_binary(Der) ->
    true = lists:member(Type, [rsa, 'RSAPrivateKey', 'ECPrivateKey', 'PrivateKeyInfo']),
    ssl2_secret:hide([Der]).

password(Fun) when is_function(Fun, 0) -> ssl2_secret:hide(password_bytes(Fun()));
password(Text) -> ssl2_secret:hide(password_bytes(Text)).

identity(Name) when is_atom(Name) -> atom_to_binary(Name);
identity(Name) -> text(Name).

source(Field, Option, Pems) -> ssl2_tls_config:encode_source(Field, Option, parts(Pems)).

crl_cache({ssl_crl_hash_dir, {_, [{dir, Folder}]}}) -> {folder, path(Folder)};
crl_cache({ssl_crl_cache, {_, []}}) -> inserted;
crl_cache({Module, {_, Arguments}} = Cache) when is_atom(Module), is_list(Arguments) -> {other, Cache}.

host_or_address(Ip) when is_tuple(Ip) -> text(inet:ntoa(Ip));
host_or_address(Name) -> host_name(Name).

verify_fun({Fun, _} = WithState) when is_function(Fun, 3); is_function(Fun, 4) -> WithState;
verify_fun(Fun) when is_function(Fun, 1) -> {fun ssl2_verify_fun:legacy_fun/3, Fun}.

unary_fun(Fun) when is_function(Fun, 1) -> Fun.

%% Nearly every HTTP client passes public_key's fun for wildcards. It accepts every name that the engine does, so the
%% engine pauses for it only if it finds no match.
hostname_rules(Rules) ->
    true = lists:all(fun is_hostname_rule/1, Rules),
    case Rules of
        [{match_fun, Fun}] ->
            IsHttps = erlang:fun_info(Fun, module) =:= {module, public_key} andalso
                Fun =:= public_key:pkix_verify_hostname_match_fun(https),
            if IsHttps -> wildcards; true -> Rules end;
        _ ->
            Rules
    end.

is_hostname_rule({match_fun, Fun}) -> is_function(Fun, 2);
is_hostname_rule({Name, Fun}) -> (Name =:= fail_callback orelse Name =:= fqdn_fun) andalso is_function(Fun, 1).

versions(Names) ->
    Numbers = [hd(ssl2_tls_names:number(version, Name)) || Name <- Names],
    some([Number || Number <- Numbers, Number >= 16#0303]).

groups(Groups) ->
    true = lists:all(fun is_atom/1, Groups),
    some([Number || Group <- Groups, Number <- ssl2_tls_names:number(group, Group)]).

schemes(Schemes) -> some(ssl2_tls_names:scheme_numbers(Schemes)).

protocols(Protocols) ->
    true = lists:all(fun(Protocol) -> byte_size(Protocol) > 0 andalso byte_size(Protocol) < 256 end, Protocols),
    Protocols.

server_name(disable) -> disable;
server_name(Name) -> host_name(Name).

%% The first entry for a name wins, as with `ssl'.
sni_hosts(Hosts) -> maps:from_list(lists:reverse(lists:map(fun sni_host/1, Hosts))).

first_ticket([#{ticket := Ticket} | _]) when is_binary(Ticket) -> ssl2_secret:hide(Ticket).

ticket_seed(Seed) when byte_size(Seed) >= 16 -> ssl2_secret:hide(Seed).

reuse_session(client, Id) when is_binary(Id) -> {id, Id};
reuse_session(client, {Id, Data}) when is_binary(Id), is_binary(Data) -> {data, ssl2_secret:hide(Data)};
reuse_session(server, Fun) when is_function(Fun, 4) -> never.

key_update_at(Bytes) when is_integer(Bytes), Bytes > 0 -> min(Bytes, 1 bsl 63).

keep_secrets({When, Fun} = Log) when When =:= keylog orelse When =:= keylog_hs, is_function(Fun, 1) -> Log;
keep_secrets(Flag) when is_boolean(Flag) -> Flag.

is_timeout(Time) -> Time =:= infinity orelse (is_integer(Time) andalso Time >= 0).

is_replay_filter(Filter) -> Filter =:= '10k' orelse Filter =:= '100k' orelse tuple_size(Filter) =:= 3.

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

password_bytes(Bytes) when is_binary(Bytes) -> Bytes;
password_bytes(Chars) when is_list(Chars) -> <<_/binary>> = unicode:characters_to_binary(Chars).

host_name(Name) ->
    Host = string:trim(text(Name), trailing, "."),
    true = byte_size(Host) > 0 andalso byte_size(Host) < 256 andalso binary:match(Host, <<0>>) =:= nomatch,
    Host.

text(Text) when ?IS_TEXT(Text) -> <<_, _/binary>> = unicode:characters_to_binary(Text).

within(N, Min, Max) when is_integer(N), N >= Min, N =< Max -> N.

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
