%% Endings with slow peers and bad links, under default settings: every accepted byte arrives. The cases wait side by
%% side. With SSL2_TEST_SENDER=ssl they run on OTP's ssl, for comparison.
-module(slow_ending_SUITE).

-include("test.hrl").

-define(MB, 1000000).
-define(LONG, 150000).

suite() -> [{timetrap, {minutes, 4}}].

all() -> [{group, all}].

groups() ->
    [{all, [parallel],
      [close_and_pause, owner_exit_and_pause, close_and_outage, close_and_halt, halt_on_a_shared_engine, init_stop,
       application_stop, first_process_stops, first_process_halts, carried_init_stop, carried_halt,
       carried_to_a_chatty_peer, carried_by_a_first_process, carried_close_and_halt, vanished_peer]}].

init_per_suite(Config) -> test_certs:standard(Config).
end_per_suite(_) -> ok.

close_and_pause(Config) ->
    ?assertEqual({6 * ?MB, close_notify}, send(Config, #{pause => 36000}, #{size => 6 * ?MB, then => [close]})).

owner_exit_and_pause(Config) ->
    ?assertEqual({6 * ?MB, close_notify}, send(Config, #{pause => 36000}, #{size => 6 * ?MB, then => []})).

%% No packet gets through for 35 seconds.
close_and_outage(Config) ->
    with_network(#{kbit => 50000}, fun(Network) ->
        {Far, Sink, Plan} = far_sink(Network, Config, #{pause => infinity}),
        Near = test_sender:vm(#{exec => test_network:exec(Network, near, [test_vm:erl()])}),
        test_sender:send(Near, Plan#{size => 6 * ?MB, then => [close]}),
        test_vm:call(Far, test_sink, await_data, [Sink]),
        test_network:cut(Network),
        test_vm:call(Far, test_sink, resume, [Sink]),
        timer:sleep(35000),
        test_network:mend(Network),
        ?assertEqual({6 * ?MB, close_notify}, test_vm:call(Far, test_sink, result, [Sink]))
    end).

close_and_halt(Config) ->
    ?assertEqual({8 * ?MB, close_notify}, send(Config, #{rate => 150000}, #{size => 8 * ?MB, then => [close, halt]})).

halt_on_a_shared_engine(Config) ->
    #{socket := Path} = test_engine:start(),
    Plan = #{size => 6 * ?MB, then => [halt], env => [{engine, Path}]},
    ?assertMatch({6 * ?MB, _}, send(Config, #{rate => 150000}, Plan)).

init_stop(Config) ->
    ?assertMatch({20 * ?MB, _}, send(Config, #{rate => 2 * ?MB}, #{size => 20 * ?MB, then => [init_stop]})).

application_stop(Config) ->
    ?assertEqual({20 * ?MB, close_notify}, send(Config, #{rate => 2 * ?MB}, #{size => 20 * ?MB, then => [stop]})).

first_process_stops(Config) -> assert_container_delivers(Config, #{then => [close, init_stop]}).
first_process_halts(Config) -> assert_container_delivers(Config, #{then => [halt]}).

%% The carrier outlives the application that opened it.
carried_by_a_first_process(Config) ->
    assert_container_delivers(Config, #{over => cb_info, in_application => true, then => [init_stop]}).

carried_close_and_halt(Config) ->
    [assert_container_delivers(Config, #{over => Over, then => [close, halt]}) || Over <- [cb_info, socket]].

%% A peer that has acknowledged all the data is not waited for, even if it never takes close_notify.
vanished_peer(Config) ->
    with_network(#{}, fun(Network) ->
        {Far, Sink, Plan} = far_sink(Network, Config, #{}),
        Near = test_sender:vm(#{exec => test_network:exec(Network, near, [test_vm:erl()])}),
        Owner = test_sender:send(Near, Plan#{size => 10000, then => [wait]}),
        test_vm:call(Far, test_sink, await_data, [Sink]),
        {Program, Args} = test_network:exec(Network, near, ["ss", "--tcp", "--no-header"]),
        test_wait:until(fun() -> re:run(element(2, test_os:run(Program, Args)), "^ESTAB +0 +0 ") /= nomatch end),
        test_network:cut(Network),
        test_vm:call(Near, erlang, exit, [Owner, kill]),
        test_wait:equal(0, fun() -> map_get(connections, test_vm:call(Near, ssl2, stats, [])) end)
    end).

carried_init_stop(Config) ->
    [?assertEqual({Over, {6 * ?MB, close_notify}},
                  {Over, send(Config, #{rate => 500000}, #{over => Over, size => 6 * ?MB, then => [close, init_stop]})})
     || Over <- [cb_info, socket]].

%% No process runs during a halt, so the bytes must be with the transport when send returns.
carried_halt(Config) ->
    [?assertMatch({Over, {6 * ?MB, _}},
                  {Over, send(Config, #{rate => 500000}, #{over => Over, size => 6 * ?MB, then => [halt]})})
     || Over <- [cb_info, socket]].

%% The transport is not closed, and so reset by what the peer sends, while the kernel holds bytes.
carried_to_a_chatty_peer(Config) ->
    Pace = #{rate => 150000, chatter => true},
    [?assertEqual({Over, {2 * ?MB, close_notify}},
                  {Over, send(Config, Pace, #{over => Over, size => 2 * ?MB, then => [close]})})
     || Over <- [cb_info, socket]].

send(Config, Pace, Plan) ->
    {Sink, Port} = test_sink:start(Config, Pace),
    test_sender:send(test_sender:vm(maps:with([env], Plan)), Plan#{port => Port}),
    test_sink:result(Sink).

%% The VM is process 1, so its engine is killed when it ends. The link goes then too, as a container's does.
assert_container_delivers(Config, Sending) ->
    with_network(#{kbit => 500, loss_percent => 1}, fun(Network) ->
        {Far, Sink, Plan} = far_sink(Network, Config, #{}),
        Container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", test_vm:erl()],
        Near = test_sender:vm(#{exec => test_network:exec(Network, near, Container)}),
        ?assertEqual(1, test_vm:os_pid(Near)),
        test_sender:send(Near, maps:merge(Plan#{size => 700000}, Sending)),
        test_sender:await_exit(Near, ?LONG),
        test_network:cut(Network),
        test_vm:call(Far, test_sink, hang_up, [Sink]),
        ?assertMatch({700000, _}, test_vm:call(Far, test_sink, result, [Sink]))
    end).

with_network(Link, Fun) ->
    case test_user:available() of
        true -> Fun(test_network:start(Link));
        false -> {skip, "network namespaces need root, or sudo without a password"}
    end.

far_sink(Network, Config, Pace) ->
    Ip = test_network:address(far),
    Far = test_vm:start(#{exec => test_network:exec(Network, far, [test_vm:erl()]), start => false}),
    {Sink, Port} = test_vm:call(Far, test_sink, start, [[{server, ?config(server, Config)}], Pace#{ip => Ip}]),
    {Far, Sink, #{ip => Ip, port => Port}}.
