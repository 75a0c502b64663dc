%% @private
%% Other programs and temporary files. Each goes away with this VM, however that ends.
-module(ssl2_bench_program).

-export([beside/1, run/2, start/2, stop/1, scratch_folder/0]).

%% A path in the folder that holds bin and lib.
-spec beside(string()) -> file:filename().
beside(Path) ->
    [_Beam, "ebin", _Application, "lib" | Root] = lists:reverse(filename:split(code:which(?MODULE))),
    filename:join(lists:reverse(Root, [Path])).

%% Returns the output of a program that succeeds.
-spec run(file:filename(), [string()]) -> binary().
run(Name, Arguments) ->
    case output(open(Name, Arguments, [stderr_to_stdout]), <<>>) of
        {0, Output} -> Output;
        {Status, Output} -> ssl2_bench_error:fail("~ts ended with status ~b: ~ts", [Name, Status, Output])
    end.

%% The program gets SIGTERM on stop/1, or when the caller ends.
-spec start(file:filename(), [string()]) -> port().
start(Name, Arguments) ->
    shell("\"$@\" & read -r _; kill $!; wait", [executable(Name) | Arguments]).

%% Returns the program's output.
-spec stop(port()) -> binary().
stop(Port) ->
    true = port_command(Port, "\n"),
    element(2, output(Port, <<>>)).

-spec scratch_folder() -> file:filename().
scratch_folder() ->
    Folder = unicode:characters_to_list(string:trim(run("mktemp", ["-d", "-t", "ssl2-bench.XXXXXX"]))),
    _ = shell("read -r _; rm -rf \"$1\"", [Folder]),
    Folder.

shell(Script, Arguments) -> open("sh", ["-c", Script, "sh" | Arguments], [stderr_to_stdout]).

open(Name, Arguments, Options) ->
    open_port({spawn_executable, executable(Name)}, [{args, Arguments}, binary, exit_status | Options]).

executable(Name) ->
    case os:find_executable(Name) of
        false -> ssl2_bench_error:fail("~ts is not installed", [Name]);
        Path -> Path
    end.

output(Port, Output) ->
    receive
        {Port, {data, Data}} -> output(Port, <<Output/binary, Data/binary>>);
        {Port, {exit_status, Status}} -> {Status, Output}
    end.
