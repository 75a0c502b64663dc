%% @private
%% The report of a failed handshake, or of a fatal alert after one. docs/troubleshooting.md describes it.
-module(ssl2_failure_report).

-export([handshake/5, alert/2, format/1]).

-include("stream/ssl2_row.hrl").

%% The engine's Error message, or as much of one as is known.
-type details() :: #{server_name => binary(), diagnosis => binary(), _ => _}.
-export_type([details/0]).

%% Logs in the calling process, so that the report has that process's `logger' metadata.
-spec handshake(client | server, ssl2_log_level:t(), #row{}, Reason :: term(), details()) -> ok.
handshake(Role, LogLevel, Row, Reason, Details) ->
    report(handshake_failed, Role, LogLevel, Row, Reason, Details, fun(Log) -> Log() end).

%% Logs through ssl2_reporter, because the caller may be a dispatcher, which must never wait for a handler.
-spec alert(#row{}, details()) -> ok.
alert(#row{state = #established{role = Role, log_level = LogLevel}} = Row, Error) ->
    report(fatal_alert, Role, LogLevel, Row, ssl2_error:from_engine(Error), Error, fun ssl2_reporter:run/1).

-spec format(map()) -> {io:format(), [term()]}.
format(#{label := {ssl2, Event}, peer := Peer, cause := Cause} = Report) ->
    Facts = ["distribution" || #{distribution := true} <- [Report]] ++
        ["listener " ++ ssl2_log_text:address(Local) || #{listener := Local} <- [Report]] ++
        ["peer " ++ ssl2_log_text:address(Peer)] ++
        ["server name " ++ ssl2_log_text:quoted(Name) || #{server_name := Name} <- [Report]] ++
        ["alert " ++ atom_to_list(Alert) || #{alert := Alert} <- [Report]],
    What = map_get(Event, #{handshake_failed => "handshake", fatal_alert => "connection"}),
    {"ssl2 ~s failed: ~s. ~s", [What, lists:append(lists:join(", ", Facts)), Cause]}.

report(Event, Role, LogLevel, Row, Reason, Details, Run) ->
    Level = level(Role, Reason),
    Module = ssl2_log_level:module(LogLevel),
    _ = ssl2_log_level:allows(Level, LogLevel) andalso
        ssl2_reporter:admit({Level, Module, subject(Role, Row), kind(Reason)}) andalso
        Run(logging(Level, Module, describe(Event, Role, Row, Reason, Details))),
    ok.

logging(Level, Module, Report) ->
    fun() -> logger:log(Level, Report, #{mfa => {Module, handshake, 2}, report_cb => fun ?MODULE:format/1}) end.

%% Alerts are logged at the levels that `ssl' uses. A peer that only disconnects or stalls is logged at `info', because
%% every health check does that.
level(_, {tls_alert, {Alert, Text}}) ->
    case {Alert, alerter(Text)} of
        {user_canceled, peer} -> info;
        _ -> notice
    end;
level(server, Reason) when is_tuple(Reason) -> notice;
level(_, _) -> info.

subject(server, #row{local = {_, Port}}) when is_integer(Port) -> ["on port ", integer_to_binary(Port)];
subject(server, _) -> <<"in servers">>;
subject(client, _) -> <<"in clients">>.

kind({tls_alert, {Alert, _}}) -> Alert;
kind(Reason) when is_tuple(Reason) -> element(1, Reason);
kind(Reason) -> Reason.

describe(Event, Role, #row{local = Local, peer = Peer, options = Options}, Reason, Details) ->
    Sentences = [ssl2_error_text:format(Reason)] ++ meaning(Reason) ++
        [binary_to_list(Text) || #{diagnosis := <<_, _/binary>> = Text} <- [Details]],
    maps:from_list(
        [{label, {ssl2, Event}}, {role, Role}, {peer, Peer},
         {cause, ssl2_log_text:printable(lists:append(lists:join(". ", Sentences)))}] ++
            [{listener, Local} || Role =:= server] ++
            [{distribution, true} || is_map_key(distribution, Options)] ++
            [{server_name, binary_to_list(Name)}
             || #{server_name := <<_, _/binary>> = Name} <- [Details]] ++
            [Item || {tls_alert, {Alert, Text}} <- [Reason], Item <- [{alert, Alert}, {alerter, alerter(Text)}]]
    ).

alerter("TLS client: received " ++ _) -> peer;
alerter("TLS server: received " ++ _) -> peer;
alerter(_) -> own.

%% An alert from the peer carries no reason, so the report adds the usual one.
meaning({tls_alert, {Alert, Text}}) -> [Words || alerter(Text) =:= peer, #{Alert := Words} <- [meanings()]];
meaning(_) -> [].

meanings() ->
    #{unknown_ca => "The peer trusts no authority that issued this end's certificate, or lacks an intermediate",
      bad_certificate => "The peer refuses this end's certificate, often for its names or for being self-signed",
      certificate_unknown => "The peer refuses this end's certificate",
      unsupported_certificate => "The peer refuses the purposes or algorithms of this end's certificate",
      certificate_expired => "By the peer's clock, a certificate of this end has expired or is not yet valid",
      certificate_revoked => "The peer holds a certificate of this end to be revoked",
      certificate_required => "The peer requires a certificate, and this end presented none",
      protocol_version => "The peer takes none of this end's TLS versions",
      insufficient_security => "The peer takes none of this end's cipher suites, groups or signature schemes",
      handshake_failure => "The peer shares no algorithm with this end, or refuses its certificate or the lack of one",
      no_application_protocol => "The peer takes none of this end's ALPN protocols",
      unrecognized_name => "The peer does not serve this server name",
      bad_record_mac => "A record reached the peer damaged"}.
