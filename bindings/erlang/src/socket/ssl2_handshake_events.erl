%% @private
%% Tells `logger' and `telemetry' of a handshake's start and end, in the process that drives it.
-module(ssl2_handshake_events).

-export([start/4, is_traced/1, established/3, failed/4]).

-include("stream/ssl2_row.hrl").

-record(events, {
    role :: client | server,
    %% A copy of the row from the start of the handshake, because a socket that fails has no row by the time of the
    %% report.
    row :: #row{},
    is_traced :: boolean(),
    %% Telemetry's start time and metadata.
    span :: {integer(), map()} | none
}).

-opaque t() :: #events{}.
-export_type([t/0]).

-spec start(client | server, ssl2_api:socket(), #row{}, ssl2_tls:t()) -> t().
start(Role, Socket, Row, Tls) ->
    IsTraced = ssl2_log_level:traces(ssl2_log_level:new(Tls)),
    _ = IsTraced andalso ssl2_trace:start(Role, Row),
    #events{role = Role, row = Row#row{state = handshaking}, is_traced = IsTraced,
            span = start_span(ssl2_telemetry:is_loaded(), Role, Socket, Row)}.

-spec is_traced(t()) -> boolean().
is_traced(#events{is_traced = IsTraced}) -> IsTraced.

%% These two take the level that is in force by now, which may be a host's. This one takes an Established message.
-spec established(t(), ssl2_log_level:t(), map()) -> ok.
established(#events{row = Row, is_traced = IsTraced, span = Span}, LogLevel, Established) ->
    _ = (IsTraced orelse ssl2_log_level:traces(LogLevel)) andalso ssl2_trace:established(Row, Established),
    _ = Span =/= none andalso stop_span(Span, negotiated(Established)),
    ok.

-spec failed(t(), ssl2_log_level:t(), term(), ssl2_failure_report:details()) -> ok.
failed(#events{role = Role, row = Row, is_traced = IsTraced, span = Span}, LogLevel, Reason, Details) ->
    _ = (IsTraced orelse ssl2_log_level:traces(LogLevel)) andalso ssl2_trace:failed(Row, Reason),
    _ = Span =/= none andalso stop_span(Span, (server_name(Details))#{result => error, error => Reason}),
    ssl2_failure_report:handshake(Role, LogLevel, Row, Reason, Details).

start_span(false, _, _, _) ->
    none;
start_span(true, Role, Socket, #row{local = Local, peer = Peer}) ->
    Start = erlang:monotonic_time(),
    Metadata = #{role => Role, socket => Socket, local => Local, peer => Peer, telemetry_span_context => make_ref()},
    ssl2_telemetry:execute([handshake, start], #{monotonic_time => Start, system_time => erlang:system_time()},
                           Metadata),
    {Start, Metadata}.

stop_span({Start, Metadata}, Outcome) ->
    Stop = erlang:monotonic_time(),
    ssl2_telemetry:execute([handshake, stop], #{monotonic_time => Stop, duration => Stop - Start},
                           maps:merge(Metadata, Outcome)).

negotiated(#{version := Version, cipher := Cipher, group := Group, resumed := Resumed} = Established) ->
    (server_name(Established))#{result => ok, protocol => ssl2_tls_names:name(version, Version),
                                selected_cipher_suite => ssl2_tls_names:suite(Cipher),
                                selected_group => ssl2_tls_names:name(group, Group), session_resumption => Resumed}.

server_name(#{server_name := <<_, _/binary>> = Name}) -> #{server_name => binary_to_list(Name)};
server_name(_) -> #{}.
