%% @private
%% The certificates and keys of a list of options, as OTP's public_key reads them. This tells those that only the engine
%% refuses from those that are plainly bad.
-module(ssl2_otp_keys).

-export([are_sound/1, lacks_roots/2]).

-include_lib("public_key/include/public_key.hrl").

-define(MIN_RSA_BITS, 2048).

%% False if a certificate that the engine could use has no key that can be read and is its own.
-spec are_sound(list()) -> boolean().
are_sound(Options) ->
    try
        lists:all(fun is_sound/1, credentials(maps:from_list([Option || {_, _} = Option <- Options])))
    catch
        error:_ -> false
    end.

%% Whether peers would be refused for the keys of the roots. A server cannot try again, so one such root is enough.
-spec lacks_roots(client | server, list()) -> boolean().
lacks_roots(Role, Options) ->
    Suits = try lists:map(fun suits_engine/1, roots(maps:from_list(Options))) catch error:_ -> [] end,
    lists:member(false, Suits) andalso (Role =:= server orelse not lists:member(true, Suits)).

credentials(Options) ->
    Hosts = [maps:from_list([Option || {_, _} = Option <- Host]) || {_, Host} <- maps:get(sni_hosts, Options, [])],
    maps:get(certs_keys, Options, [Options]) ++ [Each || Host <- Hosts, Each <- credentials(inherit(Options, Host))].

inherit(Options, Host) ->
    maps:merge(maps:with([key, keyfile, password], Options), Host).

is_sound(Credential) ->
    case leaf(Credential) of
        none -> true;
        Leaf -> not suits_engine(Leaf) orelse fits(private_key(Credential), Leaf)
    end.

leaf(#{cert := Der}) when is_binary(Der) -> Der;
leaf(#{cert := [Der | _]}) -> Der;
leaf(#{certfile := Path}) -> hd(certificates(Path));
leaf(_) -> none.

private_key(#{key := {Type, Der}}) ->
    public_key:der_decode(Type, Der);
private_key(#{key := #{} = Signer}) ->
    Signer;
private_key(#{keyfile := Path} = Credential) ->
    [Entry] = [Entry || {Type, _, _} = Entry <- entries(Path),
                        string:find(atom_to_list(Type), "PrivateKey") =/= nomatch],
    public_key:pem_entry_decode(Entry, password(maps:get(password, Credential, "")));
private_key(#{certfile := Path} = Credential) ->
    private_key(Credential#{keyfile => Path}).

password(Fun) when is_function(Fun) -> Fun();
password(Text) -> Text.

fits(Key, Leaf) ->
    case {Key, (key_info(Leaf))#'OTPSubjectPublicKeyInfo'.subjectPublicKey} of
        {#'RSAPrivateKey'{modulus = Own}, #'RSAPublicKey'{modulus = Modulus}} -> Own =:= Modulus;
        {#'ECPrivateKey'{publicKey = Own}, #'ECPoint'{point = Point}} when is_binary(Own) -> Own =:= Point;
        _ -> is_map(Key)
    end.

roots(#{verify := verify_none}) -> [];
roots(#{cacerts := Roots}) when is_list(Roots) ->
    [case Root of #cert{der = Der} -> Der; Der -> Der end || Root <- lists:flatten(Roots)];
roots(#{cacertfile := Path}) -> certificates(Path);
roots(_) -> [].

suits_engine(Der) ->
    #'OTPSubjectPublicKeyInfo'{algorithm = Algorithm, subjectPublicKey = Key} = key_info(Der),
    case Algorithm of
        #'PublicKeyAlgorithm'{algorithm = ?rsaEncryption, parameters = Parameters} ->
            Parameters =/= asn1_NOVALUE andalso Key#'RSAPublicKey'.modulus bsr (?MIN_RSA_BITS - 1) > 0;
        #'PublicKeyAlgorithm'{algorithm = ?'id-ecPublicKey', parameters = Curve} ->
            lists:member(Curve, [{namedCurve, Oid} || Oid <- [?secp256r1, ?secp384r1, ?secp521r1]]);
        #'PublicKeyAlgorithm'{algorithm = Oid} ->
            Oid =:= ?'id-Ed25519'
    end.

key_info(Der) ->
    #'OTPCertificate'{tbsCertificate = Tbs} = public_key:pkix_decode_cert(Der, otp),
    Tbs#'OTPTBSCertificate'.subjectPublicKeyInfo.

certificates(Path) -> [Der || {'Certificate', Der, _} <- entries(Path)].

entries(Path) ->
    {ok, Pem} = file:read_file(Path),
    public_key:pem_decode(Pem).
