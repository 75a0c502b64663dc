%% NIST's Public Key Interoperability Test Suite through real handshakes, from python3-cryptography-vectors.
%%
%% Each test's signed message holds its certificates and CRLs. A client presents them to a server that trusts the
%% suite's root and demands a CRL for every certificate. The suite's certificates expire at the end of 2030.
-module(pkits_SUITE).
-include("test.hrl").

-define(DATA, "/usr/lib/python3/dist-packages/cryptography_vectors/x509/PKITS_data").

all() -> [paths].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

%% No invalid path is let in, and every valid one is, except for exactly those that need an unsupported feature.
paths(Config) ->
    Leaves = maps:from_list([{read(File), filename:basename(File, ".crt")} || File <- files("certs/*EE.crt")]),
    Verdicts = [{name(File), verdict(Config, contents(File), Leaves)} || File <- files("smime/Signed*.eml")],
    ?assertEqual(224, length(Verdicts)),
    ?assertEqual([], [Name || {Name, ok} <- Verdicts, not is_valid(Name)]),
    Refused = [Test || {Name, Verdict} = Test <- Verdicts, Verdict /= ok, is_valid(Name)],
    Expected = lists:sort(lists:append(maps:values(unsupported()))),
    ?assertEqual(Expected, lists:sort(proplists:get_keys(Refused)), Refused).

unsupported() ->
    #{
        dsa_keys => ["ValidDSASignaturesTest4", "ValidDSAParameterInheritanceTest5"],
        delta_crls => tests("ValiddeltaCRL", [2, 5, 7, 8]),
        crls_from_another_authority =>
            tests("ValidIDPwithindirectCRL", [22, 24, 25]) ++ tests("ValidcRLIssuer", [28, 29, 30, 33]),
        crls_for_some_reasons_only => tests("ValidonlySomeReasons", [18, 19]),
        crls_signed_with_another_key =>
            ["ValidBasicSelfIssuedNewWithOldTest4", "ValidBasicSelfIssuedCRLSigningKeyTest6",
             "ValidSeparateCertificateandCRLKeysTest19"]
    }.

%% With NIST's default inputs: any policy, and none required. Most names say the result.
is_valid(Name) ->
    not lists:prefix("Invalid", Name)
        andalso not lists:member(Name, ["MissingCRLTest1" | tests("DifferentPolicies", [4, 5, 7, 8, 9, 12])]).

tests(Topic, Numbers) -> [Topic ++ "Test" ++ integer_to_list(Number) || Number <- Numbers].

verdict(Config, {Certificates, Crls}, Leaves) ->
    [Leaf] = [Name || Der <- Certificates, #{Der := Name} <- [Leaves]],
    Root = read(filename:join(?DATA, "certs/TrustAnchorRootCertificate.crt")),
    Server = [{verify, verify_peer}, {cacerts, [Root]}, {crls, Crls}, {crl_check, true}],
    Client = [{verify, verify_none}, {cert, Certificates}, {key, {'PrivateKeyInfo', key(Leaf)}}],
    try test_tls:outcome(Config, #{server_options => Server, client_options => Client}) of
        ok -> ok;
        {_, {tls_alert, {_, Text}}} -> Text;
        {{options, _} = Reason, _} -> ssl2:format_error(Reason)
    catch
        error:{badmatch, {error, {options, {crls, _}} = Reason}} -> ssl2:format_error(Reason)
    end.

key(Name) ->
    File = filename:join([?DATA, "pkcs12", Name ++ ".p12"]),
    {0, Pem} = test_os:run("openssl", ["pkcs12", "-in", File, "-passin", "pass:password", "-nocerts", "-noenc"]),
    Pem.

%% The certificates and the CRLs of a message's SignedData.
contents(File) ->
    {match, [Base64]} = re:run(read(File), "(?s)smime.p7s\"\\s*\n\\s*(MI[^-]*)", [{capture, [1], binary}]),
    [{_, ContentInfo, _}] = items(base64:mime_decode(Base64)),
    [_, {_, Explicit, _}] = items(ContentInfo),
    [{_, SignedData, _}] = items(Explicit),
    Tagged = fun(Wanted) -> [Der || {Tag, Set, _} <- items(SignedData), Tag == Wanted, {_, _, Der} <- items(Set)] end,
    {Tagged(16#a0), Tagged(16#a1)}.

%% {Tag, Content, Whole} for each DER element.
items(<<>>) -> [];
items(<<_, 0:1, Length:7, _/binary>> = Der) -> item(Der, 2, Length);
items(<<_, 1:1, Bytes:7, Length:Bytes/unit:8, _/binary>> = Der) -> item(Der, 2 + Bytes, Length).

item(<<Tag, _/binary>> = Der, Header, Length) ->
    {Whole, Rest} = split_binary(Der, Header + Length),
    [{Tag, binary:part(Whole, Header, Length), Whole} | items(Rest)].

name(File) -> string:prefix(filename:basename(File, ".eml"), "Signed").

files(Pattern) -> filelib:wildcard(filename:join(?DATA, Pattern)).

read(File) ->
    {ok, Bytes} = file:read_file(File),
    Bytes.
