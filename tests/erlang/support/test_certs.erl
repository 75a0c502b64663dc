%% Certificates and CRLs, made at test time. One with the default P-256 key takes about a millisecond.
%%
%%   Root = test_certs:root(Dir, #{}),
%%   Middle = test_certs:intermediate(Root, #{}),
%%   Leaf = test_certs:leaf(Middle, #{names => ["*.example.test", {127,0,0,1}], key => {rsa, 2048}}),
%%   ssl2:listen(0, test_certs:identity(Leaf)),
%%   ssl2:connect("localhost", Port, test_certs:trust(Root)).
%%
%% A certificate is a map. Its files are in its root's folder.
%%   der, pem, file      the certificate alone
%%   chain, certfile     it and its intermediates, leaf first, without the root: as DER, and in one PEM file
%%   key, key_pem, keyfile   its key: {'PrivateKeyInfo', Der} as the `key' option takes it, as PEM, and in a file
%%   bothfile            certfile and keyfile joined
%%   private             the key as public_key's record
%%   root, rootfile      its root: as DER, and in a PEM file
%%
%% Options, all with defaults:
%%   cn => string()
%%   names => [DnsName | IpTuple]   the SANs; a leaf has localhost, 127.0.0.1 and ::1; [] leaves the extension out
%%   key => p256 | p384 | p521 | ed25519 | {rsa, Bits} | {same_as, Cert}
%%   null => false                  leaves out the NULL parameter of an RSA key
%%   digest => sha256 | sha384 | sha512 | sha224 | sha | md5 | pss   of the issuer's signature
%%   valid => {FromDay, ToDay}      relative to now: {-9, -1} has expired
%%   ca => boolean(), path_length => N
%%   key_usage => [digital_signature | key_encipherment | cert_sign | crl_sign]
%%   purposes => [server | client]  the extended key usage; [] leaves it out
%%   extensions => [{OidTuple, Critical, Der}]          more extensions; see test_der
-module(test_certs).

-export([root/2, intermediate/2, leaf/2, client/2, padded/2, self_signed/2, crl/2, crl/3]).
-export([standard/1, identity/1, trust/1, pem/2, write/2]).

-include_lib("public_key/include/public_key.hrl").

-import(test_der, [tagged/2, sequence/1, explicit/2, integer/1, octets/1, oid/1]).

-define(CA, #{ca => true, names => [], key_usage => [cert_sign, crl_sign], purposes => []}).
-define(LEAF, #{ca => false, names => ["localhost", {127, 0, 0, 1}, {0, 0, 0, 0, 0, 0, 0, 1}],
                key_usage => [digital_signature, key_encipherment], purposes => [server, client]}).
-define(ED25519, {1, 3, 101, 112}).

root(Dir, Options) -> issue({self, Dir}, maps:merge(?CA, Options)).
intermediate(Issuer, Options) -> issue(Issuer, maps:merge(?CA, Options)).
leaf(Issuer, Options) -> issue(Issuer, maps:merge(?LEAF, Options)).
client(Issuer, Options) -> leaf(Issuer, maps:merge(#{names => [], purposes => [client]}, Options)).
padded(Issuer, Bytes) -> leaf(Issuer, #{extensions => [{{1, 2, 3, 4}, false, <<0:Bytes/unit:8>>}]}).
self_signed(Dir, Options) -> issue({self, Dir}, maps:merge(?LEAF, Options)).

%% Issuer's list of the Revoked certificates, as #{der, pem, file}. Takes the options `valid' and `digest'.
crl(Issuer, Revoked) -> crl(Issuer, Revoked, #{}).
crl(#{subject := Name, private := Key, dir := Dir}, Revoked, Options) ->
    Digest = maps:get(digest, Options, sha256),
    Entries = [sequence([integer(Serial), day(-1)]) || #{serial := Serial} <- Revoked],
    Number = explicit(0, sequence([extension({{2, 5, 29, 20}, false, integer(unique())})])),
    Body = [integer(1), algorithm(Key, Digest), Name, validity(Options), [sequence(Entries) || Entries /= []], Number],
    Der = sign(sequence(Body), Key, Digest),
    Pem = pem('CertificateList', [Der]),
    #{der => Der, pem => Pem, file => write(Dir, Pem)}.

%% For init_per_suite: adds `root', and a `server' and a `client' certificate issued by it, to Config.
standard(Config) ->
    Root = root(proplists:get_value(priv_dir, Config), #{}),
    [{root, Root}, {server, leaf(Root, #{})}, {client, client(Root, #{})} | Config].

%% The options with which ssl2 or ssl presents Cert.
identity(#{certfile := Certfile, keyfile := Keyfile}) -> [{certfile, Certfile}, {keyfile, Keyfile}].

%% The options with which ssl2 or ssl verifies its peer against Cert's root.
trust(#{rootfile := Rootfile}) -> [{verify, verify_peer}, {cacertfile, Rootfile}].

pem(Type, Ders) -> public_key:pem_encode([{Type, Der, not_encrypted} || Der <- Ders]).

%% Writes a new file in Dir, and returns its name. Certificates under a root whose Dir is `none' have no files.
write(none, _) ->
    none;
write(Dir, Content) ->
    File = filename:join(Dir, io_lib:format("~s-~b.pem", [os:getpid(), unique()])),
    ok = file:write_file(File, Content),
    File.

issue(Issuer, Options) ->
    Serial = unique(),
    Name = name(maps:get(cn, Options, "Test " ++ integer_to_list(Serial))),
    Subject = #{serial => Serial, subject => Name, private => new_key(maps:get(key, Options, p256))},
    case Issuer of
        {self, Dir} ->
            Der = certify(Subject, Subject, Options),
            save(Subject#{der => Der, dir => Dir, chain => [Der], root => Der,
                          rootfile => write(Dir, pem('Certificate', [Der]))});
        #{chain := Chain, root := Root} ->
            Der = certify(Subject, Issuer, Options),
            save(maps:merge(Issuer, Subject#{der => Der, chain => [Der | Chain -- [Root]]}))
    end.

save(#{dir := Dir, der := Der, chain := Chain, private := Private} = Cert) ->
    {Type, KeyDer, _} = public_key:pem_entry_encode('PrivateKeyInfo', Private),
    [Pem, ChainPem, KeyPem] = [pem('Certificate', [Der]), pem('Certificate', Chain), pem(Type, [KeyDer])],
    Cert#{pem => Pem, file => write(Dir, Pem), certfile => write(Dir, ChainPem), key => {Type, KeyDer},
          key_pem => KeyPem, keyfile => write(Dir, KeyPem), bothfile => write(Dir, [ChainPem, KeyPem])}.

certify(#{serial := Serial, subject := Name, private := Key}, #{subject := IssuerName, private := Signer}, Options) ->
    Digest = maps:get(digest, Options, sha256),
    Extensions = sequence([extension(Extension) || Extension <- extensions(Options)]),
    Body = [explicit(0, integer(2)), integer(Serial), algorithm(Signer, Digest), IssuerName,
            sequence(validity(Options)), Name, public_key_info(Key, Options), explicit(3, Extensions)],
    sign(sequence(Body), Signer, Digest).

extensions(#{ca := Ca, names := Names, key_usage := Usage, purposes := Purposes} = Options) ->
    Constraints = [[test_der:boolean(true) || Ca], [integer(N) || #{path_length := N} <- [Options]]],
    [{{2, 5, 29, 19}, true, sequence(Constraints)}]
        ++ [{{2, 5, 29, 15}, true, key_usage(Usage)} || Usage /= []]
        ++ [{{2, 5, 29, 17}, false, sequence(lists:map(fun alt_name/1, Names))} || Names /= []]
        ++ [{{2, 5, 29, 37}, false, sequence(lists:map(fun purpose/1, Purposes))} || Purposes /= []]
        ++ maps:get(extensions, Options, []).

extension({Oid, Critical, Der}) -> sequence([oid(Oid), [test_der:boolean(true) || Critical], octets(Der)]).

key_usage(Usage) ->
    Positions = #{digital_signature => 7, key_encipherment => 5, cert_sign => 2, crl_sign => 1},
    Bits = [maps:get(Use, Positions) || Use <- Usage],
    tagged(3, [lists:min(Bits), lists:sum([1 bsl Bit || Bit <- Bits])]).

alt_name({A, B, C, D}) -> tagged(16#87, [A, B, C, D]);
alt_name(Ip) when is_tuple(Ip) -> tagged(16#87, [<<Part:16>> || Part <- tuple_to_list(Ip)]);
alt_name(Dns) -> tagged(16#82, Dns).

purpose(server) -> oid({1, 3, 6, 1, 5, 5, 7, 3, 1});
purpose(client) -> oid({1, 3, 6, 1, 5, 5, 7, 3, 2}).

name(Cn) -> sequence([test_der:set([sequence([oid({2, 5, 4, 3}), tagged(12, unicode:characters_to_binary(Cn))])])]).

validity(Options) -> lists:map(fun day/1, tuple_to_list(maps:get(valid, Options, {-1, 30}))).

day(Offset) -> test_der:time(os:system_time(second) + round(Offset * 86400)).

unique() -> erlang:unique_integer([positive, monotonic]).

new_key(p256) -> public_key:generate_key({namedCurve, secp256r1});
new_key(p384) -> public_key:generate_key({namedCurve, secp384r1});
new_key(p521) -> public_key:generate_key({namedCurve, secp521r1});
new_key(ed25519) -> public_key:generate_key({namedCurve, ?ED25519});
new_key({rsa, Bits}) -> public_key:generate_key({rsa, Bits, 65537});
new_key({same_as, #{private := Key}}) -> Key.

public_key_info(#'RSAPrivateKey'{modulus = N, publicExponent = E}, Options) ->
    Algorithm = sequence([oid({1, 2, 840, 113549, 1, 1, 1}), [test_der:null() || maps:get(null, Options, true)]]),
    sequence([Algorithm, test_der:bits(sequence([integer(N), integer(E)]))]);
public_key_info(#'ECPrivateKey'{parameters = {namedCurve, ?ED25519}, privateKey = Private}, _) ->
    {Public, _} = crypto:generate_key(eddsa, ed25519, Private),
    sequence([sequence([oid(?ED25519)]), test_der:bits(Public)]);
public_key_info(#'ECPrivateKey'{parameters = {namedCurve, Curve}, publicKey = Public}, _) ->
    sequence([sequence([oid({1, 2, 840, 10045, 2, 1}), oid(Curve)]), test_der:bits(Public)]).

algorithm(#'RSAPrivateKey'{}, pss) ->
    Sha256 = sequence([oid({2, 16, 840, 1, 101, 3, 4, 2, 1}), test_der:null()]),
    Mask = sequence([oid({1, 2, 840, 113549, 1, 1, 8}), Sha256]),
    Parameters = sequence([explicit(0, Sha256), explicit(1, Mask), explicit(2, integer(32))]),
    sequence([oid({1, 2, 840, 113549, 1, 1, 10}), Parameters]);
algorithm(#'RSAPrivateKey'{}, Digest) ->
    pkcs1(maps:get(Digest, #{md5 => 4, sha => 5, sha256 => 11, sha384 => 12, sha512 => 13, sha224 => 14}));
algorithm(#'ECPrivateKey'{parameters = {namedCurve, ?ED25519}}, _) -> sequence([oid(?ED25519)]);
algorithm(#'ECPrivateKey'{}, sha) -> sequence([oid({1, 2, 840, 10045, 4, 1})]);
algorithm(#'ECPrivateKey'{}, Digest) ->
    sequence([oid({1, 2, 840, 10045, 4, 3, maps:get(Digest, #{sha224 => 1, sha256 => 2, sha384 => 3, sha512 => 4})})]).

pkcs1(Arc) -> sequence([oid({1, 2, 840, 113549, 1, 1, Arc}), test_der:null()]).

sign(Body, Key, Digest) -> sequence([Body, algorithm(Key, Digest), test_der:bits(signature(Body, Key, Digest))]).

signature(Body, #'ECPrivateKey'{parameters = {namedCurve, ?ED25519}, privateKey = Private}, _) ->
    crypto:sign(eddsa, none, Body, [Private, ed25519]);
signature(Body, Key, pss) ->
    public_key:sign(Body, sha256, Key, [{rsa_padding, rsa_pkcs1_pss_padding}, {rsa_pss_saltlen, 32}]);
signature(Body, Key, Digest) ->
    public_key:sign(Body, Digest, Key).
