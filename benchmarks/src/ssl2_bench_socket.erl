%% @private
%% One set of calls over the sockets of every Erlang peer, in every receive mode.
-module(ssl2_bench_socket).

-export([profile/4, listen/3, port/2, close_listener/2, accept/2, handshake/2, connect/3]).
-export([set_mode/2, set_nagle/2, send/2, recv/1, recv/2, negotiated/1, close/1]).
-export_type([t/0, mode/0, profile/0]).

%% `send' and `recv' are funs because looking a function up by name takes a tenth of the time of a small ssl2:send/2.
-record(socket, {peer :: module(), handle :: term(), mode = passive :: mode(), send :: fun(), recv :: fun()}).
%% Every connection's process gets a copy of this, so a listener's options, which can be large, are made when needed.
-record(profile, {peer :: module(), transport :: module(), client :: list(), server :: fun(() -> list()),
                  upgrade :: map()}).

-opaque t() :: #socket{}.
-opaque profile() :: #profile{}.
-type mode() :: passive | once | true | pos_integer().

-define(BACKLOG, 4096).

%% fast_tls takes over an open gen_tcp socket, and gets its TLS options then.
-spec profile(ssl2_bench_peers:t(), ssl2_bench_peers:tuning(), term(), file:filename()) -> profile().
profile(Peer, Tuning, Variant, Scratch) ->
    Plain = [binary, {active, false} | ssl2_bench_peers:options(Peer, Tuning)],
    Tls = fun(Role) -> ssl2_bench_tls:options(Peer, Role, Variant, Scratch) end,
    case Peer of
        fast_tls ->
            Upgrade = #{client => Tls(client), server => Tls(server)},
            #profile{peer = Peer, transport = gen_tcp, client = Plain, server = fun() -> Plain end, upgrade = Upgrade};
        _ ->
            #profile{peer = Peer, transport = Peer, client = Plain ++ Tls(client),
                     server = fun() -> Plain ++ Tls(server) end, upgrade = #{}}
    end.

-spec listen(profile(), inet:ip_address(), inet:port_number()) -> {ok, term()} | {error, term()}.
listen(#profile{transport = Transport, server = Options}, Ip, Port) ->
    Transport:listen(Port, [{ip, Ip}, {reuseaddr, true}, {backlog, ?BACKLOG} | Options()]).

-spec port(profile(), term()) -> inet:port_number().
port(#profile{transport = Transport}, Listener) ->
    {ok, {_, Port}} = (inet_module(Transport)):sockname(Listener),
    Port.

-spec close_listener(profile(), term()) -> ok.
close_listener(#profile{transport = Transport}, Listener) -> Transport:close(Listener).

-spec accept(profile(), term()) -> {ok, term()} | {error, term()}.
accept(#profile{transport = ssl}, Listener) -> ssl:transport_accept(Listener);
accept(#profile{transport = Transport}, Listener) -> Transport:accept(Listener).

-spec handshake(profile(), term()) -> {ok, t()} | {error, term()}.
handshake(#profile{peer = ssl2 = Peer}, Handle) ->
    case Peer:handshake(Handle) of
        ok -> wrap(Peer, {ok, Handle});
        Error -> Error
    end;
handshake(#profile{peer = ssl}, Handle) ->
    wrap(ssl, ssl:handshake(Handle));
handshake(Profile, Handle) ->
    upgrade(Profile, server, Handle).

-spec connect(profile(), inet:ip_address(), inet:port_number()) -> {ok, t()} | {error, term()}.
connect(#profile{transport = Transport, client = Options} = Profile, Ip, Port) ->
    Ticket = [{use_ticket, [Last]} || Last <- last_ticket([])],
    case Transport:connect(Ip, Port, Ticket ++ Options, infinity) of
        {ok, Handle} ->
            _ = [{ok, [{_, true}]} = Transport:connection_information(Handle, [session_resumption]) || Ticket =/= []],
            upgrade(Profile, client, Handle);
        Error ->
            Error
    end.

%% From the caller's last connection, if it asked for tickets.
last_ticket(Earlier) ->
    receive
        {_, session_ticket, Ticket} -> last_ticket([Ticket])
    after 0 -> Earlier
    end.

upgrade(#profile{peer = Peer, upgrade = Upgrade}, Role, Handle) ->
    case Upgrade of
        #{Role := Options} -> wrap(Peer, Peer:tcp_to_tls(Handle, Options));
        #{} -> wrap(Peer, {ok, Handle})
    end.

wrap(Peer, {ok, Handle}) ->
    {ok, #socket{peer = Peer, handle = Handle, send = fun Peer:send/2, recv = fun Peer:recv/2}};
wrap(_, Error) ->
    Error.

-spec set_mode(t(), mode()) -> t().
set_mode(Socket, Mode) when Mode =:= passive; Mode =:= once ->
    Socket#socket{mode = Mode};
set_mode(Socket, Mode) ->
    _ = activate(Socket, Mode),
    Socket#socket{mode = Mode}.

activate(#socket{peer = Peer, handle = Handle}, Mode) -> (inet_module(Peer)):setopts(Handle, [{active, Mode}]).

%% For a stream, which the other peers send at less cost if the kernel may merge their writes. ssl2 runs as it comes.
-spec set_nagle(t(), boolean()) -> ok.
set_nagle(#socket{peer = ssl2}, _) -> ok;
set_nagle(#socket{peer = Peer, handle = Handle}, On) -> ok = (inet_module(Peer)):setopts(Handle, [{nodelay, not On}]).

inet_module(gen_tcp) -> inet;
inet_module(Peer) -> Peer.

-spec send(t(), iodata()) -> ok | {error, term()}.
send(#socket{send = Send, handle = Handle}, Data) -> Send(Handle, Data).

%% Whatever has arrived, which with fast_tls can be nothing. The caller must own no other socket.
-spec recv(t()) -> {ok, binary()} | {error, term()}.
recv(#socket{mode = passive, recv = Recv, handle = Handle}) -> Recv(Handle, 0);
recv(#socket{mode = once} = Socket) -> rearm(Socket);
recv(Socket) -> await(Socket).

rearm(#socket{mode = Mode} = Socket) ->
    case activate(Socket, Mode) of
        ok -> await(Socket);
        Error -> Error
    end.

await(#socket{peer = Peer, handle = Handle} = Socket) ->
    receive
        {tcp, _, Ciphertext} when Peer =:= fast_tls -> Peer:recv_data(Handle, Ciphertext);
        {Tag, _, Data} when Tag =:= ssl2; Tag =:= ssl; Tag =:= tcp -> {ok, Data};
        {Tag, _} when Tag =:= ssl2_passive; Tag =:= ssl_passive; Tag =:= tcp_passive -> rearm(Socket);
        {Tag, _} when Tag =:= ssl2_closed; Tag =:= ssl_closed; Tag =:= tcp_closed -> {error, closed};
        {Tag, _, Reason} when Tag =:= ssl2_error; Tag =:= ssl_error; Tag =:= tcp_error -> {error, Reason}
    end.

%% One message, after which the other end waits for an answer: a byte too many is an error.
-spec recv(t(), non_neg_integer()) -> {ok, [binary()]} | {error, term()}.
recv(Socket, Size) -> collect(Socket, Size, []).

collect(_, 0, Parts) ->
    {ok, lists:reverse(Parts)};
collect(Socket, Missing, Parts) ->
    case recv(Socket) of
        {ok, Data} when byte_size(Data) =< Missing -> collect(Socket, Missing - byte_size(Data), [Data | Parts]);
        {ok, Data} -> {error, {surplus_bytes, byte_size(Data) - Missing}};
        Error -> Error
    end.

-spec negotiated(t()) -> unicode:chardata() | plaintext.
negotiated(#socket{peer = gen_tcp}) ->
    plaintext;
negotiated(#socket{peer = fast_tls = Peer, handle = Handle}) ->
    {ok, Text} = Peer:get_negotiated_cipher(Handle),
    Text;
negotiated(#socket{peer = Peer, handle = Handle}) ->
    {ok, [{selected_cipher_suite, Suite}]} = Peer:connection_information(Handle, [selected_cipher_suite]),
    ssl:suite_to_str(Suite).

-spec close(t()) -> ok.
close(#socket{peer = Peer, handle = Handle}) ->
    _ = Peer:close(Handle),
    ok.
