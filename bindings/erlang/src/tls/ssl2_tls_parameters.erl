%% @private
%% The HandshakeParameters for one connection: the name to send, the name to expect, and where to pause.
-module(ssl2_tls_parameters).

-export([server/1, listener/2, client/2, locality/3]).

-spec server(ssl2_tls:t()) -> map().
server(Tls) ->
    Options = ssl2_tls:options(Tls),
    Pause = pauses_at_hello(Options) orelse is_map_key(sni_hosts, Options) orelse is_map_key(sni_fun, Options),
    Expected = maps:get(rfc2818_verification_hostname, Options, none),
    Traces = lists:member(maps:get(log_level, Options, none), [debug, all]),
    (checks(Expected, Tls))#{pause_at_hello => Pause, trace => Traces}.

%% For a server whose workers have the configurations of its hosts. They choose among them without a pause, unless the
%% VM needs to know the choice at once.
-spec listener(ssl2_tls:t(), [ssl2_tls:t()]) -> map().
listener(Tls, []) ->
    server(Tls);
listener(Tls, Hosts) ->
    NeedsVm = fun(Each) ->
        Options = ssl2_tls:options(Each),
        pauses_at_hello(Options) orelse maps:get(keep_secrets, Options, false) =/= false
    end,
    (server(Tls))#{pause_at_hello := lists:any(NeedsVm, [Tls | Hosts])}.

%% Host is what the client connected to, or `undefined' if its carrier has no address.
-spec client(ssl2_tls:t(), term()) -> {ok, map()} | {error, term()}.
client(Tls, Host) ->
    Options = ssl2_tls:options(Tls),
    Name = name(Host),
    case {expected(Options, ssl2_tls:api(Tls), Name), Options} of
        {undefined, #{verify := verify_peer}} ->
            {error, {options, {server_name_indication, {invalid, "there is no host to verify: name it, or disable"}}}};
        {Expected, _} ->
            Sni = server_name(maps:get(server_name_indication, Options, Name)),
            {ok, (checks(Expected, Tls))#{server_name => Sni, pause_at_hello => pauses_at_hello(Options)}}
    end.

%% A server is local only if both its name and its address say so. A resolver can give `localhost' any address, and a
%% tunnel from a loopback port leads to the host that an upgrade names in `server_name_indication'.
-spec locality(term(), term(), ssl2_tls_options:t()) -> local | remote.
locality(undefined, Peer, #{server_name_indication := Name}) when is_binary(Name) ->
    locality(Name, Peer, #{});
locality(Host, Peer, _) ->
    case [is_local_name(Name) || Name <- [name(Host)], Name =/= undefined] ++ [is_local(Peer) || Peer =/= undefined] of
        [true] -> local;
        [true, true] -> local;
        _ -> remote
    end.

is_local_name(Name) ->
    case inet:parse_strict_address(binary_to_list(Name)) of
        {ok, Ip} -> is_loopback(Ip);
        {error, _} -> string:equal(binary_to_list(Name), "localhost", true)
    end.

is_local({local, _}) -> true;
is_local({Ip, _}) -> is_loopback(Ip);
is_local(_) -> false.

is_loopback({127, _, _, _}) -> true;
is_loopback({0, 0, 0, 0, 0, 0, 0, 1}) -> true;
is_loopback({0, 0, 0, 0, 0, 16#ffff, High, _}) -> High bsr 8 =:= 127;
is_loopback(_) -> false.

pauses_at_hello(Options) -> maps:get(handshake, Options, full) =:= hello.

expected(#{rfc2818_verification_hostname := Name}, _, _) -> Name;
expected(#{server_name_indication := disable}, Api, Host) when Api =:= ssl; Host =:= undefined -> none;
expected(#{server_name_indication := Name}, _, _) when is_binary(Name) -> Name;
expected(_, _, Host) -> Host.

%% An empty name would mean no check.
name(undefined) -> undefined;
name(Host) when is_atom(Host) -> name(atom_to_binary(Host));
name(Ip) when tuple_size(Ip) =:= 4; tuple_size(Ip) =:= 8 -> name(inet:ntoa(Ip));
name(Host) when is_list(Host) -> name(unicode:characters_to_binary(Host));
name(Host) when Host =:= <<>>; not is_binary(Host) -> undefined;
name(Host) ->
    case binary:last(Host) of
        $. -> name(binary:part(Host, 0, byte_size(Host) - 1));
        _ -> Host
    end.

%% SNI may not hold an address.
server_name(Name) when is_binary(Name) ->
    case subject(Name) of
        #{expected_name := _} -> Name;
        _ -> <<>>
    end;
server_name(_) ->
    <<>>.

subject(Name) when is_binary(Name) ->
    case inet:parse_strict_address(binary_to_list(Name)) of
        {ok, Ip} -> #{expected_ip => ssl2_inet:encode_ip(Ip)};
        {error, _} -> #{expected_name => Name}
    end;
subject(_) ->
    #{}.

checks(Expected, Tls) ->
    Options = ssl2_tls:options(Tls),
    Api = ssl2_tls:api(Tls),
    Checks = (maps:merge(subject(Expected), matching(Api, Options)))#{refuse_self_signed => Api =:= ssl,
                                                                      alerts_like_otp => Api =:= ssl},
    case ssl2_tls_verify:funs(Options) of
        [] -> Checks;
        _ -> Checks#{pause_to_verify => true, find_every_path => is_map_key(verify_fun, Options),
                     verifier => ssl2_tls_verify:verifier(Options)}
    end.

%% RFC 2818 falls back on the common name. `ssl' takes wildcards only if asked to. Where public_key's rules apply, the
%% engine accepts only what every release of it does, and leaves any other name to the one that is running.
matching(_, #{rfc2818_verification_hostname := _} = Options) ->
    #{allow_common_name => true, pause_on_wrong_name => has_https_rules(Options)};
matching(ssl2, Options) ->
    #{pause_on_wrong_name => has_https_rules(Options)};
matching(ssl, Options) ->
    #{refuse_wildcards => not has_https_rules(Options), pause_on_wrong_name => true}.

has_https_rules(Options) -> maps:get(customize_hostname_check, Options, none) =:= wildcards.
