%% @private
%% OTP's names for the numbers in the TLS registries.
-module(ssl2_tls_names).

-export([number/2, name/2, suites/0, suite/1, suite_numbers/1, scheme_numbers/1]).

-type registry() :: version | group | scheme | alert.
-type suite() :: #{key_exchange := atom(), cipher := atom(), mac := aead, prf := atom()}.
-export_type([suite/0]).

%% The name's number as a list of one, or an empty list if the name is not known.
-spec number(registry(), atom()) -> [non_neg_integer()].
number(Registry, Name) ->
    [Number || {Number, Known} <- table(Registry), Known =:= Name].

%% The number's name, or the number itself if it has none.
-spec name(registry(), non_neg_integer()) -> atom() | non_neg_integer().
name(Registry, Number) ->
    proplists:get_value(Number, table(Registry), Number).

%% Every suite that the engine can use, with its number, its RFC name and its OpenSSL name.
-spec suites() -> [{pos_integer(), suite(), string(), string()}].
suites() ->
    [
        {Number, #{key_exchange => Exchange, cipher => Cipher, mac => aead, prf => Prf}, Rfc, OpenSsl}
     || {Number, Exchange, Cipher, Prf, Rfc, OpenSsl} <- suite_table()
    ].

%% Returns the number itself for a suite that is not in the table, since a newer engine may know more.
-spec suite(non_neg_integer()) -> suite() | non_neg_integer().
suite(Number) ->
    hd([Suite || {Known, Suite, _, _} <- suites(), Known =:= Number] ++ [Number]).

%% Takes every form that `ssl' takes, and leaves out the suites that the engine lacks. Fails on anything else.
-spec suite_numbers(term()) -> [pos_integer()].
suite_numbers(Text) when is_binary(Text) ->
    suite_numbers(binary_to_list(Text));
suite_numbers([Char | _] = Text) when is_integer(Char) ->
    suite_numbers(string:lexemes(Text, ":"));
suite_numbers(Suites) ->
    Keys = lists:map(fun suite_key/1, Suites),
    [
        Number
     || Key <- Keys,
        {Number, Exchange, Cipher, Prf, Rfc, OpenSsl} <- suite_table(),
        Key =:= {Exchange, Cipher, Prf} orelse Key =:= Number orelse Key =:= Rfc orelse Key =:= OpenSsl
    ].

%% Takes schemes and {Hash, Signature} pairs, and leaves out those that are not known.
-spec scheme_numbers([atom() | {atom(), atom()}]) -> [pos_integer()].
scheme_numbers(Schemes) ->
    lists:flatmap(fun scheme_number/1, Schemes).

suite_key(#{key_exchange := Exchange, cipher := Cipher, prf := Prf}) -> {Exchange, Cipher, Prf};
suite_key({Exchange, Cipher, _Mac, Prf}) -> {Exchange, Cipher, Prf};
suite_key({Exchange, Cipher, Hash}) -> {Exchange, Cipher, Hash};
suite_key(<<Number:16>>) -> Number;
suite_key(Name) when is_binary(Name) -> suite_key(binary_to_list(Name));
%% OpenSSL's operators, such as "!AES128", must not pass for suites that we lack.
suite_key([First | _] = Name) when First >= $A, First =< $Z -> Name.

scheme_number(Name) when is_atom(Name) ->
    number(scheme, Name);
scheme_number({Hash, Signature}) when is_atom(Hash), is_atom(Signature) ->
    [
        HashNumber * 256 + SignatureNumber
     || {H, HashNumber} <- [{sha, 2}, {sha256, 4}, {sha384, 5}, {sha512, 6}],
        {S, SignatureNumber} <- [{rsa, 1}, {ecdsa, 3}],
        {H, S} =:= {Hash, Signature}
    ].

suite_table() ->
    [
        {16#1301, any, aes_128_gcm, sha256, "TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"},
        {16#1302, any, aes_256_gcm, sha384, "TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"},
        {16#1303, any, chacha20_poly1305, sha256, "TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"},
        {16#c02b, ecdhe_ecdsa, aes_128_gcm, sha256, "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            "ECDHE-ECDSA-AES128-GCM-SHA256"},
        {16#c02f, ecdhe_rsa, aes_128_gcm, sha256, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
            "ECDHE-RSA-AES128-GCM-SHA256"},
        {16#c02c, ecdhe_ecdsa, aes_256_gcm, sha384, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
            "ECDHE-ECDSA-AES256-GCM-SHA384"},
        {16#c030, ecdhe_rsa, aes_256_gcm, sha384, "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            "ECDHE-RSA-AES256-GCM-SHA384"},
        {16#cca9, ecdhe_ecdsa, chacha20_poly1305, sha256, "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
            "ECDHE-ECDSA-CHACHA20-POLY1305"},
        {16#cca8, ecdhe_rsa, chacha20_poly1305, sha256, "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
            "ECDHE-RSA-CHACHA20-POLY1305"}
    ].

table(version) ->
    [{16#0304, 'tlsv1.3'}, {16#0303, 'tlsv1.2'}, {16#0302, 'tlsv1.1'}, {16#0301, tlsv1}];
table(group) ->
    [
        {16#11ec, x25519mlkem768}, {16#0202, mlkem1024}, {29, x25519}, {23, secp256r1}, {24, secp384r1},
        {25, secp521r1}, {30, x448}, {23, prime256v1}
    ];
table(scheme) ->
    [
        {16#0403, ecdsa_secp256r1_sha256}, {16#0503, ecdsa_secp384r1_sha384}, {16#0603, ecdsa_secp521r1_sha512},
        {16#0807, eddsa_ed25519}, {16#0808, eddsa_ed448},
        {16#0804, rsa_pss_rsae_sha256}, {16#0805, rsa_pss_rsae_sha384}, {16#0806, rsa_pss_rsae_sha512},
        {16#0809, rsa_pss_pss_sha256}, {16#080a, rsa_pss_pss_sha384}, {16#080b, rsa_pss_pss_sha512},
        {16#0401, rsa_pkcs1_sha256}, {16#0501, rsa_pkcs1_sha384}, {16#0601, rsa_pkcs1_sha512},
        {16#0201, rsa_pkcs1_sha1}, {16#0203, ecdsa_sha1}
    ];
table(alert) ->
    [
        {0, close_notify}, {10, unexpected_message}, {20, bad_record_mac}, {21, decryption_failed_reserved},
        {22, record_overflow}, {30, decompression_failure}, {40, handshake_failure}, {41, no_certificate_reserved},
        {42, bad_certificate}, {43, unsupported_certificate}, {44, certificate_revoked}, {45, certificate_expired},
        {46, certificate_unknown}, {47, illegal_parameter}, {48, unknown_ca}, {49, access_denied},
        {50, decode_error}, {51, decrypt_error}, {60, export_restriction}, {70, protocol_version},
        {71, insufficient_security}, {80, internal_error}, {86, inappropriate_fallback}, {90, user_canceled},
        {100, no_renegotiation}, {109, missing_extension}, {110, unsupported_extension},
        {111, certificate_unobtainable}, {112, unrecognized_name}, {113, bad_certificate_status_response},
        {114, bad_certificate_hash_value}, {115, unknown_psk_identity}, {116, certificate_required},
        {120, no_application_protocol}
    ].
