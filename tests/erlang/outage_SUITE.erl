%% Real Cowboy serves again by itself when its engine is back. The cases wait side by side.
-module(outage_SUITE).

-include("test.hrl").

suite() -> [{timetrap, {minutes, 3}}].

all() -> [{group, all}].

groups() -> [{all, [parallel], [after_a_kill, after_a_minute]}].

init_per_suite(Config) -> test_libraries:with([cowboy], fun() -> test_certs:standard(Config) end).
end_per_suite(_) -> ok.

after_a_kill(Config) -> assert_serves_again(Config, "KILL", 0).

after_a_minute(Config) -> assert_serves_again(Config, "TERM", 60000).

%% Ranch notices nothing: its acceptors are the same processes afterwards.
assert_serves_again(Config, Signal, Outage) ->
    #{socket := Path, process := Process} = Engine = test_host:start(),
    Vm = test_host:vm(Engine),
    Options = [{ip, ?LOOPBACK}, {port, 0} | test_certs:identity(?config(server, Config))],
    Port = test_vm:call(Vm, fun() ->
        {ok, _} = application:ensure_all_started(cowboy),
        {ok, _} = ssl2_cowboy:start_tls(?MODULE, Options, test_http:site()),
        ranch:get_port(?MODULE)
    end),
    Acceptors = fun() -> test_vm:call(Vm, fun() -> [Pid || Pid <- processes(), is_accepting(Pid)] end) end,
    Before = test_wait:until(fun() -> [_, _, _, _, _, _, _, _, _, _] = Acceptors() end),
    test_os:signal(Process, Signal),
    test_os:wait(Process),
    timer:sleep(Outage),
    Client = test_wait:async(fun() -> test_http:curl(Config, test_http:url(Port, "/"), ["--http2"]) end),
    test_host:start("", #{socket => Path}),
    ?assertEqual({0, <<"https HTTP/2">>}, test_wait:await(Client)),
    test_wait:equal(Before, Acceptors).

is_accepting(Pid) ->
    [Frame || {current_stacktrace, Stack} <- [process_info(Pid, current_stacktrace)],
              {ranch_acceptor, _, _, _} = Frame <- Stack] /= [].
