%% @private
%% The trace of a handshake under `{log_level, debug}'. Both the process that drives the handshake and the socket's
%% dispatcher add lines, so they all go through ssl2_reporter, which keeps them in order.
-module(ssl2_trace).

-export([start/2, line/2, established/2, failed/2]).

-include("stream/ssl2_row.hrl").

-spec start(client | server, #row{}) -> ok.
start(Role, Row) ->
    line(Row, "handshake starts as a " ++ atom_to_list(Role)).

%% Also sets `logger''s level for this module to `debug', as `ssl' does for its own traces.
-spec line(#row{}, string()) -> ok.
line(#row{local = Local, peer = Peer}, Text) ->
    ssl2_reporter:run(fun() ->
        _ = logger:allow(debug, ?MODULE) orelse logger:set_module_level(?MODULE, debug),
        Arguments = [ssl2_log_text:address(Local), ssl2_log_text:address(Peer), ssl2_log_text:printable(Text)],
        logger:debug("ssl2 trace: local ~s, peer ~s: ~s", Arguments, #{mfa => {?MODULE, line, 2}})
    end).

%% Takes an Established message.
-spec established(#row{}, map()) -> ok.
established(Row, #{version := Version, cipher := Cipher, group := Group, resumed := Resumed, alpn := Alpn,
                   server_name := Name, peer_chain := Chain}) ->
    Suite = [Rfc || {Number, _, Rfc, _} <- ssl2_tls_names:suites(), Number =:= Cipher],
    finish(Row, io_lib:format("established: ~s, ~s, group ~w, ALPN ~s, server name ~s, ~b peer certificate(s), ~s",
                              [lists:concat([ssl2_tls_names:name(version, Version)]), Suite,
                               ssl2_tls_names:name(group, Group), quoted(Alpn), quoted(Name), length(Chain),
                               if Resumed -> "resumed"; true -> "not resumed" end])).

-spec failed(#row{}, term()) -> ok.
failed(Row, Reason) ->
    finish(Row, ["failed: ", ssl2_error_text:format(Reason)]).

%% Waits for the reporter, so that many traced connections cannot fill its mailbox faster than it logs.
finish(Row, Text) ->
    line(Row, lists:flatten(Text)),
    ssl2_reporter:flush().

quoted(Bytes) -> ssl2_log_text:quoted(binary_to_list(Bytes)).
