%% Where our verdict on a chains_plan may differ from that of OTP's ssl. Each name heads a row in docs/verification.md.
%% A row is {Name, what the refusal says, a fun that gives the plan without that reason}.
-module(chains_known).

-export([stricter/0, wider/0, each_path_alone/1]).

%% We refuse a peer that ssl lets in.
stricter() ->
    [{"Weak keys", "weak_key",
      fun(#{keys := Keys} = Plan) -> [Plan#{keys := maps:filter(fun(_, Key) -> Key /= small_rsa end, Keys)}] end},
     {"SHA-1", "unsupported_signature.*(sha1|SHA1)", without(fun(_, Trait, _) -> Trait == sha1 end)},
     {"Signatures under `verify_fun`", "issuer . of the peer is refused .unsupported_signature",
      fun(#{options := Options} = Plan) ->
          [Plan#{options := maps:remove(signature_algs, Options)} || is_map_key(verify_fun, Options)]
      end},
     {"An anchor's name constraints", "name_not_permitted",
      without(fun(Id, {Kind, _}, Plan) -> lists:member(Kind, [permit, exclude]) andalso can_be_anchor(Id, Plan);
                 (_, _, _) -> false
              end)},
     {"An anchor's key usage", "invalid_key_usage",
      without(fun(Id, Trait, Plan) -> Trait == no_cert_sign andalso can_be_anchor(Id, Plan) end)},
     {"Malformed extensions", "malformed", without(fun limits_path_of_no_authority/3)},
     {"An intermediate's purposes", "issuer . of the peer is refused .invalid_ext_keyusage",
      without(fun(Id, {purposes, _, Critical}, _) -> Id /= leaf andalso Critical; (_, _, _) -> false end)},
     {"Required policies", "policy_requirement_not_met", without(fun(_, Trait, _) -> Trait == needs_policy end)},
     {"A pinned peer", "banned",
      fun(#{options := Options} = Plan) ->
          [Plan#{options := maps:remove(verify_fun, Options)}
           || #{verify_fun := {ban, leaf}} <- [Options], can_be_anchor(leaf, Plan)]
      end},
     {"A pinned peer", "hostname_check_failed",
      fun(Plan) -> [named(Plan) || can_be_anchor(leaf, Plan)] end},
     {"A common name under constraints", "only as its common name", fun(Plan) -> [named(Plan)] end},
     {"A wildcard over an excluded name", "excluded subtree",
      fun(#{certs := #{leaf := {_, _, [{names, Names} | _]}}} = Plan) ->
          [Cured || Names == ["*.test"], Cured <- (without(fun(_, Trait, _) -> is_exclusion(Trait) end))(Plan)]
      end},
     {"Unrelated certificates", "peer's certificate is refused .(unknown_ca|selfsigned_peer)",
      fun(Plan) -> [Plan#{sent := [leaf]} || chains_plan:paths(Plan) == [[leaf]]] end},
     {"Overlooked issuers", "", fun(Plan) -> [Alone || trusts_dead_ends(Plan), Alone <- each_path_alone(Plan)] end}]
        ++ before_otp_29([
     {"Rules of newer releases", "missing_basic_constraint|key_usage_mismatch|max_path_length_reached",
      without(fun(_, {purposes, Purposes, _}, _) -> lists:member(code, Purposes);
                 (_, Trait, _) -> lists:member(Trait, [plain, cert_sign])
              end)},
     {"The common name", "hostname_check_failed",
      fun(#{api := Api, certs := #{leaf := {_, _, [Names | _]}}} = Plan) ->
          [named(Plan) || Api == ssl2, Names == {names, []}]
      end}]).

%% We let in a peer that ssl refuses.
wider() ->
    before_otp_29([{"Faults of older releases", "", without(fun(_, Trait, _) -> Trait == {permit, ".shop.test"} end)}])
        ++ [{"`depth` below an intermediate anchor", "policy_requirement_not_met", fun with_more_depth/1},
            {"Wildcards", "hostname_check_failed", fun with_wildcards/1},
            {"A self-signed peer among the roots", "", fun with_a_pinned_peer_excused/1},
            {"Another valid path", "", fun each_path_alone/1}].

%% The peer sends one path in order, and no root is trusted but the one that it ends in.
each_path_alone(#{certs := Certs, sent := Sent, store := Store} = Plan) ->
    [case {map_get(Top, Certs), lists:member(Top, Store)} of
         {{Root, Root, _}, true} when Top /= leaf -> Plan#{sent := Path -- ([Top] -- Sent), store := [Top]};
         _ -> Plan#{sent := Path, store := [junk]}
     end || Path <- chains_plan:paths(Plan), Top <- [lists:last(Path)]].

before_otp_29(Rows) -> [Row || list_to_integer(erlang:system_info(otp_release)) < 29, Row <- Rows].

with_more_depth(#{options := #{depth := Depth, partial_chain := _} = Options} = Plan) ->
    [Plan#{options := Options#{depth := Depth + 1}}];
with_more_depth(_) ->
    [].

with_wildcards(#{api := ssl2, options := #{host := _} = Options} = Plan) when not is_map_key(match_fun, Options) ->
    [Plan#{options := Options#{match_fun => https}}];
with_wildcards(_) ->
    [].

with_a_pinned_peer_excused(#{api := ssl2, certs := #{leaf := {leaf, leaf, _}}, options := Options} = Plan) ->
    Excuses = [selfsigned_peer | [Each || #{verify_fun := {excuse, All}} <- [Options], Each <- All]],
    [Plan#{sent := [leaf], options := Options#{verify_fun => {excuse, Excuses}}}
     || lists:member(leaf, map_get(store, Plan))];
with_a_pinned_peer_excused(_) ->
    [].

named(#{certs := #{leaf := {leaf, Issuer, [_ | Traits]}} = Certs, options := Options} = Plan) ->
    Plan#{certs := Certs#{leaf := {leaf, Issuer, [{names, ["www.shop.test"]} | Traits]}},
          options := maps:merge(Options, maps:from_list([{host, "www.shop.test"} || is_map_key(host, Options)]))}.

is_exclusion(Trait) -> is_tuple(Trait) andalso element(1, Trait) == exclude.

limits_path_of_no_authority(Id, {path_length, _}, #{certs := Certs}) ->
    lists:any(fun(Trait) -> Trait == not_ca orelse Trait == plain end, element(3, map_get(Id, Certs)));
limits_path_of_no_authority(_, _, _) ->
    false.

can_be_anchor(Id, #{certs := Certs, options := Options} = Plan) ->
    {Subject, Issuer, _} = map_get(Id, Certs),
    Subject == Issuer orelse case Options of
        #{partial_chain := {pick, Id}} -> true;
        #{partial_chain := {keys, _}} -> true;
        _ -> trusts_dead_ends(Plan) andalso lists:member(Id, lists:map(fun lists:last/1, chains_plan:paths(Plan)))
    end.

trusts_dead_ends(#{options := #{partial_chain := Kind}}) when Kind /= none, Kind /= crash -> true;
trusts_dead_ends(#{options := #{verify_fun := {excuse, Excuses}}}) -> lists:member(unknown_ca, Excuses);
trusts_dead_ends(_) -> false.

without(IsReason) ->
    fun(#{certs := Certs} = Plan) ->
        [Plan#{certs := maps:map(fun(Id, {Subject, Issuer, Traits}) ->
            {Subject, Issuer, [Trait || Trait <- Traits, not IsReason(Id, Trait, Plan)]}
        end, Certs)}]
    end.
