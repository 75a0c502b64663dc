%% @private
%% Runs `customize_hostname_check', `partial_chain' and `verify_fun' over the paths that the engine found for a peer.
-module(ssl2_tls_verify).

-export([verifier/1, verify/3]).

-export_type([verdict/0, path/0]).

-include_lib("public_key/include/public_key.hrl").

%% `unsupported' refuses a peer in which nothing was found wrong but its algorithms or encodings.
-type verdict() :: accept | {refuse | unsupported, Alert :: non_neg_integer(), iodata()}.
%% A Path message with its certificates filled in as DER, the peer's own first.
-type path() :: #{certificates := [binary(), ...], anchored := boolean(), flaws := [map()]}.

-define(BAD_CERTIFICATE, 42).

%% A digest of the verification funs, so that a session resumes only under the funs that verified its peer. It is left
%% out when nothing resumes, because it takes milliseconds for a fun that closes over a trust store.
-spec verifier(ssl2_tls_options:t()) -> binary().
verifier(#{reuse_sessions := false, session_tickets := disabled} = Options) when
    not is_map_key(reuse_session, Options)
->
    <<>>;
verifier(Options) ->
    erlang:md5(term_to_binary(without_creators(ssl2_tls_options:verification_funs(Options)))).

%% Takes a Verification, and the HandshakeParameters that led to it.
-spec verify(map(), map(), ssl2_tls:t()) -> verdict().
verify(#{certificates := [Peer | _] = Ders, paths := Paths} = Verification, Parameters, Tls) ->
    WrongName = wrong_name(Peer, [Flaw || #{wrong_name := Flaw} <- [Verification]], Parameters, Tls),
    Verify = fun(#{certificates := Indices} = Path) ->
        verify_path(Path#{certificates := [lists:nth(Index + 1, Ders) || Index <- Indices]}, WrongName, Tls)
    end,
    first_accepted(Verify, Paths).

%% On OTP 25 a fun also names the process that made it.
without_creators(Fun) when is_function(Fun) -> {'fun', lists:keydelete(pid, 1, erlang:fun_info(Fun))};
without_creators(List) when length(List) >= 0 -> lists:map(fun without_creators/1, List);
without_creators({First, Second}) -> {pair, without_creators(First), without_creators(Second)};
without_creators(Other) -> {Other}.

%% Accepts the peer if any path is accepted. Otherwise the refusal is that of the first path, which is the engine's
%% best.
first_accepted(Verify, [Best | Others]) ->
    Verdict = Verify(Best),
    case Verdict =:= accept orelse lists:any(fun(Path) -> Verify(Path) =:= accept end, Others) of
        true -> accept;
        false -> Verdict
    end.

verify_path(Found, WrongName, Tls) ->
    Options = ssl2_tls:options(Tls),
    #{flaws := Flaws} = Path = apply_partial_chain(Found, Options),
    All = Flaws ++ [Flaw || Flaw <- WrongName, checks_name(Path, ssl2_tls:api(Tls))],
    case {Options, All} of
        {#{verify_fun := _}, _} ->
            {Verdict, Remaining} = ssl2_verify_fun:run(Path#{flaws := All}, Options),
            classify(Verdict, Remaining);
        {_, []} -> accept;
        {_, [#{alert := Alert, text := Text} | _]} -> classify({refuse, Alert, Text}, All)
    end.

%% A refusal is `unsupported' if every remaining flaw is. One whose text is that of no flaw came from the user's fun,
%% and stays a plain refusal.
classify({refuse, Alert, Text} = Refusal, Flaws) ->
    IsUnsupported = lists:member(Text, [Each || #{text := Each} <- Flaws]) andalso
        lists:all(fun(Flaw) -> maps:get(unsupported, Flaw, false) end, Flaws),
    if IsUnsupported -> {unsupported, Alert, Text}; true -> Refusal end;
classify(accept, _) ->
    accept.

%% `ssl' does not check the name of a lone, untrusted certificate, and programs that pin one rely on that.
checks_name(#{anchored := false, certificates := [_]}, ssl) -> false;
checks_name(_, _) -> true.

%% As with `ssl', `partial_chain' is not called for a lone certificate, and an exception in it counts as finding no
%% anchor.
apply_partial_chain(#{certificates := [_]} = Path, _) ->
    Path;
apply_partial_chain(#{certificates := Ders} = Path, #{partial_chain := Fun}) ->
    try Fun(lists:reverse(Ders)) of
        {trusted_ca, Anchor} -> anchor_at(lists:splitwith(fun(Der) -> Der =/= Anchor end, Ders), Path);
        _ -> Path
    catch
        _:_ -> Path
    end;
apply_partial_chain(Path, _) ->
    Path.

anchor_at({_, []}, Path) ->
    Path;
anchor_at({Below, [Anchor | _]}, #{flaws := Flaws}) ->
    Remaining = [Flaw || #{reach := Reach} = Flaw <- Flaws, Reach =< length(Below)],
    #{anchored => true, certificates => Below ++ [Anchor], flaws => Remaining}.

%% The flaw in the peer's name, as a list of at most one. Found is the same from the engine, which public_key can
%% overrule.
wrong_name(Peer, Found, Parameters, Tls) ->
    Matches = fun(Rules) -> matches_name(Peer, Parameters, Rules, ssl2_tls:api(Tls)) end,
    case ssl2_tls:options(Tls) of
        #{customize_hostname_check := [_ | _] = Rules} ->
            Text = <<"the peer's certificate is refused (hostname_check_failed) by customize_hostname_check">>,
            [#{kind => hostname_check_failed, index => 0, alert => ?BAD_CERTIFICATE, text => Text}
             || not Matches(Rules)];
        #{customize_hostname_check := wildcards} ->
            [Flaw || Flaw <- Found, not Matches([{match_fun, public_key:pkix_verify_hostname_match_fun(https)}])];
        _ ->
            [Flaw || Flaw <- Found, not (maps:get(pause_on_wrong_name, Parameters, false) andalso Matches([]))]
    end.

%% Some releases of public_key fall back on the common name. Only the API `ssl' follows them in that.
matches_name(Der, #{expected_name := Name} = Parameters, Rules, Api) ->
    Peer = public_key:pkix_decode_cert(Der, otp),
    (Api =:= ssl orelse maps:get(allow_common_name, Parameters, false) orelse has_alt_names(Peer)) andalso
        public_key:pkix_verify_hostname(Peer, [{dns_id, binary_to_list(Name)}], Rules);
matches_name(Der, #{expected_ip := Ip}, Rules, _) ->
    public_key:pkix_verify_hostname(Der, [{ip, ssl2_inet:decode_ip(Ip)}], Rules);
matches_name(_, _, _, _) ->
    true.

has_alt_names(#'OTPCertificate'{tbsCertificate = #'OTPTBSCertificate'{extensions = Extensions}}) ->
    is_list(Extensions) andalso lists:keymember(?'id-ce-subjectAltName', #'Extension'.extnID, Extensions).
