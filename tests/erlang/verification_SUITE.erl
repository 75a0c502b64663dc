%% Whom ssl2 lets in and whom it refuses, as client and as server, on both TLS versions. The peer is OTP's ssl.
-module(verification_SUITE).
-include("test.hrl").

-import(test_certs, [leaf/2, intermediate/2, trust/1, crl/2]).
-import(test_tls, [verdict/3, verdict/4]).

-define(refused(Alert, Pattern, Verdict), (fun() ->
    Got = Verdict,
    ?assertMatch({Alert, _}, Got),
    ?assertMatch({match, _}, re:run(element(2, Got), Pattern), Got)
end)()).

all() -> test_tls:all(test_tls:sides()).

groups() ->
    Both = [roots, forms_of_roots, verify_none, last_option_wins, self_signed, impostor_authority, chains, dates,
            issuer_must_be_a_ca, purposes, depth, path_length, name_constraints, critical_extension, crls,
            several_crls, crls_for_the_whole_chain, unusable_crls, crl_check, expected_name, expected_address,
            key_types, weak_keys, weak_digests, signature_algs_cert, long_chain, large_chain, verify_fun_events,
            verify_fun_decides, verify_fun_extensions, verify_fun_crashes, slow_verify_fun, partial_chain,
            renewed_root, renewed_intermediate, own_chain_takes_the_renewal, namesake_roots, cross_signed,
            stored_intermediates_are_checked, bounded_search, address_constraints, signature_algs,
            expired_anchor, partial_chain_below_an_expired_root, verify_fun_sees_policies,
            verify_fun_is_told_what_public_key_misses, verify_fun_sees_each_path, nested_constraints,
            key_usages, lone_peers],
    test_tls:groups([client_tls12, client_tls13],
                    Both ++ [connected_host, sni_is_checked, options_imply_verification, system_roots,
                             customize_hostname_check, https_match_fun, names_as_the_running_ssl,
                             name_of_a_pinned_peer])
        ++ test_tls:groups([server_tls12, server_tls13],
                           Both ++ [missing_certificate, verify_client_once, unnamed_authority]).

init_per_suite(Config0) ->
    Config = test_pair:start(Config0),
    Dir = ?config(priv_dir, Config),
    Rsa = test_certs:root(Dir, #{key => {rsa, 2048}}),
    [{stranger, test_certs:root(Dir, #{})}, {rsa, Rsa}, {small, test_certs:root(Dir, #{key => {rsa, 1024}})} | Config].

end_per_suite(_) -> test_pair:stop().

init_per_group(Name, Config) -> test_tls:enter(Name, Config).
end_per_group(_, _) -> ok.

%% A peer is let in under its own root only, whichever way `verify' is spelt.
roots(Config) ->
    Peer = leaf(root(Config), #{}),
    [begin
         ok = verdict(Config, Peer, [{Name, verify_peer}, {cacerts, [pem(root(Config))]}]),
         ?refused(unknown_ca, "unknown_ca",
                  verdict(Config, Peer, [{Name, verify_peer}, {cacerts, [pem(stranger(Config))]}]))
     end || Name <- [verify, verify_type]].

%% Roots are PEM with many blocks, DER, strings or a file, and the last of them counts as the first does.
forms_of_roots(Config) ->
    #{pem := Pem, der := Der, dir := Dir} = Root = root(Config),
    #{pem := OtherPem, der := OtherDer} = stranger(Config),
    File = test_certs:write(Dir, [OtherPem, Pem]),
    [ok = verdict(Config, leaf(Root, #{}), [{verify, verify_peer}, Option])
     || Option <- [{cacerts, [<<OtherPem/binary, Pem/binary>>]}, {cacerts, [OtherDer, Der]}, {cacerts, [OtherDer, Pem]},
                   {cacerts, [binary_to_list(Pem)]}, {cacertfile, File}, {cacertfile, list_to_binary(File)}]],
    ?refused(unknown_ca, "", verdict(Config, leaf(Root, #{}), [{verify, verify_peer}, {cacerts, []}])).

%% verify_none lets anyone in, though roots are given.
verify_none(Config) ->
    Expired = leaf(stranger(Config), #{valid => {-9, -1}, names => ["elsewhere.test"]}),
    ok = verdict(Config, Expired, [{verify_type, verify_none}, {cacerts, [pem(root(Config))]}]).

%% Of the two spellings, too, the last one wins.
last_option_wins(Config) ->
    Peer = leaf(stranger(Config), #{}),
    Roots = {cacerts, [pem(root(Config))]},
    ok = verdict(Config, Peer, [Roots, {verify, verify_peer}, {verify_type, verify_none}]),
    ?refused(unknown_ca, "", verdict(Config, Peer, [Roots, {verify_type, verify_none}, {verify, verify_peer}])).

%% A self-signed peer is let in if it is itself among the roots.
self_signed(Config) ->
    [begin
         Make = fun(More) -> test_certs:self_signed(?config(priv_dir, Config), maps:merge(Kind#{cn => "Me"}, More)) end,
         [Peer, Namesake, Expired] = lists:map(Make, [#{}, #{}, #{valid => {-9, -1}}]),
         ok = verdict(Config, Peer, trust(Peer)),
         ?refused(bad_certificate, "selfsigned_peer", verdict(Config, Peer, naming_no_roots() ++ trust(root(Config)))),
         ?refused(bad_certificate, "", verdict(Config, Namesake, trust(Peer))),
         ?refused(certificate_expired, "", verdict(Config, Expired, trust(Expired)))
     end || Kind <- [#{}, #{ca => true, key_usage => []}]].

%% An authority with a root's name but another key vouches for nobody, even if the peer sends it along.
impostor_authority(Config) ->
    [Real, Fake] = [test_certs:root(?config(priv_dir, Config), #{cn => "Same"}) || _ <- [1, 2]],
    #{chain := Chain} = Peer = leaf(Fake, #{}),
    ?refused(unknown_ca, "", verdict(Config, Peer, trust(Real))),
    ?assertMatch({_, _}, verdict(Config, Peer#{chain := Chain ++ [der(Fake)]}, trust(Real))).

%% Intermediates come from the peer in any order, or from the roots. One that nobody has breaks the chain.
chains(Config) ->
    Upper = intermediate(root(Config), #{}),
    Lower = intermediate(Upper, #{}),
    Peer = leaf(Lower, #{}),
    [ok = verdict(Config, sending(Peer, Certs), trust(Peer))
     || Certs <- [[Lower, Upper], [Upper, Lower], [Lower, stranger(Config), Upper, root(Config)]]],
    ?refused(unknown_ca, "", verdict(Config, sending(Peer, [Lower]), trusting([root(Config)]))),
    ok = verdict(Config, sending(Peer, [Lower]), trusting([root(Config), Upper])),
    ?refused(unknown_ca, "", verdict(Config, Peer, trusting([Upper]))).

%% Every certificate of the chain must be valid today.
dates(Config) ->
    Root = root(Config),
    [?refused(certificate_expired, Pattern, verdict(Config, Peer, trust(Root)))
     || {Peer, Pattern} <- [{leaf(Root, #{valid => {-9, -1}}), "peer's certificate.*expired"},
                            {leaf(Root, #{valid => {1, 9}}), "not yet valid"},
                            {leaf(intermediate(Root, #{valid => {-9, -1}}), #{}), "issuer 1.*expired"}]].

%% A leaf cannot issue certificates, nor can a CA whose key usage forbids it.
issuer_must_be_a_ca(Config) ->
    Root = root(Config),
    [?assertMatch({_, _}, verdict(Config, leaf(Issuer, #{}), trust(Root)))
     || Issuer <- [leaf(Root, #{key_usage => []}), intermediate(Root, #{ca => false}),
                   intermediate(Root, #{key_usage => [crl_sign]})]].

%% A certificate for servers does not stand for a client, nor the reverse.
purposes(Config) ->
    Root = root(Config),
    Ours = ?config(role, Config),
    [ok = verdict(Config, leaf(Root, #{purposes => Purposes}), trust(Root))
     || Purposes <- [[], [client, server] -- [Ours]]],
    ?refused(unsupported_certificate, "invalid_ext_keyusage",
             verdict(Config, leaf(Root, #{purposes => [Ours]}), trust(Root))).

%% `depth' counts intermediates, and is 10 by default.
depth(Config) ->
    [begin
         ok = verdict(Config, below(root(Config), Depth), Options ++ trust(root(Config))),
         ?refused(handshake_failure, "max_path_length_reached",
                  verdict(Config, below(root(Config), Depth + 1), Options ++ trust(root(Config))))
     end || {Depth, Options} <- [{0, [{depth, 0}]}, {2, [{depth, 2}]}, {10, []}]].

%% A CA's own limit on the path holds.
path_length(Config) ->
    Limited = intermediate(root(Config), #{path_length => 0}),
    ok = verdict(Config, below(Limited, 0), trust(Limited)),
    ?refused(handshake_failure, "max_path_length_reached", verdict(Config, below(Limited, 1), trust(Limited))).

%% A CA that is limited to some names cannot vouch for others.
name_constraints(Config) ->
    Limited = intermediate(root(Config), #{extensions => [only_under("inside.test")]}),
    Verdict = fun(Name) -> verdict(Config, leaf(Limited, #{names => [Name]}), expecting(Name, Config)) end,
    ok = Verdict("a.inside.test"),
    ?refused(bad_certificate, "name_not_permitted", Verdict("a.outside.test")).

%% An unknown extension matters only if it is critical.
critical_extension(Config) ->
    ok = verdict(Config, with_extension(false, Config), trust(root(Config))),
    ?refused(unsupported_certificate, "critical", verdict(Config, with_extension(true, Config), trust(root(Config)))).

%% A listed certificate is refused and another is not, for CRLs as DER and as PEM with several blocks.
crls(Config) ->
    [Good, Bad] = [leaf(root(Config), #{}) || _ <- [1, 2]],
    Crl = crl(root(Config), [Bad]),
    Unrelated = crl(stranger(Config), [Good]),
    [begin
         Options = [{crls, Crls} | trust(Good)],
         ok = verdict(Config, Good, Options),
         ?refused(certificate_revoked, "revoked", verdict(Config, Bad, Options))
     end || Crls <- [[der(Crl)], [pem(Unrelated), pem(Crl)], [iolist_to_binary([pem(Unrelated), pem(Crl)])]]].

%% Of several CRLs from one issuer, any that lists the certificate revokes it.
several_crls(Config) ->
    Peer = leaf(root(Config), #{}),
    Crls = [der(test_certs:crl(root(Config), [Peer], #{valid => {-2, 9}})), der(crl(root(Config), []))],
    [?refused(certificate_revoked, "", verdict(Config, Peer, [{crls, Order} | trust(Peer)]))
     || Order <- [Crls, lists:reverse(Crls)]].

%% A revoked intermediate takes its leaves with it, and an issuer for which no CRL was given passes.
crls_for_the_whole_chain(Config) ->
    Middle = intermediate(root(Config), #{}),
    Peer = leaf(Middle, #{}),
    Verdict = fun(Issuer, Revoked) -> verdict(Config, Peer, [{crls, [pem(crl(Issuer, Revoked))]} | trust(Peer)]) end,
    ok = Verdict(root(Config), []),
    ok = Verdict(Middle, []),
    ?refused(certificate_revoked, "issuer 1", Verdict(root(Config), [Middle])),
    ?refused(certificate_revoked, "peer's certificate", Verdict(Middle, [Peer])).

%% A CRL that is out of date or forged does not count as "none was given".
unusable_crls(Config) ->
    [Real, Fake] = [test_certs:root(?config(priv_dir, Config), #{cn => "Same"}) || _ <- [1, 2]],
    [?refused(bad_certificate, "revocation_status_undetermined",
              verdict(Config, leaf(Real, #{}), [{crls, [pem(Crl)]} | trust(Real)]))
     || Crl <- [test_certs:crl(Real, [], #{valid => {-9, -1}}), crl(Fake, [])]].

%% crl_check makes a CRL compulsory, for the peer or for the whole chain.
crl_check(Config) ->
    Middle = intermediate(root(Config), #{}),
    Peer = leaf(Middle, #{}),
    Verdict = fun(Mode, Issuers) ->
        verdict(Config, Peer, [{crl_check, Mode}, {crls, [der(crl(Issuer, [])) || Issuer <- Issuers]} | trust(Peer)])
    end,
    ok = Verdict(true, [Middle, root(Config)]),
    ?refused(bad_certificate, "undetermined", Verdict(true, [Middle])),
    ok = Verdict(peer, [Middle]),
    ?refused(bad_certificate, "undetermined", Verdict(peer, [root(Config)])),
    ok = Verdict(best_effort, [root(Config)]).

%% A wildcard stands for one whole label, and the common name counts only where there is no other name.
expected_name(Config) ->
    Root = root(Config),
    Peer = leaf(Root, #{cn => "common.test", names => ["exact.test", "*.wild.test", "a*.part.test", "*.test"]}),
    [ok = verdict(Config, Peer, expecting(Name, Config))
     || Name <- ["exact.test", <<"EXACT.test">>, "exact.test.", "a.wild.test", "my_bucket.wild.test"]],
    [?refused(bad_certificate, "hostname_check_failed", verdict(Config, Peer, expecting(Name, Config)))
     || Name <- ["other.test", "a.exact.test", "wild.test", "a.b.wild.test", ".wild.test", "ab.part.test",
                 "common.test", "localhost"]],
    ok = verdict(Config, leaf(Root, #{cn => "common.test", names => []}), expecting("common.test", Config)),
    ?refused(bad_certificate, "hostname",
             verdict(Config, leaf(Root, #{names => ["exact.test\0.evil.test"]}), expecting("exact.test", Config))).

%% An address matches an address, and never a name that looks like one.
expected_address(Config) ->
    Names = [{192, 0, 2, 1}, {16#2001, 16#db8, 0, 0, 0, 0, 0, 1}, "*.0.2.2", "192.0.2.3"],
    Peer = leaf(root(Config), #{names => Names}),
    [ok = verdict(Config, Peer, expecting(Ip, Config)) || Ip <- ["192.0.2.1", {192, 0, 2, 1}, <<"2001:db8::1">>]],
    [?refused(bad_certificate, "hostname_check_failed", verdict(Config, Peer, expecting(Ip, Config)))
     || Ip <- ["192.0.2.2", "192.0.2.3", "2001:db8::2"]].

%% Every supported type of key works in a root and in a leaf.
key_types(Config) ->
    [begin
         Root = test_certs:root(?config(priv_dir, Config), #{key => Key}),
         ?assertEqual(ok, verdict(Config, leaf(Root, #{key => Key}), trust(Root)), Key)
     end || Key <- [p256, p384, p521, {same_as, ?config(rsa, Config)}]
                   ++ [ed25519 || ?config(version, Config) == 'tlsv1.3']].

%% RSA under 2048 bits is refused anywhere in the chain.
weak_keys(Config) ->
    Small = #{key => {same_as, ?config(small, Config)}},
    [?refused(bad_certificate, "1024 bits", verdict(Config, Peer, trust(Peer)))
     || Peer <- [leaf(root(Config), Small), leaf(intermediate(root(Config), Small), #{}),
                 leaf(?config(small, Config), #{})]].

%% SHA-224, SHA-1 and MD5 signatures are refused, except a root's on itself, which proves nothing anyway.
weak_digests(Config) ->
    Rsa = ?config(rsa, Config),
    [?refused(unsupported_certificate, "signed with", verdict(Config, Peer, trust(Peer), by_ssl2()))
     || Peer <- [leaf(Rsa, #{digest => sha}), leaf(root(Config), #{digest => sha}),
                 leaf(intermediate(Rsa, #{digest => sha}), #{}), leaf(Rsa, #{digest => sha224}),
                 leaf(root(Config), #{digest => sha224})]],
    Sha224 = leaf(Rsa, #{digest => sha224}),
    ok = verdict(Config, Sha224, [excusing([unsupported_signature]) | trust(Rsa)], by_ssl2()),
    %% BoringSSL cannot even check MD5, so no root is found to have signed.
    ?refused(unknown_ca, "signed with md5", verdict(Config, leaf(Rsa, #{digest => md5}), trust(Rsa), by_ssl2())),
    Old = test_certs:root(?config(priv_dir, Config), #{digest => sha}),
    ok = verdict(Config, leaf(Old, #{}), trust(Old)).

%% signature_algs_cert narrows the signatures that are accepted, or admits SHA-1.
signature_algs_cert(Config) ->
    Verdict = fun(Digest, Scheme) ->
        Peer = leaf(?config(rsa, Config), #{digest => Digest}),
        verdict(Config, Peer, [{signature_algs_cert, [Scheme]} | trust(Peer)], by_ssl2())
    end,
    ok = Verdict(sha384, rsa_pkcs1_sha384),
    ok = Verdict(sha, rsa_pkcs1_sha1),
    ?refused(unsupported_certificate, "sha256", Verdict(sha256, rsa_pkcs1_sha384)).

%% A peer may send 32 certificates.
long_chain(Config) ->
    Options = [{depth, 255} | trust(root(Config))],
    ok = verdict(Config, below(root(Config), 31), Options),
    ?refused(bad_certificate, "more than 32", verdict(Config, below(root(Config), 32), Options)).

%% A chain may take 128 KiB, or what max_handshake_size says.
large_chain(Config) ->
    Padded = fun(KiB) ->
        leaf(root(Config), #{extensions => [{{1, 2, 3, 4}, false, test_der:octets(<<0:(KiB * 8192)>>)}]})
    end,
    Trust = trust(root(Config)),
    ok = verdict(Config, Padded(120), Trust),
    ?refused(illegal_parameter, "excessive message size", verdict(Config, Padded(130), Trust)),
    ok = verdict(Config, Padded(130), [{max_handshake_size, 200000} | Trust]),
    ?refused(illegal_parameter, "", verdict(Config, Padded(30), [{max_handshake_size, 20000} | Trust])).

%% verify_fun is shown the same certificates and events as ssl shows it, and its state is passed along.
verify_fun_events(Config) ->
    Middle = intermediate(root(Config), #{}),
    Self = self(),
    Fun = fun(_, _, {extension, _}, Count) -> {unknown, Count};
             (Cert, Der, Event, Count) -> Self ! {Count, Event, Der, element(1, Cert)}, {valid, Count + 1}
          end,
    Options = [{verify_fun, {Fun, 0}} | trust(Middle)],
    [begin
         ok = verdict(Config, Peer, Options),
         Ours = test_wait:messages(),
         ok = verdict(Config, Peer, Options, #{client => ssl, server => ssl}),
         ?assertEqual(test_wait:messages(), Ours),
         ?assertEqual(Events, [Event || {_, Event, _, 'OTPCertificate'} <- Ours])
     end || {Peer, Events} <- [{leaf(Middle, #{}), [valid, valid_peer]},
                               {leaf(Middle, #{valid => {-9, -1}}), [valid, {bad_cert, cert_expired}, valid_peer]},
                               {test_certs:self_signed(maps:get(dir, Middle), #{}), [{bad_cert, selfsigned_peer}]}]].

%% verify_fun can excuse one flaw without excusing the next, and refuse a flawless peer.
verify_fun_decides(Config) ->
    Accepting = fun(Events) ->
        Fun = fun(_, {extension, _}, State) -> {unknown, State};
                 (_, Event, State) -> case lists:member(Event, Events) of true -> {valid, State}; _ -> {fail, Event} end
              end,
        [{verify_fun, {Fun, []}} | trust(root(Config))]
    end,
    Lenient = Accepting([valid_peer, {bad_cert, cert_expired}]),
    ok = verdict(Config, leaf(root(Config), #{valid => {-9, -1}}), Lenient),
    ?refused(unknown_ca, "", verdict(Config, leaf(stranger(Config), #{valid => {-9, -1}}), Lenient)),
    ?refused(bad_certificate, "hostname",
             verdict(Config, leaf(root(Config), #{}), [{rfc2818_verification_hostname, "other.test"} | Lenient])),
    ?refused(handshake_failure, "valid_peer", verdict(Config, leaf(root(Config), #{}), Accepting([]))).

%% A critical extension passes if verify_fun knows it.
verify_fun_extensions(Config) ->
    Verdict = fun(Answer) ->
        Fun = fun(_, {extension, {'Extension', {1, 2, 3, 4}, true, _}}, State) -> {Answer, State};
                 (_, {extension, _}, State) -> {unknown, State};
                 (_, {bad_cert, _} = Reason, _) -> {fail, Reason};
                 (_, _, State) -> {valid, State}
              end,
        verdict(Config, with_extension(true, Config), [{verify_fun, {Fun, []}} | trust(root(Config))])
    end,
    ok = Verdict(valid),
    ?refused(unsupported_certificate, "critical", Verdict(unknown)).

%% A verify_fun that crashes or answers nonsense refuses the peer.
verify_fun_crashes(Config) ->
    Verdict = fun(Fun) -> verdict(Config, leaf(root(Config), #{}), [{verify_fun, {Fun, []}} | trust(root(Config))]) end,
    ?refused(internal_error, "oops", Verdict(fun(_, _, _) -> error(oops) end)),
    ?refused(handshake_failure, "verify_fun", Verdict(fun(_, _, _) -> true end)).

%% While verify_fun runs, every worker goes on with other handshakes.
slow_verify_fun(Config) ->
    Fun = fun(_, _, State) ->
        [ok = test_tls:outcome(Config, #{client_options => [{verify, verify_none}]}) || _ <- [1, 2]],
        {valid, State}
    end,
    ok = verdict(Config, leaf(root(Config), #{}), [{verify_fun, {Fun, []}} | trust(root(Config))]).

%% partial_chain can make an intermediate the anchor. What lies below it is still checked.
partial_chain(Config) ->
    #{der := Anchor} = Middle = intermediate(stranger(Config), #{cn => "Middle"}),
    Options = fun(Fun) -> [{partial_chain, Fun} | naming_no_roots() ++ trust(root(Config))] end,
    Pinned = Options(fun([Top, _]) when Top == Anchor -> {trusted_ca, Anchor}; (_) -> unknown_ca end),
    ok = verdict(Config, leaf(Middle, #{}), Pinned),
    ok = verdict(Config, leaf(root(Config), #{}), Pinned),
    ?refused(unknown_ca, "", verdict(Config, leaf(intermediate(stranger(Config), #{}), #{}), Pinned)),
    ?refused(certificate_expired, "", verdict(Config, leaf(Middle, #{valid => {-9, -1}}), Pinned)),
    Forged = leaf(intermediate(stranger(Config), #{cn => "Middle"}), #{}),
    ?refused(bad_certificate, "invalid_signature", verdict(Config, Forged#{chain := [der(Forged), Anchor]}, Pinned)),
    ?refused(unknown_ca, "", verdict(Config, Forged, Options(fun(_) -> {trusted_ca, Anchor} end))),
    ?refused(unknown_ca, "", verdict(Config, leaf(Middle, #{}), Options(fun(_) -> error(oops) end))).

%% A root that has expired does no harm beside its renewal, whichever comes first and whichever the peer sends.
renewed_root(Config) ->
    Expired = test_certs:root(?config(priv_dir, Config), #{cn => "Root", valid => {-9, -1}}),
    Renewed = test_certs:root(?config(priv_dir, Config), #{cn => "Root", key => {same_as, Expired}}),
    Peer = leaf(Expired, #{}),
    [ok = verdict(Config, sending(Peer, Sent), trusting(Roots))
     || Roots <- [[Expired, Renewed], [Renewed, Expired]], Sent <- [[], [Expired], [Renewed]]],
    ?refused(certificate_expired, "issuer 1", verdict(Config, Peer, trusting([Expired]))).

%% Nor does an intermediate, whether it is sent or stored.
renewed_intermediate(Config) ->
    Root = root(Config),
    {Expired, Renewed} = renewal(Root),
    Peer = leaf(Expired, #{}),
    [ok = verdict(Config, sending(Peer, Sent), trusting(Stored))
     || {Sent, Stored} <- [{[Expired, Renewed], [Root]}, {[Renewed, Expired], [Root]}, {[Renewed], [Expired, Root]},
                           {[], [Expired, Renewed, Root]}, {[], [Renewed, Expired, Root]}]],
    ?refused(certificate_expired, "issuer 1", verdict(Config, sending(Peer, []), trusting([Expired, Root]))).

%% Where an end completes its own chain from its roots, it passes over an issuer that has expired.
own_chain_takes_the_renewal(Config) ->
    {Expired, Renewed} = renewal(root(Config)),
    Peer = leaf(Expired, #{}),
    Ours = [{verify, verify_none}, {cacerts, [der(Expired), der(Renewed)]} | test_tls:presenting(sending(Peer, []))],
    Theirs = [{fail_if_no_peer_cert, true} || ?config(role, Config) == client] ++ trust(Peer),
    Spec = test_tls:spec(Config, Ours, Theirs),
    ok = test_tls:outcome(Config, maps:merge(Spec, maps:from_list([{cert, none} || ?config(role, Config) == server]))).

%% Roots of one name, without key identifiers, are told apart by their signatures.
namesake_roots(Config) ->
    Roots = [test_certs:root(?config(priv_dir, Config), #{cn => "Same"}) || _ <- [1, 2, 3]],
    [ok = verdict(Config, leaf(Root, #{}), trusting(Roots)) || Root <- Roots].

%% Of an intermediate's two certificates, the one that leads to a root is found, wherever it stands.
cross_signed(Config) ->
    Middle = intermediate(root(Config), #{cn => "Middle"}),
    Cross = intermediate(stranger(Config), #{cn => "Middle", key => {same_as, Middle}}),
    Peer = leaf(Middle, #{}),
    [ok = verdict(Config, sending(Peer, Sent), trusting([Root]))
     || Sent <- [[Cross, Middle], [Middle, Cross]], Root <- [root(Config), stranger(Config)]].

%% An intermediate among the roots is held to the same rules as one that is sent.
stored_intermediates_are_checked(Config) ->
    [begin
         Middle = intermediate(root(Config), Options),
         ?refused(Alert, "issuer 1", verdict(Config, sending(leaf(Middle, #{}), []), trusting([root(Config), Middle])))
     end || {Alert, Options} <- [{handshake_failure, #{ca => false}},
                                 {unsupported_certificate, #{purposes => [?config(role, Config)]}}]].

%% 31 certificates of one name can be put in more orders than could ever be tried.
bounded_search(Config) ->
    Tangle = [test_certs:root(?config(priv_dir, Config), #{cn => "Same"}) || _ <- lists:seq(1, 31)],
    Peer = sending(leaf(hd(Tangle), #{}), Tangle),
    [?refused(bad_certificate, "search .* took more than", verdict(Config, Peer, Funs ++ trusting([root(Config)])))
     || Funs <- [[], [{partial_chain, fun(_) -> unknown_ca end}]]].

%% Constraints on addresses hold, in a root or an intermediate, and do not hide those on the names behind them.
address_constraints(Config) ->
    Subtree = fun(Tag, Value) -> test_der:sequence([test_der:tagged(Tag, Value)]) end,
    Permitted = test_der:explicit(0, [Subtree(16#87, [127, 0, 0, 0, 255, 0, 0, 0]), Subtree(16#82, "inside.test")]),
    Excluded = test_der:explicit(1, Subtree(16#87, [127, 9, 0, 0, 255, 255, 0, 0])),
    Options = #{extensions => [{{2, 5, 29, 30}, true, test_der:sequence([Permitted, Excluded])}]},
    [begin
         Verdict = fun(Names) -> verdict(Config, leaf(Issuer, #{names => [?LOOPBACK | Names]}), trust(Issuer)) end,
         ok = Verdict(["a.inside.test"]),
         [?refused(bad_certificate, "name_not_permitted", Verdict([Name]))
          || Name <- [{10, 0, 0, 1}, {127, 9, 0, 1}, {0, 0, 0, 0, 0, 0, 0, 1}, "a.outside.test"]]
     end || Issuer <- [test_certs:root(?config(priv_dir, Config), Options), intermediate(root(Config), Options)]].

%% signature_algs holds for certificates too, unless they have a list of their own. It never admits SHA-1.
signature_algs(Config) ->
    Verdict = fun(Digest, Options) ->
        Peer = leaf(?config(rsa, Config), #{digest => Digest}),
        verdict(Config, Peer, Options ++ trust(Peer), by_ssl2())
    end,
    Also = fun(Schemes) -> {signature_algs, [ecdsa_secp256r1_sha256 | Schemes]} end,
    ?refused(unsupported_certificate, "sha256WithRSA", Verdict(sha256, [Also([])])),
    ok = Verdict(sha256, [Also([]), {signature_algs_cert, [rsa_pkcs1_sha256]}]),
    [ok = Verdict(sha256, [Also([Scheme])]) || Scheme <- [rsa_pkcs1_sha256, rsa_pss_rsae_sha256, {sha256, rsa}]],
    ?refused(unsupported_certificate, "sha1", Verdict(sha, [Also([rsa_pkcs1_sha1])])),
    Defaults = {signature_algs, ssl2_compat:signature_algs(default, 'tlsv1.3')},
    [ok = Verdict(pss, Options) || Options <- [[], [Also([rsa_pss_pss_sha256])], [Defaults]]],
    ?refused(unsupported_certificate, "Pss", Verdict(pss, [Also([rsa_pss_pss_sha384, rsa_pkcs1_sha256])])).

%% A certificate that a fun takes on trust must still be valid today, and verify_fun is told if it is not.
expired_anchor(Config) ->
    {#{der := Anchor} = Expired, _} = renewal(stranger(Config)),
    Trust = trusting([root(Config)]),
    ?refused(certificate_expired, "issuer 1",
             verdict(Config, leaf(Expired, #{}), [{partial_chain, fun(_) -> {trusted_ca, Anchor} end} | Trust])),
    Lone = leaf(stranger(Config), #{valid => {-9, -1}}),
    ?refused(certificate_expired, "", verdict(Config, Lone, [excusing([unknown_ca]) | Trust])),
    ok = verdict(Config, Lone, [excusing([unknown_ca, cert_expired]) | Trust]).

%% partial_chain is asked about a path that reaches a root too, and what lies above its choice does not matter.
partial_chain_below_an_expired_root(Config) ->
    Root = test_certs:root(?config(priv_dir, Config), #{valid => {-9, -1}}),
    #{der := Anchor} = Middle = intermediate(Root, #{}),
    ok = verdict(Config, leaf(Middle, #{}), [{partial_chain, fun(_) -> {trusted_ca, Anchor} end} | trust(Root)]).

%% A verify_fun can refuse by certificate policy wherever it can under ssl. Newer releases keep that extension.
verify_fun_sees_policies(Config) ->
    Policies = test_der:sequence([test_der:sequence([test_der:oid({1, 2, 3, 4})])]),
    Peer = leaf(root(Config), #{extensions => [{{2, 5, 29, 32}, false, Policies}]}),
    Fun = fun(_, {extension, {'Extension', {2, 5, 29, 32}, _, _}}, _) -> {fail, wrong_policy};
             (_, {extension, _}, State) -> {unknown, State};
             (_, _, State) -> {valid, State}
          end,
    Options = [{verify_fun, {Fun, []}} | trust(Peer)],
    Theirs = verdict(Config, Peer, Options, #{client => ssl, server => ssl}),
    [?assertMatch({handshake_failure, _}, Theirs) || erlang:system_info(otp_release) == "25"],
    case Theirs of
        ok -> ok = verdict(Config, Peer, Options);
        {Alert, _} -> ?refused(Alert, "wrong_policy", verdict(Config, Peer, Options))
    end.

%% OTP 25's public_key lets any certificate without a key usage issue others, and none checks a root's constraints.
verify_fun_is_told_what_public_key_misses(Config) ->
    Peer = leaf(leaf(root(Config), #{key_usage => []}), #{}),
    ?refused(handshake_failure, "missing_basic_constraint", verdict(Config, Peer, [excusing([]) | trust(Peer)])),
    ok = verdict(Config, Peer, [excusing([missing_basic_constraint]) | trust(Peer)]),
    Limited = test_certs:root(?config(priv_dir, Config), #{extensions => [only_under("inside.test")]}),
    ?refused(bad_certificate, "name_not_permitted",
             verdict(Config, leaf(Limited, #{}), [excusing([]) | trust(Limited)])).

%% A verify_fun that refuses one valid path is shown the next.
verify_fun_sees_each_path(Config) ->
    Middle = intermediate(root(Config), #{cn => "Middle"}),
    Cross = intermediate(stranger(Config), #{cn => "Middle", key => {same_as, Middle}}),
    Verdict = fun(Banned) ->
        Fun = fun(_, _, {extension, _}, State) -> {unknown, State};
                 (_, Der, _, State) -> case lists:member(Der, State) of true -> {fail, banned}; _ -> {valid, State} end
              end,
        verdict(Config, sending(leaf(Middle, #{}), [Middle, Cross]),
                [{verify_fun, {Fun, lists:map(fun der/1, Banned)}} | trusting([root(Config), stranger(Config)])])
    end,
    [ok = Verdict([Banned]) || Banned <- [Middle, Cross]],
    ?refused(handshake_failure, "banned", Verdict([Middle, Cross])).

%% A name must lie within the constraints of every authority above it.
nested_constraints(Config) ->
    Verdict = fun(Upper, Lower) ->
        Issuer = intermediate(intermediate(root(Config), #{extensions => [only_under(Upper)]}),
                              #{extensions => [only_under(Lower)]}),
        verdict(Config, leaf(Issuer, #{names => ["a.inside.test"]}), expecting("a.inside.test", Config))
    end,
    ok = Verdict("test", "inside.test"),
    [?refused(bad_certificate, "name_not_permitted", Verdict(Upper, Lower))
     || {Upper, Lower} <- [{"test", "other.test"}, {"other.test", "test"}]].

%% A key usage must fit the rest of its certificate, and an authority needs none.
key_usages(Config) ->
    Verdict = fun(Peer) -> verdict(Config, Peer, trust(Peer)) end,
    ?refused(handshake_failure, "missing_basic_constraint",
             Verdict(leaf(root(Config), #{key_usage => [digital_signature, cert_sign]}))),
    Purposes = test_der:sequence([test_der:oid({1, 3, 6, 1, 5, 5, 7, 3, Purpose}) || Purpose <- [1, 2, 3]]),
    SignsCode = #{extensions => [{{2, 5, 29, 37}, false, Purposes}]},
    ?refused(unsupported_certificate, "key_usage_mismatch", Verdict(leaf(intermediate(root(Config), SignsCode), #{}))),
    ok = Verdict(leaf(intermediate(root(Config), SignsCode#{key_usage => []}), #{})).

%% partial_chain cannot pin a certificate that comes alone. verify_fun has its say on one that is among the roots.
lone_peers(Config) ->
    Pinning = [{partial_chain, fun([Top | _]) -> {trusted_ca, Top} end} | trusting([root(Config)])],
    Own = test_certs:self_signed(?config(priv_dir, Config), #{}),
    ?refused(unknown_ca, "", verdict(Config, leaf(stranger(Config), #{}), Pinning)),
    ?refused(bad_certificate, "selfsigned_peer", verdict(Config, Own, Pinning)),
    Refusing = {verify_fun, {fun(_, valid_peer, _) -> {fail, banned}; (_, _, State) -> {valid, State} end, []}},
    ?refused(handshake_failure, "banned", verdict(Config, Own, [Refusing | trust(Own)])).

%% A verifying client checks the name or the address that it connected to.
connected_host(Config) ->
    [Named, Numbered] = [leaf(root(Config), #{names => [Name]}) || Name <- ["localhost", ?LOOPBACK]],
    Verdict = fun(Peer, Host) -> verdict(Config, Peer, trust(Peer), #{host => Host}) end,
    [ok, ok, ok] = [Verdict(Named, "localhost"), Verdict(Numbered, ?LOOPBACK), Verdict(Numbered, "127.0.0.1")],
    ?refused(bad_certificate, "matches localhost", Verdict(Numbered, "localhost")),
    ?refused(bad_certificate, "IP address", Verdict(Named, ?LOOPBACK)).

%% The name that is sent is the one that is checked. Sending none does not switch the check off.
sni_is_checked(Config) ->
    Peer = leaf(root(Config), #{names => ["a.test"]}),
    Verdict = fun(Sni, More) -> verdict(Config, Peer, [{server_name_indication, Sni} | More ++ trust(Peer)]) end,
    ok = Verdict("a.test", []),
    ok = Verdict("b.test", [{rfc2818_verification_hostname, "a.test"}]),
    [?refused(bad_certificate, "hostname_check_failed", Verdict(Sni, [])) || Sni <- ["b.test", disable]].

%% A client that is given roots, CRLs or a name verifies without being told to.
options_imply_verification(Config) ->
    Peer = leaf(stranger(Config), #{}),
    ok = verdict(Config, Peer, []),
    [?refused(unknown_ca, "", verdict(Config, Peer, [Option]))
     || Option <- [{cacerts, [pem(root(Config))]}, {cacertfile, maps:get(file, root(Config))},
                   {crls, [pem(crl(root(Config), []))]}, {rfc2818_verification_hostname, "localhost"}]].

%% With no roots given a client uses the system's, which SSL_CERT_FILE can name.
system_roots(Config) ->
    #{rootfile := File} = Peer = leaf(root(Config), #{}),
    ?refused(unknown_ca, "", verdict(Config, Peer, [{verify, verify_peer}])),
    os:putenv("SSL_CERT_FILE", File),
    try ok = verdict(Config, Peer, [{verify, verify_peer}]) after os:unsetenv("SSL_CERT_FILE") end.

%% A match_fun has the last word on names, either way, and on nothing else.
customize_hostname_check(Config) ->
    Verdict = fun(Issuer, Name, Match) ->
        verdict(Config, leaf(Issuer, #{names => [Name]}),
                [{server_name_indication, "a.wild.test"}, {customize_hostname_check, [{match_fun, Match}]}
                 | trust(root(Config))])
    end,
    Https = public_key:pkix_verify_hostname_match_fun(https),
    Alias = fun(Wanted, Presented) -> {Wanted, Presented} == {{dns_id, "a.wild.test"}, {dNSName, "alias.test"}} end,
    ok = Verdict(root(Config), "*.wild.test", Https),
    ?refused(bad_certificate, "hostname", Verdict(root(Config), "*.tame.test", Https)),
    ok = Verdict(root(Config), "alias.test", Alias),
    ?refused(bad_certificate, "hostname", Verdict(root(Config), "a.wild.test", Alias)),
    ?refused(unknown_ca, "", Verdict(stranger(Config), "alias.test", Alias)).

%% public_key's fun for HTTPS decides as it does under ssl, also where our own rules are narrower.
https_match_fun(Config) ->
    Rules = {customize_hostname_check, [{match_fun, public_key:pkix_verify_hostname_match_fun(https)}]},
    Cases = [{"*.shop.test", "my_bucket.shop.test", true}, {"a*.shop.test", "ab.shop.test", true},
             {"*.test", "shop.test", true}, {"*.shop.test", "a.b.shop.test", false},
             {"a*.shop.test", "b.shop.test", false}],
    [begin
         Options = [{server_name_indication, Host}, Rules | trust(root(Config))],
         ?assertEqual(Matches, connects(Api, leaf(root(Config), #{names => [Name]}), Options, Config), {Api, Name})
     end || {Name, Host, Matches} <- Cases, Api <- [ssl, ssl2, ssl2_compat]].

%% ssl2_compat leaves a name that is only in the common name to the running public_key: patch releases differ about it.
%% Each answer is tried, by loading a public_key that gives it.
names_as_the_running_ssl(Config) ->
    Peer = leaf(root(Config), #{cn => "common.test", names => []}),
    Connects = fun(Api) -> connects(Api, Peer, [{server_name_indication, "common.test"} | trust(Peer)], Config) end,
    ?assertEqual({Connects(ssl), false}, {Connects(ssl2_compat), Connects(ssl2)}),
    [with_hostname_answer(Answer, fun() ->
         ?assertEqual([Answer, Answer, false], lists:map(Connects, [ssl, ssl2_compat, ssl2]))
     end) || Answer <- [true, false]].

%% Only ssl2_compat skips the name of a self-signed peer that verify_fun excuses.
name_of_a_pinned_peer(Config) ->
    Own = test_certs:self_signed(?config(priv_dir, Config), #{names => ["elsewhere.test"]}),
    Options = [excusing([selfsigned_peer]) | trust(root(Config))],
    ?assertEqual([true, true, false], [connects(Api, Own, Options, Config) || Api <- [ssl, ssl2_compat, ssl2]]).

%% In TLS 1.3 a client keeps back a chain that leads to none of the server's authorities, but not a lone certificate.
unnamed_authority(Config) ->
    Optional = [{fail_if_no_peer_cert, false} | trust(root(Config))],
    Connects = fun(Peer, Api) -> verdict(Config, Peer, Optional, #{client => Api}) == ok end,
    [?assertEqual([Expected, Expected], [Connects(Peer, Api) || Api <- [ssl, ssl2]])
     || {Peer, Expected} <- [{below(stranger(Config), 1), ?config(version, Config) == 'tlsv1.3'},
                             {below(stranger(Config), 0), false}]].

%% A verifying server demands a certificate unless told not to, and checks an optional one all the same.
missing_certificate(Config) ->
    Trust = trust(root(Config)),
    Alert = maps:get(?config(version, Config), #{'tlsv1.2' => handshake_failure, 'tlsv1.3' => certificate_required}),
    [?refused(Alert, "did not return a certificate", verdict(Config, none, Options))
     || Options <- [Trust, [{fail_if_no_peer_cert, true} | Trust]]],
    Optional = [{fail_if_no_peer_cert, false} | Trust],
    ok = verdict(Config, none, Optional),
    ?refused(unknown_ca, "", verdict(Config, leaf(stranger(Config), #{}), Optional)).

%% verify_client_once takes nothing from the one check that there is.
verify_client_once(Config) ->
    [begin
         Options = [{verify_client_once, Flag} | trust(root(Config))],
         ok = verdict(Config, leaf(root(Config), #{}), Options),
         ?refused(unknown_ca, "", verdict(Config, leaf(stranger(Config), #{}), Options))
     end || Flag <- [true, false]].

root(Config) -> ?config(root, Config).
stranger(Config) -> ?config(stranger, Config).
pem(#{pem := Pem}) -> Pem.
der(#{der := Der}) -> Der.

below(Issuer, 0) -> leaf(Issuer, #{});
below(Issuer, Intermediates) -> below(intermediate(Issuer, #{}), Intermediates - 1).

connects(Api, Peer, Options, Config) ->
    Spec = #{client => Api, client_options => Options, server => ssl, cert => none,
             server_options => test_tls:presenting(Peer)},
    {{Result, _}, _} = test_pair:attempt(Config, Spec#{version => ?config(version, Config)}),
    Result == ok.

sending(Peer, Certs) -> Peer#{chain := lists:map(fun der/1, [Peer | Certs])}.

trusting(Certs) -> [{verify, verify_peer}, {cacerts, lists:map(fun der/1, Certs)} | naming_no_roots()].

%% An intermediate that has expired, and its successor with the same name and key.
renewal(Issuer) ->
    Expired = intermediate(Issuer, #{cn => "Renewed", valid => {-9, -1}}),
    {Expired, intermediate(Issuer, #{cn => "Renewed", key => {same_as, Expired}})}.

only_under(Domain) ->
    Subtree = test_der:sequence([test_der:tagged(16#82, Domain)]),
    {{2, 5, 29, 30}, true, test_der:sequence([test_der:explicit(0, Subtree)])}.

excusing(Reasons) ->
    Fun = fun(_, {bad_cert, Reason} = Event, State) ->
                 case lists:member(Reason, Reasons) of true -> {valid, State}; false -> {fail, Event} end;
             (_, {extension, _}, State) -> {unknown, State};
             (_, _, State) -> {valid, State}
          end,
    {verify_fun, {Fun, []}}.

with_hostname_answer(Answer, Fun) ->
    {public_key, Original, File} = code:get_object_code(public_key),
    {ok, {_, [{abstract_code, {_, Forms}}]}} = beam_lib:chunks(Original, [abstract_code]),
    Replace = fun({function, At, pkix_verify_hostname, 3, _}) ->
                     {function, At, pkix_verify_hostname, 3,
                      [{clause, At, lists:duplicate(3, {var, At, '_'}), [], [{atom, At, Answer}]}]};
                 (Form) -> Form
              end,
    {ok, public_key, Changed} = compile:forms(lists:map(Replace, Forms), [no_copt, no_ssa_opt]),
    Load = fun(Beam) -> code:purge(public_key), {module, _} = code:load_binary(public_key, File, Beam) end,
    Load(Changed),
    try Fun() after Load(Original) end.

expecting(Name, Config) -> [{rfc2818_verification_hostname, Name} | trust(root(Config))].

with_extension(Critical, Config) -> leaf(root(Config), #{extensions => [{{1, 2, 3, 4}, Critical, test_der:null()}]}).

%% As a client, ssl may keep a certificate to itself if it leads to none of the roots that the server names.
naming_no_roots() -> [{certificate_authorities, false}].

%% ssl does not present a certificate whose signature its peer has not asked for.
by_ssl2() -> #{client => ssl2, server => ssl2}.
