%% @private
%% Opens listeners, and is how other processes talk to one. The process itself is ssl2_acceptor.
-module(ssl2_listener).

-export([listen/3, accept/2, close/1, sockname/1, setopts/2, getopts/2, controlling_process/2, all/0]).

-type t() :: ssl2_api:socket().

-define(DEFAULT_BACKLOG, 1024).
%% How long close/1 waits for the workers to drop their copies of the socket. A stalled worker keeps only a copy that no
%% longer listens.
-define(CLOSE_WAIT_MS, 2000).
-define(DESCRIBE_WAIT_MS, 1000).

-spec listen(ssl2_api:t(), term(), term()) -> {ok, t()} | {error, term()}.
listen(Api, Port, Opts) when Port band 16#ffff =:= Port ->
    case ssl2_options:parse(Api, Opts) of
        {ok, #{tls := TlsOptions} = Options} -> open(ssl2_tls:prepare(server, Api, TlsOptions), Port, Options);
        {error, _} = Error -> Error
    end;
listen(_, Port, _) ->
    {error, {options, {port, ssl2_tls_options:shown(port, Port)}}}.

open({ok, Tls}, Port, Options) ->
    ssl2_options:open_listener(Options#{tls := []}, fun(Own) -> start_when_free(request(Port, Own), Own, Tls) end);
open({error, _} = Error, _, _) -> Error.

request(Port, #{bind := Bind, socket := SocketOptions}) ->
    #{
        address => ssl2_inet:bind_address(maps:get(family, Bind, inet), maps:merge(#{port => Port}, Bind)),
        backlog => maps:get(backlog, Bind, ?DEFAULT_BACKLOG),
        options => SocketOptions,
        shared => maps:get(shared, Bind, false)
    }.

%% A supervisor may learn that a listener's owner has died, and listen again, before that listener has heard of it.
start_when_free(Request, Options, Tls) ->
    case start(Request, Options, Tls) of
        {error, eaddrinuse} ->
            Deadline = ssl2_deadline:control(),
            Listeners = ssl2_group:members(ssl2_listener_sup),
            _ = [call(Pid, stop_if_orphan, ssl2_deadline:left(Deadline)) || Pid <- Listeners],
            start(Request, Options, Tls);
        Result ->
            Result
    end.

start(Request, #{api := Api} = Options, Tls) ->
    try ssl2_group:start(ssl2_listener_sup, [self()]) of
        {ok, Pid} ->
            Listener = ssl2_api:wrap(Api, Pid),
            case call(Listener, {listen, Request, Options, Tls}) of
                ok -> {ok, Listener};
                {error, _} = Error -> Error
            end
    catch
        exit:_ -> {error, ssl2_not_started}
    end.

%% The listener's process runs the timeout, so that it never sends a connection to a caller that has given up.
-spec accept(t(), timeout()) -> {ok, ssl2_socket:t()} | {error, term()}.
accept(Listener, Timeout) ->
    call(Listener, {accept, ssl2_deadline:new(Timeout)}).

-spec close(t()) -> ok.
close(Listener) ->
    _ = call(Listener, {close, ssl2_deadline:new(?CLOSE_WAIT_MS)}),
    ok.

-spec sockname(t()) -> {ok, {inet:ip_address(), inet:port_number()}} | {error, closed}.
sockname(Listener) ->
    with_description(Listener, fun(#{address := Address}) -> {ok, Address} end).

-spec setopts(t(), term()) -> ok | {error, term()}.
setopts(Listener, Opts) ->
    Ask = fun(ForKernel) -> call(Listener, {kernel, set_options, ForKernel}) end,
    Read = fun() -> with_description(Listener, fun(#{options := Options}) -> {ok, Options} end) end,
    ssl2_options:change_listener(Listener, Opts, Read, Ask, fun(Changes) -> call(Listener, {change, Changes}) end).

-spec getopts(t(), term()) -> {ok, [tuple()]} | {error, term()}.
getopts(Listener, Names) ->
    with_description(Listener, fun(#{options := Options}) ->
        Ask = fun(Queries) -> call(Listener, {kernel, get_options, Queries}) end,
        ssl2_options:read(Names, ssl2_options:known(Options), Ask)
    end).

-spec controlling_process(t(), pid()) -> ok | {error, closed}.
controlling_process(Listener, Owner) ->
    call(Listener, {owner, Owner}).

%% The description of each listener that is open. One that is still opening is not waited for.
-spec all() -> [#{address := term(), owner := pid(), _ => _}].
all() ->
    [Description || Pid <- ssl2_group:members(ssl2_listener_sup),
                    {ok, Description} <- [call(Pid, describe, ?DESCRIBE_WAIT_MS)]].

with_description(Listener, Fun) ->
    case call(Listener, describe) of
        {ok, Description} -> Fun(Description);
        {error, _} = Error -> Error
    end.

call(Listener, Request) ->
    call(ssl2_api:unwrap(Listener), Request, infinity).

call(Pid, Request, Timeout) ->
    try
        gen_server:call(Pid, Request, Timeout)
    catch
        exit:_ -> {error, closed}
    end.
