%% A shared engine with a configuration file, and what ssl2ctl says about it. See also test_engine.
%%
%%   Engine = test_host:start("workers = 1\n"),       % start/2 takes test_engine's options
%%   Vm = test_host:vm(Engine),                       % another VM, attached
%%   test_host:attach(Engine),                        % this VM, until test_host:detach()
%%   {0, _} = test_host:reload(Engine, "workers = 2\n"),
%%   3 = test_host:metric(Engine, "ssl2_vms"),        % the sum over the series whose name and labels start so
%%   [<<"serving">>] = test_host:query(Engine, "status", ".workers[].state").       % the lines that jq prints
%%
%% Unless the text starts by naming a number of workers, there are two.
-module(test_host).

-export([start/0, start/1, start/2, configure/2, reload/2, vm/1, attach/1, detach/0]).
-export([metric/2, await_metric/3, query/3, log/1, expect/2, own_rule/1, identity/3]).

start() -> start("").
start(Toml) -> start(Toml, #{}).
start(Toml, Options) ->
    File = filename:join(test_os:temp_dir(), "ssl2d.toml"),
    configure(#{config => File}, Toml),
    Engine = test_engine:start(Options#{args => ["--config", File]}),
    Engine#{config => File}.

configure(#{config := File}, Toml) ->
    ok = file:write_file(File, [["workers = 2\n" || string:prefix(Toml, "workers") == nomatch], Toml]).

reload(Engine, Toml) ->
    configure(Engine, Toml),
    test_engine:ctl(Engine, ["reload"]).

vm(#{socket := Socket}) -> test_vm:start(#{env => [{engine, Socket}]}).

attach(#{socket := Socket}) ->
    detach(),
    ok = application:set_env(ssl2, engine, Socket, [{persistent, true}]),
    ok = application:start(ssl2).

detach() ->
    _ = application:stop(ssl2),
    application:unset_env(ssl2, engine, [{persistent, true}]).

metric(Engine, Series) ->
    {0, Text} = test_engine:ctl(Engine, ["metrics"]),
    [Name | _] = string:split(Series, "{"),
    {match, _} = re:run(Text, ["^# TYPE ", Name, " "], [multiline]),
    Pattern = ["^(?=\\Q", Series, "\\E)", Name, "(?:{.*})? (\\d+)$"],
    case re:run(Text, Pattern, [global, multiline, {capture, all_but_first, binary}]) of
        {match, Values} -> lists:sum([binary_to_integer(Value) || [Value] <- Values]);
        nomatch -> 0
    end.

await_metric(Engine, Series, Value) -> test_wait:equal({Series, Value}, fun() -> {Series, metric(Engine, Series)} end).

query(Engine, Command, Filter) ->
    {0, Json} = test_engine:ctl(Engine, [Command, "--json"]),
    {0, Lines} = test_os:run("jq", ["-rc", Filter, test_certs:write(test_os:temp_dir(), Json)]),
    binary:split(Lines, <<"\n">>, [global, trim]).

log(#{process := Process}) -> test_os:output(Process).
expect(#{process := Process}, Pattern) -> test_os:expect(Process, Pattern).

%% A rule for the user who runs the tests.
own_rule(Settings) ->
    {0, Uid} = test_os:run("id", ["-u"]),
    ["[[allow]]\nuser = ", Uid, "ports = [\"0-65535\"]\n", Settings, "\n"].

identity(Name, #{certfile := Certfile, keyfile := Keyfile}, Settings) ->
    ["[identities.", Name, "]\ncertfile = '", Certfile, "'\nkeyfile = '", Keyfile, "'\n", Settings, "\n"].
