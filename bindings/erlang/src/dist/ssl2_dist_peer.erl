%% @private
%% What a peer needs beyond a trusted certificate: the right name, and to pass `net_kernel:allow/1' and `check_ip'.
-module(ssl2_dist_peer).

-export([check_network/2, server_options/3, client_options/2, allowed/2]).

-type entry() :: atom() | string().

%% Under `check_ip', a peer must be on the network of one of this host's interfaces.
-spec check_network(inet_tcp | inet6_tcp, inet:ip_address()) -> ok | {error, term()}.
check_network(Driver, Ip) ->
    case application:get_env(kernel, check_ip, false) =/= true orelse is_near(Driver, Ip, inet:getifaddrs()) of
        true -> ok;
        false -> {error, {refused, "check_ip is set, and that address is on none of this host's networks"}}
    end.

is_near(Driver, Ip, {ok, Interfaces}) ->
    lists:any(fun({Own, Mask}) -> Driver:mask(Mask, Own) =:= Driver:mask(Mask, Ip) end,
              [Network || {_, Details} <- Interfaces, {Own, _} = Network <- networks(Details),
                          tuple_size(Own) =:= tuple_size(Ip)]);
is_near(_, _, {error, _}) ->
    false.

networks([{addr, Own}, {netmask, Mask} | Rest]) -> [{Own, Mask} | networks(Rest)];
networks([_ | Rest]) -> networks(Rest);
networks([]) -> [].

%% `inet_tls_dist:verify_client/3' expects the allowed hosts and the peer's address as its state.
-spec server_options(ssl2_tls_options:t(), inet:ip_address(), [entry()]) -> [tuple()].
server_options(Options, Ip, Allowed) ->
    [{verify_fun, {Fun, {lists:usort(lists:flatmap(fun hosts/1, Allowed)), Ip}}}
     || #{verify_fun := {Fun, _}} <- [Options],
        {module, inet_tls_dist} <- [erlang:fun_info(Fun, module)],
        {name, verify_client} <- [erlang:fun_info(Fun, name)]].

%% For a host that is an address, OTP 25's inet_tls wants that address in the certificate as a DNS name, and later
%% releases as an address. Either will do here, so a cluster keeps its certificates.
-spec client_options(ssl2_tls_options:t(), string()) -> [tuple()].
client_options(#{verify := verify_peer} = Options, Host) when not is_map_key(server_name_indication, Options) ->
    Rules = [Rule || #{customize_hostname_check := [_ | _] = Given} <- [Options], Rule <- Given],
    AsName = fun(Certificate) -> public_key:pkix_verify_hostname(Certificate, [{dns_id, Host}], Rules) end,
    [{customize_hostname_check, [{fail_callback, AsName} | Rules]}
     || {ok, _} <- [inet:parse_strict_address(Host)], {module, _} <- [code:ensure_loaded(public_key)]];
client_options(_, _) ->
    [].

%% Those of the allowed nodes and hosts that the peer's certificate entitles it to be. The empty list allows all.
-spec allowed(ssl2:socket(), [entry()]) -> {ok, [entry()]} | {error, term()}.
allowed(_, []) ->
    {ok, []};
allowed(Socket, Allowed) ->
    case {ssl2:peercert(Socket), code:ensure_loaded(public_key)} of
        {{ok, Der}, {module, _}} -> named(public_key:pkix_decode_cert(Der, otp), Allowed);
        {{ok, _}, _} -> {error, {refused, "net_kernel:allow/1 needs public_key, which is not in this release"}};
        {{error, no_peercert}, _} -> {ok, Allowed};
        {{error, _} = Error, _} -> Error
    end.

named(Certificate, Allowed) ->
    case [Entry || Entry <- Allowed, Host <- hosts(Entry), public_key:pkix_verify_hostname(Certificate, ids(Host))] of
        [] -> {error, {refused, "its certificate names no host that net_kernel:allow/1 lets in"}};
        Named -> {ok, Named}
    end.

ids(Host) ->
    [{dns_id, Host} | [{ip, Ip} || {ok, Ip} <- [inet:parse_strict_address(Host)]]].

hosts(Entry) ->
    case dist_util:split_node(Entry) of
        {node, _, Host} -> [Host];
        {host, Host} -> [Host];
        _ -> []
    end.
