%% How a build gets its BoringSSL. apt, CMake and the script are real. The source is a stand-in that "compiles" at
%% once, and Debian's archive is a folder.
-module(boringssl_SUITE).
-include("test.hrl").

-define(CURRENT, 43).
-define(OLD, 42).

all() -> [{group, all}].

groups() ->
    [{all, [parallel],
      [source_is_built_once, root_is_taken_as_it_is, too_old, two_builds_at_once, killed_build, failed_build,
       debian_versions_are_tried_in_turn, debian_has_none, debian_is_too_old, security_archive_is_found,
       old_cache_is_renewed, needs_no_root, make_stops_with_advice]}].

init_per_testcase(_, Config) ->
    Dir = test_os:temp_dir(),
    write(Dir, "apt.conf", ["Dir::Etc::SourceList \"", Dir, "/sources.list\"; Dir::Etc::SourceParts \"", Dir,
                            "/none\"; #clear APT::Update;\n"]),
    write(Dir, "sources.list", ["deb [trusted=yes] file:", Dir, "/debian ./\n"]),
    write(Dir, "debian/Sources", ""),
    write(Dir, "compiled", ""),
    [{dir, Dir} | Config].

end_per_testcase(_, _) -> ok.

%% A pinned tree is compiled with progress shown, is not written to, and is compiled again only when it changes.
source_is_built_once(Config) ->
    Source = source(Config, "pinned", ?CURRENT),
    Files = filelib:wildcard("**", Source),
    {0, Output} = run(Config, [{"BORINGSSL_SOURCE", Source}]),
    assert_says("compiling, 50%", Output),
    ?assertEqual(<<"pinned">>, library(Output)),
    ?assertEqual(Files, filelib:wildcard("**", Source)),
    ?assertEqual({0, <<(folder(Output))/binary, "\n">>}, run(Config, [{"BORINGSSL_SOURCE", Source}])),
    write(Source, "name", "patched"),
    {0, Changed} = run(Config, [{"BORINGSSL_SOURCE", Source}]),
    ?assertEqual({<<"patched">>, <<"pinned">>}, {library(Changed), library(Output)}),
    ?assertEqual([<<"pinned">>, <<"patched">>], compiled(Config)).

root_is_taken_as_it_is(Config) ->
    Root = source(Config, "root", ?CURRENT),
    ?assertEqual({0, list_to_binary([Root, "\n"])}, run(Config, [{"BORINGSSL_ROOT", Root}])),
    assert_stops("holds no BoringSSL", run(Config, [{"BORINGSSL_ROOT", "packaged"}])),
    assert_stops("both", run(Config, [{"BORINGSSL_ROOT", Root}, {"BORINGSSL_SOURCE", Root}])),
    ?assertEqual([], compiled(Config)).

too_old(Config) ->
    Old = source(Config, "old", ?OLD),
    [assert_stops("is too old: it has API 42", run(Config, [{Name, Old}]))
     || Name <- ["BORINGSSL_ROOT", "BORINGSSL_SOURCE"]],
    ?assertEqual([], compiled(Config)).

%% The second waits for the first, and takes its result.
two_builds_at_once(Config) ->
    Env = [{"BORINGSSL_SOURCE", source(Config, "shared", ?CURRENT)}],
    First = start_held(Config, Env),
    Second = start(Config, Env, []),
    test_os:expect(Second, "waiting for another build"),
    release(Config),
    [?assertMatch({0, <<"shared">>}, {Status, library(Output)})
     || {Status, Output} <- lists:map(fun test_os:wait/1, [First, Second])],
    ?assertEqual([<<"shared">>], compiled(Config)).

%% The script is killed with half a library written, and its compiler runs on. The next build waits for that to end.
killed_build(Config) ->
    Env = [{"BORINGSSL_SOURCE", source(Config, "whole", ?CURRENT)}],
    First = start_held(Config, Env),
    test_os:signal(First, "KILL"),
    Second = start(Config, Env, []),
    test_os:expect(Second, "waiting for another build"),
    ?assertEqual([], filelib:wildcard("cache/*/lib", ?config(dir, Config))),
    release(Config),
    {0, Output} = test_os:wait(Second),
    ?assertEqual(<<"whole">>, library(Output)),
    ?assertEqual([], filelib:wildcard("cache/*.work", ?config(dir, Config))).

%% A renewal that fails shows the compiler's words, and keeps what the cache had.
failed_build(Config) ->
    publish(Config, "150.0", ?CURRENT),
    {0, _} = run(Config, []),
    publish(Config, "151.0", ?CURRENT),
    write(?config(dir, Config), "fail", ""),
    assert_stops("(?s)planted error.*does not compile", test_os:wait(start(Config, [], ["--force"]))),
    ?assertEqual(<<"150.0">>, library(element(2, run(Config, [])))),
    ok = file:delete(path(Config, "fail")),
    {0, Output} = test_os:wait(start(Config, [], ["--force"])),
    ?assertEqual(<<"151.0">>, library(Output)).

%% The newest version whose file is there and has the listed hash is taken. After that no archive is needed.
debian_versions_are_tried_in_turn(Config) ->
    [_, _, Forged, Missing] = [publish(Config, Version, ?CURRENT) || Version <- ["99.0", "150.0", "151.0", "152.0"]],
    ok = file:delete(Missing),
    {ok, _} = file:copy(path(Config, "debian/chromium_99.0.orig.tar.xz"), Forged),
    {0, Output} = run(Config, []),
    ?assertEqual(<<"150.0">>, library(Output)),
    ?assertEqual({ok, <<"chromium_150.0\n">>}, file:read_file(filename:join(folder(Output), "ORIGIN"))),
    ok = file:del_dir_r(path(Config, "debian")),
    ?assertEqual({0, <<(folder(Output))/binary, "\n">>}, run(Config, [])).

debian_has_none(Config) ->
    assert_stops("no source of Debian's", run(Config, [])),
    ok = file:delete(publish(Config, "150.0", ?CURRENT)),
    assert_stops("no source of Debian's", run(Config, [])).

debian_is_too_old(Config) ->
    publish(Config, "120.0", ?OLD),
    assert_stops("chromium_120.0, is too old", run(Config, [])),
    ?assertEqual([], compiled(Config)).

%% A tree from debootstrap lists only the main archive.
security_archive_is_found(Config) ->
    publish(Config, "150.0", ?CURRENT),
    ok = file:rename(path(Config, "debian"), path(Config, "debian-security")),
    {ok, Index} = file:read_file(path(Config, "debian-security/Sources")),
    Dir = ?config(dir, Config),
    write(Dir, "debian-security/dists/bookworm-security/main/source/Sources", Index),
    write(Dir, "debian/dists/bookworm/main/source/Sources", ""),
    write(Dir, "sources.list", ["deb [trusted=yes] file:", Dir, "/debian bookworm main\n"]),
    {0, Output} = run(Config, []),
    ?assertEqual(<<"150.0">>, library(Output)).

%% A library that an earlier release left in the cache is replaced if it is too old.
old_cache_is_renewed(Config) ->
    Cached = source(Config, "cache/boringssl", ?OLD),
    [write(Cached, Library, "old") || Library <- ["lib/libssl.a", "lib/libcrypto.a"]],
    publish(Config, "150.0", ?CURRENT),
    {0, Output} = run(Config, []),
    ?assertEqual({list_to_binary(Cached), <<"150.0">>}, {folder(Output), library(Output)}).

needs_no_root(Config) ->
    case test_user:available() of
        true ->
            publish(Config, "150.0", ?CURRENT),
            {0, _} = test_os:run("chmod", ["-R", "a+rwX", ?config(dir, Config)]),
            Script = filename:join(test_user:public(test_os:root("scripts")), "build-boringssl"),
            Settings = [Name ++ "=" ++ Value || {Name, Value} <- environment(Config, [])],
            Run = fun(Command) -> test_user:run({61001, []}, ["env", "PATH=/usr/bin:/bin" | Settings ++ Command]) end,
            {0, Output} = Run([Script]),
            ?assertEqual(<<"150.0">>, library(Output)),
            {0, _} = Run(["rm", "-r", path(Config, "cache")]),
            assert_stops("cannot be written. SSL2_CACHE", Run(["SSL2_CACHE=/cache", Script]));
        false ->
            {skip, "it needs root or sudo"}
    end.

%% The script's words reach the user through make and CMake, and nothing is compiled.
make_stops_with_advice(Config) ->
    Args = ["-C", test_os:root(""), "BUILD=" ++ path(Config, "build"),
            "BORINGSSL_SOURCE=" ++ source(Config, "old", ?OLD)],
    {Status, Output} = test_os:run("make", Args, #{env => environment(Config, []), timeout => 120000}),
    ?assertEqual(2, Status),
    assert_says("(?s)is too old.*git clone", Output),
    ?assertEqual([], filelib:wildcard("build/**/*.o", ?config(dir, Config))).

run(Config, Env) -> test_os:wait(start(Config, Env, [])).

start(Config, Env, Args) ->
    test_os:start(test_os:root("scripts/build-boringssl"), Args, #{env => environment(Config, Env)}).

environment(Config, Env) ->
    Defaults = [{"SSL2_CACHE", path(Config, "cache")}, {"APT_CONFIG", path(Config, "apt.conf")},
                {"BORINGSSL_ROOT", ""}, {"BORINGSSL_SOURCE", ""}, {"MAKEFLAGS", ""}],
    maps:to_list(maps:from_list(Defaults ++ Env)).

%% Returns when the build is half-way, where it stays until release/1.
start_held(Config, Env) ->
    write(?config(dir, Config), "hold", ""),
    Build = start(Config, Env, []),
    test_wait:until(fun() -> [_] = compiled(Config) end),
    Build.

release(Config) -> ok = file:delete(path(Config, "hold")).

%% A tree whose libraries hold its name. The files `hold' and `fail' in the case's folder stall and break its build.
source(Config, Name, Api) ->
    Source = path(Config, Name),
    write(Source, "include/openssl/base.h", ["#define BORINGSSL_API_VERSION ", integer_to_list(Api), "\n"]),
    write(Source, "LICENSE", ""),
    write(Source, "name", lists:last(string:split(hd(string:split(Name, "/")), "chromium-"))),
    write(Source, "CMakeLists.txt",
          "cmake_minimum_required(VERSION 3.22)\n"
          "project(standin NONE)\n"
          "add_custom_target(crypto cp ${CMAKE_SOURCE_DIR}/name libcrypto.a)\n"
          "add_custom_target(ssl sh ${CMAKE_SOURCE_DIR}/compile)\n"
          "add_dependencies(ssl crypto)\n"),
    write(Source, "compile",
          ["dir=", ?config(dir, Config), "\n"
           "echo half > libssl.a\n"
           "echo $(cat libcrypto.a) >> $dir/compiled\n"
           "for _ in $(seq 1200); do [ ! -e $dir/hold ] || sleep 0.05; done\n"
           "[ ! -e $dir/fail ] || { echo planted error; exit 1; }\n"
           "cp libcrypto.a libssl.a\n"]),
    Source.

%% Adds a version of the chromium source package to the archive, and returns its tarball.
publish(Config, Version, Api) ->
    Top = "chromium-" ++ Version,
    source(Config, Top ++ "/third_party/boringssl/src", Api),
    Name = "chromium_" ++ Version ++ ".orig.tar.xz",
    Tarball = path(Config, "debian/" ++ Name),
    {0, _} = test_os:run("tar", ["-cJf", Tarball, "-C", ?config(dir, Config), Top]),
    {ok, Bytes} = file:read_file(Tarball),
    Hash = string:lowercase(binary:encode_hex(crypto:hash(sha256, Bytes))),
    Entry = io_lib:format("Package: chromium~nBinary: chromium~nVersion: ~s-1~~deb12u1~nDirectory: .~n"
                          "Checksums-Sha256:~n ~s ~b ~s~n~n", [Version, Hash, byte_size(Bytes), Name]),
    ok = file:write_file(path(Config, "debian/Sources"), Entry, [append]),
    Tarball.

compiled(Config) ->
    {ok, Names} = file:read_file(path(Config, "compiled")),
    string:lexemes(Names, "\n").

folder(Output) -> lists:last(string:lexemes(Output, "\n")).

library(Output) ->
    {ok, Name} = file:read_file(filename:join(folder(Output), "lib/libssl.a")),
    Name.

assert_stops(Cause, {Status, Output}) ->
    ?assertEqual(1, Status, Output),
    [assert_says(Pattern, Output) || Pattern <- [Cause, "BORINGSSL_SOURCE=DIR"]].

assert_says(Pattern, Output) -> ?assertMatch({match, _}, re:run(Output, Pattern), Output).

path(Config, Name) -> filename:join(?config(dir, Config), Name).

write(Dir, Name, Content) ->
    Path = filename:join(Dir, Name),
    ok = filelib:ensure_dir(Path),
    ok = file:write_file(Path, Content).
