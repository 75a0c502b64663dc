%% An echo service on ssl2, and clients for it on ssl, which depend on no engine.
%%
%%   {Service, Port} = test_service:start(Vm, 0, test_certs:identity(Cert)),       % Vm may be `here'
%%   Socket = test_service:connect(Port), ok = test_service:echo(Socket), ok = test_service:request(Port),
%%   Load = test_service:load(4, fun() -> test_service:request(Port) end),
%%   test_service:advance(Load),                     % until every client has made some more requests
%%   test_service:finish(Load),                      % fails if any request did
%%   test_service:stop(Vm, Service).                 % closes the listener, and waits for its connections to end
%%
%% The service closes a connection that sends "bye\n".
-module(test_service).

-export([start/3, stop/2, connect/1, echo/1, echo/2, request/1, load/2, advance/1, finish/1]).

-define(ACCEPTORS, 4).

start(here, Port, Options) ->
    Starter = self(),
    Service = spawn(fun() -> serve(Starter, Port, [{ip, {127, 0, 0, 1}}, {reuseaddr, true} | Options]) end),
    receive {Service, {ok, Bound}} -> {Service, Bound}; {Service, Error} -> Error end;
start(Vm, Port, Options) ->
    test_vm:call(Vm, ?MODULE, start, [here, Port, Options]).

stop(here, Service) ->
    Service ! stop,
    test_wait:down(Service);
stop(Vm, Service) ->
    test_vm:call(Vm, ?MODULE, stop, [here, Service]).

connect(Port) ->
    {ok, Socket} = test_pair:dial(Port, #{client => ssl}),
    Socket.

echo(Socket) -> echo(ssl, Socket).
echo(Module, Socket) ->
    Data = test_stream:data(5000),
    ok = Module:send(Socket, Data),
    {ok, Echo} = test_stream:recv(Module, Socket, byte_size(Data)),
    test_stream:same(Data, Echo).

request(Port) ->
    Socket = connect(Port),
    ok = echo(Socket),
    ssl:close(Socket).

load(Clients, Request) ->
    Counts = counters:new(Clients, []),
    {Counts, [test_wait:async(fun() -> repeat(Request, Counts, N) end) || N <- lists:seq(1, Clients)]}.

advance({Counts, Clients}) ->
    Targets = [{N, counters:get(Counts, N) + 5} || N <- lists:seq(1, length(Clients))],
    test_wait:until(fun() -> lists:all(fun({N, Target}) -> counters:get(Counts, N) >= Target end, Targets) end),
    ok.

finish({Counts, Clients} = Load) ->
    advance(Load),
    [Client ! finish || Client <- Clients],
    [ok = test_wait:await(Client) || Client <- Clients],
    ct:log("~b requests, none failed", [lists:sum([counters:get(Counts, N) || N <- lists:seq(1, length(Clients))])]).

%% A request that fails takes the linked test case with it.
repeat(Request, Counts, N) ->
    ok = Request(),
    counters:add(Counts, N, 1),
    receive finish -> ok after 0 -> repeat(Request, Counts, N) end.

serve(Starter, Port, Options) ->
    case ssl2:listen(Port, Options) of
        {ok, Listener} ->
            Starter ! {self(), {ok, test_pair:port(Listener)}},
            [start_acceptor(Listener) || _ <- lists:seq(1, ?ACCEPTORS)],
            supervise(Listener, ?ACCEPTORS);
        Error ->
            Starter ! {self(), Error}
    end.

supervise(_, 0) ->
    ok;
supervise(Listener, Children) ->
    receive
        accepted -> start_acceptor(Listener), supervise(Listener, Children + 1);
        stop -> ok = ssl2:close(Listener), supervise(Listener, Children);
        {'DOWN', _, _, _, _} -> supervise(Listener, Children - 1)
    end.

start_acceptor(Listener) ->
    Service = self(),
    spawn_monitor(fun() -> accept(Service, Listener) end).

accept(Service, Listener) ->
    case ssl2:accept(Listener) of
        {ok, Socket} -> Service ! accepted, ssl2:handshake(Socket, test_wait:bound()) == ok andalso answer(Socket);
        {error, closed} -> ok;
        {error, _} -> accept(Service, Listener)
    end.

answer(Socket) ->
    case ssl2:recv(Socket, 0) of
        {ok, Data} when Data /= <<"bye\n">> -> ssl2:send(Socket, Data), answer(Socket);
        _ -> ssl2:close(Socket)
    end.
