%% Seeded PropEr runs. SSL2_TEST_SEED, an integer, chooses other cases than the usual ones.
-module(test_proper).

-export([check/3]).

-define(MODULES, [proper, proper_arith, proper_gen, proper_shrink, proper_symb, proper_types, proper_typeserver]).
%% A race fails only now and then, and shrinking it would go on until the suite's time is up.
-define(SHRINKING_MS, 30000).

%% Generator returns a PropEr type. Test returns ok or what went wrong.
%% Raises with the smallest failing value that PropEr finds.
check(Generator, Test, Options) ->
    %% Another OTP uses the system's PropEr.
    code:add_pathsz(filelib:wildcard("/usr/lib/erlang/lib/proper*/ebin")),
    test_libraries:load(?MODULES),
    erase(shrink_until),
    Seed = list_to_integer(os:getenv("SSL2_TEST_SEED", "1")),
    Reseed = fun() -> proper_arith:rand_restart({Seed, 0, 0}), fun() -> ok end end,
    Property = proper:setup(Reseed, proper:forall(Generator(), fun(Value) -> holds(Test, Value) end)),
    case proper:quickcheck(Property, [quiet, long_result | Options]) of
        true -> undefined = get(shrink_until), ok;
        Counterexample -> error({seed, Seed, get(?MODULE), Counterexample})
    end.

%% Only a run that has failed already passes over values.
holds(Test, Value) ->
    Until = get(shrink_until),
    (Until =/= undefined andalso erlang:monotonic_time(millisecond) > Until) orelse judge(Test(Value)).

judge(ok) ->
    true;
judge(Failure) ->
    ct:pal("~0P", [Failure, 40]),
    put(?MODULE, Failure),
    get(shrink_until) =:= undefined andalso put(shrink_until, erlang:monotonic_time(millisecond) + ?SHRINKING_MS),
    false.
