%% A VM that connects to a test_sink, sends one message, and then takes some steps towards an ending.
%%
%%   Vm = test_sender:vm(#{}),                                   % takes test_vm's options
%%   test_sender:send(Vm, #{port => Port, size => 8000000, then => [close, halt]}),
%%   test_sender:await_exit(Vm).
%%
%% Steps: close, halt, halt_now (without flushing), init_stop, stop (the application), and wait (for ever). The owner
%% exits after the last. ip => Address, over => cb_info | socket for another transport, options => [...], and
%% in_application => true for a sender that init:stop/0 ends before ssl2.
%% With SSL2_TEST_SENDER=ssl in the environment, OTP's ssl is the sender, for comparison.
-module(test_sender).

-export([vm/1, send/2, await_exit/1, await_exit/2, data/1]).
-export([start/2, stop/1]).

vm(Options) ->
    Vm = test_vm:start(Options#{start => false}),
    {ok, _} = test_vm:call(Vm, application, ensure_all_started, [module()]),
    unlink(Vm),
    Caller = self(),
    spawn(fun() ->
        [monitor(process, Pid) || Pid <- [Caller, Vm]],
        receive {'DOWN', _, _, Caller, _} -> peer:cast(Vm, erlang, halt, [0, [{flush, false}]]); _ -> ok end
    end),
    Vm.

%% Returns the owner.
send(Vm, #{port := Port, size := Size, then := Steps} = Plan) ->
    Module = module(),
    test_vm:spawn(Vm, fun() ->
        [join_an_application() || #{in_application := true} <- [Plan]],
        Options = [binary, {active, false}, {verify, verify_none} | maps:get(options, Plan, [])],
        {ok, Socket} = connect(Module, maps:get(over, Plan, engine), maps:get(ip, Plan, {127, 0, 0, 1}), Port, Options),
        ok = Module:send(Socket, data(Size)),
        [step(Step, Module, Socket) || Step <- Steps]
    end).

await_exit(Vm) -> await_exit(Vm, test_wait:bound()).
await_exit(Vm, Timeout) ->
    Monitor = monitor(process, Vm),
    receive {'DOWN', Monitor, _, _, _} -> ok after Timeout -> error(still_running) end.

%% The same in every VM. Its period is a prime, so that no misplaced block or record goes unseen.
data(Size) ->
    Period = 100003,
    {Bytes, _} = rand:bytes_s(Period, rand:seed_s(exsss, 1)),
    binary:part(binary:copy(Bytes, Size div Period + 1), 0, Size).

join_an_application() ->
    ok = application:load({application, ?MODULE, [{mod, {?MODULE, []}}]}),
    ok = application:start(?MODULE),
    group_leader(persistent_term:get(?MODULE), self()).

start(_, _) ->
    persistent_term:put(?MODULE, group_leader()),
    {ok, spawn_link(timer, sleep, [infinity])}.

stop(_) -> ok.

module() -> list_to_atom(os:getenv("SSL2_TEST_SENDER", "ssl2")).

connect(Module, engine, Ip, Port, Options) ->
    Module:connect(Ip, Port, Options);
connect(Module, cb_info, Ip, Port, Options) ->
    {ok, Tcp} = gen_tcp:connect(Ip, Port, [binary, {active, false}]),
    Module:connect(Tcp, [{cb_info, {test_plain_transport, tcp, tcp_closed, tcp_error}} | Options]);
connect(Module, socket, Ip, Port, Options) ->
    {ok, Tcp} = gen_tcp:connect(Ip, Port, [{inet_backend, socket}, binary, {active, false}]),
    Module:connect(Tcp, Options).

step(close, Module, Socket) -> Module:close(Socket);
step(halt, _, _) -> halt();
step(halt_now, _, _) -> halt(0, [{flush, false}]);
step(init_stop, _, _) -> init:stop(), timer:sleep(infinity);
step(stop, Module, _) -> ok = application:stop(Module);
step(wait, _, _) -> timer:sleep(infinity).
