%% The keys that the engine holds for its VMs: identities and ticket keys.
-module(engine_keys_SUITE).

-include("test.hrl").
-import(test_host, [identity/3]).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [identity_serves_and_is_renewed, identity_renews_by_itself,
     identity_for_a_client, tickets_cross_workers_and_vms, ticket_keys_rotate,
     tickets_cross_hosts, keys_are_never_shown].

init_per_suite(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    test_certs:standard(Config).
end_per_suite(_) -> ok.

end_per_testcase(_, _) -> test_host:detach().

%% A reload changes what an open listener presents, on old and new workers, and leaves connections alone.
identity_serves_and_is_renewed(Config) ->
    [#{der := OldDer} = Old, #{der := NewDer} = New] = [test_certs:leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Engine = test_host:start(identity("web", Old, "")),
    test_host:attach(Engine),
    {error, Reason} = ssl2:listen(0, [{identity, "mail"}]),
    ?assertNotEqual(nomatch, string:find(ssl2:format_error(Reason), "no identity \"mail\"")),
    {_, Port} = test_service:start(here, 0, [{identity, "web"}]),
    Presented = fun() -> lists:usort([ssl:peercert(test_service:connect(Port)) || _ <- lists:seq(1, 6)]) end,
    Held = test_service:connect(Port),
    ?assertEqual([{ok, OldDer}], Presented()),
    {0, _} = test_host:reload(Engine, identity("web", New, "")),
    ?assertEqual([{ok, NewDer}], Presented()),
    {0, _} = test_engine:ctl(Engine, ["upgrade"]),
    ?assertEqual([{ok, NewDer}], Presented()),
    {0, _} = test_host:reload(Engine, ""),
    ?assertMatch({error, _}, test_pair:dial(Port, #{client => ssl})),
    ok = test_service:echo(Held).

%% While only the certificate is new the old pair stays, and the log says why.
identity_renews_by_itself(Config) ->
    [#{der := OldDer} = Old, #{der := NewDer} = New] = [test_certs:leaf(?config(root, Config), #{}) || _ <- [1, 2]],
    Engine = test_host:start(identity("web", Old, "")),
    test_host:attach(Engine),
    {_, Port} = test_service:start(here, 0, [{identity, "web"}]),
    Presented = fun() -> ssl:peercert(test_service:connect(Port)) end,
    Renew = fun(File) -> ok = file:rename(map_get(File, New), map_get(File, Old)) end,
    Renew(certfile),
    test_host:expect(Engine, "the old certificate stays for identity 'web'.*does not match"),
    ?assertEqual({ok, OldDer}, Presented()),
    Renew(keyfile),
    test_wait:equal({ok, NewDer}, Presented).

%% A client proves who it is with an identity.
identity_for_a_client(Config) ->
    #{der := Der} = Cert = ?config(client, Config),
    test_host:attach(test_host:start(identity("app", Cert, ""))),
    {_, Server} = test_pair:connect(Config, #{server => ssl, server_options => test_certs:trust(Cert),
                                              client_options => [{identity, app}]}),
    ?assertEqual({ok, Der}, ssl:peercert(Server)).

%% A session resumes on another VM, on every worker, and on workers that started later; not on another engine.
tickets_cross_workers_and_vms(Config) ->
    Engine = test_host:start(),
    [First, Second, Foreign] = [serve(Each, Config) || Each <- [Engine, Engine, test_host:start()]],
    [begin
         Session = new_session(First, Version),
         ?assertNot(resumes(Foreign, Session)),
         {0, _} = test_engine:ctl(Engine, ["upgrade"]),
         test_wait:until(fun() ->
             resumes(Second, Session) orelse exit(not_resumed),
             {0, Metrics} = test_engine:ctl(Engine, ["metrics"]),
             re:run(Metrics, "^ssl2_worker_resumed_handshakes_total.* 0$", [multiline]) == nomatch
         end)
     end || Version <- ["-tls1_2", "-tls1_3"]].

%% After the keys have rotated twice, an old ticket is refused while new ones work.
ticket_keys_rotate(Config) ->
    Port = serve(test_host:start("[tickets]\nrotate_seconds = 1"), Config),
    Fresh = fun() -> Session = new_session(Port, "-tls1_3"), resumes(Port, Session) andalso Session end,
    Old = test_wait:until(Fresh),
    test_wait:until(fun() -> not resumes(Port, Old) end),
    test_wait:until(Fresh).

%% Engines with one key file resume each other's sessions. The first key seals, and the others still open.
tickets_cross_hosts(Config) ->
    [Old, New] = [new_key(), new_key()],
    [A, B] = [test_host:start(key_file([Old])) || _ <- [1, 2]],
    [PortA, PortB] = [serve(Engine, Config) || Engine <- [A, B]],
    Before = new_session(PortA, "-tls1_3"),
    ?assert(resumes(PortB, Before)),
    {0, _} = test_host:reload(A, key_file([New, Old])),
    After = new_session(PortA, "-tls1_3"),
    ?assertEqual([true, false], [resumes(PortA, Before), resumes(PortB, After)]),
    {0, _} = test_host:reload(B, key_file([New])),
    ?assertEqual([false, true], [resumes(PortB, Before), resumes(PortB, After)]).

%% No part of a key is in the log or in anything that ssl2ctl prints, also when the files are damaged or mixed up.
keys_are_never_shown(Config) ->
    #{key_pem := Pem, keyfile := Keyfile} = Cert = ?config(server, Config),
    Key = new_key(),
    Good = [key_file([Key]), identity("web", Cert, "")],
    #{config := File} = Engine = test_host:start(Good),
    {_, Port} = test_service:start(test_host:vm(Engine), 0, [{identity, web}]),
    ok = test_service:echo(test_service:connect(Port)),
    [_ | Lines] = binary:split(Pem, <<"\n">>, [global, trim_all]),
    Write = fun(Content) -> test_certs:write(filename:dirname(File), Content) end,
    Bad = [key_file([[Key, "0"]]), ["[tickets]\nkey_file = '", Keyfile, "'"], Pem, Key, ["workers = ", Key], hd(Lines),
           ["[tickets]\nkey_file = '", Key, "'"], ["[identities.web]\ncertfile = '''", Pem, "'''"],
           identity("web", Cert#{certfile := Keyfile}, ""), identity("web", Cert#{keyfile := Write(Lines)}, ""),
           identity("web", Cert#{keyfile := Write(binary:part(Pem, 0, 150))}, "")],
    Refusals = [begin {1, Output} = test_host:reload(Engine, Toml), Output end || Toml <- Bad],
    Views = [begin {0, Output} = test_engine:ctl(Engine, Args), Output end
             || Args <- [["status", "--json"], ["connections", "--json"], ["metrics"]]],
    Pieces = [Piece || Secret <- [Key | lists:droplast(Lines)], <<Piece:12/binary>> <= Secret],
    ?assertEqual([], [Shown || Shown <- Refusals ++ Views ++ [test_host:log(Engine)],
                               binary:match(Shown, Pieces) /= nomatch]).

serve(Engine, Config) ->
    {_, Port} = test_service:start(test_host:vm(Engine), 0, test_certs:identity(?config(server, Config))),
    Port.

new_key() -> binary:encode_hex(crypto:strong_rand_bytes(32)).

key_file(Keys) ->
    File = test_certs:write(test_os:temp_dir(), ["ssl2-ticket-keys 1\n" | [[Key, "\n"] || Key <- Keys]]),
    ["[tickets]\nkey_file = '", File, "'\n"].

new_session(Port, Version) ->
    File = filename:join(test_os:temp_dir(), "session"),
    "New" = visit(Port, [Version, "-sess_out", File]),
    [Version, "-sess_in", File].

resumes(Port, Session) -> visit(Port, Session) == "Reused".

visit(Port, Args) ->
    Address = "127.0.0.1:" ++ integer_to_list(Port),
    Client = test_os:start("openssl", ["s_client", "-ign_eof", "-connect", Address | Args]),
    test_os:write(Client, "bye\n"),
    {0, _} = test_os:wait(Client),
    hd(test_os:expect(Client, "(New|Reused), TLSv1")).
