%% @doc A Ranch transport for Ranch 1.x and 2.x. Use it where you would use `ranch_ssl':
%% ```
%% ranch:start_listener(echo, ranch_ssl2, [{port, 5555}, {certfile, "server.pem"}], echo_protocol, []).
%% '''
%% The socket options are those of `ranch_ssl' and of {@link ssl2:listen/2}.
%% Sockets are `ssl2''s own, with its messages.
-module(ranch_ssl2).

%% No -behaviour: the callbacks differ between the two versions, and this builds with neither.
-export([name/0, secure/0, messages/0, listen/1, disallowed_listen_options/0, cleanup/1, accept/2, accept_ack/2]).
-export([recv_proxy_header/2, handshake/2, handshake/3, handshake_continue/2, handshake_continue/3]).
-export([handshake_cancel/1, connect/3, connect/4, recv/3, send/2, sendfile/2, sendfile/4, sendfile/5]).
-export([setopts/2, getopts/2, getstat/1, getstat/2, controlling_process/2, peername/1, sockname/1]).
-export([shutdown/2, close/1, format_error/1]).

-type socket() :: ssl2:socket().
-type error() :: {error, term()}.
-type handshake_result() :: {ok, socket()} | {ok, socket(), HelloExtensions :: map()} | error().
-type address() :: {inet:ip_address(), inet:port_number()}.

%% The same defaults as ranch_ssl's.
-define(LISTEN_DEFAULTS, [{backlog, 1024}, {nodelay, true}, {reuseaddr, true}, {send_timeout, 30000},
                          {send_timeout_close, true}]).
%% Ranch's own 8 KiB would cost a read of the file for every half record.
-define(SENDFILE_CHUNK, 262144).

%% @doc The transport's name.
-spec name() -> ssl2.
name() -> ssl2.

%% @doc Connections are encrypted.
-spec secure() -> true.
secure() -> true.

%% @doc Three tags under Ranch 1.x, and four otherwise.
-spec messages() -> {ssl2, ssl2_closed, ssl2_error} | {ssl2, ssl2_closed, ssl2_error, ssl2_passive}.
messages() ->
    _ = erlang:module_loaded(ranch) orelse code:ensure_loaded(ranch),
    case erlang:function_exported(ranch, start_listener, 6) of
        true -> {ssl2, ssl2_closed, ssl2_error};
        false -> {ssl2, ssl2_closed, ssl2_error, ssl2_passive}
    end.

%% @doc Takes 1.x's list or 2.x's map, and starts the `ssl2' application if it is not running.
-spec listen(list() | map()) -> {ok, ssl2:listener()} | error().
listen(TransportOptions) when is_map(TransportOptions) ->
    cleanup(TransportOptions),
    listen_with(maps:get(socket_opts, TransportOptions, []));
listen(Options) ->
    listen_with(Options).

%% @doc Left out of {@link listen/1} with a warning: a Ranch protocol starts with a passive, raw, binary socket, and
%% the others are a client's.
-spec disallowed_listen_options() -> [atom()].
disallowed_listen_options() ->
    [active, header, mode, packet, packet_size, line_delimiter, alpn_advertised_protocols,
     client_preferred_next_protocols, fallback, server_name_indication, srp_identity].

%% @doc Deletes the file of a listener on a Unix socket.
-spec cleanup(map()) -> ok.
cleanup(#{socket_opts := Options}) when length(Options) >= 0 ->
    _ = [file:delete(Path) || {ip, {local, Path}} <- [lists:keyfind(ip, 1, lists:reverse(Options))]],
    ok;
cleanup(_) ->
    ok.

%% @doc As {@link ssl2:accept/2}. Every shortage of descriptors or memory is `emfile'.
-spec accept(ssl2:listener(), timeout()) -> {ok, socket()} | error().
accept(Listener, Timeout) ->
    case ssl2_compat:transport_accept(Listener, Timeout) of
        %% Ranch pauses on emfile alone, and would retry the other shortages in a tight loop.
        {error, Shortage} when Shortage == enfile; Shortage == enobufs; Shortage == enomem -> {error, emfile};
        Result -> Result
    end.

%% @doc The handshake of Ranch before 1.6. If the peer is at fault, the calling process exits normally.
-spec accept_ack(socket(), timeout()) -> ok.
accept_ack(Socket, Timeout) ->
    case handshake(Socket, Timeout) of
        {ok, _} ->
            ok;
        {error, Reason} ->
            ok = close(Socket),
            give_up(Reason)
    end.

%% @doc Reads a PROXY header, version 1 or 2, between `accept' and the handshake. A timeout closes the socket.
-spec recv_proxy_header(socket(), timeout()) -> {ok, map()} | error() | {error, protocol_error, atom()}.
recv_proxy_header(Socket, Timeout) -> ssl2_proxy_header:recv(Socket, ssl2_deadline:new(Timeout)).

%% @equiv handshake(Socket, [], Timeout)
-spec handshake(socket(), timeout()) -> handshake_result().
handshake(Socket, Timeout) -> handshake(Socket, [], Timeout).

%% @doc `Options' are added to the listener's. With `{handshake, hello}' the result holds the client's extensions,
%% and {@link handshake_continue/3} or {@link handshake_cancel/1} must follow. A `gen_tcp' socket is upgraded.
-spec handshake(socket() | gen_tcp:socket(), list(), timeout()) -> handshake_result().
handshake(Socket, Options, Timeout) -> ssl2:handshake(Socket, Options, Timeout).

%% @equiv handshake_continue(Socket, [], Timeout)
-spec handshake_continue(socket(), timeout()) -> handshake_result().
handshake_continue(Socket, Timeout) -> handshake_continue(Socket, [], Timeout).

%% @doc As {@link ssl2:handshake_continue/3}, but returns the socket.
-spec handshake_continue(socket(), list(), timeout()) -> handshake_result().
handshake_continue(Socket, Options, Timeout) ->
    ssl2_api:handshake_result(Socket, ssl2:handshake_continue(Socket, Options, Timeout)).

%% @doc As {@link ssl2:handshake_cancel/1}.
-spec handshake_cancel(socket()) -> ok.
handshake_cancel(Socket) ->
    _ = ssl2_handshake:cancel(Socket),
    ok.

%% @equiv connect(Host, Port, Options, infinity)
-spec connect(inet:hostname() | inet:ip_address(), inet:port_number(), list()) -> {ok, socket()} | error().
connect(Host, Port, Options) -> connect(Host, Port, Options, infinity).

%% @doc As {@link ssl2:connect/4}. The socket is always passive and binary.
-spec connect(inet:hostname() | inet:ip_address(), inet:port_number(), list(), timeout()) -> {ok, socket()} | error().
connect(Host, Port, Options, Timeout) ->
    ssl2_cb_info:connect(ssl2, Host, Port, ssl2_options:between([], Options, [binary, {active, false}]), Timeout).

%% @doc As {@link ssl2:recv/3}.
-spec recv(socket(), non_neg_integer(), timeout()) -> {ok, term()} | error().
recv(Socket, Length, Timeout) -> ssl2:recv(Socket, Length, Timeout).

%% @doc As {@link ssl2:send/2}.
-spec send(socket(), iodata()) -> ok | error().
send(Socket, Data) -> ssl2:send(Socket, Data).

%% @equiv sendfile(Socket, File, 0, 0, [])
-spec sendfile(socket(), file:name_all() | file:fd()) -> {ok, non_neg_integer()} | error().
sendfile(Socket, File) -> sendfile(Socket, File, 0, 0, []).

%% @equiv sendfile(Socket, File, Offset, Bytes, [])
-spec sendfile(socket(), file:name_all() | file:fd(), non_neg_integer(), non_neg_integer()) ->
    {ok, non_neg_integer()} | error().
sendfile(Socket, File, Offset, Bytes) -> sendfile(Socket, File, Offset, Bytes, []).

%% @doc Sends `Bytes' from `Offset', or with 0 the rest of the file. An open file keeps its position.
-spec sendfile(socket(), file:name_all() | file:fd(), non_neg_integer(), non_neg_integer(), list()) ->
    {ok, non_neg_integer()} | error().
sendfile(Socket, File, Offset, Bytes, Options) ->
    ranch_transport:sendfile(?MODULE, Socket, File, Offset, Bytes, Options ++ [{chunk_size, ?SENDFILE_CHUNK}]).

%% @doc As {@link ssl2:setopts/2}.
-spec setopts(socket(), list()) -> ok | error().
setopts(Socket, Options) -> (module_for(Socket)):setopts(Socket, Options).

%% @doc As {@link ssl2:getopts/2}.
-spec getopts(socket(), [atom()]) -> {ok, list()} | error().
getopts(Socket, Names) -> (module_for(Socket)):getopts(Socket, Names).

%% @doc As {@link ssl2:getstat/1}.
-spec getstat(socket()) -> {ok, list()} | error().
getstat(Socket) -> (module_for(Socket)):getstat(Socket).

%% @doc As {@link ssl2:getstat/2}.
-spec getstat(socket(), [atom()]) -> {ok, list()} | error().
getstat(Socket, Names) -> (module_for(Socket)):getstat(Socket, Names).

%% @doc As {@link ssl2:controlling_process/2}.
-spec controlling_process(socket() | ssl2:listener(), pid()) -> ok | error().
controlling_process(Socket, Pid) -> (module_for(Socket)):controlling_process(Socket, Pid).

%% @doc As {@link ssl2:peername/1}.
-spec peername(socket()) -> {ok, address()} | error().
peername(Socket) -> ssl2:peername(Socket).

%% @doc As {@link ssl2:sockname/1}.
-spec sockname(socket() | ssl2:listener()) -> {ok, address()} | error().
sockname(Socket) -> (module_for(Socket)):sockname(Socket).

%% @doc As {@link ssl2:shutdown/2}.
-spec shutdown(socket(), read | write | read_write) -> ok | error().
shutdown(Socket, How) -> ssl2:shutdown(Socket, How).

%% @doc As {@link ssl2:close/1}.
-spec close(socket() | ssl2:listener()) -> ok.
close(Socket) -> (module_for(Socket)):close(Socket).

%% @doc As {@link ssl2:format_error/1}, and for `no_cert'.
-spec format_error(term()) -> string().
format_error(no_cert) -> "no certificate was given; see cert, certfile, certs_keys, identity, sni_fun and sni_hosts";
format_error(Reason) -> ssl2:format_error(Reason).

listen_with(Options) when length(Options) >= 0 ->
    Sources = [cert, certfile, certs_keys, identity, sni_fun, sni_hosts, user_lookup_fun],
    HasCertificate = lists:any(fun(Name) -> lists:keymember(Name, 1, Options) end, Sources),
    case HasCertificate andalso application:ensure_all_started(ssl2) of
        false -> {error, no_cert};
        {ok, _} ->
            Disallowed = disallowed_listen_options() ++ outdated(lists:keyfind(versions, 1, lists:reverse(Options))),
            open([Option || Option <- Options, allowed(Option, Disallowed)]);
        {error, _} = Error -> Error
    end;
listen_with(NotAList) ->
    ssl2:listen(0, NotAList).

%% ssl2_cowboy chooses the sockets' API through the private option `ssl2_api'.
open(Options) ->
    Api = proplists:get_value(ssl2_api, Options, ssl2),
    ssl2_cb_info:listen(Api, 0, ?LISTEN_DEFAULTS ++ proplists:delete(ssl2_api, Options)).

%% Only ssl2_compat knows a listener that gen_tcp has opened, such as one on a Unix socket.
module_for({ssl2_socket, Wrapped}) when is_tuple(Wrapped) -> ssl2_compat;
module_for(_) -> ssl2.

%% The options that are dropped when TLS 1.3 is the only version. ranch_ssl drops them too.
outdated({versions, ['tlsv1.3']}) -> [psk_identity, user_lookup_fun];
outdated(_) -> [].

allowed(Option, Disallowed) ->
    Name = case Option of
        list -> mode;
        {Key, _} -> Key;
        _ -> Option
    end,
    case lists:member(Name, Disallowed) of
        true ->
            logger:warning("ranch_ssl2 ignores the listen option ~0p", [Name]),
            false;
        false ->
            true
    end.

-spec give_up(term()) -> no_return().
give_up({tls_alert, _}) -> exit(normal);
give_up(Reason) when Reason == timeout; Reason == closed -> exit(normal);
give_up(Reason) -> error(Reason).
