%% Draws a plan for one handshake: a small PKI, what the peer sends, what is trusted, and the verifier's options.
%% A plan is plain data, so that it can be printed, and played again with one thing changed.
%%
%%   certs => #{Id => {Subject, Issuer, Traits}}     Subject and Issuer are authorities: a name with a key
%%   sent, store => [Id]                             the peer's own certificate is `leaf'
%%   keys => #{Authority => rsa | small_rsa}         the others have P-256 keys
%%
%% The line of authorities is root, a, b, c. {namesake, A} has A's name and another key. `old' and `other' are roots
%% that cross-sign.
-module(chains_plan).

-export([draw/2, authorities/0, paths/1]).

authorities() -> [root, a, b, c, old, other, junk, leaf] ++ [{namesake, Each} || Each <- [root, a, b, c]].

draw(Seed, Number) ->
    rand:seed(exsss, Seed bsl 32 + Number),
    Role = pick([client, server]),
    Line = lists:sublist([root, a, b, c], pick([1, 2, 2, 2, 3, 3, 4])),
    Links = lists:zip(Line, [root | lists:droplast(Line)]),
    Main = [{Subject, {Subject, Issuer, [Trait || chance(60), Trait <- authority_traits()]}}
            || {Subject, Issuer} <- Links],
    Variants = lists:flatmap(fun variants/1, Links),
    Extras = [Id || {Id, _} <- Variants],
    Leaf = {leaf, case chance(4) of true -> leaf; false -> lists:last(Line) end, leaf_traits()},
    Others = [{Id, {Id, Id, [expired || chance(25)]}} || Id <- [old, other, junk]],
    Certs = constrain(maps:from_list([{leaf, Leaf} | Main ++ Variants ++ Others]), Line),
    Store = store(Line, Extras, Leaf),
    #{role => Role, version => pick(['tlsv1.2', 'tlsv1.3']), api => pick([ssl2_compat, ssl2_compat, ssl2]),
      certs => Certs, key_ids => chance(50),
      keys => maps:from_list([{Each, pick([rsa, rsa, rsa, small_rsa])} || Each <- Line, chance(7)]),
      sent => [leaf | sent(Line, Extras, Leaf)],
      store => Store,
      options => options(Role, lists:sort(maps:keys(Certs)) -- [old, other, junk], Store)}.

%% Every way from the leaf through the plan's certificates to a root or a dead end. A forged certificate leads on only
%% to an issuer that the peer sends. So does any to its issuer's namesake, if verify_fun excuses a bad signature.
paths(Plan) -> paths([leaf], Plan).

paths([Top | _] = Path, #{certs := Certs, sent := Sent, store := Store} = Plan) ->
    {_, Issuer, Traits} = map_get(Top, Certs),
    SubjectOf = fun(Id) -> element(1, map_get(Id, Certs)) end,
    Candidates = lists:usort(Sent ++ [Id || not lists:member(forged, Traits), Id <- Store]),
    Namesakes = [Id || #{options := #{verify_fun := {excuse, Excuses}}} <- [Plan],
                       lists:member(invalid_signature, Excuses), Id <- lists:usort(Sent), Id == {namesake, Issuer}],
    Signers = [Id || Id <- Candidates, SubjectOf(Id) == Issuer],
    case [Id || Id <- Signers ++ Namesakes, not lists:member(SubjectOf(Id), lists:map(SubjectOf, Path))] of
        [] -> [lists:reverse(Path)];
        Issuers -> [Found || Id <- Issuers, Found <- paths([Id | Path], Plan)]
    end.

variants({Subject, Issuer}) ->
    Namesake = {namesake, Subject},
    [{{expired, Subject}, {Subject, Issuer, [expired]}} || chance(25)]
        ++ [{{renewed, Subject}, {Subject, Issuer, authority_traits()}} || chance(12)]
        ++ [{{cross, Subject}, {Subject, pick([old, other]), [expired || chance(30)]}} || chance(25)]
        ++ [{Namesake, {Namesake, if Subject == root -> Namesake; true -> Issuer end, []}} || chance(12)].

authority_traits() ->
    some([{5, expired}, {1, not_yet_valid}, {2, forged}, {2, sha1}, {2, critical_extension}, {6, policy},
          {2, needs_policy}, {7, {path_length, pick([0, 1])}},
          {5, pick([not_ca, no_cert_sign, plain])},
          {10, {purposes, pick([[server, client], [server, client], [server], [client], [any], [server, client, code],
                                [server, client, any]]), chance(30)}}]).

leaf_traits() ->
    Names = [["www.shop.test"], ["www.shop.test"], ["www.shop.test"], ["other.test", "WWW.Shop.Test"],
             ["www.shop.test", {127, 0, 0, 1}], ["*.shop.test", "www.shop.test"], ["*.shop.test"]],
    Odd = [["w*.shop.test"], ["*.test"], ["*.*.test"], ["alias.test"], [{127, 0, 0, 1}], []],
    [{names, pick(case chance(15) of true -> Odd; false -> Names end)}
     | some([{6, expired}, {1, not_yet_valid}, {2, forged}, {3, critical_extension}, {20, policy}, {2, cert_sign},
             {8, {purposes, pick([[], [server], [client], [any]]), false}}])].

%% One authority at most is constrained, and no intermediate in the addresses of a leaf that has one. ssl refuses
%% either whatever the names are; verification_SUITE has those cases.
constrain(#{leaf := {_, _, [{names, Names} | _]}} = Certs, Line) ->
    Constrained = [pick(Line) || chance(25)],
    Domains = [{permit, "shop.test"}, {permit, "test"}, {permit, ".shop.test"}, {permit, "else.test"},
               {exclude, "shop.test"}, {exclude, "else.test"}],
    Networks = [{permit, {127, 0, 0, 0}}, {permit, {10, 0, 0, 0}}, {exclude, {127, 0, 0, 0}}, {exclude, {10, 0, 0, 0}}],
    Constraint = pick(Domains ++ [Each || Constrained == [root] orelse not lists:any(fun is_tuple/1, Names),
                                          Each <- Networks]),
    maps:map(fun(Id, {Subject, Issuer, Traits}) ->
        {Subject, Issuer, Traits ++ [Constraint || [Id] == Constrained]}
    end, Certs).

sent(_, _, {leaf, leaf, _}) ->
    [junk || chance(10)];
sent([root | Intermediates], Variants, _) ->
    InOrder = lists:flatmap(fun(Authority) ->
        Own = [Id || {_, Of} = Id <- Variants, Of == Authority, chance(50)],
        shuffle([Authority || chance(if Authority == root -> 25; Own == [] -> 95; true -> 65 end)] ++ Own)
    end, lists:reverse([root | Intermediates])),
    All = InOrder ++ [Id || Id <- [old, other, junk], chance(5)] ++ [pick(InOrder) || InOrder /= [], chance(4)],
    case chance(20) of true -> shuffle(All); false -> All end.

store([root | Intermediates], Variants, {leaf, Issuer, _}) ->
    Odds = [{92, root}, {50, old}, {40, other}, {if Issuer == leaf -> 50; true -> 2 end, leaf}]
        ++ [{20, Id} || Id <- Intermediates] ++ [{if Of == root -> 60; true -> 25 end, Id} || {_, Of} = Id <- Variants],
    shuffle([junk | some(Odds)]).

options(Role, Ids, Store) ->
    Excuses = [unknown_ca, selfsigned_peer, cert_expired, hostname_check_failed, invalid_signature, name_not_permitted,
               missing_basic_constraint, invalid_key_usage, max_path_length_reached, purpose, critical_extension],
    maps:from_list(some(
        [{15, {depth, pick([0, 1, 2])}},
         {10, {signature_algs, pick([[], [], [rsa_pkcs1_sha256, {sha256, rsa}], [rsa_pss_rsae_sha256]])}},
         {30, {partial_chain, pick([{pick, pick(Ids)}, {keys, Store}, pick([top, none, crash])])}},
         {35, {verify_fun, pick([{excuse, []}, {excuse, some([{25, Each} || Each <- Excuses])},
                                 {excuse, [pick(Excuses)]}, {excuse, [unknown_ca]}, {ban, pick(Ids)}, ban_policy])}}]
        ++ [Each || Role == client,
                    Each <- [{100, {host, pick(lists:duplicate(8, "www.shop.test") ++ odd_hosts())}},
                             {45, {match_fun, pick([https, https, https, alias])}}]])).

odd_hosts() -> ["my_bucket.shop.test", "a.www.shop.test", "shop.test", {127, 0, 0, 1}].

chance(Percent) -> rand:uniform(100) =< Percent.
pick(Choices) -> lists:nth(rand:uniform(length(Choices)), Choices).
some(Odds) -> [Choice || {Percent, Choice} <- Odds, chance(Percent)].
shuffle(List) -> [Each || {_, Each} <- lists:sort([{rand:uniform(), Each} || Each <- List])].
