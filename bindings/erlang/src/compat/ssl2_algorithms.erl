%% @private
%% `ssl''s lists of versions, suites, groups and signature schemes, cut down to what the engine can do.
-module(ssl2_algorithms).

-export([versions/0, suites/2, suites/3, filter/2, prepend/2, append/2, name/2, from_name/1]).
-export([signature_schemes/2, curves/0, groups/0]).

-type suite() :: ssl2_tls_names:suite().
-type filters() :: [{key_exchange | cipher | mac | prf, fun((atom()) -> boolean())}].
-export_type([suite/0, filters/0]).

-define(VERSIONS, ['tlsv1.3', 'tlsv1.2']).
-define(LACKING_VERSIONS, ['tlsv1.1', tlsv1, 'dtlsv1.2', dtlsv1]).

-spec versions() -> [{atom(), term()}].
versions() ->
    _ = application:load(ssl2),
    {ok, Release} = application:get_key(ssl2, vsn),
    [{ssl_app, Release}, {supported, ssl2_tls_environment:versions()}, {supported_dtls, []}, {available, ?VERSIONS},
     {available_dtls, []}, {implemented, ?VERSIONS}, {implemented_dtls, []}].

-spec suites(atom(), atom()) -> [suite()].
suites(Which, Version) ->
    lists:member(Version, ?VERSIONS ++ ?LACKING_VERSIONS) orelse error(badarg, [Which, Version]),
    Wanted = versions_of(Which, Version),
    [Suite || {_, Suite, _, _} <- ssl2_tls_names:suites(), lists:member(version_of(Suite), Wanted)].

versions_of(Which, 'tlsv1.3') when Which =:= default; Which =:= all -> ?VERSIONS;
versions_of(Which, Version) when Which =:= default; Which =:= all; Which =:= exclusive -> [Version];
versions_of(Which, _) when Which =:= anonymous; Which =:= exclusive_anonymous -> [].

version_of(#{key_exchange := any}) -> 'tlsv1.3';
version_of(_) -> 'tlsv1.2'.

-spec suites(atom(), atom(), rfc | openssl) -> [string() | {error, term()}].
suites(Which, Version, Style) ->
    [name(Style, Suite) || Suite <- suites(Which, Version)].

-spec filter([suite()], filters()) -> [suite()].
filter(Suites, Filters) ->
    Tests = [{Part, Test} || Part <- [key_exchange, cipher, mac, prf], {_, Test} <- [lists:keyfind(Part, 1, Filters)]],
    [Suite || Suite <- Suites, lists:all(fun({Part, Test}) -> Test(map_get(Part, Suite)) end, Tests)].

-spec prepend([suite()] | filters(), [suite()]) -> [suite()].
prepend(Choice, Suites) ->
    Chosen = choose(Choice, Suites),
    Chosen ++ (Suites -- Chosen).

-spec append([suite()] | filters(), [suite()]) -> [suite()].
append(Choice, Suites) ->
    Chosen = choose(Choice, Suites),
    (Suites -- Chosen) ++ Chosen.

choose([#{} | _] = Chosen, _) -> Chosen;
choose(Filters, Suites) -> filter(Suites, Filters).

-spec name(rfc | openssl, suite()) -> string() | {error, {not_recognized, term()}}.
name(Style, Suite) ->
    case {Style, lists:keyfind(Suite, 2, ssl2_tls_names:suites())} of
        {rfc, {_, _, Name, _}} -> Name;
        {openssl, {_, _, _, Name}} -> Name;
        {_, false} -> {error, {not_recognized, Suite}}
    end.

-spec from_name(string()) -> suite() | {error, {not_recognized, term()}}.
from_name(Name) ->
    case [Suite || {_, Suite, Rfc, OpenSsl} <- ssl2_tls_names:suites(), Name =:= Rfc orelse Name =:= OpenSsl] of
        [Suite] -> Suite;
        [] -> {error, {not_recognized, Name}}
    end.

-spec signature_schemes(default | all | exclusive, atom()) -> [atom() | {atom(), atom()}].
signature_schemes(Which, Version) when Which =/= default, Which =/= all, Which =/= exclusive ->
    error(badarg, [Which, Version]);
signature_schemes(exclusive, 'tlsv1.3') ->
    [eddsa_ed25519, ecdsa_secp521r1_sha512, ecdsa_secp384r1_sha384, ecdsa_secp256r1_sha256 | pss()] ++
        [rsa_pkcs1_sha512, rsa_pkcs1_sha384, rsa_pkcs1_sha256];
signature_schemes(_, 'tlsv1.3') ->
    signature_schemes(exclusive, 'tlsv1.3') ++ pairs();
signature_schemes(_, 'tlsv1.2') ->
    pss() ++ pairs();
signature_schemes(_, Version) ->
    error({signature_algs_not_supported_in_protocol_version, Version}).

%% The engine signs no handshake with the `rsa_pss_pss' schemes. They are listed to admit certificates that are signed
%% with PSS.
pss() ->
    [rsa_pss_pss_sha512, rsa_pss_pss_sha384, rsa_pss_pss_sha256, rsa_pss_rsae_sha512, rsa_pss_rsae_sha384,
     rsa_pss_rsae_sha256].

pairs() -> [{Hash, Signature} || Hash <- [sha512, sha384, sha256], Signature <- [ecdsa, rsa]].

-spec curves() -> [atom(), ...].
curves() -> [x25519, secp256r1, secp384r1, secp521r1].

-spec groups() -> [atom(), ...].
groups() -> [x25519mlkem768 | curves()].
