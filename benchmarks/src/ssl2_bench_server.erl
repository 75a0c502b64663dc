%% @private
%% The server end: one process per connection, which does what the client's greeting asks for.
-module(ssl2_bench_server).

-export([start/3, stop/1, processes/0]).
-export([accept/2]).
-export_type([t/0]).

-opaque t() :: {ssl2_bench_socket:profile(), Listener :: term()}.

-define(ACCEPTORS, 16).

-spec start(ssl2_bench_socket:profile(), inet:ip_address(), inet:port_number()) ->
    {ok, t(), inet:port_number()} | {error, term()}.
start(Profile, Ip, Port) ->
    case ssl2_bench_socket:listen(Profile, Ip, Port) of
        {ok, Listener} ->
            [add_acceptor(Profile, Listener) || _ <- lists:seq(1, ?ACCEPTORS)],
            {ok, {Profile, Listener}, ssl2_bench_socket:port(Profile, Listener)};
        Error ->
            Error
    end.

-spec stop(t()) -> ok.
stop({Profile, Listener}) -> ssl2_bench_socket:close_listener(Profile, Listener).

%% Found by looking, since a register of them would add to the memory and the time that are measured.
-spec processes() -> [pid()].
processes() ->
    [Pid || Pid <- erlang:processes(), process_info(Pid, initial_call) =:= {initial_call, {?MODULE, accept, 2}}].

add_acceptor(Profile, Listener) -> spawn(?MODULE, accept, [Profile, Listener]).

-spec accept(ssl2_bench_socket:profile(), term()) -> ok.
accept(Profile, Listener) ->
    case ssl2_bench_socket:accept(Profile, Listener) of
        {ok, Handle} ->
            add_acceptor(Profile, Listener),
            serve(ssl2_bench_socket:handshake(Profile, Handle));
        {error, Reason} when Reason =:= closed; Reason =:= einval ->
            ok;
        {error, Reason} ->
            error({accept, Reason})
    end.

%% A failure needs no report here: its client has one.
serve({ok, Socket}) ->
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
serve({error, _}) ->
    ok.

echo(Socket, Size) ->
    case ssl2_bench_socket:recv(Socket, Size) of
        {ok, Message} ->
            _ = ssl2_bench_socket:send(Socket, Message),
            echo(Socket, Size);
        {error, _} ->
            ok
    end.
