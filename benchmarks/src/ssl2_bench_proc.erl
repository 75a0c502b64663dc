%% @private
%% What /proc says about processes and the machine.
-module(ssl2_bench_proc).

-export([engines/1, cpu_seconds/1, memory_kib/1]).
-export([available_bytes/0, descriptor_limit/0, outer_cores/0, processor/0, has_aes_instructions/0, kernel/0]).

-define(TICKS_PER_SECOND, 100).

%% The processes of the engine or of HAProxy among these and their descendants.
-spec engines([pos_integer()]) -> [pos_integer()].
engines(Roots) ->
    {ok, Entries} = file:list_dir("/proc"),
    Pids = [Pid || Entry <- Entries, {Pid, ""} <- [string:to_integer(Entry)]],
    Table = [{Pid, Name, binary_to_integer(Parent)} || Pid <- Pids, {Name, [_, Parent | _]} <- [stat(Pid)]],
    Family = family(Roots, Table),
    [Pid || {Pid, Name, _} <- Table, is_engine(Name), lists:member(Pid, Family)].

is_engine(<<"ssl2d", _/bits>>) -> true;
is_engine(Name) -> Name =:= <<"haproxy">>.

family([], _) -> [];
family(Pids, Table) -> Pids ++ family([Pid || {Pid, _, Parent} <- Table, lists:member(Parent, Pids)], Table).

%% A process's name, and the fields after it.
stat(Pid) ->
    case match(io_lib:format("~b/stat", [Pid]), "\\((.*)\\) (.*)") of
        [Name, Fields] -> {Name, string:lexemes(Fields, " ")};
        [] -> gone
    end.

%% User and system time.
-spec cpu_seconds([pos_integer()]) -> float().
cpu_seconds(Pids) ->
    Ticks = [Tick || Pid <- Pids, {_, Fields} <- [stat(Pid)], Tick <- lists:sublist(Fields, 12, 2)],
    lists:sum(lists:map(fun binary_to_integer/1, Ticks)) / ?TICKS_PER_SECOND.

%% Resident memory other than files. A page that several of the processes share counts once.
-spec memory_kib([pos_integer()]) -> non_neg_integer().
memory_kib(Pids) -> lists:sum([binary_to_integer(KiB) || Pid <- Pids, KiB <- resident(Pid)]).

%% Only root may read the engine's smaps. Its status is public, but counts shared pages in full, which errs against it.
resident(Pid) ->
    case match(io_lib:format("~b/smaps_rollup", [Pid]), "(?s)Pss_Anon:\\s+(\\d+).*Pss_Shmem:\\s+(\\d+)") of
        [] -> [_, _] = match(io_lib:format("~b/status", [Pid]), "(?s)RssAnon:\\s+(\\d+).*RssShmem:\\s+(\\d+)");
        Shares -> Shares
    end.

-spec available_bytes() -> non_neg_integer().
available_bytes() -> 1024 * binary_to_integer(hd(match("meminfo", "MemAvailable:\\s+(\\d+)"))).

-spec descriptor_limit() -> pos_integer().
descriptor_limit() -> binary_to_integer(hd(match("self/limits", "Max open files\\s+(\\d+)"))).

%% The first and the last core that this process may run on.
-spec outer_cores() -> [non_neg_integer()].
outer_cores() ->
    Cores = string:lexemes(hd(match("self/status", "Cpus_allowed_list:\\s+(\\S+)")), ",-"),
    [binary_to_integer(Core) || Core <- [hd(Cores), lists:last(Cores)]].

-spec processor() -> binary().
processor() ->
    hd(match("cpuinfo", "model name\\s*: (.*)") ++ [list_to_binary(erlang:system_info(system_architecture))]).

-spec has_aes_instructions() -> boolean().
has_aes_instructions() -> match("cpuinfo", "(?:flags|Features)\\s*:.* (aes)\\b") =/= [].

-spec kernel() -> binary().
kernel() -> hd(match("sys/kernel/osrelease", "(\\d+\\.\\d+)")).

match(File, Pattern) ->
    Text =
        case file:read_file(lists:flatten(["/proc/", File])) of
            {ok, Content} -> Content;
            {error, _} -> <<>>
        end,
    case re:run(Text, Pattern, [{capture, all_but_first, binary}]) of
        {match, Parts} -> Parts;
        nomatch -> []
    end.
