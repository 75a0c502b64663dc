%% @doc Every export of OTP's `ssl', on the engine: its arguments, defaults, results and messages.
%%
%% Replace `ssl:' with `ssl2_compat:', and start `ssl2' in place of `ssl'. Sockets are lists and active by default, and
%% send `{ssl, Socket, Data}', `{ssl_closed, Socket}', `{ssl_error, Socket, Reason}' and `{ssl_passive, Socket}'.
%% A client verifies its server by default. The manual's page on migrating lists what differs.
-module(ssl2_compat).

-include("ssl2_ssl_exports.hrl").
-include("../terms/ssl2_api.hrl").

-type sslsocket() :: tuple().
%% A connection or a listener: a tuple of the name and size that the running OTP uses, with private content.
-type options() :: [ssl2:option()].
-type error() :: {error, ssl2:reason()}.
-type handshake_result() :: {ok, sslsocket()} | {ok, sslsocket(), ssl2:hello()} | error().
-type suite() :: ssl2_algorithms:suite().
-export_type([sslsocket/0]).

-define(is_timeout(T), (T =:= infinity orelse (is_integer(T) andalso T >= 0))).
-define(is_connection(S), is_reference(?unwrap(S))).
-define(is_cb_listener(S), is_tuple(?unwrap(S))).

%% @equiv start(temporary)
-spec start() -> ok | error().
start() -> start(temporary).

%% @doc Starts the `ssl2' application, unless it is running.
-spec start(permanent | transient | temporary) -> ok | error().
start(Type) ->
    case application:ensure_all_started(ssl2, Type) of
        {ok, _} -> ok;
        {error, _} = Error -> Error
    end.

%% @doc Stops the `ssl2' application.
-spec stop() -> ok | error().
stop() -> application:stop(ssl2).

%% @doc Does nothing: renewed files are picked up without it.
-spec clear_pem_cache() -> ok.
clear_pem_cache() -> ok.

%% @equiv connect(Socket, Options, infinity)
-spec connect(term(), options()) -> handshake_result().
connect(Socket, Options) -> connect(Socket, Options, infinity).

%% @doc Upgrades a connected socket, given options and a timeout; or connects, given a port and options.
-spec connect(term(), options() | inet:port_number(), timeout() | options()) -> handshake_result().
connect(Socket, Options, Timeout) when is_list(Options), ?is_timeout(Timeout) ->
    ssl2_compat_error:connection(ssl2_upgrade:connect(ssl, Socket, Options, Timeout));
connect(Host, Port, Options) ->
    connect(Host, Port, Options, infinity).

%% @doc Connects and does the handshake, through the module that `cb_info' names if there is one.
-spec connect(term(), inet:port_number(), options(), timeout()) -> handshake_result().
connect(Host, Port, Options, Timeout) when is_integer(Port), is_list(Options), ?is_timeout(Timeout) ->
    ssl2_compat_error:connection(ssl2_cb_info:connect(ssl, Host, Port, Options, Timeout));
connect(_, _, _, _) ->
    refuse_arguments().

%% @doc Listens, through the module that `cb_info' names if there is one.
-spec listen(inet:port_number(), options()) -> {ok, sslsocket()} | error().
listen(_Port, []) ->
    {error, nooptions};
listen(Port, Options) when is_integer(Port), is_list(Options) ->
    ssl2_compat_error:listener(ssl2_cb_info:listen(ssl, Port, Options));
listen(_, _) ->
    refuse_arguments().

%% Raises the same error as `ssl', but keeps the options, and so any key or password, out of the stack trace.
-spec refuse_arguments() -> no_return().
refuse_arguments() -> error(function_clause).

%% @equiv transport_accept(Listener, infinity)
-spec transport_accept(sslsocket()) -> {ok, sslsocket()} | error().
transport_accept(Listener) -> transport_accept(Listener, infinity).

%% @doc As {@link ssl2:accept/2}.
-spec transport_accept(sslsocket(), timeout()) -> {ok, sslsocket()} | error().
transport_accept(Listener, Timeout) when ?is_cb_listener(Listener) -> ssl2_cb_listener:accept(Listener, Timeout);
transport_accept(Listener, Timeout) -> ssl2:accept(Listener, Timeout).

%% @equiv handshake(Socket, infinity)
-spec handshake(sslsocket()) -> handshake_result().
handshake(Socket) -> handshake(Socket, infinity).

%% @doc {@link handshake/3}, given only options or only a timeout.
-spec handshake(term(), options() | timeout()) -> handshake_result().
handshake(Socket, Timeout) when ?is_timeout(Timeout) ->
    ssl2_api:handshake_result(Socket, ssl2:handshake(Socket, Timeout));
handshake(Socket, Options) ->
    handshake(Socket, Options, infinity).

%% @doc The server's handshake, on an accepted socket or as the upgrade of a connected one.
-spec handshake(term(), options(), timeout()) -> handshake_result().
handshake(Socket, Options, Timeout) when is_list(Options), ?is_timeout(Timeout) ->
    ssl2_compat_error:connection(ssl2_upgrade:handshake(ssl, Socket, Options, Timeout));
handshake(_, _, _) ->
    refuse_arguments().

%% @equiv handshake_continue(Socket, Options, infinity)
-spec handshake_continue(sslsocket(), options()) -> handshake_result().
handshake_continue(Socket, Options) -> handshake_continue(Socket, Options, infinity).

%% @doc As {@link ssl2:handshake_continue/3}, but returns the socket.
-spec handshake_continue(sslsocket(), options(), timeout()) -> handshake_result().
handshake_continue(Socket, Options, Timeout) ->
    ssl2_api:handshake_result(Socket, ssl2:handshake_continue(Socket, Options, Timeout)).

%% @doc As {@link ssl2:handshake_cancel/1}.
-spec handshake_cancel(sslsocket()) -> ok | error().
handshake_cancel(Socket) -> ssl2:handshake_cancel(Socket).

%% @doc As {@link ssl2:send/2}, with `ssl''s error for a message that is too large for its length header.
-spec send(sslsocket(), iodata()) -> ok | error().
send(Listener, _) when ?is_cb_listener(Listener) ->
    {error, enotconn};
send(Socket, Data) ->
    case ssl2:send(Socket, Data) of
        {error, emsgsize} -> too_large(ssl2:getopts(Socket, [packet]), iolist_size(Data));
        Result -> Result
    end.

too_large({ok, [{packet, Bytes}]}, Size) when is_integer(Bytes) ->
    {error, {badarg, {packet_to_large, Size, 1 bsl (8 * Bytes) - 1}}};
too_large(_, _) ->
    {error, emsgsize}.

%% @equiv recv(Socket, Length, infinity)
-spec recv(sslsocket(), non_neg_integer()) -> {ok, term()} | error().
recv(Socket, Length) -> recv(Socket, Length, infinity).

%% @doc `Length' counts only for raw data.
-spec recv(sslsocket(), non_neg_integer(), timeout()) -> {ok, term()} | error().
recv(Listener, _, _) when ?is_cb_listener(Listener) ->
    {error, enotconn};
recv(Socket, Length, Timeout) ->
    case ssl2:recv(Socket, Length, Timeout) of
        {error, einval} when Length > 0 -> recv_packet(ssl2:getopts(Socket, [packet]), Socket, Timeout);
        Result -> Result
    end.

recv_packet({ok, [{packet, Type}]}, Socket, Timeout) when Type =/= 0 -> recv(Socket, 0, Timeout);
recv_packet(_, _, _) -> {error, einval}.

%% @doc As {@link ssl2:setopts/2}, with `ssl''s errors.
-spec setopts(sslsocket(), options()) -> ok | error().
setopts(Listener, Options) when ?is_cb_listener(Listener) ->
    ssl2_cb_listener:setopts(Listener, Options);
setopts(Socket, Options) ->
    case ssl2:setopts(Socket, Options) of
        {error, {options, {not_a_list, _}}} -> {error, {options, {not_a_proplist, Options}}};
        {error, {options, Option}} -> {error, {options, {socket_options, Option}}};
        Result -> Result
    end.

%% @doc As {@link ssl2:getopts/2}, in `ssl''s order: the reverse of `Names', and for a listener the stream's first.
-spec getopts(sslsocket(), term()) -> {ok, [tuple()]} | error().
getopts(_, Names) when not is_list(Names) -> {error, {options, {socket_options, Names}}};
getopts(Listener, Names) when ?is_cb_listener(Listener) -> of_listener(ssl2_cb_listener:getopts(Listener, Names));
getopts(Socket, Names) when ?is_connection(Socket) -> of_connection(ssl2:getopts(Socket, Names));
getopts(Listener, Names) -> of_listener(ssl2:getopts(Listener, Names)).

of_connection({ok, Options}) -> {ok, lists:reverse(Options)};
of_connection({error, {options, {socket_options, Name}}}) -> {error, {options, {socket_options, Name, einval}}};
of_connection(Error) -> Error.

of_listener({ok, Options}) ->
    IsStream = fun(Option) -> lists:member(element(1, Option), [mode, active, packet, header, packet_size]) end,
    {Stream, Others} = lists:partition(IsStream, lists:reverse(Options)),
    {ok, Stream ++ Others};
of_listener(Error) ->
    Error.

%% @doc As {@link ssl2:getstat/1}.
-spec getstat(sslsocket()) -> {ok, [{atom(), non_neg_integer()}]} | error().
getstat(Listener) when ?is_cb_listener(Listener) -> getstat(Listener, inet:stats());
getstat(Socket) -> like_inet(ssl2:getstat(Socket)).

%% @doc The counters are of plaintext, where `ssl''s are of ciphertext.
-spec getstat(sslsocket(), [atom()]) -> {ok, [{atom(), non_neg_integer()}]} | error().
getstat(Listener, Names) when ?is_cb_listener(Listener) -> ssl2_cb_listener:call(Listener, getstat, [Names]);
getstat(Socket, Names) -> like_inet(ssl2:getstat(Socket, Names)).

%% @doc As {@link ssl2:controlling_process/2}.
-spec controlling_process(sslsocket(), pid()) -> ok | error().
controlling_process(Listener, Pid) when ?is_cb_listener(Listener) ->
    ssl2_cb_listener:controlling_process(Listener, Pid);
controlling_process(Socket, Pid) ->
    ssl2:controlling_process(Socket, Pid).

%% @doc As {@link ssl2:shutdown/2}.
-spec shutdown(sslsocket(), read | write | read_write) -> ok | error().
shutdown(Socket, How) -> if_connection(Socket, fun() -> ssl2:shutdown(Socket, How) end).

%% @doc As {@link ssl2:close/1}.
-spec close(sslsocket()) -> ok.
close(Listener) when ?is_cb_listener(Listener) -> ssl2_cb_listener:close(Listener);
close(Socket) -> ssl2:close(Socket).

%% @doc Closes within the timeout; what was sent is still delivered. A downgrade, asked for with `{Pid, Timeout}', is
%% refused with `notsup' and leaves the connection open.
-spec close(sslsocket(), timeout() | {pid(), timeout()}) -> ok | {error, notsup}.
close(_, {Pid, Timeout}) when is_pid(Pid), ?is_timeout(Timeout) -> {error, notsup};
close(Socket, Timeout) when ?is_connection(Socket), is_integer(Timeout), Timeout >= 0 -> ssl2_socket:abort(Socket);
close(Socket, Timeout) when ?is_timeout(Timeout) -> close(Socket).

%% @doc As {@link ssl2:peername/1}.
-spec peername(sslsocket()) -> {ok, term()} | error().
peername(Socket) -> if_connection(Socket, fun() -> like_inet(ssl2:peername(Socket)) end).

%% @doc As {@link ssl2:sockname/1}.
-spec sockname(sslsocket()) -> {ok, term()} | error().
sockname(Listener) when ?is_cb_listener(Listener) -> ssl2_cb_listener:call(Listener, sockname, []);
sockname(Socket) -> like_inet(ssl2:sockname(Socket)).

%% `ssl' passes these calls to its port, and a closed port answers `einval'.
like_inet({error, closed}) -> {error, einval};
like_inet(Result) -> Result.

%% @doc As {@link ssl2:peercert/1}.
-spec peercert(sslsocket()) -> {ok, binary()} | error().
peercert(Socket) -> if_connection(Socket, fun() -> ssl2:peercert(Socket) end).

%% @doc As {@link ssl2:negotiated_protocol/1}.
-spec negotiated_protocol(sslsocket()) -> {ok, binary()} | error().
negotiated_protocol(Socket) -> ssl2:negotiated_protocol(Socket).

%% @doc As {@link ssl2:connection_information/1}.
-spec connection_information(sslsocket()) -> {ok, [{atom(), term()}]} | error().
connection_information(Socket) -> if_connection(Socket, fun() -> ssl2:connection_information(Socket) end).

%% @doc As {@link ssl2:connection_information/2}.
-spec connection_information(sslsocket(), [atom()]) -> {ok, [{atom(), term()}]} | error().
connection_information(Socket, Items) ->
    if_connection(Socket, fun() -> ssl2:connection_information(Socket, Items) end).

%% @doc Always refused. On TLS 1.3, use {@link update_keys/2}.
-spec renegotiate(sslsocket()) -> error().
renegotiate(Socket) -> if_connection(Socket, fun() -> {error, notsup} end).

%% @doc As {@link ssl2:update_keys/2}.
-spec update_keys(sslsocket(), write | read_write) -> ok | error().
update_keys(Socket, Which) when ?is_connection(Socket) -> ssl2:update_keys(Socket, Which);
update_keys(_, _) -> {error, not_supported}.

%% @equiv export_key_materials(Socket, Labels, Contexts, Lengths, true)
-spec export_key_materials(sslsocket(), [binary()], [binary() | no_context], [non_neg_integer()]) ->
    {ok, [binary()]} | error().
export_key_materials(Socket, Labels, Contexts, Lengths) ->
    export_key_materials(Socket, Labels, Contexts, Lengths, true).

%% @doc As {@link ssl2:export_key_materials/5}.
-spec export_key_materials(sslsocket(), [binary()], [binary() | no_context], [non_neg_integer()], boolean()) ->
    {ok, [binary()]} | error().
export_key_materials(Socket, Labels, Contexts, Lengths, Consume) ->
    if_connection(Socket, fun() -> ssl2:export_key_materials(Socket, Labels, Contexts, Lengths, Consume) end).

%% @doc The two forms that {@link export_key_materials/4} stands for. Any other is refused with `notsup'.
-spec prf(sslsocket(), term(), binary(), [term()], non_neg_integer()) -> {ok, binary()} | error().
prf(Socket, master_secret, Label, [client_random, server_random | Context], Length) when length(Context) =< 1 ->
    case export_key_materials(Socket, [Label], [hd(Context ++ [no_context])], [Length]) of
        {ok, [Bytes]} -> {ok, Bytes};
        {error, _} = Error -> Error
    end;
prf(Socket, _, _, _, _) ->
    if_connection(Socket, fun() -> {error, notsup} end).

if_connection(Socket, Fun) when ?is_connection(Socket) -> Fun();
if_connection(Listener, _) when is_pid(?unwrap(Listener)); ?is_cb_listener(Listener) -> {error, enotconn}.

%% @doc The protocol versions that the engine speaks. `ssl_app' is the release of ssl2.
-spec versions() -> [{atom(), term()}].
versions() -> ssl2_algorithms:versions().

%% @doc The suites that the engine has for a protocol version. None is anonymous.
-spec cipher_suites(atom(), atom()) -> [suite()].
cipher_suites(Which, Version) -> ssl2_algorithms:suites(Which, Version).

%% @doc The names of the suites of {@link cipher_suites/2}.
-spec cipher_suites(atom(), atom(), rfc | openssl) -> [string() | error()].
cipher_suites(Which, Version, Style) -> ssl2_algorithms:suites(Which, Version, Style).

%% @doc The suites that pass every filter.
-spec filter_cipher_suites([suite()], ssl2_algorithms:filters()) -> [suite()].
filter_cipher_suites(Suites, Filters) -> ssl2_algorithms:filter(Suites, Filters).

%% @doc Puts the given suites, or those that pass the filters, first.
-spec prepend_cipher_suites([suite()] | ssl2_algorithms:filters(), [suite()]) -> [suite()].
prepend_cipher_suites(Preferred, Suites) -> ssl2_algorithms:prepend(Preferred, Suites).

%% @doc Puts the given suites, or those that pass the filters, last.
-spec append_cipher_suites([suite()] | ssl2_algorithms:filters(), [suite()]) -> [suite()].
append_cipher_suites(Deferred, Suites) -> ssl2_algorithms:append(Deferred, Suites).

%% @doc The RFC name of one of the engine's suites.
-spec suite_to_str(suite()) -> string() | error().
suite_to_str(Suite) -> ssl2_algorithms:name(rfc, Suite).

%% @doc The OpenSSL name of one of the engine's suites.
-spec suite_to_openssl_str(suite()) -> string() | error().
suite_to_openssl_str(Suite) -> ssl2_algorithms:name(openssl, Suite).

%% @doc The engine's suite with this RFC or OpenSSL name.
-spec str_to_suite(string()) -> suite() | error().
str_to_suite(Name) -> ssl2_algorithms:from_name(Name).

%% @doc The signature schemes that the engine has for a protocol version.
-spec signature_algs(default | all | exclusive, atom()) -> [atom() | {atom(), atom()}].
signature_algs(Which, Version) -> ssl2_algorithms:signature_schemes(Which, Version).

%% @doc The curves for TLS 1.2.
-spec eccs() -> [atom()].
eccs() -> ssl2_algorithms:curves().

%% @doc The curves for a protocol version before TLS 1.3.
-spec eccs(atom()) -> [atom()].
eccs('tlsv1.2') -> eccs();
eccs('tlsv1.3') -> error({badarg, not_sup_in, 'tlsv1.3'});
eccs(Version) when Version =:= 'tlsv1.1'; Version =:= tlsv1; Version =:= 'dtlsv1.2'; Version =:= dtlsv1 -> [];
eccs(Other) -> error({badarg, Other}).

%% @doc The key exchange groups for TLS 1.3.
-spec groups() -> [atom()].
groups() -> ssl2_algorithms:groups().

%% @equiv groups()
-spec groups(default) -> [atom()].
groups(default) -> groups().

%% @doc As {@link ssl2:format_error/1}.
-spec format_error(term()) -> string().
format_error(Reason) -> ssl2:format_error(Reason).

%% @private
%% This and the rest are exports that only OTP's own `ssl' application calls.
-spec tls_version({3 | 254, byte()}) -> {3, byte()}.
tls_version({3, _} = Version) -> Version;
tls_version({254, 255}) -> {3, 2};
tls_version({254, 253}) -> {3, 3}.

%% @private
-spec handle_options(term(), term()) -> {error, notsup}.
handle_options(_Options, _Role) -> {error, notsup}.

%% @private
-spec handle_options(term(), term(), term()) -> {error, notsup}.
handle_options(_Options, _Role, _Host) -> {error, notsup}.

%% @private
-spec update_options(term(), term(), term()) -> {error, notsup}.
update_options(_Options, _Role, _Old) -> {error, notsup}.

%% @private
-spec handle_trace(term(), term(), Stack) -> {skip, Stack}.
handle_trace(_Profile, _Event, Stack) -> {skip, Stack}.
