%% @private
%% Runs `partial_chain', `customize_hostname_check' and `verify_fun' over what the engine found out about a chain.
%% `verify_fun' sees the events that `ssl' would give it, from the root down.
-module(ssl2_tls_verify).

-export([hostname_rules/1, funs/1, verifier/1, judge/3, legacy_fun/3]).

-type verdict() :: accept | {refuse, Alert :: non_neg_integer(), iodata()}.

-define(HANDSHAKE_FAILURE, 40).
-define(BAD_CERTIFICATE, 42).
-define(SUBJECT_ALT_NAME, {2, 5, 29, 17}).
%% Key usage, basic and name constraints, the four on policies, and extended key usage.
-define(HANDLED_EXTENSIONS, [{2, 5, 29, Number} || Number <- [15, 19, 30, 32, 33, 36, 54, 37]]).

%% Nearly every HTTP client passes public_key's fun for wildcards, which the engine can honour without a pause.
-spec hostname_rules([{atom(), function()}]) -> wildcards | [{atom(), function()}].
hostname_rules(Rules) ->
    true = lists:all(fun is_hostname_rule/1, Rules),
    case Rules of
        [{match_fun, Fun}] ->
            IsHttps = erlang:fun_info(Fun, module) =:= {module, public_key} andalso
                Fun =:= public_key:pkix_verify_hostname_match_fun(https),
            if IsHttps -> wildcards; true -> Rules end;
        _ ->
            Rules
    end.

%% The options whose funs have a say. If there is none, the engine decides alone.
-spec funs(ssl2_tls_options:t()) -> [{atom(), term()}].
funs(Options) ->
    Names = [verify_fun | [Name || #{verify := verify_peer} <- [Options],
                                   Name <- [partial_chain, customize_hostname_check]]],
    [{Name, Funs} || Name <- Names, #{Name := Funs} <- [Options], Funs =/= wildcards].

%% A digest of those funs, to which sessions are tied. It takes milliseconds for one that closes over a trust store.
-spec verifier(ssl2_tls_options:t()) -> binary().
verifier(#{reuse_sessions := false, session_tickets := disabled} = Options) when
    not is_map_key(reuse_session, Options)
->
    <<>>;
verifier(Options) ->
    erlang:md5(term_to_binary(without_creators(funs(Options)))).

%% Takes a Verification, and the HandshakeParameters that led to it.
-spec judge(map(), map(), ssl2_tls:t()) -> verdict().
judge(Verification, Parameters, Tls) ->
    Options = ssl2_tls:options(Tls),
    Anchored = apply_partial_chain(Verification, Options),
    Named = apply_hostname_rules(Anchored, Parameters, Options),
    case Options of
        #{verify_fun := VerifyFun} -> walk(events(excuse_lone_peer(Named, ssl2_tls:face(Tls))), VerifyFun);
        _ -> first_flaw(Named)
    end.

%% The old form of `verify_fun', which takes a list of errors.
-spec legacy_fun(term(), term(), Fun) -> {valid | unknown, Fun} | {fail, term()} when
    Fun :: fun(([term()]) -> boolean()).
legacy_fun(_, {bad_cert, _} = Reason, Fun) ->
    case Fun([Reason]) of
        true -> {valid, Fun};
        false -> {fail, Reason}
    end;
legacy_fun(_, {extension, _}, Fun) -> {unknown, Fun};
legacy_fun(_, _, Fun) -> {valid, Fun}.

%% On OTP 25 a fun also names the process that made it.
without_creators(Fun) when is_function(Fun) -> {'fun', lists:keydelete(pid, 1, erlang:fun_info(Fun))};
without_creators(List) when length(List) >= 0 -> lists:map(fun without_creators/1, List);
without_creators({First, Second}) -> {pair, without_creators(First), without_creators(Second)};
without_creators(Other) -> {Other}.

is_hostname_rule({match_fun, Fun}) -> is_function(Fun, 2);
is_hostname_rule({Name, Fun}) -> (Name =:= fail_callback orelse Name =:= fqdn_fun) andalso is_function(Fun, 1).

apply_partial_chain(#{anchored := false, path := Path} = Verification, #{partial_chain := Fun}) ->
    case ask_partial_chain(Fun, Path) of
        {trusted_ca, Anchor} -> anchor_at(lists:splitwith(fun(Der) -> Der =/= Anchor end, Path), Verification);
        _ -> Verification
    end;
apply_partial_chain(Verification, _) ->
    Verification.

%% As with `ssl', a fun that fails has found no anchor.
ask_partial_chain(Fun, Path) ->
    try
        Fun(lists:reverse(Path))
    catch
        _:_ -> unknown_ca
    end.

anchor_at({_, []}, Verification) ->
    Verification;
anchor_at({Below, [Anchor | _]}, #{flaws := Flaws}) ->
    Top = length(Below),
    Stands = fun(#{index := Index, kind := Kind}) ->
        Index < Top orelse (Index =:= Top andalso not lists:member(Kind, [
            unknown_ca, selfsigned_peer, max_path_length_reached, unsupported_signature
        ]))
    end,
    #{anchored => true, path => Below ++ [Anchor], flaws => lists:filter(Stands, Flaws)}.

apply_hostname_rules(Verification, Parameters, #{customize_hostname_check := [_ | _] = Rules}) ->
    #{path := [Peer | _], flaws := Others} = without_hostname_flaw(Verification),
    Failed = [
        #{kind => hostname_check_failed, index => 0, alert => ?BAD_CERTIFICATE,
          text => <<"the peer's certificate is refused (hostname_check_failed) by customize_hostname_check">>}
     || Reference <- reference(Parameters), not public_key:pkix_verify_hostname(Peer, [Reference], Rules)
    ],
    Verification#{flaws := Others ++ Failed};
apply_hostname_rules(Verification, _, _) ->
    Verification.

reference(#{expected_name := Name}) -> [{dns_id, binary_to_list(Name)}];
reference(#{expected_ip := Ip}) -> [{ip, ssl2_inet:decode_ip(Ip)}];
reference(_) -> [].

%% `ssl' asks one question about a lone, untrusted certificate, and programs that pin one rely on that.
excuse_lone_peer(#{anchored := false, path := [_]} = Verification, ssl) -> without_hostname_flaw(Verification);
excuse_lone_peer(Verification, _) -> Verification.

without_hostname_flaw(#{flaws := Flaws} = Verification) ->
    Verification#{flaws := [Flaw || #{kind := Kind} = Flaw <- Flaws, Kind =/= hostname_check_failed]}.

first_flaw(#{flaws := []}) -> accept;
first_flaw(#{flaws := [#{alert := Alert, text := Text} | _]}) -> {refuse, Alert, Text}.

events(#{path := Path, anchored := Anchored, flaws := Flaws}) ->
    Top = length(Path) - 1,
    [
        {{Decoded, Der}, Event}
     || {Index, Der} <- lists:reverse(lists:zip(lists:seq(0, Top), Path)),
        Own <- [lists:uniq(fun(#{kind := Kind}) -> Kind end, [F || #{index := I} = F <- Flaws, min(I, Top) =:= Index])],
        IsAnchor <- [Index =:= Top andalso (Top > 0 orelse not Anchored)],
        Own =/= [] orelse not IsAnchor,
        Decoded <- [public_key:pkix_decode_cert(Der, otp)],
        Event <- if IsAnchor -> Own; true -> certificate_events(Decoded, Index, Own) end
    ].

%% The fun, not the engine, decides about the critical extensions that it is shown.
certificate_events({'OTPCertificate', Tbs, _, _}, Index, Flaws) ->
    Extensions = [
        Extension
     || All <- [element(tuple_size(Tbs), Tbs)], is_list(All), {'Extension', Id, _, _} = Extension <- All,
        not lists:member(Id, ?HANDLED_EXTENSIONS)
    ],
    {Critical, Rest} = lists:partition(fun(#{kind := Kind}) -> Kind =:= unknown_critical_extension end, Flaws),
    {Named, Others} = lists:partition(fun(#{kind := Kind}) -> Kind =:= hostname_check_failed end, Rest),
    Unexplained = [Flaw || Flaw <- Critical, not lists:any(fun is_critical/1, Extensions)],
    Last = if Named =/= [] -> Named; Index =:= 0 -> [valid_peer]; true -> [valid] end,
    Others ++ Unexplained ++ [{extension, Extension, Critical} || Extension <- Extensions] ++ Last.

is_critical({'Extension', Id, Critical, _}) -> Critical andalso Id =/= ?SUBJECT_ALT_NAME.

walk([], _) ->
    accept;
walk([{Certificate, Event} | Events], {Fun, State}) ->
    case {call(Fun, Certificate, question(Event), State), Event} of
        {{Valid, Next}, _} when Valid =:= valid; Valid =:= valid_peer ->
            walk(Events, {Fun, Next});
        {{unknown, Next}, {extension, Extension, Flaws}} ->
            walk([{Certificate, Flaw} || is_critical(Extension), Flaw <- Flaws] ++ Events, {Fun, Next});
        {{fail, Reason}, _} ->
            refusal(Reason, Event);
        {_, _} ->
            refusal(question(Event), Event)
    end.

call(Fun, {Decoded, _}, Question, State) when is_function(Fun, 3) -> Fun(Decoded, Question, State);
call(Fun, {Decoded, Der}, Question, State) -> Fun(Decoded, Der, Question, State).

question(#{kind := revoked}) -> {bad_cert, {revoked, unspecified}};
question(#{kind := revocation_status_undetermined = Kind, text := Text}) -> {bad_cert, {Kind, binary_to_list(Text)}};
question(#{kind := Kind}) -> {bad_cert, Kind};
question({extension, Extension, _}) -> {extension, Extension};
question(Valid) -> Valid.

refusal(Reason, Event) ->
    case is_map(Event) andalso question(Event) =:= Reason of
        true -> first_flaw(#{flaws => [Event]});
        false -> {refuse, alert(Reason), describe(Reason)}
    end.

alert({bad_cert, unknown_ca}) -> 48;
alert({bad_cert, cert_expired}) -> 45;
alert({bad_cert, {revoked, _}}) -> 44;
alert({bad_cert, Kind}) when
    Kind =:= selfsigned_peer; Kind =:= invalid_issuer; Kind =:= invalid_signature; Kind =:= hostname_check_failed
->
    ?BAD_CERTIFICATE;
alert(_) -> ?HANDSHAKE_FAILURE.

describe(Reason) ->
    unicode:characters_to_binary(io_lib:format("verify_fun refused the peer: ~0tP", [Reason, 12])).
