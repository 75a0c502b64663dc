%% @private
%% Each face's defaults, and the rules between options. A broken rule is thrown as `{incompatible, Option, Options}':
%% the option at fault, and the list that `ssl' would report.
-module(ssl2_tls_policy).

-export([settle/3, has_credential/1]).

-type options() :: ssl2_tls_options:t().

%% Adds `verify' and the other defaults. `unverified' marks a client that verifies nothing because it was told nothing.
-spec settle(client | server, ssl2 | ssl, options()) -> options().
settle(Role, Face, Given) ->
    Options = maps:merge(defaults(Role, Face, Given), Given),
    lists:foreach(fun({Name, Value}) -> check(Name, Value, Role, Options) end, maps:to_list(Options)),
    with_roots(Role, Face, with_resumption(Role, Options)).

-spec has_credential(options()) -> boolean().
has_credential(Options) ->
    has_any([cert, certfile, identity], Options) orelse maps:get(certs_keys, Options, []) =/= [].

defaults(server, Face, _) ->
    #{verify => verify_none, session_tickets => map_get(Face, #{ssl2 => stateless, ssl => disabled})};
defaults(client, Face, Given) ->
    Asks = [verify, cacerts, cacertfile, crls, rfc2818_verification_hostname, verify_fun, partial_chain,
            customize_hostname_check],
    case Face =:= ssl orelse has_any(Asks, Given) of
        true -> #{verify => verify_peer, session_tickets => disabled};
        false -> #{verify => verify_none, session_tickets => disabled, unverified => true}
    end.

check(fail_if_no_peer_cert, true, _, #{verify := verify_none}) ->
    incompatible({fail_if_no_peer_cert, true}, {verify, verify_none});
check(crls, _, _, #{verify := verify_none}) ->
    incompatible({crls, needs_verify_peer}, {verify, verify_none});
check(rfc2818_verification_hostname, Name, _, #{verify := verify_none}) ->
    incompatible({rfc2818_verification_hostname, unicode:characters_to_list(Name)}, {verify, verify_none});
check(crl_check, Mode, _, Options) when Mode =/= false, not is_map_key(crls, Options) ->
    throw({options, {crl_check, Mode}});
check(crl_check, false, _, #{crls := _}) ->
    incompatible({crl_check, false}, crls);
check(sni_fun, Fun, _, #{sni_hosts := _}) ->
    throw({incompatible, {sni_fun, Fun}, [sni_fun, sni_hosts]});
check(use_ticket, _, _, #{session_tickets := Mode}) when Mode =/= manual ->
    incompatible({use_ticket, hidden}, {session_tickets, Mode});
check(identity, Name, _, Options) ->
    [incompatible({identity, Name}, Other) || Other <- [cert, certfile, key, keyfile, chain, certs_keys],
                                              is_map_key(Other, Options)];
check(_, _, _, _) ->
    ok.

%% A client with funs resumes only if it asks to: they would not be called, and tying a session to them can be slow.
with_resumption(Role, Options) ->
    case Role =:= client andalso not is_map_key(reuse_session, Options) andalso ssl2_tls_verify:funs(Options) =/= [] of
        true -> maps:merge(#{reuse_sessions => false}, Options);
        false -> Options
    end.

with_roots(Role, Face, #{verify := verify_peer} = Options) ->
    case has_any([cacerts, cacertfile], Options) of
        true -> Options;
        false when Role =:= client, Face =:= ssl2 -> Options#{cacertfile => system};
        false -> throw({incompatible, {cacerts, undefined}, [{verify, verify_peer}, {cacerts, undefined}]})
    end;
with_roots(_, _, Options) ->
    Options.

has_any(Names, Options) ->
    lists:any(fun(Name) -> is_map_key(Name, Options) end, Names).

-spec incompatible(tuple(), term()) -> no_return().
incompatible(Option, Other) ->
    throw({incompatible, Option, [Other, Option]}).
