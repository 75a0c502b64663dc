%% @private
%% Encodes options, with their defaults applied, as the TlsConfig that the engine compiles. Equal options give equal
%% bytes.
-module(ssl2_tls_config).

-export([encode/3, encode_source/3, encode_roots/1, roots_size/1, sample/1]).

%% The roots are separate from the rest, so that configurations can share them. They are either encoded, or the Source
%% message of a file.
-type t() :: {roots(), binary()}.
-type roots() :: none | binary() | map().
-export_type([t/0, roots/0]).

-define(SAMPLE_BYTES, 4096).

-spec encode(client | server, ssl2_tls_options:t(), ssl2_tls_files:t()) -> t().
encode(Role, Options, Files) ->
    Fields = [Field || {Name, Value} <- maps:to_list(Options), Field <- fields(Name, Value)],
    Config = (maps:from_list(Fields ++ crl_check(Options)))#{
        server => Role =:= server,
        credentials => credentials(Options, Files),
        resume_tls12 => resumes_tls12(Options)
    },
    {roots(Options, Files), iolist_to_binary([crls(Options, Files), ssl2_protobuf:encode(tls_config, Config)])}.

-spec encode_roots(binary() | map()) -> binary().
encode_roots(Encoded) when is_binary(Encoded) -> Encoded;
encode_roots(Source) -> ssl2_protobuf:encode(tls_config, #{roots => Source}).

-spec roots_size(roots()) -> non_neg_integer().
roots_size(Roots) -> byte_size(roots_bytes(Roots)).

%% A small term that tells nearly all configurations apart, at a cost that does not grow with them.
-spec sample(t()) -> term().
sample({Roots, Config}) ->
    [{Size, erlang:crc32(binary:part(Bytes, Size, -min(Size, ?SAMPLE_BYTES)))}
     || Bytes <- [roots_bytes(Roots), Config], Size <- [byte_size(Bytes)]].

roots_bytes(none) -> <<>>;
roots_bytes(#{parts := [Bytes]}) -> Bytes;
roots_bytes(Encoded) -> Encoded.

%% Encodes one field of a TlsConfig. Encoded fields can be concatenated, so a long list is encoded only once.
-spec encode_source(roots | crls, atom(), [binary()]) -> binary().
encode_source(Field, Option, Parts) ->
    ssl2_protobuf:encode(tls_config, #{Field => source(Option, Parts)}).

fields(verify, Mode) -> [{verify_peer, Mode =:= verify_peer}];
fields(fail_if_no_peer_cert, Flag) -> [{allow_no_peer_certificate, not Flag}];
fields(certificate_authorities, Flag) -> [{hide_authorities, not Flag}];
fields(signature_algs, Schemes) -> [{signature_schemes, Schemes}];
fields(signature_algs_cert, Schemes) -> [{certificate_signature_schemes, Schemes}];
fields(alpn_advertised_protocols, Protocols) -> [{alpn, Protocols}];
fields(alpn_preferred_protocols, Protocols) -> [{alpn, Protocols}, {refuse_alpn, Protocols =:= []}];
fields(supported_groups, Groups) -> [{groups, Groups}];
fields(eccs, Curves) -> [{curves, Curves}];
fields(session_tickets, Mode) -> [{resume_tls13, Mode =/= disabled}];
fields(stateless_tickets_seed, Seed) -> [{ticket_seed, ssl2_secret:reveal(Seed)}];
fields(max_handshake_size, Bytes) -> [{max_handshake_bytes, Bytes}];
fields(key_update_at, Bytes) -> [{key_update_bytes, Bytes}];
fields(keep_secrets, Mode) -> [{log_keys, Mode =/= false}];
fields(Name, Value) ->
    Unchanged = [depth, versions, ciphers, honor_cipher_order, fallback, tls12_session_seconds, tls13_session_seconds],
    [{Name, Value} || lists:member(Name, Unchanged)].

%% `ssl' passes over a cached CRL that has expired, unless it must have one.
crl_check(#{crl_check := true}) -> [{crl_check, whole_chain}];
crl_check(#{crl_check := peer}) -> [{crl_check, peer_only}];
crl_check(#{crl_cache := _} = Options) when not is_map_key(crls, Options), not is_map_key(crlfile, Options) ->
    [{crl_check, listed_only}];
crl_check(_) -> [].

%% CRLs can come from several options. Each gives a field, and the engine merges them.
crls(Options, Files) ->
    [maps:get(crls, Options, [])
     | [ssl2_protobuf:encode(tls_config, #{crls => Source})
        || Name <- [crlfile, crl_cache], #{Name := Path} <- [Options],
           #{parts := Parts} = Source <- [ssl2_tls_files:source(Name, Path, Files)],
           Name =:= crlfile orelse Parts =/= []]].

resumes_tls12(#{reuse_session := Which}) -> Which =/= never;
resumes_tls12(Options) -> maps:get(reuse_sessions, Options, true) =/= false.

roots(#{cacerts := Encoded}, _) ->
    Encoded;
roots(#{cacertfile := Path}, Files) ->
    ssl2_tls_files:source(cacertfile, Path, Files);
roots(_, _) ->
    none.

credentials(#{certs_keys := List}, Files) ->
    [credential(Options, Files) || Options <- List];
credentials(Options, Files) ->
    [credential(Options, Files) || maps:with([identity, cert, certfile, key, keyfile, chain], Options) =/= #{}].

credential(#{identity := Name}, _) ->
    #{identity => Name};
credential(Options, Files) ->
    Certificates = certificates(Options, Files) ++ [hidden_source(chain, Chain) || #{chain := Chain} <- [Options]],
    Password = [{password, ssl2_secret:reveal(Secret)} || #{password := Secret} <- [Options]],
    maps:from_list([{certificates, Certificates}, {key, key(Options, Files)} | Password]).

certificates(#{cert := Ders}, _) -> [hidden_source(cert, Ders)];
certificates(#{certfile := Path}, Files) -> [ssl2_tls_files:source(certfile, Path, Files)];
certificates(_, _) -> [].

key(#{key := Der}, _) -> hidden_source(key, Der);
key(#{keyfile := Path}, Files) -> ssl2_tls_files:source(keyfile, Path, Files);
key(#{certfile := Path}, Files) -> ssl2_tls_files:source(keyfile, Path, Files);
key(_, _) -> #{}.

hidden_source(Option, Parts) -> source(Option, ssl2_secret:reveal(Parts)).

source(Option, Parts) -> #{option => atom_to_binary(Option), parts => Parts}.
