%% @private
%% Runs in each measured VM, and takes it through the steps of a measurement.
-module(ssl2_bench_driver).
-behaviour(gen_server).

-export([start/3, step/1]).
-export([init/1, handle_call/3, handle_cast/2]).
-export_type([step/0]).

-type step() ::
    {serve, ssl2_bench_workloads:t(), inet:ip_address(), inet:port_number()}
    | {probe | open | run, ssl2_bench_workloads:t(), inet:ip_address(), [inet:port_number()]}
    | {collect_garbage, own | all}
    | close.

-record(state, {
    peer :: ssl2_bench_peers:t(),
    scratch :: file:filename(),
    stoppers = [] :: [fun(() -> ok)],
    clients = [] :: [pid()]
}).

-define(OPENING_AT_ONCE, 64).
-define(PING_BYTES, 64).

-spec start(ssl2_bench_peers:t(), file:filename(), [{atom(), term()}]) -> ok.
start(Peer, Scratch, Ssl2Environment) ->
    ok = logger:set_primary_config(level, error),
    ok = application:set_env([{ssl2, Ssl2Environment}], [{persistent, true}]),
    ssl2_bench_peers:library(Peer) =:= gen_tcp orelse ({ok, _} = application:ensure_all_started(Peer)),
    {ok, _} = gen_server:start({local, ?MODULE}, ?MODULE, #state{peer = Peer, scratch = Scratch}, []),
    ok.

-spec step(step()) -> term().
step(Step) -> gen_server:call(?MODULE, Step, infinity).

-spec init(#state{}) -> {ok, #state{}}.
init(State) -> {ok, State}.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) -> {noreply, State}.

-spec handle_call(step(), gen_server:from(), #state{}) -> {reply, term(), #state{}}.
handle_call({serve, Workload, Ip, Port}, _, #state{stoppers = Stoppers} = State) ->
    case serve(Workload, Ip, Port, State) of
        {ok, Stop, Bound} -> {reply, {ok, Bound}, State#state{stoppers = [Stop | Stoppers]}};
        Error -> {reply, Error, State}
    end;
handle_call({probe, #{kind := http} = Workload, Ip, [Port]}, _, #state{peer = Peer} = State) ->
    {reply, ssl2_bench_http:probe(Peer, Workload, Ip, Port), State};
handle_call({probe, Workload, Ip, [Port | _]}, _, State) ->
    {reply, ssl2_bench_client:probe({profile(Workload, State), Ip, Port}), State};
handle_call({open, Workload, Ip, Ports}, _, State) ->
    Profile = profile(Workload, State),
    Targets = list_to_tuple([{Profile, Ip, Port} || Port <- Ports]),
    {reply, ok, State#state{clients = open(lists:enumerate(tasks(Workload)), Targets, 0, [])}};
handle_call({run, #{kind := http} = Workload, Ip, [Port]}, _, #state{peer = Peer} = State) ->
    {reply, ssl2_bench_http:load(Peer, Workload, Ip, Port), State};
handle_call({run, #{limit := Limit}, _, _}, _, #state{clients = Clients} = State) ->
    {reply, run(Clients, Limit), State};
handle_call({collect_garbage, all}, _, State) ->
    lists:foreach(fun garbage_collect/1, processes()),
    {reply, ok, State};
handle_call({collect_garbage, own}, _, #state{clients = Clients} = State) ->
    lists:foreach(fun garbage_collect/1, [self() | Clients ++ ssl2_bench_server:processes()]),
    {reply, ok, State};
handle_call(close, _, #state{clients = Clients, stoppers = Stoppers} = State) ->
    lists:foreach(fun ssl2_bench_client:close/1, Clients),
    [ok = ssl2_bench_client:await(closed) || _ <- Clients],
    [ok = Stop() || Stop <- Stoppers],
    lists:foreach(fun await_exit/1, ssl2_bench_server:processes()),
    garbage_collect(),
    {reply, ok, State#state{clients = [], stoppers = []}}.

profile(#{tuning := Tuning} = Workload, #state{peer = Peer, scratch = Scratch}) ->
    ssl2_bench_socket:profile(ssl2_bench_peers:library(Peer), Tuning, maps:get(variant, Workload, none), Scratch).

serve(#{kind := http}, Ip, Port, #state{peer = Peer, scratch = Scratch}) ->
    ssl2_bench_http:start(Peer, Scratch, Ip, Port);
serve(Workload, Ip, Port, #state{peer = haproxy, scratch = Scratch} = State) ->
    {ok, StopServer, Backend} = serve(Workload, Ip, Port, State#state{peer = gen_tcp}),
    {ok, StopProxy, Bound} = ssl2_bench_haproxy:start(Scratch, Ip, Backend),
    {ok, fun() -> ok = StopProxy(), StopServer() end, Bound};
serve(Workload, Ip, Port, State) ->
    case ssl2_bench_server:start(profile(Workload, State), service(Workload), Ip, Port) of
        {ok, Server, Bound} -> {ok, fun() -> ssl2_bench_server:stop(Server) end, Bound};
        Error -> Error
    end.

service(#{kind := alone, size := Size, mode := Mode} = Workload) ->
    ssl2_bench_server:http(Size, Mode, maps:get(variant, Workload, none) =:= new_connections);
service(#{}) -> as_greeted.

tasks(#{kind := http}) ->
    [];
tasks(#{kind := ping} = Workload) ->
    [pinger(Workload) | tasks(Workload#{kind := stream})];
tasks(#{kind := storm} = Workload) ->
    [pinger(Workload) | tasks(Workload#{kind := handshake})];
tasks(#{kind := Kind, connections := Connections, size := Size, mode := Mode}) ->
    lists:duplicate(Connections, {Kind, ssl2_bench_wire:payload(Size), Mode}).

pinger(#{mode := Mode}) -> {pinger, ssl2_bench_wire:payload(?PING_BYTES), Mode}.

open([], _, 0, Clients) ->
    Clients;
open([{Index, Task} | Tasks], Targets, Opening, Clients) when Opening < ?OPENING_AT_ONCE ->
    Client = ssl2_bench_client:start_link(element(Index rem tuple_size(Targets) + 1, Targets), Task),
    open(Tasks, Targets, Opening + 1, [Client | Clients]);
open(Tasks, Targets, Opening, Clients) ->
    ok = ssl2_bench_client:await(opened),
    open(Tasks, Targets, Opening - 1, Clients).

%% The times are the operating system's, so that those of several VMs compare.
run(Clients, Limit) ->
    Priority = process_flag(priority, high),
    Started = os:system_time(nanosecond),
    Rest = rest(Limit),
    [ssl2_bench_client:run(Client, Rest) || Client <- Clients],
    Tallies = [ssl2_bench_client:await(ran) || _ <- Clients],
    Ended = os:system_time(nanosecond),
    process_flag(priority, Priority),
    (ssl2_bench_client:add_up(Tallies))#{started_ns => Started, ended_ns => Ended}.

rest({seconds, Seconds}) -> {until, erlang:monotonic_time(microsecond) + round(Seconds * 1.0e6)};
rest({count, _} = Count) -> Count.

await_exit(Pid) ->
    Monitor = monitor(process, Pid),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    end.
