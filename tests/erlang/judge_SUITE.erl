%% The quick judges of scripts/judge.
-module(judge_SUITE).
-include("test.hrl").

all() -> [defaults, planted_weakness].

%% curl, GnuTLS and NSS fetch a page from a server with the default options, and sslscan finds nothing weak in it.
defaults(_) -> assert_all("content", []).

%% Each of them objects to a weak server.
planted_weakness(_) -> assert_all("objects", ["--planted"]).

assert_all(Verdict, Flags) ->
    Judges = ["curl", "gnutls", "nss", "sslscan"],
    {Status, Output} = test_os:run(test_os:root("scripts/judge"), ["--build", test_os:build("") | Flags ++ Judges]),
    ?assertEqual(0, Status, Output),
    [?assertMatch({match, _}, re:run(Output, [Judge, ": ", Verdict]), Output) || Judge <- Judges].
