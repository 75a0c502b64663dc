%% @private
%% The server end: one process per connection, which does what the client's greeting asks for, or answers HTTP.
-module(ssl2_bench_server).

-export([http/3, start/4, stop/1, processes/0]).
-export([accept/3]).
-export_type([t/0, service/0]).

-opaque t() :: {ssl2_bench_socket:profile(), Listener :: term()}.
-type service() :: as_greeted | {http, Reply :: binary(), ssl2_bench_socket:mode()}.

-define(ACCEPTORS, 16).

%% The least that wrk takes for a web server: the same reply to every request.
-spec http(non_neg_integer(), ssl2_bench_socket:mode(), ThenClose :: boolean()) -> service().
http(Size, Mode, ThenClose) ->
    Close = ["Connection: close\r\n" || ThenClose],
    Head = ["HTTP/1.1 200 OK\r\n", Close, "Content-Length: ", integer_to_list(Size), "\r\n\r\n"],
    {http, iolist_to_binary([Head, ssl2_bench_wire:payload(Size)]), Mode}.

-spec start(ssl2_bench_socket:profile(), service(), inet:ip_address(), inet:port_number()) ->
    {ok, t(), inet:port_number()} | {error, term()}.
start(Profile, Service, Ip, Port) ->
    case ssl2_bench_socket:listen(Profile, Ip, Port) of
        {ok, Listener} ->
            [add_acceptor(Profile, Service, Listener) || _ <- lists:seq(1, ?ACCEPTORS)],
            {ok, {Profile, Listener}, ssl2_bench_socket:port(Profile, Listener)};
        Error ->
            Error
    end.

-spec stop(t()) -> ok.
stop({Profile, Listener}) -> ssl2_bench_socket:close_listener(Profile, Listener).

%% The connections' processes are found by a scan, since a register of them would add to the memory and the time that
%% are measured.
-spec processes() -> [pid()].
processes() ->
    [Pid || Pid <- erlang:processes(), process_info(Pid, initial_call) =:= {initial_call, {?MODULE, accept, 3}}].

add_acceptor(Profile, Service, Listener) -> spawn(?MODULE, accept, [Profile, Service, Listener]).

-spec accept(ssl2_bench_socket:profile(), service(), term()) -> ok.
accept(Profile, Service, Listener) ->
    case ssl2_bench_socket:accept(Profile, Listener) of
        {ok, Handle} ->
            add_acceptor(Profile, Service, Listener),
            serve(Service, ssl2_bench_socket:handshake(Profile, Handle));
        {error, Reason} when Reason =:= closed; Reason =:= einval ->
            ok;
        {error, Reason} ->
            error({accept, Reason})
    end.

%% A failure needs no report here: its client has one.
serve({http, Reply, Mode}, {ok, Socket}) ->
    reply(ssl2_bench_socket:set_mode(Socket, Mode), Reply),
    ssl2_bench_socket:close(Socket);
serve(as_greeted, {ok, Socket}) ->
    case ssl2_bench_wire:await_greeting(Socket) of
        {sink, _, Mode} ->
            ssl2_bench_wire:sink(ssl2_bench_socket:set_mode(Socket, Mode));
        {echo, Size, Mode} ->
            %% Memory is weighed on these, so they drop the handshake's garbage at once, as their clients do.
            garbage_collect(),
            echo(ssl2_bench_socket:set_mode(Socket, Mode), Size);
        error ->
            ok
    end,
    ssl2_bench_socket:close(Socket);
serve(_, {error, _}) ->
    ok.

%% wrk sends one request at a time, and nothing after its empty line.
reply(Socket, Reply) ->
    case ssl2_bench_socket:recv(Socket) of
        {ok, Data} when binary_part(Data, byte_size(Data), -4) =:= <<"\r\n\r\n">> ->
            _ = ssl2_bench_socket:send(Socket, Reply),
            reply(Socket, Reply);
        {ok, _} ->
            reply(Socket, Reply);
        {error, _} ->
            ok
    end.

echo(Socket, Size) ->
    case ssl2_bench_socket:recv(Socket, Size) of
        {ok, Message} ->
            _ = ssl2_bench_socket:send(Socket, Message),
            echo(Socket, Size);
        {error, _} ->
            ok
    end.
