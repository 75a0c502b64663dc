%% Makes the certificates of a chains_plan, and plays its handshake. The peer is ssl, which sends a chain as given.
-module(chains_stage).

-export([authorities/0, verdicts/3]).

-import(test_der, [sequence/1, tagged/2, oid/1]).

-define(UNKNOWN_EXTENSION, {1, 2, 3, 4}).
-define(POLICIES, {2, 5, 29, 32}).

%% A name and a key of each kind for every authority. Keys are slow to make, so all plans share them.
authorities() ->
    Rsa = fun(Bits) -> {same_as, test_certs:root(none, #{key => {rsa, Bits}})} end,
    Keys = [{p256, p256}, {rsa, Rsa(2048)}, {small_rsa, Rsa(1024)}],
    All = [{{Authority, Kind}, test_certs:root(none, #{cn => name(Authority), key => Key})}
           || Authority <- chains_plan:authorities(), {Kind, Key} <- Keys],
    maps:from_list([{server, test_certs:self_signed(none, #{})} | All]).

%% What each Api makes of the plan's peer: `ok', or its refusal as text.
verdicts(Apis, Plan, Authorities) ->
    Issued = issue(Plan, Authorities),
    [verdict(Api, Plan, Issued) || Api <- Apis].

%% #{Id => Certificate}, and under `server' the one that a verifying server presents.
issue(#{certs := Certs, keys := Keys, key_ids := KeyIds}, Authorities) ->
    Find = fun(Authority) -> map_get({Authority, maps:get(Authority, Keys, p256)}, Authorities) end,
    #{private := Wrong} = Find(junk),
    Issued = maps:map(fun(Id, {Subject, Issuer, Traits}) ->
        Signer = maps:merge(Find(Issuer), maps:from_list([{private, Wrong} || lists:member(forged, Traits)])),
        Extensions = lists:flatmap(fun extensions/1, Traits) ++ [Each || KeyIds, Each <- key_ids(Subject, Issuer)],
        Options = maps:from_list([{cn, name(Subject)}, {key, {same_as, Find(Subject)}}, {extensions, Extensions}
                                  | lists:flatmap(fun settings/1, Traits)]),
        if Id == leaf -> test_certs:leaf(Signer, Options); true -> test_certs:intermediate(Signer, Options) end
    end, Certs),
    Issued#{server => map_get(server, Authorities)}.

verdict(Api, #{role := Role, version := Version, sent := Sent, options := Options} = Plan, Issued) ->
    Common = [{log_level, none} | [{reuse_sessions, false} || Version == 'tlsv1.2']],
    Verifier = [{verify, verify_peer}, {cacerts, ders(map_get(store, Plan), Issued)} | Common]
        ++ lists:flatmap(fun(Option) -> option(Option, Issued) end, maps:to_list(Options)),
    Peer = [{cert, ders(Sent, Issued)}, {key, map_get(key, map_get(leaf, Issued))} | Common],
    Spec = case Role of
        client -> #{client => Api, client_options => Verifier, server => ssl, server_options => Peer};
        server -> #{client => ssl, client_options => Peer, server => Api,
                    server_options => as_server(Version, Issued) ++ Verifier}
    end,
    {Client, Server} = test_pair:attempt([], Spec#{version => Version, cert => none}),
    {Ours, Theirs} = if Role == client -> {Client, Server}; true -> {Server, Client} end,
    [Module:close(Socket) || {Module, {ok, Socket}} <- [{Api, Ours}, {ssl, Theirs}]],
    case Ours of
        {ok, _} -> ok;
        {error, {tls_alert, {_, Text}}} -> Text
    end.

%% A TLS 1.3 client would keep back a chain from an authority that the server does not name.
as_server(Version, #{server := Certificate}) ->
    [{certificate_authorities, false} || Version == 'tlsv1.3']
        ++ [{fail_if_no_peer_cert, true} | test_tls:presenting(Certificate)].

name({namesake, Authority}) -> name(Authority);
name(leaf) -> "www.shop.test";
name(Authority) -> "Authority " ++ atom_to_list(Authority).

settings(expired) -> [{valid, {-9, -1}}];
settings(not_yet_valid) -> [{valid, {1, 9}}];
settings(sha1) -> [{digest, sha}];
settings(not_ca) -> [{ca, false}];
settings(no_cert_sign) -> [{key_usage, [crl_sign]}];
settings(plain) -> [{ca, false}, {key_usage, []}];
settings(cert_sign) -> [{key_usage, [digital_signature, cert_sign]}];
settings({purposes, _, _}) -> [{purposes, []}];
settings({Name, _} = Setting) when Name == names; Name == path_length -> [Setting];
settings(_) -> [].

extensions(critical_extension) -> [{?UNKNOWN_EXTENSION, true, test_der:null()}];
extensions(policy) -> [{?POLICIES, false, sequence([sequence([oid({1, 2, 3, 5})])])}];
extensions(needs_policy) -> [{{2, 5, 29, 36}, false, sequence([tagged(16#80, [0])])}];
extensions({purposes, [_ | _] = All, Critical}) ->
    [{{2, 5, 29, 37}, Critical, sequence(lists:map(fun purpose/1, All))}];
extensions({permit, Subtree}) -> [constraint(0, Subtree)];
extensions({exclude, Subtree}) -> [constraint(1, Subtree)];
extensions(_) -> [].

purpose(any) -> oid({2, 5, 29, 37, 0});
purpose(Name) -> oid({1, 3, 6, 1, 5, 5, 7, 3, map_get(Name, #{server => 1, client => 2, code => 3})}).

constraint(Field, Subtree) ->
    Base = case Subtree of
        {_, _, _, _} -> tagged(16#87, tuple_to_list(Subtree) ++ [255, 0, 0, 0]);
        _ -> tagged(16#82, Subtree)
    end,
    {{2, 5, 29, 30}, true, sequence([test_der:explicit(Field, sequence([Base]))])}.

key_ids(Subject, Issuer) ->
    [{{2, 5, 29, 14}, false, test_der:octets(key_id(Subject))},
     {{2, 5, 29, 35}, false, sequence([tagged(16#80, key_id(Issuer))])}].

key_id(Authority) -> erlang:md5(term_to_binary(Authority)).

ders(Ids, Issued) -> [map_get(der, map_get(Id, Issued)) || Id <- Ids].

option({depth, _} = Depth, _) -> [Depth];
option({signature_algs, More}, _) -> [{signature_algs, [ecdsa_secp256r1_sha256, {sha256, ecdsa} | More]}];
option({host, Host}, _) -> [{server_name_indication, Host} || is_list(Host)];
option({match_fun, Kind}, _) -> [{customize_hostname_check, [{match_fun, match_fun(Kind)}]}];
option({partial_chain, Kind}, Issued) -> [{partial_chain, fun(Chain) -> anchor(Kind, Chain, Issued) end}];
option({verify_fun, {ban, Id}}, Issued) ->
    [{verify_fun, {fun verify/3, {ban, public_key:pkix_decode_cert(hd(ders([Id], Issued)), otp)}}}];
option({verify_fun, Kind}, _) -> [{verify_fun, {fun verify/3, Kind}}].

match_fun(https) -> public_key:pkix_verify_hostname_match_fun(https);
match_fun(alias) ->
    fun(_, {dNSName, "alias.test"}) -> true; (_, {dNSName, "other.test"}) -> false; (_, _) -> default end.

anchor({pick, Id}, _, Issued) -> {trusted_ca, hd(ders([Id], Issued))};
anchor(top, [Top | _], _) -> {trusted_ca, Top};
anchor(none, _, _) -> unknown_ca;
anchor(crash, _, _) -> error(crash);
%% As HTTP clients do it: the highest certificate whose key is in the store.
anchor({keys, Store}, Chain, Issued) ->
    Stored = [map_get(private, map_get(Id, Issued)) || Id <- Store],
    Keys = maps:from_list([{Der, Key} || #{der := Der, private := Key} <- maps:values(Issued)]),
    hd([{trusted_ca, Der} || Der <- Chain, lists:member(map_get(Der, Keys), Stored)] ++ [unknown_ca]).

verify(Certificate, Valid, {ban, Certificate}) when is_atom(Valid) -> {fail, banned};
verify(_, {extension, {'Extension', ?POLICIES, _, _}}, ban_policy) -> {fail, banned};
verify(_, {extension, {'Extension', ?UNKNOWN_EXTENSION, _, _}}, {excuse, Excused} = State) ->
    {case lists:member(critical_extension, Excused) of true -> valid; false -> unknown end, State};
verify(_, {extension, _}, State) -> {unknown, State};
verify(_, {bad_cert, Reason} = Event, {excuse, Excused} = State) ->
    case lists:member(excuse(Reason), Excused) of true -> {valid, State}; false -> {fail, Event} end;
verify(_, {bad_cert, _} = Event, _) -> {fail, Event};
verify(_, _, State) -> {valid, State}.

excuse(invalid_ext_key_usage) -> purpose;
excuse({Name, _}) when Name == invalid_ext_keyusage; Name == ca_invalid_ext_keyusage -> purpose;
excuse(Reason) -> Reason.
