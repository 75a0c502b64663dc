%% @doc TLS sockets, used as OTP's `ssl' is. The TLS work happens in the engine, `ssl2d'.
%%
%% Sockets are binary and passive by default. An active socket sends `{ssl2, Socket, Data}', `{ssl2_closed, Socket}',
%% `{ssl2_error, Socket, Reason}' and `{ssl2_passive, Socket}'. The manual lists the options and errors.
-module(ssl2).

-export([connect/2, connect/3, connect/4, listen/2, accept/1, accept/2]).
-export([handshake/1, handshake/2, handshake/3, handshake_continue/2, handshake_continue/3, handshake_cancel/1]).
-export([send/2, recv/2, recv/3, shutdown/2, close/1]).
-export([setopts/2, getopts/2, controlling_process/2, peername/1, sockname/1, getstat/1, getstat/2]).
-export([peercert/1, certificate_chain/1, negotiated_protocol/1, connection_information/1, connection_information/2]).
-export([export_key_materials/4, export_key_materials/5, update_keys/2]).
-export([sockets/0, i/0]).
-export([stats/0, metrics/0, upgrade_engine/0, format_error/1]).

-include("terms/ssl2_api.hrl").

-type socket() :: tuple().
%% A connection. Its content is private, and it never changes.
-type listener() :: tuple().
%% A listening socket. Its content is private.
-type connected() :: term().
%% A socket of `gen_tcp', `socket', `ssl' or `ssl2', or of the module that the option `cb_info' names.
-type host() :: inet:hostname() | binary() | inet:ip_address().
-type option() :: atom() | tuple().
-type address() :: {inet:ip_address(), inet:port_number()}.
-type reason() :: atom() | tuple().
%% `closed', `timeout', a POSIX atom, `{tls_alert, {Alert, Text}}', `{options, Details}' and a few more.
%% {@link format_error/1} explains each.
-type hello() :: map().
%% The peer's hello extensions, under the option `{handshake, hello}'.
-export_type([socket/0, listener/0, connected/0, host/0, option/0, address/0, reason/0, hello/0]).

-define(is_socket(S), is_reference(?unwrap(S))).
-define(is_listener(L), is_pid(?unwrap(L))).
-define(is_timeout(T), (T =:= infinity orelse (is_integer(T) andalso T >= 0))).

%% @equiv connect(Connected, Options, infinity)
-spec connect(connected(), [option()]) -> {ok, socket()} | {ok, socket(), hello()} | {error, reason()}.
connect(Connected, Options) ->
    ssl2_upgrade:connect(ssl2, Connected, Options, infinity).

%% @doc With a host, a port and options, {@link connect/4} with no timeout. With a connected socket that the caller
%% owns, options and a timeout, starts TLS on it as a client. The new socket takes over its options, and the old one
%% must not be used again.
-spec connect(host() | connected(), inet:port_number() | [option()], [option()] | timeout()) ->
    {ok, socket()} | {ok, socket(), hello()} | {error, reason()}.
connect(Connected, Options, Timeout) when is_list(Options), ?is_timeout(Timeout) ->
    ssl2_upgrade:connect(ssl2, Connected, Options, Timeout);
connect(Host, Port, Options) ->
    connect(Host, Port, Options, infinity).

%% @doc Connects to each of the host's addresses in turn, and does the handshake. The caller owns the socket.
%% The server is verified unless the options say `verify_none', or say nothing about it and the host is local.
-spec connect(host(), inet:port_number(), [option()], timeout()) ->
    {ok, socket()} | {ok, socket(), hello()} | {error, reason()}.
connect(Host, Port, Options, Timeout) when ?is_timeout(Timeout) ->
    ssl2_connect:connect(ssl2, Host, Port, Options, Timeout);
connect(_, _, _, _) ->
    %% A function_clause would put the options, with any key or password, in the stack trace.
    error(badarg).

%% @doc Listens on a port, or on any free one if it is 0. The certificate and key are checked here.
%% The listener closes when its owner, the caller, exits.
-spec listen(inet:port_number(), [option()]) -> {ok, listener()} | {error, reason()}.
listen(Port, Options) ->
    ssl2_listener:listen(ssl2, Port, Options).

%% @equiv accept(Listener, infinity)
-spec accept(listener()) -> {ok, socket()} | {error, reason()}.
accept(Listener) ->
    accept(Listener, infinity).

%% @doc Accepts a TCP connection; call {@link handshake/2} next. Many processes may wait on one listener, and a call
%% that times out loses no connection. The socket inherits the listener's options.
-spec accept(listener(), timeout()) -> {ok, socket()} | {error, reason()}.
accept(Listener, Timeout) when ?is_listener(Listener), ?is_timeout(Timeout) ->
    ssl2_listener:accept(Listener, Timeout).

%% @equiv handshake(Socket, infinity)
-spec handshake(socket()) -> ok | {paused, hello()} | {error, reason()}.
handshake(Socket) ->
    handshake(Socket, infinity).

%% @doc Does the server's handshake on an accepted socket. If it fails, the socket is closed.
-spec handshake(socket(), timeout()) -> ok | {paused, hello()} | {error, reason()}.
handshake(Socket, Timeout) when ?is_socket(Socket), ?is_timeout(Timeout) ->
    ssl2_handshake:server(Socket, ssl2_deadline:new(Timeout));
handshake(Listener, _) when ?is_listener(Listener) ->
    {error, enotconn};
handshake(_, _) ->
    error(badarg).

%% @doc Starts TLS as a server on a connected socket, as {@link connect/3} does as a client. On an accepted socket,
%% adds the options to its listener's.
-spec handshake(connected(), [option()], timeout()) -> {ok, socket()} | {ok, socket(), hello()} | {error, reason()}.
handshake(Connected, Options, Timeout) when is_list(Options), ?is_timeout(Timeout) ->
    ssl2_upgrade:handshake(ssl2, Connected, Options, Timeout);
handshake(_, _, _) ->
    error(badarg).

%% @equiv handshake_continue(Socket, Options, infinity)
-spec handshake_continue(socket(), [option()]) -> ok | {paused, hello()} | {error, reason()}.
handshake_continue(Socket, Options) ->
    handshake_continue(Socket, Options, infinity).

%% @doc Finishes a handshake that `{handshake, hello}' paused, with more TLS options.
-spec handshake_continue(socket(), [option()], timeout()) -> ok | {paused, hello()} | {error, reason()}.
handshake_continue(Socket, Options, Timeout) when ?is_socket(Socket), is_list(Options), ?is_timeout(Timeout) ->
    ssl2_handshake:continue(Socket, Options, ssl2_deadline:new(Timeout));
handshake_continue(_, _, _) ->
    error(badarg).

%% @doc Refuses a paused handshake, and closes the socket.
-spec handshake_cancel(socket()) -> ok | {error, reason()}.
handshake_cancel(Socket) when ?is_socket(Socket) ->
    ssl2_handshake:cancel(Socket).

%% @doc Sends data of any size. It blocks while an earlier message waits for room; `ok' means that all of this one is
%% queued, and an error that none of it is. Messages from concurrent senders never interleave.
-spec send(socket(), iodata()) -> ok | {error, reason()}.
send(Socket, Data) when ?is_socket(Socket) ->
    ssl2_stream:send(?unwrap(Socket), Data);
send(Listener, _) when ?is_listener(Listener) ->
    {error, enotconn}.

%% @equiv recv(Socket, Length, infinity)
-spec recv(socket(), non_neg_integer()) -> {ok, term()} | {error, reason()}.
recv(Socket, Length) ->
    recv(Socket, Length, infinity).

%% @doc Receives a packet from a passive socket. For raw data, a `Length' above 0 asks for exactly that many bytes.
%% A timeout loses no bytes.
-spec recv(socket(), non_neg_integer(), timeout()) -> {ok, term()} | {error, reason()}.
recv(Socket, Length, Timeout) when ?is_socket(Socket), is_integer(Length), Length >= 0, ?is_timeout(Timeout) ->
    ssl2_stream:recv(?unwrap(Socket), Length, Timeout);
recv(Listener, _, _) when ?is_listener(Listener) ->
    {error, enotconn}.

%% @doc Ends one direction or both. `write' sends close_notify after what is queued.
-spec shutdown(socket(), read | write | read_write) -> ok | {error, reason()}.
shutdown(Socket, How) when ?is_socket(Socket), (How =:= read orelse How =:= write orelse How =:= read_write) ->
    ssl2_socket:shutdown(Socket, How);
shutdown(Listener, _) when ?is_listener(Listener) ->
    {error, enotconn}.

%% @doc Closes a socket or a listener; a second call does nothing. What was sent is still delivered, followed by
%% close_notify, unless the peer takes nothing for 30 seconds.
-spec close(socket() | listener()) -> ok.
close(Socket) when ?is_socket(Socket) -> ssl2_socket:close(Socket);
close(Listener) when ?is_listener(Listener) -> ssl2_listener:close(Listener).

%% @doc Sets stream and socket options. If one is bad, none is set.
-spec setopts(socket() | listener(), [option()]) -> ok | {error, reason()}.
setopts(Socket, Options) when ?is_socket(Socket) -> ssl2_socket:setopts(Socket, Options);
setopts(Listener, Options) when ?is_listener(Listener) -> ssl2_listener:setopts(Listener, Options).

%% @doc Reads stream and socket options.
-spec getopts(socket() | listener(), [option()]) -> {ok, [tuple()]} | {error, reason()}.
getopts(Socket, Names) when ?is_socket(Socket) -> ssl2_socket:getopts(Socket, Names);
getopts(Listener, Names) when ?is_listener(Listener) -> ssl2_listener:getopts(Listener, Names).

%% @doc Gives a socket or a listener a new owner. When the owner exits, it is closed as by {@link close/1}.
-spec controlling_process(socket() | listener(), pid()) -> ok | {error, reason()}.
controlling_process(_, Owner) when is_pid(Owner), node(Owner) =/= node() ->
    {error, badarg};
controlling_process(Socket, Owner) when ?is_socket(Socket), is_pid(Owner) ->
    ssl2_socket:controlling_process(Socket, Owner);
controlling_process(Listener, Owner) when ?is_listener(Listener), is_pid(Owner) ->
    ssl2_listener:controlling_process(Listener, Owner).

%% @doc The peer's address.
-spec peername(socket()) -> {ok, address()} | {error, reason()}.
peername(Socket) when ?is_socket(Socket) -> ssl2_socket:address(Socket, peer);
peername(Listener) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc The local address of a socket or a listener.
-spec sockname(socket() | listener()) -> {ok, address()} | {error, reason()}.
sockname(Socket) when ?is_socket(Socket) -> ssl2_socket:address(Socket, local);
sockname(Listener) when ?is_listener(Listener) -> ssl2_listener:sockname(Listener).

%% @doc All the counters of {@link getstat/2}.
-spec getstat(socket() | listener()) -> {ok, [{atom(), non_neg_integer()}]} | {error, reason()}.
getstat(Socket) ->
    getstat(Socket, all).

%% @doc The counters of `inet:getstat/2'. They count plaintext.
-spec getstat(socket() | listener(), [atom()] | all) -> {ok, [{atom(), non_neg_integer()}]} | {error, reason()}.
getstat(Socket, Names) when ?is_socket(Socket) -> ssl2_socket:getstat(Socket, Names);
getstat(Listener, Names) when ?is_listener(Listener) -> ssl2_getstat:select(Names, {{0, 0, 0}, {0, 0, 0}, 0}).

%% @doc The peer's certificate, as DER.
-spec peercert(socket()) -> {ok, binary()} | {error, reason()}.
peercert(Socket) when ?is_socket(Socket) -> ssl2_session:peercert(Socket);
peercert(Listener) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc The certificates that the peer presented, as DER, leaf first.
-spec certificate_chain(socket()) -> {ok, [binary()]} | {error, reason()}.
certificate_chain(Socket) when ?is_socket(Socket) -> ssl2_session:certificate_chain(Socket);
certificate_chain(Listener) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc The protocol that ALPN chose.
-spec negotiated_protocol(socket()) -> {ok, binary()} | {error, reason()}.
negotiated_protocol(Socket) when ?is_socket(Socket) -> ssl2_session:negotiated_protocol(Socket);
negotiated_protocol(Listener) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc What the handshake negotiated, without secrets.
-spec connection_information(socket()) -> {ok, [{atom(), term()}]} | {error, reason()}.
connection_information(Socket) when ?is_socket(Socket) -> ssl2_session:connection_information(Socket);
connection_information(Listener) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc The named items of what the handshake negotiated.
-spec connection_information(socket(), [atom()]) -> {ok, [{atom(), term()}]} | {error, reason()}.
connection_information(Socket, Items) when ?is_socket(Socket) -> ssl2_session:connection_information(Socket, Items);
connection_information(Listener, _) when ?is_listener(Listener) -> {error, enotconn}.

%% @doc Keying material, as in RFC 5705 and RFC 8446: one binary for each label, context and length.
-spec export_key_materials(socket(), [binary()], [binary() | no_context], [non_neg_integer()]) ->
    {ok, [binary()]} | {error, reason()}.
export_key_materials(Socket, Labels, Contexts, Lengths) when ?is_socket(Socket) ->
    ssl2_session:export_key_materials(Socket, Labels, Contexts, Lengths).

%% @doc As {@link export_key_materials/4}, with `ssl''s argument that says whether the secret may be used again.
-spec export_key_materials(socket(), [binary()], [binary() | no_context], [non_neg_integer()], boolean()) ->
    {ok, [binary()]} | {error, reason()}.
export_key_materials(Socket, Labels, Contexts, Lengths, Consume) when ?is_socket(Socket) ->
    ssl2_session:export_key_materials(Socket, Labels, Contexts, Lengths, Consume).

%% @doc Changes a TLS 1.3 connection's sending keys, and with `read_write' asks the peer to do the same.
-spec update_keys(socket(), write | read_write) -> ok | {error, reason()}.
update_keys(Socket, Which) when ?is_socket(Socket) ->
    ssl2_session:update_keys(Socket, Which).

%% @doc This VM's connections, with their owners, addresses and traffic.
-spec sockets() -> [#{socket := socket(), owner := pid(), local := term(), peer := term(),
                      bytes_sent := non_neg_integer(), bytes_received := non_neg_integer(), atom() => term()}].
sockets() ->
    ssl2_inventory:sockets().

%% @doc Prints this VM's listeners and connections as a table.
-spec i() -> ok.
i() ->
    ssl2_inventory:print().

%% @doc This VM's share of the engine's counters.
-spec stats() -> map() | {error, reason()}.
stats() ->
    ssl2_engine:stats().

%% @doc This VM's metrics as Prometheus text, from an embedded or a shared engine.
-spec metrics() -> iodata() | {error, reason()}.
metrics() ->
    ssl2_engine:metrics().

%% @doc Moves an embedded engine, with all its connections, to the `ssl2d' that is now in the application's `priv'
%% folder. It returns once no process runs the old program. A shared engine refuses; `ssl2ctl upgrade' is for that.
-spec upgrade_engine() -> ok | {error, reason()}.
upgrade_engine() ->
    ssl2_engine:upgrade().

%% @doc A sentence for any error that this application returns.
-spec format_error({error, reason()} | reason()) -> string().
format_error(Reason) ->
    ssl2_error_text:format(Reason).
