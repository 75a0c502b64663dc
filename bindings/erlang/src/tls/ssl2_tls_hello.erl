%% @private
%% A peer's hello as the map of extensions that `{handshake, hello}' gives. A malformed extension is left out.
-module(ssl2_tls_hello).

-export([extensions/1]).

-spec extensions(map()) -> map().
extensions(#{version := 0, extensions := Raw, server_name := Name}) ->
    Sni = [{sni, binary_to_list(Name)} || Name =/= <<>>],
    maps:from_list(Sni ++ [Pair || <<Type:16, Size:16, Body:Size/binary>> <= Raw, Pair <- extension(Type, Body)]);
extensions(#{version := Version, alpn := Protocol}) ->
    Alpn = [{alpn, <<(byte_size(Protocol)), Protocol/binary>>} || Protocol =/= <<>>],
    maps:from_list([{server_hello_selected_version, {Version bsr 8, Version band 255}} | Alpn]).

extension(1, <<Code>>) -> [{max_frag_enum, Code}];
extension(10, <<Size:16, Groups:Size/binary>>) -> [{elliptic_curves, names(group, Groups)}];
extension(11, <<Size, Formats:Size/binary>>) -> [{ec_point_formats, binary_to_list(Formats)}];
extension(13, <<Size:16, Schemes:Size/binary>>) -> [{signature_algs, names(scheme, Schemes)}];
extension(16, <<Size:16, Protocols:Size/binary>>) -> [{alpn, Protocols}];
extension(43, <<Size, Versions:Size/binary>>) ->
    [{client_hello_versions, [{Major, Minor} || <<Major, Minor>> <= Versions]}];
extension(50, <<Size:16, Schemes:Size/binary>>) -> [{signature_algs_cert, names(scheme, Schemes)}];
extension(_, _) -> [].

names(Registry, Numbers) ->
    [Name || <<Number:16>> <= Numbers, Name <- [ssl2_tls_names:name(Registry, Number)], is_atom(Name)].
