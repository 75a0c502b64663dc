%% The support modules themselves, against OTP's ssl and openssl: a fault here would mislead every other suite.
-module(support_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

suite() -> [{timetrap, {minutes, 2}}].

all() -> [every_key_type_verifies, revoked_and_expired_are_refused, program_ends_with_its_owner, other_vm].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).

end_per_suite(_) -> ok.

%% A chain made with each type of key is one that ssl can present and verify.
every_key_type_verifies(Config) ->
    [begin
         Root = test_certs:root(test_os:temp_dir(), #{key => Key}),
         #{der := Der} = Leaf = test_certs:leaf(test_certs:intermediate(Root, #{}), #{key => Key}),
         {Client, _} = test_pair:connect(Config, #{client => ssl, server => ssl, cert => Leaf, host => "localhost",
                                                   client_options => test_certs:trust(Root)}),
         ?assertEqual({ok, Der}, ssl:peercert(Client))
     end || Key <- [p256, p384, p521, ed25519, {rsa, 2048}]].

%% openssl reads the CRLs and the dates as they were meant.
revoked_and_expired_are_refused(Config) ->
    #{file := RootFile} = Root = proplists:get_value(root, Config),
    [Good, Revoked, Expired] = [test_certs:leaf(Root, Options) || Options <- [#{}, #{}, #{valid => {-9, -1}}]],
    #{file := Crl} = test_certs:crl(Root, [Revoked]),
    [begin
         {_, Output} = test_os:run("openssl", ["verify", "-CAfile", RootFile, "-CRLfile", Crl, "-crl_check", File]),
         ?assertNotEqual(nomatch, string:find(Output, Verdict), Output)
     end || {#{file := File}, Verdict} <- [{Good, ": OK"}, {Revoked, "revoked"}, {Expired, "has expired"}]].

%% A program does not outlive the process that started it.
program_ends_with_its_owner(_) ->
    OsPid = test_wait:await(test_wait:async(fun() ->
        Cat = test_os:start("cat", []),
        test_os:write(Cat, "abc\n"),
        ["b"] = test_os:expect(Cat, "a(.)c"),
        test_os:os_pid(Cat)
    end)),
    test_wait:until(fun() -> not test_proc:alive(OsPid) end).

%% Another VM runs this one's funs, and /proc shows it.
other_vm(_) ->
    Vm = test_vm:start(#{start => false, env => [{workers, 3}]}),
    ?assertEqual({ok, 3}, test_vm:call(Vm, fun() -> application:get_env(ssl2, workers) end)),
    OsPid = test_vm:os_pid(Vm),
    ?assert(lists:member(OsPid, test_proc:descendants(test_proc:self()))),
    ?assert(test_proc:memory(OsPid) > 1000000 andalso test_proc:descriptors(OsPid) > 3),
    test_vm:stop(Vm),
    ?assertEqual({0, <<"hi">>}, test_os:wait(test_vm:eval("io:put_chars(\"hi\")"))).
