%% A shared engine that runs from a copy of ssl2d, which a test can replace.
%%
%%   Engine = test_upgrade:start("workers = 1\n"),          % start/2 takes test_engine's options
%%   test_upgrade:install(Engine, test_upgrade:binary([{"ssl2d-worker", "ssl2d-second"}])),
%%   test_upgrade:upgrade(Engine).
%%
%% upgrade/1 installs the program anew, runs ssl2ctl upgrade, and asserts that the supervisor has kept its process id,
%% that the old workers are gone, and that every process runs the new file. begin_upgrade/1 and finish_upgrade/1 are its
%% two halves. The first returns when the workers have moved, and does not wait for the old ones to end.
%% drain/1 upgrades to a program, with workers named ssl2d-second, that cannot take the state.
-module(test_upgrade).

-export([start/1, start/2, binary/1, install/2, upgrade/1, upgrade/2, begin_upgrade/1, finish_upgrade/1]).
-export([assert_replaced/3, drain/1, if_possible/1, pauses/1]).

-include_lib("kernel/include/file.hrl").
-include_lib("stdlib/include/assert.hrl").

%% For init_per_suite.
if_possible(Init) ->
    case test_user:available() of
        true -> Init();
        false -> {skip, "seeing a shared engine's program needs root, or sudo without a password"}
    end.

start(Toml) -> start(Toml, #{}).
start(Toml, Options) ->
    Copy = #{program => filename:join(test_os:temp_dir(), "ssl2d")},
    install(Copy, binary([])),
    Engine = test_host:start(Toml, maps:merge(Options, Copy)),
    test_host:expect(Engine, "is ready on"),
    maps:merge(Engine, Copy).

%% The build's ssl2d, with strings replaced by others of the same length.
binary(Changes) ->
    {ok, Original} = file:read_file(test_os:build("bin/ssl2d")),
    Change = fun({From, To}, Binary) ->
        Changed = binary:replace(Binary, list_to_binary(From), list_to_binary(To), [global]),
        true = Changed /= Binary,
        Changed
    end,
    lists:foldl(Change, Original, Changes).

install(#{program := Program}, Content) ->
    ok = file:write_file(Program ++ ".new", Content),
    ok = file:change_mode(Program ++ ".new", 8#755),
    ok = file:rename(Program ++ ".new", Program).

upgrade(Engine) -> upgrade(Engine, binary([])).

%% Returns how many milliseconds ssl2ctl took.
upgrade(#{program := Program} = Engine, Content) ->
    Before = test_engine:pids(Engine),
    install(Engine, Content),
    {Microseconds, Result} = timer:tc(test_engine, ctl, [Engine, ["upgrade"]]),
    ?assertMatch({0, <<"upgraded\n", _/binary>>}, Result),
    assert_replaced(Engine, Before, Program),
    Microseconds div 1000.

begin_upgrade(Engine) ->
    Old = test_engine:workers(Engine),
    Upgrade = test_wait:async(fun() -> upgrade(Engine) end),
    [test_host:expect(Engine, ["has taken over from worker ", integer_to_list(Pid), "\n"]) || Pid <- Old],
    Upgrade.

finish_upgrade(Upgrade) -> test_wait:await(Upgrade).

%% The pause of each move that the engine has logged, in milliseconds.
pauses(Engine) ->
    Search = re:run(test_host:log(Engine), "after a pause of (\\d+) ms", [global, {capture, [1], list}]),
    [list_to_integer(Text) || {match, Found} <- [Search], [Text] <- Found].

drain(Engine) ->
    install(Engine, binary([{"ssl2-handover ", "ssl2-hangover "}, {"ssl2d-worker", "ssl2d-second"}])),
    {1, Output} = test_engine:ctl(Engine, ["upgrade"]),
    ?assertMatch({_, {match, _}}, {Output, re:run(Output, "cannot take the state.*the old ones drain")}).

assert_replaced(Engine, [Supervisor | OldWorkers], Program) ->
    ?assertEqual([], lists:filter(fun test_proc:alive/1, OldWorkers)),
    [Supervisor | _] = Pids = test_engine:pids(Engine),
    ?assertEqual([inode(Program)], lists:usort([inode("/proc/" ++ integer_to_list(Pid) ++ "/exe") || Pid <- Pids])).

inode(Path) ->
    case file:read_file_info(Path) of
        {ok, #file_info{inode = Inode}} ->
            Inode;
        {error, eacces} ->
            {0, Text} = test_user:run(root, ["stat", "-L", "--printf=%i", Path]),
            binary_to_integer(Text)
    end.
