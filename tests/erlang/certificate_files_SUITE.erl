%% How certificates and keys are given: in options, in files as people save them, wrongly, and anew.
%% tests/service/tls/loader_test.cpp has more layouts.
-module(certificate_files_SUITE).
-include("test.hrl").

-import(test_certs, [leaf/2, intermediate/2, identity/1, trust/1, write/2]).
-import(test_tls, [serve/2, visit/2]).

all() ->
    [forms_of_options, where_intermediates_come_from, any_order, layouts, der_files, key_formats, encrypted_keys,
     wrong_password, costly_keys, paths, damaged_blocks, unusable_credentials, bad_host_files, client_errors, renewal,
     half_renewed, renewal_with_a_stopped_engine, renewal_of_a_host, renewal_of_roots,
     client_files_are_current, system_store_on_every_connect, system_store_in_a_fun].

init_per_suite(Config0) ->
    Config = test_pair:start(Config0),
    Upper = intermediate(?config(root, Config), #{}),
    Lower = intermediate(Upper, #{}),
    [{leaf, leaf(Lower, #{})}, {issuers, [Lower, Upper]}, {rsa, leaf(Lower, #{key => {rsa, 2048}})} | Config].

end_per_suite(_) -> test_pair:stop().

%% Certificates and keys can be files or terms, in any mixture.
forms_of_options(Config) ->
    #{certfile := Certfile, keyfile := Keyfile, bothfile := Both, chain := Chain, key := Key} = ?config(leaf, Config),
    [assert_presents(Config, Options)
     || Options <- [[{certfile, Both}], [{certfile, list_to_binary(Certfile)}, {keyfile, list_to_binary(Keyfile)}],
                    [{cert, Chain}, {key, Key}], [{cert, Chain}, {keyfile, Keyfile}],
                    [{certfile, Certfile}, {key, Key}],
                    [{certs_keys, [#{cert => Chain, key => Key}]}], [{certs_keys, [#{certfile => Both}]}],
                    [{certfile, "missing.pem"}, {certfile, Both}]]].

%% A client that trusts only the root gets the intermediates, whether they are in certfile, chain or the roots.
where_intermediates_come_from(Config) ->
    #{file := Alone, keyfile := Keyfile, certfile := Whole, dir := Dir, root := Root} = ?config(leaf, Config),
    [Pems, Ders] = [[maps:get(Form, Cert) || Cert <- ?config(issuers, Config)] || Form <- [pem, der]],
    [assert_presents(Config, [{certfile, Alone}, {keyfile, Keyfile}, Option])
     || Option <- [{certfile, Whole}, {chain, Pems}, {chain, Ders}, {chain, [iolist_to_binary(Pems)]},
                   {cacertfile, write(Dir, Pems)}, {cacerts, [maps:get(der, ?config(client, Config)) | Ders]}]],
    #{chain := Chain} = Leaf = ?config(leaf, Config),
    assert_presents([{leaf, Leaf#{chain := Chain ++ [Root]}} | Config],
                    [{certfile, Alone}, {keyfile, Keyfile}, {cacerts, [Root | Ders]}]).

%% Key, leaf and intermediates may stand in any order.
any_order(Config) ->
    #{pem := Leaf, key_pem := Key, dir := Dir} = ?config(leaf, Config),
    [#{pem := Lower}, #{pem := Upper}] = ?config(issuers, Config),
    [assert_presents(Config, [{certfile, write(Dir, Blocks)}])
     || Blocks <- [[Key, Leaf, Lower, Upper], [Upper, Lower, Leaf, Key], [Lower, Key, Upper, Leaf, Lower]]].

%% Each layout gives what the clean file gives, as certificate, as key and as roots.
layouts(Config) ->
    #{bothfile := Both, dir := Dir} = ?config(leaf, Config),
    {ok, Clean} = file:read_file(Both),
    Roots = iolist_to_binary([maps:get(pem, Cert) || Cert <- [test_certs:root(Dir, #{}), ?config(root, Config)]]),
    Replace = fun(From, To) -> fun(Text) -> binary:replace(Text, From, To, [global]) end end,
    [begin
         ct:log("~s", [Name]),
         assert_presents(Config, [{certfile, write(Dir, Change(Clean))}]),
         ok = test_tls:outcome(Config, #{client_options => [{cacertfile, write(Dir, Change(Roots))}]})
     end || {Name, Change} <- [
        {"CRLF", Replace(<<"\n">>, <<"\r\n">>)},
        {"a space after the dashes", Replace(<<"-----\n">>, <<"----- \n">>)},
        {"byte order marks", Replace(<<"-----BEGIN">>, <<16#feff/utf8, "-----BEGIN">>)},
        {"UTF-16", fun(Text) -> unicode:characters_to_binary([16#feff, Text], utf8, {utf16, little}) end},
        {"indented", Replace(<<"\n">>, <<"\n    ">>)},
        {"text between", Replace(<<"-----BEGIN">>, <<"Bag Attributes\n    friendlyName: a-b\n-----BEGIN">>)},
        {"joined", fun(Text) -> re:replace(Text, "-\n+-", "--", [global]) end},
        {"extra blocks", fun(Text) -> [test_certs:pem('DHParameter', [<<48, 6, 2, 1, 23, 2, 1, 5>>]), Text] end}]].

%% Files may be DER.
der_files(Config) ->
    #{chain := Chain, key := {_, Key}, root := Root, dir := Dir} = ?config(leaf, Config),
    assert_presents(Config, [{certfile, write(Dir, Chain)}, {keyfile, write(Dir, Key)}]),
    ok = test_tls:outcome(Config, #{client_options => [{cacertfile, write(Dir, Root)}]}).

%% SEC 1 and PKCS #1 keys work, in a file and as a term.
key_formats(Config) ->
    [begin
         #{certfile := Certfile, private := Private, dir := Dir} = Cert = ?config(Name, Config),
         Der = public_key:der_encode(Type, Private),
         [assert_presents([{leaf, Cert} | Config], [{certfile, Certfile}, Option])
          || Option <- [{key, {Type, Der}}, {keyfile, write(Dir, test_certs:pem(Type, [Der]))}]]
     end || {Name, Type} <- [{leaf, 'ECPrivateKey'}, {rsa, 'RSAPrivateKey'}]].

%% Keys that OpenSSL encrypted open with a password that is a string, a binary or a fun.
encrypted_keys(Config) ->
    #{certfile := Certfile} = ?config(leaf, Config),
    Utf8 = <<"sésame"/utf8>>,
    [assert_presents(Config, [{certfile, Certfile}, {keyfile, Keyfile}, {password, Password}])
     || Args <- [["pkcs8", "-topk8"], ["pkcs8", "-topk8", "-v2", "des3", "-v2prf", "hmacWithSHA1"],
                 ["pkcs8", "-topk8", "-outform", "DER"], ["pkcs8", "-topk8", "-v1", "PBE-SHA1-3DES"],
                 ["ec", "-aes256"], ["ec", "-des3"]],
        Keyfile <- [encrypt(Config, Utf8, Args)],
        Password <- ["sésame", Utf8, fun() -> "sésame" end]].

%% A wrong or missing password is told apart from a damaged key.
wrong_password(Config) ->
    #{certfile := Certfile} = ?config(leaf, Config),
    Keyfile = encrypt(Config, "sesame", ["pkcs8", "-topk8"]),
    Options = [{certfile, Certfile}, {keyfile, Keyfile}],
    assert_refused(Options, keyfile, [Keyfile, "no password was given"]),
    assert_refused([{password, "barley"} | Options], keyfile, [Keyfile, "the password is wrong"]).

%% Keys that would hold a worker for long are refused before any is decrypted, which the wrong password shows.
costly_keys(Config) ->
    #{certfile := Certfile, key_pem := Plain} = ?config(leaf, Config),
    Keyfile = encrypt(Config, "sesame", ["pkcs8", "-topk8", "-iter", "1000000"]),
    {ok, Slow} = file:read_file(Keyfile),
    Copies = fun(Count, Pem) -> write(?config(priv_dir, Config), lists:duplicate(Count, Pem)) end,
    With = fun(File, Password) -> [{certfile, Certfile}, {keyfile, File}, {password, Password}] end,
    [assert_refused(Options, keyfile, ["4000000 iterations in all"])
     || Options <- [With(Copies(300, Slow), "barley"), With(Copies(300, Slow), "sesame"),
                    [{certs_keys, lists:duplicate(16, maps:from_list(With(Keyfile, "barley")))}]]],
    assert_refused(With(Copies(3000, Plain), ""), keyfile, ["more than 16 keys"]),
    assert_presents(Config, With(Keyfile, "sesame")).

%% A path may be relative to the VM's directory, which the engine does not share, and may hold any character.
paths(Config) ->
    #{bothfile := Both} = ?config(leaf, Config),
    {ok, Before} = file:get_cwd(),
    ok = file:set_cwd(test_os:temp_dir()),
    try
        [begin
             {ok, _} = file:copy(Both, Name),
             assert_presents(Config, [{certfile, Name}])
         end || Name <- ["cert.pem", "clé à moi.pem", <<"証明書.pem"/utf8>>, <<"latin", 233, ".pem">>]],
        ?assertEqual({error, {options, {certfile, {"absent.pem", enoent}}}}, ssl2:listen(0, [{certfile, "absent.pem"}]))
    after
        file:set_cwd(Before)
    end.

%% A damaged block is never passed over: the error names the option, the file and the block.
damaged_blocks(Config) ->
    #{pem := Pem, keyfile := Keyfile, dir := Dir} = Leaf = ?config(leaf, Config),
    <<Head:100/binary, _:65/binary, Tail/binary>> = maps:get(pem, ?config(root, Config)),
    [begin
         File = write(Dir, [Pem, Damaged]),
         assert_refused([{certfile, File}, {keyfile, Keyfile}], certfile, [File, "block 2", Cause]),
         assert_refused([{cacertfile, File} | identity(Leaf)], cacertfile, [File, "block 2", Cause]),
         assert_refused([{cacerts, [Pem, Damaged]} | identity(Leaf)], cacerts, ["element 2", Cause]),
         assert_refused([{chain, [Damaged]} | identity(Leaf)], chain, ["block 1", Cause])
     end || {Damaged, Cause} <- [{Head, "no END line"}, {<<Head/binary, Tail/binary>>, "not a certificate"}]],
    assert_refused([{crls, [Pem]} | identity(Leaf) ++ trust(Leaf)], crls, ["there is no CRL"]).

%% What cannot be a server's credential fails at listen, with the cause.
unusable_credentials(Config) ->
    #{certfile := Certfile, keyfile := Keyfile, chain := Chain, dir := Dir} = ?config(leaf, Config),
    #{key := OtherKey, keyfile := OtherKeyfile} = ?config(rsa, Config),
    Pkcs12 = write(Dir, ""),
    {0, _} = test_os:run("openssl", ["pkcs12", "-export", "-in", Certfile, "-inkey", Keyfile, "-passout", "pass:",
                                     "-out", Pkcs12]),
    [assert_refused(Options, Name, Words) || {Options, Name, Words} <- [
        {[], certfile, ["a server needs"]},
        {[{keyfile, Keyfile}], certfile, ["a server needs"]},
        {[{certfile, Certfile}], keyfile, [Certfile, "no private key"]},
        {[{cert, Chain}], keyfile, ["no key was given"]},
        {[{certfile, Keyfile}, {keyfile, Certfile}], certfile, [Keyfile, "no certificate", "PRIVATE KEY"]},
        {[{certfile, Certfile}, {keyfile, OtherKeyfile}], keyfile, [OtherKeyfile, "does not match", Certfile]},
        {[{cert, Chain}, {key, OtherKey}], key, ["does not match"]},
        {[{certfile, write(Dir, "")}], certfile, ["it is empty"]},
        {[{certfile, "/dev/zero"}], certfile, ["not a regular file"]},
        {[{certfile, Pkcs12}], certfile, ["PKCS #12"]},
        {[{identity, nobody}], identity, ["no identity \"nobody\""]},
        {identity(leaf(?config(root, Config), #{key => {rsa, 1024}})), keyfile, ["1024 bits"]}]].

%% The files of sni_hosts are checked at listen too.
bad_host_files(Config) ->
    #{keyfile := Wrong} = ?config(rsa, Config),
    [assert_refused([{sni_hosts, [{"a.test", [Option]}]} | identity(?config(leaf, Config))], Name, [File, Cause])
     || {{Name, File} = Option, Cause} <- [{{keyfile, Wrong}, "does not match"},
                                            {{certfile, "no.pem"}, "no such file"}]].

%% A client's bad files give the same errors, and no connection without them.
client_errors(Config) ->
    #{certfile := Certfile} = ?config(leaf, Config),
    #{keyfile := Wrong} = ?config(rsa, Config),
    {_, Port} = test_pair:listen(Config, #{}),
    Connect = fun(Options) -> test_pair:dial(Port, #{client_options => Options}) end,
    ?assertEqual({error, {options, {cacertfile, {"no.pem", enoent}}}}, Connect([{cacertfile, "no.pem"}])),
    assert_error(Connect([{cacertfile, Wrong}]), cacertfile, [Wrong, "no certificate"]),
    assert_error(Connect([{certfile, Certfile}, {keyfile, Wrong}]), keyfile, [Wrong, "does not match"]).

%% New connections get a certificate that was renewed on disk, and old ones carry on.
renewal(Config) ->
    [Old, New] = [leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Served = serve(Config, #{cert => Old, client => ssl}),
    {Client, Server} = visit(Served, #{}),
    [overwrite(File, Old, New) || File <- [certfile, keyfile]],
    await_certificate(New, Served),
    ok = test_tls:echo(Client, Server).

%% While only the certificate is new, or a file is missing, the old pair stays in use, and the log says why.
half_renewed(Config) ->
    [#{der := Der, keyfile := Keyfile} = Old, New] = [leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Served = serve(Config, #{cert => Old}),
    Log = test_log:capture(),
    [begin
         Change(),
         test_wait:until(fun() ->
             Der == certificate(Served) orelse exit(not_the_old_certificate),
             string:find(test_log:text(Log), Cause) /= nomatch
         end)
     end || {Change, Cause} <- [{fun() -> overwrite(certfile, Old, New) end, "does not match"},
                                {fun() -> file:delete(Keyfile) end, "no such file"}]],
    overwrite(keyfile, Old, New),
    await_certificate(New, Served),
    test_log:stop(Log).

%% Files that change while the engine is stopped delay no accept, and are taken up when it goes on.
renewal_with_a_stopped_engine(Config) ->
    [Old, New] = [leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    #{listener := Listener} = Served = serve(Config, #{cert => Old}),
    test_engine:frozen(embedded, fun() ->
        [overwrite(File, Old, New) || File <- [certfile, keyfile]],
        [?assertEqual({error, timeout}, ssl2:accept(Listener, 100)) || _ <- lists:seq(1, 10)]
    end),
    await_certificate(New, Served).

%% The files that sni_hosts and sni_fun name are renewed too.
renewal_of_a_host(Config) ->
    [Old, New] = [leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Host = [{certfile, maps:get(bothfile, Old)}],
    All = [serve(Config, #{cert => none, server_options => [Option], host => "localhost"})
           || Option <- [{sni_hosts, [{"localhost", Host}]}, {sni_fun, fun(_) -> Host end}]],
    [?assertEqual(maps:get(der, Old), certificate(Served)) || Served <- All],
    overwrite(bothfile, Old, New),
    [await_certificate(New, Served) || Served <- All].

%% A root that is taken out of cacertfile stops letting clients in, also those that would resume.
renewal_of_roots(Config) ->
    [Old, New] = [test_certs:root(?config(priv_dir, Config), #{}) || _ <- [1, 2]],
    Served = serve(Config, #{server_options => trust(Old),
                             client_options => [{session_tickets, auto} | identity(leaf(Old, #{}))]}),
    ?assertMatch({_, _}, visit(Served, #{})),
    overwrite(rootfile, Old, New),
    test_wait:equal(unknown_ca, fun() -> visit(Served, #{}) end).

%% A client uses its files as they are at each connect.
client_files_are_current(Config) ->
    Stranger = test_certs:root(?config(priv_dir, Config), #{}),
    ?assertEqual(unknown_ca, test_tls:alert(Config, #{client_options => trust(Stranger)})),
    overwrite(rootfile, Stranger, ?config(root, Config)),
    ?assertEqual(ok, test_tls:alert(Config, #{client_options => trust(Stranger)})).

%% However the system's roots are passed, a worker compiles them once, and not for every connect.
system_store_on_every_connect(Config) ->
    #{der := Root, pem := Pem, dir := Dir} = ?config(root, Config),
    System = public_key:cacerts_get(),
    Ders = [Der || {cert, Der, _} <- System],
    Served = serve(Config, #{}),
    Compiled = fun() -> maps:get(tls_configurations, ssl2:stats()) end,
    Before = Compiled(),
    [{_, _} = visit(Served, #{client_options => [Option]})
     || Option <- [{cacerts, System ++ [Root]}, {cacerts, Ders ++ [Root]},
                   {cacertfile, write(Dir, [test_certs:pem('Certificate', Ders), Pem])}],
        _ <- lists:seq(1, 20)],
    ?assert(length(Ders) > 100),
    ?assert(Compiled() - Before =< 3 * length(test_engine:workers(embedded))).

%% A fun that closes over the system's roots, as HTTP clients make them, adds little to the work of a connect.
system_store_in_a_fun(Config) ->
    System = public_key:cacerts_get(),
    Served = serve(Config, #{}),
    Reductions = fun(Roots) ->
        Options = [{partial_chain, fun(_) -> {trusted_ca, hd(Roots)} end} | trust(?config(root, Config))],
        {reductions, Before} = process_info(self(), reductions),
        {_, _} = visit(Served, #{client_options => Options}),
        element(2, process_info(self(), reductions)) - Before
    end,
    [Small, Large] = [lists:min([Reductions(Roots) || _ <- [1, 2, 3]]) || Roots <- [[], System]],
    ?assert(Large < 10 * Small, {Small, Large}).

assert_presents(Config, Options) ->
    #{chain := Chain} = Cert = ?config(leaf, Config),
    [begin
         Spec = #{cert => none, server_options => Options, client => Client, client_options => trust(Cert),
                  host => "localhost"},
         {Socket, _} = test_tls:connect(Config, Spec),
         [?assertEqual({ok, Chain}, ssl2:certificate_chain(Socket), Options) || Client == ssl2]
     end || Client <- [ssl, ssl2]].

assert_refused(Options, Name, Words) -> assert_error(ssl2:listen(0, Options), Name, Words).

assert_error(Result, Name, Words) ->
    ?assertMatch({error, {options, {Name, _}}}, Result),
    Sentence = ssl2:format_error(Result),
    [?assertNotEqual(nomatch, string:find(Sentence, Word), Sentence) || Word <- Words].

encrypt(Config, Password, Args) ->
    #{keyfile := Keyfile, dir := Dir} = ?config(leaf, Config),
    Out = write(Dir, ""),
    {0, _} = test_os:run("openssl", Args ++ ["-in", Keyfile, "-out", Out, "-passout", "file:" ++ write(Dir, Password)]),
    Out.

overwrite(Which, Old, New) -> {ok, _} = file:copy(maps:get(Which, New), maps:get(Which, Old)).

certificate(Served) ->
    {Client, Server} = visit(Served, #{}),
    {ok, Der} = (maps:get(client, Served, ssl2)):peercert(Client),
    ok = ssl2:close(Server),
    Der.

await_certificate(#{der := Der}, Served) -> test_wait:equal(Der, fun() -> certificate(Served) end).
