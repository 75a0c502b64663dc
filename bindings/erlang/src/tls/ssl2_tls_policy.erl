%% @private
%% Each API's defaults, and the rules between options. A broken rule is thrown as `{incompatible, Option, Options}': the
%% option at fault, and the list that `ssl' would report.
-module(ssl2_tls_policy).

-export([apply_defaults/4, depends_on_locality/2, has_credential/1]).

-type options() :: ssl2_tls_options:t().
%% Whether a client's server is on this host.
-type locality() :: unknown | local | remote.
-export_type([locality/0]).

-define(VERIFICATION, [
    verify, cacerts, cacertfile, crls, crlfile, crl_check, crl_cache, depth, signature_algs_cert,
    rfc2818_verification_hostname, verify_fun, partial_chain, customize_hostname_check
]).
-define(NO_RESUMPTION, #{reuse_sessions => false, session_tickets => disabled}).

%% Adds `verify' and the other defaults.
-spec apply_defaults(client | server, ssl2 | ssl, locality(), options()) -> options().
apply_defaults(Role, Api, Locality, Given) ->
    Defaults = maps:merge(defaults(Role, Api, Locality, Given), ssl2_tls_environment:defaults(Role, Given)),
    Options = maps:merge(Defaults, Given),
    lists:foreach(fun({Name, Value}) -> check(Name, Value, Role, Options) end, maps:to_list(Options)),
    with_roots(Role, Api, with_resumption(Role, Given, with_crl_cache(Options))).

%% A client that was told nothing about verification verifies any server but a local one.
-spec depends_on_locality(ssl2 | ssl, options()) -> boolean().
depends_on_locality(Api, Given) ->
    Api =:= ssl2 andalso not has_any(?VERIFICATION, Given).

-spec has_credential(options()) -> boolean().
has_credential(Options) ->
    has_any([cert, certfile, identity], Options) orelse maps:get(certs_keys, Options, []) =/= [].

defaults(server, Api, _, _) ->
    #{verify => verify_none, session_tickets => map_get(Api, #{ssl2 => stateless, ssl => disabled})};
defaults(client, Api, Locality, Given) ->
    Defaults = #{verify => verify_peer, session_tickets => disabled},
    case depends_on_locality(Api, Given) andalso Locality of
        local -> Defaults#{verify := verify_none};
        %% No root is trusted until the server is known. Reading the system's roots now would fail on a host that has
        %% none and only ever connects to itself.
        unknown -> Defaults#{cacerts => <<>>};
        _ -> Defaults
    end.

check(fail_if_no_peer_cert, true, _, #{verify := verify_none}) ->
    incompatible({fail_if_no_peer_cert, true}, {verify, verify_none});
check(Name, _, _, #{verify := verify_none}) when Name =:= crls; Name =:= crlfile ->
    incompatible({Name, needs_verify_peer}, {verify, verify_none});
check(rfc2818_verification_hostname, Name, _, #{verify := verify_none}) ->
    incompatible({rfc2818_verification_hostname, unicode:characters_to_list(Name)}, {verify, verify_none});
check(Name, _, _, #{crl_check := false}) when Name =:= crls; Name =:= crlfile ->
    incompatible({crl_check, false}, Name);
check(sni_fun, Fun, _, #{sni_hosts := _}) ->
    throw({incompatible, {sni_fun, Fun}, [sni_fun, sni_hosts]});
check(use_ticket, _, _, #{session_tickets := Mode}) when Mode =/= manual ->
    incompatible({use_ticket, hidden}, {session_tickets, Mode});
check(identity, Name, _, Options) ->
    [incompatible({identity, Name}, Other) || Other <- [cert, certfile, key, keyfile, chain, certs_keys],
                                              is_map_key(Other, Options)];
check(_, _, _, _) ->
    ok.

%% Leaves `crl_cache' only if CRLs are to be taken from it. As with `ssl', that needs `crl_check'.
with_crl_cache(#{crl_check := Mode, verify := Verify} = Options) when Mode =/= false ->
    case {maps:get(crl_cache, Options, inserted), has_any([crls, crlfile], Options)} of
        {{other, Cache}, _} -> throw({options, {crl_cache, Cache}});
        _ when Verify =:= verify_none, Mode =:= best_effort -> maps:without([crl_check, crl_cache], Options);
        _ when Verify =:= verify_none -> throw({options, {crl_check, Mode}});
        {{folder, _}, _} -> Options;
        {inserted, true} -> maps:remove(crl_cache, Options);
        {inserted, false} when Mode =:= best_effort -> Options#{crl_cache => inserted};
        {inserted, false} -> throw({options, {crl_check, Mode}})
    end;
with_crl_cache(Options) ->
    maps:remove(crl_cache, Options).

%% A resumed handshake calls no verification fun, so an end that has such funs resumes only if its options ask for that.
with_resumption(Role, Given, Options) ->
    case has_verification_funs(Role, Options) of
        true -> maps:merge(Options, maps:without(maps:keys(Given), ?NO_RESUMPTION));
        false -> Options
    end.

has_verification_funs(server, #{verify := verify_none}) -> false;
has_verification_funs(client, #{reuse_session := _}) -> false;
has_verification_funs(_, Options) -> ssl2_tls_options:verification_funs(Options) =/= [].

with_roots(Role, Api, #{verify := verify_peer} = Options) ->
    case has_any([cacerts, cacertfile], Options) of
        true -> Options;
        false when Role =:= client, Api =:= ssl2 -> Options#{cacertfile => system};
        false -> throw({incompatible, {cacerts, undefined}, [{verify, verify_peer}, {cacerts, undefined}]})
    end;
with_roots(_, _, Options) ->
    Options.

has_any(Names, Options) ->
    lists:any(fun(Name) -> is_map_key(Name, Options) end, Names).

-spec incompatible(tuple(), term()) -> no_return().
incompatible(Option, Other) ->
    throw({incompatible, Option, [Other, Option]}).
