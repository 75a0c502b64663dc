%% @private
%% Validates a path with public_key under the user's `verify_fun', so that the fun sees the same events as under `ssl'.
%%
%% The engine's flaws count as well. Some are of kinds that `ssl' adds to public_key's, such as the host's name, and
%% older releases of public_key miss others. The fun is asked about those that are left when public_key calls a
%% certificate valid, and never twice about one flaw.
-module(ssl2_verify_fun).

-export([run/2, legacy_fun/3]).

-include_lib("public_key/include/public_key.hrl").

-record(run, {
    verify :: function(),
    state :: term(),
    %% The path's certificates by their index, where the peer's is 0.
    certificates :: [{non_neg_integer(), #cert{}}],
    flaws :: [map()],
    excused = [] :: [{non_neg_integer(), term()}]
}).

-record(refused, {reason :: term(), excused :: [{non_neg_integer(), term()}]}).

-define(DEFAULT_DEPTH, 10).

%% A refusal comes with the flaws that the fun had not excused by then.
-spec run(ssl2_tls_verify:path(), ssl2_tls_options:t()) -> {ssl2_tls_verify:verdict(), Unexcused :: [map()]}.
run(#{certificates := Ders, flaws := Flaws} = Path, #{verify_fun := {Fun, State}} = Options) ->
    Certificates = [#cert{der = Der, otp = public_key:pkix_decode_cert(Der, otp)} || Der <- Ders],
    Indexed = lists:zip(lists:seq(0, length(Ders) - 1), Certificates),
    %% public_key shows the fun each unknown extension, and its answer settles a critical one.
    Open = [Flaw || #{kind := Kind} = Flaw <- Flaws, Kind =/= unknown_critical_extension],
    Run = #run{verify = Fun, state = State, certificates = Indexed, flaws = Open},
    case validate(Path, lists:reverse(Certificates), maps:get(depth, Options, ?DEFAULT_DEPTH), Run) of
        {ok, _} -> {accept, []};
        {error, {bad_cert, #refused{reason = Reason, excused = Excused}}} ->
            {refusal(Reason, Flaws), [Flaw || #{index := Index, kind := Kind} = Flaw <- Flaws,
                                              not lists:member({blamed_index(Index, Kind), Kind}, Excused)]};
        {error, Reason} -> {refusal(Reason, Flaws), Flaws}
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

%% public_key would not call the fun for a peer that is its own anchor.
validate(#{anchored := true}, [#cert{otp = Peer}], _, Run) ->
    case on_event(Peer, valid_peer, Run) of
        {fail, Reason} -> {error, Reason};
        Valid -> {ok, Valid}
    end;
validate(Path, [#cert{der = Top} | Below] = Chain, Depth, Run) ->
    Options = [{max_path_length, Depth}, {verify_fun, {fun on_event/3, Run}}],
    case Path of
        #{anchored := true} -> public_key:pkix_path_validation(Top, Below, Options);
        #{flaws := [#{kind := Lack} | _]} -> public_key:pkix_path_validation(Lack, Chain, Options)
    end.

on_event(Certificate, Event, #run{certificates = Certificates} = Run) ->
    [Index | _] = [Index || {Index, #cert{otp = Each}} <- Certificates, Each =:= Certificate],
    ask_all(questions(Event, Index, Run), Run).

%% `ssl' does not show the extended key usage to the fun, and the engine has checked it.
questions({extension, #'Extension'{extnID = ?'id-ce-extKeyUsage'}}, _, _) ->
    [];
questions(valid, Index, Run) ->
    engine_questions(Index, Run) ++ [{Index, valid}];
%% `ssl' reports a wrong name in place of `valid_peer'.
questions(valid_peer, 0, #run{flaws = Flaws} = Run) ->
    engine_questions(0, Run) ++ [{0, valid_peer} || [] =:= [Flaw || #{kind := hostname_check_failed} = Flaw <- Flaws]];
%% No `valid_peer' follows for a lone certificate.
questions({bad_cert, _} = Event, 0, #run{certificates = [_]} = Run) ->
    [{0, Event} | engine_questions(0, Run)];
questions(Event, Index, _) ->
    [{Index, Event}].

engine_questions(From, #run{flaws = Flaws} = Run) ->
    [{Index, {bad_cert, reason(Flaw, Run)}}
     || #{index := Index, kind := Kind} = Flaw <- Flaws, blamed_index(Index, Kind) >= From].

ask_all([], Run) ->
    {valid, Run};
ask_all([{Index, {bad_cert, Reason} = Event} | Others], #run{excused = Excused} = Run) ->
    Flaw = {blamed_index(Index, kind(Reason)), kind(Reason)},
    case lists:member(Flaw, Excused) of
        true -> ask_all(Others, Run);
        false -> ask(Index, Event, [Flaw], Others, Run)
    end;
ask_all([{Index, Event} | Others], Run) ->
    ask(Index, Event, [], Others, Run).

ask(Index, Event, Asked, Others, #run{verify = Fun, state = State, certificates = Certificates} = Run) ->
    Excused = Run#run.excused,
    {_, Certificate} = lists:keyfind(Index, 1, Certificates),
    case {call(Fun, Certificate, Event, State), Event} of
        {{Valid, Next}, _} when Valid =:= valid; Valid =:= valid_peer ->
            ask_all(Others, Run#run{state = Next, excused = Asked ++ Excused});
        {{unknown, Next}, {extension, _}} -> {unknown, Run#run{state = Next}};
        {{fail, Reason}, _} -> {fail, {bad_cert, #refused{reason = Reason, excused = Excused}}};
        {_, _} -> {fail, {bad_cert, #refused{reason = Event, excused = Excused}}}
    end.

call(Fun, #cert{otp = Decoded}, Event, State) when is_function(Fun, 3) -> Fun(Decoded, Event, State);
call(Fun, #cert{otp = Decoded, der = Der}, Event, State) -> Fun(Decoded, Der, Event, State).

%% The engine and public_key blame different certificates for a path that is too long.
blamed_index(_, max_path_length_reached) -> 0;
blamed_index(Index, _) -> Index.

%% The engine's name for one of `ssl''s reasons.
kind(Reason) when tuple_size(Reason) =:= 2 -> kind(element(1, Reason));
kind(Name) when Name =:= invalid_ext_key_usage; Name =:= ca_invalid_ext_keyusage -> invalid_ext_keyusage;
kind(distinguished_name_not_permitted) -> name_not_permitted;
kind(Name) -> Name.

reason(#{kind := revoked}, _) ->
    {revoked, unspecified};
reason(#{kind := Kind, text := Text}, _) when
    Kind =:= revocation_status_undetermined; Kind =:= key_usage_mismatch; Kind =:= policy_requirement_not_met
->
    {Kind, binary_to_list(Text)};
reason(#{kind := invalid_ext_keyusage, index := Index}, #run{certificates = Certificates}) ->
    {_, #cert{otp = #'OTPCertificate'{tbsCertificate = Tbs}}} = lists:keyfind(Index, 1, Certificates),
    #'Extension'{extnValue = Purposes} =
        lists:keyfind(?'id-ce-extKeyUsage', #'Extension'.extnID, Tbs#'OTPTBSCertificate'.extensions),
    wrong_purpose(Purposes, length(Certificates));
reason(#{kind := Kind}, _) ->
    Kind.

%% Under a `verify_fun', `ssl' gives an authority's reason for every certificate of a path that has an intermediate.
wrong_purpose(Purposes, Length) ->
    case list_to_integer(erlang:system_info(otp_release)) >= 27 of
        true when Length =:= 2 -> {invalid_ext_keyusage, Purposes};
        true -> {ca_invalid_ext_keyusage, Purposes};
        false -> invalid_ext_key_usage
    end.

%% Prefers the engine's text for the flaw, which says more than the fun's reason does.
refusal({bad_cert, Reason}, Flaws) ->
    refusal(Reason, Flaws);
refusal(Reason, Flaws) ->
    case [Flaw || #{kind := Kind} = Flaw <- Flaws, Kind =:= kind(Reason)] of
        [#{alert := Alert, text := Text} | _] ->
            {refuse, Alert, Text};
        [] ->
            Text = io_lib:format("verify_fun refused the peer: ~0tP", [Reason, 12]),
            {refuse, alert(kind(Reason)), unicode:characters_to_binary(Text)}
    end.

alert(unknown_ca) -> 48;
alert(cert_expired) -> 45;
alert(revoked) -> 44;
alert(Kind) when Kind =:= unknown_critical_extension; Kind =:= invalid_ext_keyusage; Kind =:= key_usage_mismatch -> 43;
alert(Kind) when
    Kind =:= selfsigned_peer; Kind =:= invalid_issuer; Kind =:= invalid_signature; Kind =:= hostname_check_failed;
    Kind =:= name_not_permitted
->
    42;
alert(_) -> 40.
