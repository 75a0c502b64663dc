%% What /proc says about OS processes. descriptors/1, memory/1 and cpu_ticks/1 also sum over a list of pids.
%% A shared engine shows its descriptors and memory only to root, so for any other user those go through sudo.
-module(test_proc).

-export([self/0, alive/1, state/1, name/1, command/1, descendants/1, memory/1, cpu_ticks/1]).
-export([descriptors/1, descriptor_numbers/1, private_memory/1]).

-compile({no_auto_import, [self/0]}).

self() -> list_to_integer(os:getpid()).

alive(Pid) -> not lists:member(state(Pid), [gone, "Z", "X"]).

%% The kernel's letter, such as "T" for stopped, or `gone'.
state(Pid) ->
    case stat(Pid) of
        [State | _] -> State;
        [] -> gone
    end.

name(Pid) -> string:trim(read(Pid, "comm")).

command(Pid) -> string:lexemes(read(Pid, "cmdline"), [0]).

%% Parents come before their children.
descendants(Pid) ->
    {ok, Entries} = file:list_dir("/proc"),
    Pids = [N || Entry <- Entries, {N, ""} <- [string:to_integer(Entry)]],
    below(Pid, [{list_to_integer(Parent), N} || N <- Pids, [State, Parent | _] <- [stat(N)], State /= "Z"]).

descriptors(Pids) when is_list(Pids) -> lists:sum(lists:map(fun descriptors/1, Pids));
descriptors(Pid) -> length(descriptor_numbers(Pid)).

descriptor_numbers(Pid) ->
    Names = case file:list_dir(path(Pid, "fd")) of
        {ok, Entries} -> Entries;
        {error, eacces} -> string:lexemes(as_root("ls", Pid, "fd"), "\n")
    end,
    lists:map(fun list_to_integer/1, Names).

%% Resident bytes that belong to no file or segment.
private_memory(Pid) ->
    {match, [Size]} = re:run(read(Pid, "status"), "RssAnon:\\s+(\\d+) kB", [{capture, all_but_first, list}]),
    1024 * list_to_integer(Size).

%% Resident bytes, with each shared page divided among the processes that have it mapped.
memory(Pids) when is_list(Pids) -> lists:sum(lists:map(fun memory/1, Pids));
memory(Pid) ->
    Text = case file:read_file(path(Pid, "smaps_rollup")) of
        {ok, Bytes} -> Bytes;
        {error, eacces} -> as_root("cat", Pid, "smaps_rollup")
    end,
    {match, Sizes} = re:run(Text, "^Pss_(?:Anon|Shmem): +(\\d+) kB",
                            [global, multiline, {capture, all_but_first, list}]),
    1024 * lists:sum([list_to_integer(Size) || [Size] <- Sizes]).

cpu_ticks(Pids) when is_list(Pids) -> lists:sum(lists:map(fun cpu_ticks/1, Pids));
cpu_ticks(Pid) -> lists:sum(lists:map(fun list_to_integer/1, lists:sublist(stat(Pid), 12, 2))).

below(Pid, Links) -> [Found || {Parent, Child} <- Links, Parent == Pid, Found <- [Child | below(Child, Links)]].

%% The fields after the name.
stat(Pid) -> string:lexemes(lists:last(string:split(read(Pid, "stat"), ") ", trailing)), " ").

read(Pid, File) ->
    case file:read_file(path(Pid, File)) of
        {ok, Text} -> binary_to_list(Text);
        {error, _} -> ""
    end.

as_root(Program, Pid, File) ->
    test_user:available() orelse error({needs_root_or_sudo_without_a_password, path(Pid, File)}),
    {0, Output} = test_user:run(root, [Program, path(Pid, File)]),
    binary_to_list(Output).

path(Pid, File) -> filename:join(["/proc", integer_to_list(Pid), File]).
