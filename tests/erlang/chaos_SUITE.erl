%% Workers, VMs, owners and the supervisor are killed and stopped at random, under the traffic of chaos_traffic and
%% chaos_endings. Three VMs share an engine, and a fourth has an embedded one.
%% scripts/chaos sets the length and the seed. The seed fixes the faults and their order, not the timing.
-module(chaos_SUITE).

-include("test.hrl").

-define(TOML, "drain_seconds = 1\n").
-define(HURRIED_MS, 500).
-define(KILLED_IN_UPGRADE, "upgraded.*(was killed by signal 9|the new process has ended)").
-define(FAULTS,
        [kill_worker, stop_worker, stop_supervisor, stop_engine, kill_vm, stop_vm, kill_owners, upgrade, reload,
         kill_in_upgrade, restart_application, kill_embedded_worker, stop_embedded_engine, signal_embedded_engine,
         upgrade_embedded_engine, restart_embedded_application, end_embedded_vm]).
%% These wipe the engine's leaks away, so they come only in the first half.
-define(EARLY_FAULTS, [kill_supervisor, drain_supervisor]).

suite() -> [{timetrap, {seconds, seconds() + 300}}].

all() -> [checks_can_fail, chaos].

init_per_suite(Config) ->
    case test_user:available() of
        true -> test_certs:standard(Config);
        false -> {skip, "counting a shared engine's descriptors needs root, or sudo without a password"}
    end.
end_per_suite(_) -> ok.

%% A changed, repeated or foreign message, a late call, a crash, a leak and a lost message are each noticed.
checks_can_fail(_) ->
    Message = iolist_to_binary(chaos_traffic:message(7, 2, <<"data">>)),
    ?assert(chaos_traffic:check(7, 2, Message)),
    [?assertError(_, chaos_traffic:check(Id, Number, Bytes))
     || {Id, Number, Bytes} <- [{7, 2, <<Message/binary, 0>>}, {7, 3, Message}, {8, 2, Message}]],
    File = filename:join(test_os:temp_dir(), "faults"),
    test_vm:call(test_vm:start(#{start => false}), fun() ->
        chaos_watch:start(File),
        spawn(fun() -> chaos_watch:timed(0, fun(_) -> timer:sleep(infinity) end) end),
        spawn(erlang, error, [planted])
    end),
    test_wait:until(fun() -> {ok, Text} = file:read_file(File), re:run(Text, "(?s)planted.*outlived") /= nomatch end),
    ?assertError(_, assert_returned(#{{vm, descriptors} => 9}, #{{vm, descriptors} => 10})),
    Sent = [#{id => 7, vm => 1, opened => 10, accepted => 3}],
    Judge = fun(Excuses) -> chaos_endings:judge(Sent, #{7 => {2, 20}}, Excuses) end,
    ?assertEqual(#{whole => 0, excused => 1}, Judge([{1, 15, 16}])),
    ?assertError({lost, _, _, 2}, Judge([{2, 15, 16}, {1, 5, 9}, {1, 21, 22}])).

%% No message is damaged or lost, no call is late and nothing crashes. Afterwards all works, and all is given back.
chaos(Config) ->
    Seed = list_to_integer(os:getenv("SSL2_CHAOS_SEED", "1")),
    Identity = test_certs:identity(?config(server, Config)),
    Empty = #{engine => test_host:start(?TOML), retired => [], address => private_address(), resumers => [],
              identity => Identity, done => #{},
              endings => chaos_endings:start_readers(Identity, ?config(priv_dir, Config)),
              faults => filename:join(?config(priv_dir, Config), "faults")},
    Start = Empty#{vms => [start_vm(Empty) || _ <- [1, 2, 3]]},
    assert_calm(Start),
    Before = test_wait:until(fun() -> holdings(Start) end),
    [start_traffic(Vm, ?HURRIED_MS, Start) || Vm <- maps:get(vms, Start)],
    Middle = half(?EARLY_FAULTS ++ ?FAULTS, 2 * Seed, Start#{embedded => start_embedded_vm(Start)}),
    #{vms := Vms, embedded := Embedded, resumers := Resumers, done := Done} = End = half(?FAULTS, 2 * Seed + 1, Middle),
    lists:foreach(fun test_wait:down/1, Resumers),
    stop_traffic([Embedded | Vms]),
    assert_calm(End),
    After = test_wait:until(fun() -> assert_returned(Before, holdings(End)) end),
    #{whole := Whole} = Endings = chaos_endings:verdict(map_get(endings, End)),
    ?assert(Whole > 0),
    assert_no_fault(End),
    io:format(user, "seed ~b~nfaults ~p~nclosed in order ~p~nin the VM that was never killed ~p~nbefore ~p~nafter ~p~n",
              [Seed, Done, Endings, call(hd(Vms), chaos_watch, counts, []), Before, After]),
    [test_vm:stop(Vm) || {Vm, _} <- [Embedded | Vms]].

half(Kinds, Seed, State) ->
    rand:seed(exsss, Seed),
    rounds(Kinds, erlang:monotonic_time(millisecond) + seconds() * 500, State).

%% Every kind comes once in each round.
rounds(Kinds, Until, State) ->
    Round = lists:sort([{rand:uniform(), Kind, rand:uniform(800)} || Kind <- Kinds]),
    Next = lists:foldl(fun strike/2, State, Round),
    case erlang:monotonic_time(millisecond) < Until of
        true -> rounds(Kinds, Until, Next);
        false -> Next
    end.

strike({_, Kind, Pause}, #{done := Done} = State) ->
    timer:sleep(Pause),
    assert_no_fault(State),
    ct:log("~s", [Kind]),
    Counted = State#{done := maps:update_with(Kind, fun(N) -> N + 1 end, 1, Done)},
    chaos_endings:excusing(map_get(endings, State), [OsPid || {_, OsPid} <- victims(Kind, State)],
                           fun() -> fault(Kind, Counted) end).

%% The VMs whose connections may lose bytes. The operator gives a draining engine one second.
victims(Kind, #{vms := Vms}) when Kind == kill_worker; Kind == kill_supervisor; Kind == drain_supervisor -> Vms;
victims(kill_in_upgrade, #{vms := Vms}) -> Vms;
victims(kill_vm, #{vms := [_, Victim, _]}) -> [Victim];
victims(kill_embedded_worker, #{embedded := Embedded}) -> [Embedded];
victims(_, _) -> [].

fault(kill_worker, #{engine := Engine} = State) ->
    kill(pick(test_engine:workers(Engine))),
    State;
fault(stop_worker, #{engine := Engine} = State) ->
    pause(pick(test_engine:workers(Engine)), State);
fault(stop_supervisor, #{engine := Engine} = State) ->
    pause([test_engine:supervisor(Engine)], State);
fault(stop_engine, #{engine := Engine} = State) ->
    pause(test_engine:pids(Engine), State);
fault(kill_supervisor, State) ->
    replace_engine("KILL", 137, State);
fault(drain_supervisor, State) ->
    replace_engine("TERM", 0, State);
fault(Command, #{engine := Engine} = State) when Command == upgrade; Command == reload ->
    ?assertMatch({0, _}, test_engine:ctl(Engine, [atom_to_list(Command)])),
    State;
%% It hits an old worker or a new one, and the upgrade may fail for it.
fault(kill_in_upgrade, #{engine := Engine} = State) ->
    Old = test_engine:workers(Engine),
    Upgrade = test_wait:async(fun() -> test_engine:ctl(Engine, ["upgrade"]) end),
    test_wait:until(fun() -> test_engine:workers(Engine) -- Old /= [] end),
    kill(pick(test_engine:workers(Engine))),
    {Status, Output} = test_wait:await(Upgrade),
    ?assert(Status == 0 orelse re:run(Output, ?KILLED_IN_UPGRADE) /= nomatch, Output),
    State;
fault(upgrade_embedded_engine, #{embedded := Embedded} = State) ->
    ?assertEqual(ok, call(Embedded, ssl2, upgrade_engine, [])),
    State;
fault(kill_vm, #{vms := [Lasting, {Victim, _}, Other]} = State) ->
    test_vm:kill(Victim),
    New = start_vm(State),
    start_traffic(New, ?HURRIED_MS, State),
    State#{vms := [Lasting, Other, New]};
fault(stop_vm, #{vms := Vms} = State) ->
    pause([OsPid || {_, OsPid} <- pick(Vms)], State);
fault(kill_owners, #{vms := Vms} = State) ->
    [call(Vm, chaos_traffic, kill_owners, [rand:uniform(1 bsl 56)]) || Vm <- pick(Vms)],
    State;
%% The first VM is spared, since that would wipe its leaks away.
fault(restart_application, #{vms := [_ | Others]} = State) ->
    lists:foreach(fun restart_application/1, pick(Others)),
    State;
fault(kill_embedded_worker, #{embedded := {_, OsPid}} = State) ->
    kill(pick(test_engine:workers({embedded, OsPid}))),
    State;
fault(stop_embedded_engine, #{embedded := {_, OsPid}} = State) ->
    pause(test_engine:pids({embedded, OsPid}), State);
fault(signal_embedded_engine, #{embedded := {_, OsPid}} = State) ->
    [test_os:signal(Pid, Signal) || Signal <- pick(["TERM", "INT", "HUP"]), Pid <- test_engine:pids({embedded, OsPid})],
    State;
fault(restart_embedded_application, #{embedded := Embedded} = State) ->
    restart_application(Embedded),
    State;
fault(end_embedded_vm, #{embedded := {Vm, OsPid}} = State) ->
    Engine = test_engine:pids({embedded, OsPid}),
    unlink(Vm),
    [peer:cast(Vm, Module, Function, []) || {Module, Function} <- pick([{erlang, halt}, {init, stop}])],
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, [OsPid | Engine]) end),
    State#{embedded := start_embedded_vm(State)}.

restart_application(Vm) -> [ok = call(Vm, application, Step, [ssl2]) || Step <- [stop, start]].

kill(Pids) ->
    [test_os:signal(Pid, "KILL") || Pid <- Pids],
    test_wait:equal([], fun() -> lists:filter(fun test_proc:alive/1, Pids) end).

pick(List) ->
    Number = rand:uniform(),
    [lists:nth(1 + floor(Number * length(List)), List) || List /= []].

%% The longer stops outlast every timeout and its grace, and overlap the faults that follow.
pause(Pids, #{resumers := Resumers} = State) ->
    Length = lists:nth(rand:uniform(3), [50, 400, 2000]),
    [test_os:signal(Pid, "STOP") || Pid <- Pids],
    Resumer = spawn_link(fun() -> timer:sleep(Length), [test_os:signal(Pid, "CONT") || Pid <- Pids] end),
    State#{resumers := [Resumer | lists:filter(fun erlang:is_process_alive/1, Resumers)]}.

replace_engine(Signal, Status, #{engine := #{socket := Path, process := Process} = Old, retired := Retired} = State) ->
    test_os:signal(Process, Signal),
    test_wait:until(fun() -> file:read_file_info(Path) == {error, enoent}
                             orelse not test_proc:alive(test_os:os_pid(Process)) end),
    New = test_host:start(?TOML, #{socket => Path}),
    %% An engine that loses a worker before it is ready does not start.
    test_host:expect(New, "is ready on"),
    ?assertMatch({Status, _}, test_os:wait(Process)),
    Log = test_host:log(Old),
    test_os:stop(Process),
    State#{engine := New, retired := engine_faults(Log) ++ Retired}.

assert_no_fault(#{faults := File, engine := Engine, retired := Retired}) ->
    {ok, Noted} = file:read_file(File),
    Noted == <<>> orelse ct:fail("~s", [string:slice(Noted, 0, 4000)]),
    ?assertEqual([], engine_faults(test_host:log(Engine)) ++ Retired).

engine_faults(Log) ->
    Pattern = "error: |detaching|killed by signal (?!9\\b)|exited with status [1-9]|Sanitizer",
    [Line || Line <- binary:split(Log, <<"\n">>, [global]), re:run(Line, Pattern) /= nomatch,
             re:run(Line, ?KILLED_IN_UPGRADE) == nomatch].

%% Without faults, every VM completes connections and none breaks.
assert_calm(#{vms := Vms, engine := Engine} = State) ->
    [test_host:await_metric(Engine, Name, Value) || {Name, Value} <- [{"ssl2_vms", 3}, {"ssl2_workers", 2}]],
    test_wait:until(fun() -> [2, 2, 2] == [maps:get(workers, call(Vm, ssl2, stats, [])) || Vm <- Vms] end),
    Counts = fun(Name) -> [maps:get(Name, call(Vm, chaos_watch, counts, []), 0) || Vm <- Vms] end,
    [Completed, Broken] = [Counts(completed), Counts(broken)],
    [start_traffic(Vm, test_wait:bound(), State) || Vm <- Vms],
    Advanced = fun({Old, New}) -> New >= Old + 8 end,
    test_wait:until(fun() -> lists:all(Advanced, lists:zip(Completed, Counts(completed))) end),
    ?assertEqual(Broken, Counts(broken)),
    stop_traffic(Vms).

%% Fails unless the engine is idle.
holdings(#{engine := Engine, vms := [{_, Lasting} = Vm | _]}) ->
    [0, 0, 2] = [test_host:metric(Engine, "ssl2_" ++ Name) || Name <- ["connections", "listeners", "workers"]],
    true = test_host:metric(Engine, "ssl2_ring_bytes") < ?MiB,
    [Supervisor | [_, _] = Workers] = test_engine:pids(Engine),
    Inside = call(Vm, erlang, apply, [fun() ->
        [garbage_collect(Pid) || Pid <- processes()],
        #{{vm, sockets} => ets:info(ssl2_socket_table, size), {vm, processes} => length(processes()),
          {vm, erlang_bytes} => erlang:memory(total)}
    end, []]),
    {ok, Maps} = file:read_file(io_lib:format("/proc/~b/maps", [Lasting])),
    Outside = [{{Role, Measure}, lists:sum([?MODULE:Measure(Pid) || Pid <- Pids])}
               || {Role, Pids} <- [{vm, [Lasting]}, {supervisor, [Supervisor]}, {workers, Workers}],
                  Measure <- [descriptors, resident_bytes]],
    maps:merge(Inside, maps:from_list([{{vm, segments}, length(binary:matches(Maps, <<"ssl2-channel">>))} | Outside])).

%% Allocators keep some of what they were given.
assert_returned(Before, After) ->
    Slack = fun({vm, resident_bytes}) -> 24 * ?MiB; ({_, resident_bytes}) -> 8 * ?MiB; ({_, erlang_bytes}) -> 4 * ?MiB;
               (_) -> 0 end,
    ?assertEqual([], [{Key, Old, New} || {Key, Old} <- maps:to_list(Before), New <- [maps:get(Key, After)],
                                         New > Old + Slack(Key)]),
    After.

descriptors(Pid) -> test_proc:descriptors(Pid).

resident_bytes(Pid) ->
    {ok, Status} = file:read_file(io_lib:format("/proc/~b/status", [Pid])),
    {match, Sizes} = re:run(Status, "Rss(?:Anon|Shmem):\\s+(\\d+)", [global, {capture, all_but_first, list}]),
    1024 * lists:sum([list_to_integer(Size) || [Size] <- Sizes]).

start_vm(#{engine := #{socket := Path}} = State) ->
    start_vm([{engine, Path}, {attach_timeout, test_wait:bound()}], State).

start_vm(Env, #{faults := File}) ->
    Vm = test_vm:start(#{env => Env}),
    ok = test_vm:call(Vm, chaos_watch, start, [File]),
    {Vm, test_vm:os_pid(Vm)}.

%% It serves a port of its own.
start_embedded_vm(#{address := {{_, A, B, C}, Port}} = State) ->
    Vm = start_vm([{workers, 2}], State),
    start_traffic(Vm, ?HURRIED_MS, State#{address := {{127, A + 100, B, C}, Port}}),
    Vm.

start_traffic(Vm, Patience, #{endings := Endings} = State) ->
    Plan = maps:with([address, identity], State),
    ok = call(Vm, chaos_traffic, start, [Plan#{patience => Patience}, rand:uniform(1 bsl 56)]),
    ok = call(Vm, chaos_endings, start, [maps:with([port, file], Endings), rand:uniform(1 bsl 56)]).

stop_traffic(Vms) ->
    Stopping = [test_wait:async(fun() -> call(Vm, Module, stop, []) end)
                || Vm <- Vms, Module <- [chaos_traffic, chaos_endings]],
    [ok = test_wait:await(Each) || Each <- Stopping].

call({Vm, _}, Module, Function, Args) -> test_vm:call(Vm, Module, Function, Args).

%% The port is closed now and then, so it must be one that the kernel gives to nobody else meanwhile.
private_address() ->
    <<_, A, B, C>> = <<(test_proc:self()):32>>,
    Unused = fun Try(Port) ->
        case gen_tcp:listen(Port, []) of
            {ok, Probe} -> gen_tcp:close(Probe), Port;
            {error, eaddrinuse} -> Try(Port + 1)
        end
    end,
    {{127, A + 1, B, C}, Unused(21000)}.

seconds() -> list_to_integer(os:getenv("SSL2_CHAOS_SECONDS", "8")).
