%% @doc A Thousand Island transport, for Bandit and Phoenix. It takes the options of
%% `ThousandIsland.Transports.SSL':
%% ```
%% {Bandit, plug: MyPlug, scheme: :https, certfile: "/etc/site/cert.pem", keyfile: "/etc/site/key.pem",
%%  thousand_island_options: [transport_module: :ssl2_thousand_island]}
%% '''
%% Its sockets are those of {@link ssl2_compat}, because Thousand Island matches on `ssl''s message tags.
-module(ssl2_thousand_island).

-export([listen/2, accept/1, handshake/1, handshake/2, upgrade/2, controlling_process/2]).
-export([recv/3, send/2, sendfile/4, getopts/2, setopts/2, shutdown/2, close/1]).
-export([sockname/1, peername/1, peercert/1, 'secure?'/0, getstat/1, negotiated_protocol/1, connection_information/1]).

-type socket() :: ssl2_compat:sslsocket().
-type result(Value) :: {ok, Value} | {error, term()}.

-define(DEFAULTS, [{backlog, 1024}, {nodelay, true}, {reuseaddr, true}, {send_timeout, 30000},
                   {send_timeout_close, true}]).
-define(HANDLER_NEEDS, [binary, {active, false}]).
-define(SENDFILE_CHUNK, 262144).

%% @doc Starts the `ssl2' application if it is not running. Of a repeated option the first wins, as in Thousand
%% Island's own transport.
-spec listen(inet:port_number(), list()) -> result(socket()).
listen(Port, Options) ->
    case ssl2_compat:start() of
        ok -> ssl2_compat:listen(Port, ssl2_options:between(?DEFAULTS, first_of_each(Options), ?HANDLER_NEEDS));
        {error, _} = Error -> Error
    end.

%% @doc As {@link ssl2_compat:transport_accept/1}.
-spec accept(socket()) -> result(socket()).
accept(Listener) -> ssl2_compat:transport_accept(Listener).

%% @equiv handshake(Socket, infinity)
-spec handshake(socket()) -> result(socket()).
handshake(Socket) -> handshake(Socket, infinity).

%% @doc The server's handshake on an accepted socket.
-spec handshake(socket(), timeout()) -> result(socket()).
handshake(Socket, Timeout) -> without_hello(ssl2_compat:handshake(Socket, Timeout)).

%% @doc Starts TLS on a connection of `ThousandIsland.Transports.TCP'.
-spec upgrade(gen_tcp:socket(), list()) -> result(socket()).
upgrade(Socket, Options) -> without_hello(ssl2_compat:handshake(Socket, Options)).

%% @doc As {@link ssl2_compat:controlling_process/2}.
-spec controlling_process(socket(), pid()) -> ok | {error, term()}.
controlling_process(Socket, Pid) -> ssl2_compat:controlling_process(Socket, Pid).

%% @doc As {@link ssl2_compat:recv/3}.
-spec recv(socket(), non_neg_integer(), timeout()) -> result(term()).
recv(Socket, Length, Timeout) -> ssl2_compat:recv(Socket, Length, Timeout).

%% @doc As {@link ssl2_compat:send/2}.
-spec send(socket(), iodata()) -> ok | {error, term()}.
send(Socket, Data) -> ssl2_compat:send(Socket, Data).

%% @doc Sends `Length' bytes from `Offset', or with 0 the rest of the file.
-spec sendfile(socket(), file:name_all(), non_neg_integer(), non_neg_integer()) -> result(non_neg_integer()).
sendfile(Socket, Name, Offset, Length) ->
    case file:open(Name, [read, raw, binary]) of
        {ok, File} ->
            try send_chunks(Socket, File, Offset, Length, 0) after file:close(File) end;
        {error, _} = Error ->
            Error
    end.

%% @doc As {@link ssl2_compat:getopts/2}.
-spec getopts(socket(), list()) -> result(list()).
getopts(Socket, Names) -> ssl2_compat:getopts(Socket, Names).

%% @doc As {@link ssl2_compat:setopts/2}.
-spec setopts(socket(), list()) -> ok | {error, term()}.
setopts(Socket, Options) -> ssl2_compat:setopts(Socket, Options).

%% @doc As {@link ssl2_compat:shutdown/2}.
-spec shutdown(socket(), read | write | read_write) -> ok | {error, term()}.
shutdown(Socket, How) -> ssl2_compat:shutdown(Socket, How).

%% @doc As {@link ssl2_compat:close/1}.
-spec close(socket()) -> ok | {error, term()}.
close(Socket) -> ssl2_compat:close(Socket).

%% @doc As {@link ssl2_compat:sockname/1}.
-spec sockname(socket()) -> result(term()).
sockname(Socket) -> ssl2_compat:sockname(Socket).

%% @doc As {@link ssl2_compat:peername/1}.
-spec peername(socket()) -> result(term()).
peername(Socket) -> ssl2_compat:peername(Socket).

%% @doc As {@link ssl2_compat:peercert/1}.
-spec peercert(socket()) -> result(binary()).
peercert(Socket) -> ssl2_compat:peercert(Socket).

%% @doc Connections are encrypted.
-spec 'secure?'() -> true.
'secure?'() -> true.

%% @doc As {@link ssl2_compat:getstat/1}.
-spec getstat(socket()) -> result(list()).
getstat(Socket) -> ssl2_compat:getstat(Socket).

%% @doc As {@link ssl2_compat:negotiated_protocol/1}.
-spec negotiated_protocol(socket()) -> result(binary()).
negotiated_protocol(Socket) -> ssl2_compat:negotiated_protocol(Socket).

%% @doc As {@link ssl2_compat:connection_information/1}.
-spec connection_information(socket()) -> result(list()).
connection_information(Socket) -> ssl2_compat:connection_information(Socket).

first_of_each(Options) when length(Options) >= 0 -> lists:uniq(fun name/1, Options);
first_of_each(NotAList) -> NotAList.

name({Name, _}) when Name =/= raw -> Name;
name(Other) -> Other.

without_hello({ok, Socket, _Extensions}) -> {ok, Socket};
without_hello(Result) -> Result.

send_chunks(_Socket, _File, _Offset, Length, Length) when Length > 0 ->
    {ok, Length};
send_chunks(Socket, File, Offset, Length, Sent) ->
    case file:pread(File, Offset + Sent, chunk_size(Length, Sent)) of
        {ok, Chunk} ->
            case send(Socket, Chunk) of
                ok -> send_chunks(Socket, File, Offset, Length, Sent + iolist_size(Chunk));
                {error, _} = Error -> Error
            end;
        eof -> {ok, Sent};
        {error, _} = Error -> Error
    end.

chunk_size(0, _Sent) -> ?SENDFILE_CHUNK;
chunk_size(Length, Sent) -> min(Length - Sent, ?SENDFILE_CHUNK).
