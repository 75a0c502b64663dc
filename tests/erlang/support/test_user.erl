%% Programs that run as other Unix users, through setpriv and, unless the tests run as root, sudo. No account is made.
%%
%%   available()                 false if this user can become no other
%%   command(User, Command)      {Program, Args} for test_os; User is `root', or {Uid, SupplementaryGids}
%%   run(User, Command)          as test_os:run/2
%%   vm(User, Env)               a VM for test_vm, with ssl2 not yet started
%%   public(Path)                a copy of a file or folder that every user can read
-module(test_user).

-export([available/0, command/2, run/2, vm/2, public/1]).

available() -> is_root() orelse (is_list(os:find_executable("sudo")) andalso element(1, run(root, ["true"])) == 0).

command(root, Command) ->
    [Program | Args] = [Word || not is_root(), Word <- ["sudo", "-n"]] ++ ["env", "-C", "/", "HOME=/" | Command],
    {os:find_executable(Program), Args};
command({Uid, Gids}, Command) ->
    Id = integer_to_list(Uid),
    Groups = lists:flatten(lists:join(",", lists:map(fun integer_to_list/1, [Uid | Gids]))),
    command(root, ["setpriv", "--reuid", Id, "--regid", Id, "--groups", Groups | Command]).

run(User, Command) ->
    {Program, Args} = command(User, Command),
    test_os:run(Program, Args).

%% The checkout may be in a home folder that is closed to others.
vm(User, Env) ->
    Application = public(code:lib_dir(ssl2)),
    Path = ["-pa", filename:join(Application, "ebin"), "-pa", public(filename:dirname(code:which(?MODULE)))],
    Preload = ["LD_PRELOAD=" ++ Libraries || Libraries <- [os:getenv("LD_PRELOAD")], is_list(Libraries)],
    Exec = command(User, ["env", "-u", "ERL_LIBS"] ++ Preload ++ [test_vm:erl()]),
    test_vm:start(#{exec => Exec, path => Path, env => Env, start => false}).

public(Path) ->
    Dir = test_os:temp_dir(),
    {0, _} = test_os:run("sh", ["-c", "cp -rL \"$0\" \"$1\" && chmod -R a+rX \"$1\"", Path, Dir]),
    filename:join(Dir, filename:basename(Path)).

is_root() -> os:cmd("id -u") == "0\n".
