%% @private
%% The HandshakeParameters for one connection: the name to send, the name to expect, and where to pause.
-module(ssl2_tls_parameters).

-export([server/1, listener/2, client/2]).

-spec server(ssl2_tls:t()) -> map().
server(Tls) ->
    Options = ssl2_tls:options(Tls),
    Pause = pauses_at_hello(Options) orelse is_map_key(sni_hosts, Options) orelse is_map_key(sni_fun, Options),
    Expected = maps:get(rfc2818_verification_hostname, Options, none),
    Traces = lists:member(maps:get(log_level, Options, none), [debug, all]),
    (checks(Expected, Tls))#{pause_at_hello => Pause, trace => Traces}.

%% The parameters of a listener. Its workers have the configuration of each of its hosts and choose among them, so the
%% handshake pauses at the hello only if the VM must know the choice at once.
-spec listener(ssl2_tls:t(), [ssl2_tls:t()]) -> map().
listener(Tls, []) ->
    server(Tls);
listener(Tls, Hosts) ->
    NeedsVm = fun(Each) ->
        Options = ssl2_tls:options(Each),
        pauses_at_hello(Options) orelse maps:get(keep_secrets, Options, false) =/= false
    end,
    (server(Tls))#{pause_at_hello := lists:any(NeedsVm, [Tls | Hosts])}.

%% Host is what the client connected to, or `undefined' if its transport has no address.
-spec client(ssl2_tls:t(), term()) -> {ok, map()} | {error, term()}.
client(Tls, Host) ->
    Options = ssl2_tls:options(Tls),
    Name = ssl2_tls_host:name(Host),
    case {expected(Options, ssl2_tls:api(Tls), Name), Options} of
        {undefined, #{verify := verify_peer}} ->
            {error, {options, {server_name_indication, {invalid, "there is no host to verify: name it, or disable"}}}};
        {Expected, _} ->
            Sni = server_name(maps:get(server_name_indication, Options, Name)),
            {ok, (checks(Expected, Tls))#{server_name => Sni, pause_at_hello => pauses_at_hello(Options)}}
    end.

pauses_at_hello(Options) -> maps:get(handshake, Options, full) =:= hello.

expected(#{rfc2818_verification_hostname := Name}, _, _) -> Name;
expected(#{server_name_indication := disable}, Api, Host) when Api =:= ssl; Host =:= undefined -> none;
expected(#{server_name_indication := Name}, _, _) when is_binary(Name) -> Name;
expected(_, _, Host) -> Host.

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
    case ssl2_tls_options:verification_funs(Options) of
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
