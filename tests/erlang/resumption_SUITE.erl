%% When a session is resumed, and above all when it is not: resumption checks no certificate.
-module(resumption_SUITE).
-include("test.hrl").

-import(test_certs, [leaf/2, identity/1, trust/1]).
-import(test_tls, [info/2, serve/2, visit/2]).
-import(test_wait, [bound/0]).

-define(LIFE_SECONDS, 10).

all() ->
    test_tls:all(test_tls:versions()) ++
        [ssl_as_client, manual_tickets, tickets_are_used_once, named_sessions, sessions_end].

groups() ->
    test_tls:groups(test_tls:versions(),
                    [ssl_as_server, across_workers, across_vms, ticket_seed, switched_off,
                     certificates_survive, other_roots, certificate_now_required, new_crl, other_verify_fun,
                     server_funs, client_funs, other_server_name, unverified_session, session_of_another_host,
                     sni_switches_verification, sni_switches_roots]).

init_per_suite(Config0) ->
    application:set_env(ssl2, workers, 2, [{persistent, true}]),
    Config = test_pair:start(Config0),
    [{stranger, test_certs:root(?config(priv_dir, Config), #{})} | Config].

end_per_suite(_) -> test_pair:stop().

init_per_group(Name, Config) -> test_tls:enter(Name, Config).
end_per_group(_, _) -> ok.

%% ssl resumes TLS 1.2 with an ssl2 server. It knows only session ids, which each worker keeps for itself.
ssl_as_client(Config) ->
    Vm = test_vm:start(#{env => [{workers, 1}]}),
    Served = #{port => echo_server(Vm, [{version, 'tlsv1.2'} | Config]), client => ssl, version => 'tlsv1.2'},
    Verifying = Served#{host => "localhost", client_options => trust(?config(root, Config))},
    First = info(open(Verifying), session_id),
    test_wait:equal(First, fun() -> info(open(Verifying), session_id) end),
    test_vm:stop(Vm).

%% ssl2 resumes with an ssl server.
ssl_as_server(Config) ->
    Tickets = [{session_tickets, stateless} || ?config(version, Config) == 'tlsv1.3'],
    Served = serve(Config, #{server => ssl, server_options => Tickets,
                             client_options => [{session_tickets, auto} | trust(?config(root, Config))]}),
    ?assertEqual([false, true, true], [resumed(visit(Served, #{})) || _ <- [1, 2, 3]]).

%% Every worker takes a session that one of them made. The client is elsewhere, so that accepts take turns.
across_workers(Config) ->
    #{listener := Listener, port := Port} = Served = serve(Config, #{}),
    Offer = maps:merge(maps:with([version], Served), offering(session(Served, []), [])),
    Vm = test_vm:start(),
    test_vm:spawn(Vm, fun() -> [test_pair:dial(Port, Offer) || _ <- lists:seq(1, 6)], timer:sleep(infinity) end),
    Servers = [element(2, test_pair:accept(ssl2, Listener)) || _ <- lists:seq(1, 6)],
    ?assertEqual([true], lists:usort([info(Server, session_resumption) || Server <- Servers])),
    ?assertMatch([_, _], lists:usort(lists:map(fun worker_of/1, Servers))),
    test_vm:stop(Vm).

%% A session from one VM's listener resumes on another VM's, if they share an engine.
across_vms(Config) ->
    #{socket := Path} = Engine = test_engine:start(),
    Vms = [test_vm:start(#{env => Env}) || Env <- [[{engine, Path}], [{engine, Path}], []]],
    [First, Second, Apart] = [#{port => echo_server(Vm, Config), version => ?config(version, Config)} || Vm <- Vms],
    Session = session(First, []),
    ?assertEqual([true, true, true, false],
                 [is_resumed(maps:merge(Served, offering(Session, []))) || Served <- [Second, Second, First, Apart]]),
    lists:foreach(fun test_vm:stop/1, Vms),
    test_engine:stop(Engine).

%% With stateless_tickets_seed, the seed and not the engine decides who can open a ticket.
ticket_seed(Config) ->
    [Seed, Other] = [[{stateless_tickets_seed, crypto:strong_rand_bytes(32)}] || _ <- [1, 2]],
    Session = session(serve(Config, #{server_options => Seed}), []),
    ?assertNot(resumed(visit(serve(Config, #{server_options => Other}), offering(Session, [])))),
    Vm = test_vm:start(),
    ?assert(is_resumed((offering(Session, []))#{port => echo_server(Vm, Config, Seed),
                                                version => ?config(version, Config)})),
    test_vm:stop(Vm).

%% Either end can switch resumption off.
switched_off(Config) ->
    On = [{session_tickets, auto}],
    Off = [{session_tickets, disabled}, {reuse_sessions, false}],
    [begin
         Served = serve(Config, #{server_options => Server, client_options => Client}),
         ?assertEqual([false, Again, Again], [resumed(visit(Served, #{})) || _ <- [1, 2, 3]])
     end || {Client, Server, Again} <- [{On, [], true}, {Off, [], false}, {On, Off, false}]].

%% Both ends still know the peer's whole chain after resuming.
certificates_survive(Config) ->
    #{chain := Chain} = Cert = leaf(test_certs:intermediate(?config(root, Config), #{}), #{}),
    Options = identity(Cert) ++ trust(Cert),
    Served = serve(Config, #{server_options => Options}),
    {Client, Server} = Pair = visit(Served, offering(session(Served, Options), Options)),
    ?assert(resumed(Pair)),
    ?assertEqual([{ok, Chain}, {ok, Chain}], [ssl2:certificate_chain(End) || End <- [Client, Server]]),
    ?assertEqual({ok, hd(Chain)}, ssl2:peercert(Server)).

%% A client that was let in under one root does not resume on a listener that trusts only another.
other_roots(Config) ->
    ?assertEqual(unknown_ca, move(Config, identity(?config(client, Config)), trust(?config(root, Config)),
                                  trust(?config(stranger, Config)))).

%% A session with no client certificate does not resume on a listener that requires one.
certificate_now_required(Config) ->
    Trust = trust(?config(root, Config)),
    [?assertEqual(missing_certificate(Config), move(Config, [], Lax, Trust))
     || Lax <- [[], [{fail_if_no_peer_cert, false} | Trust]]].

%% A client does not resume past its revocation.
new_crl(Config) ->
    Cert = ?config(client, Config),
    With = fun(Revoked) -> [{crls, [maps:get(der, test_certs:crl(?config(root, Config), Revoked))]} | trust(Cert)] end,
    ?assertEqual(certificate_revoked, move(Config, identity(Cert), With([]), With([Cert]))).

%% A client that one verify_fun let in does not resume past another, though only their states differ.
other_verify_fun(Config) ->
    Cert = ?config(client, Config),
    Asking = [{session_tickets, stateless}, {reuse_sessions, true} | trust(Cert)],
    With = fun(Verdict) -> [{verify_fun, {fun(_, _, State) -> {State, State} end, Verdict}} | Asking] end,
    ?assertEqual(handshake_failure, move(Config, identity(Cert), With(valid), With(fail))).

%% Unless told to resume, a server has its fun judge every connection, so a client that it comes to refuse stays out.
server_funs(Config) ->
    Issuer = test_certs:intermediate(?config(stranger, Config), #{}),
    Open = atomics:new(1, []),
    If = fun(Yes, No) -> element(atomics:get(Open, 1) + 1, {No, Yes}) end,
    VerifyFun = {verify_fun, {fun(_, _, State) -> If({valid, State}, {fail, {bad_cert, unknown_ca}}) end, []}},
    PartialChain = {partial_chain, fun(_) -> If({trusted_ca, maps:get(der, Issuer)}, unknown_ca) end},
    Trust = [{certificate_authorities, false} | trust(?config(root, Config))],
    Client = [{session_tickets, auto}, {server_name_indication, "a.test"} | identity(leaf(Issuer, #{}))],
    [begin
         Served = serve(Config, #{server_options => Options, client_options => Client}),
         atomics:put(Open, 1, 1),
         ?assertMatch({_, _}, visit(Served, #{})),
         atomics:put(Open, 1, 0),
         ?assertEqual(unknown_ca, visit(Served, #{}), Options)
     end || Fun <- [VerifyFun, PartialChain], Options <- [[Fun | Trust], [{sni_hosts, [{"a.test", [Fun | Trust]}]}]]].

%% A client with a fun resumes only if it asks to, and then with the same fun, whichever process made it.
client_funs(Config) ->
    Served = serve(Config, #{}),
    Make = fun(Verdict) -> fun(_, _, State) -> {Verdict, State} end end,
    Visit = fun(Verdict, More) ->
        Fun = test_wait:await(test_wait:async(fun() -> Make(Verdict) end)),
        visit(Served, #{client_options => [{verify_fun, {Fun, []}} | More ++ trust(?config(root, Config))]})
    end,
    Asking = [{session_tickets, auto}, {reuse_sessions, true}],
    ?assertEqual([false, false, false, true], [resumed(Visit(valid, More)) || More <- [[], [], Asking, Asking]]),
    ?assertEqual(handshake_failure, Visit(fail, Asking)).

%% A server resumes a session only under the name that it was made for. OpenSSL offers it under any.
other_server_name(Config) ->
    #{port := Port, listener := Listener} = serve(Config, #{}),
    File = test_certs:write(?config(priv_dir, Config), ""),
    Resumed = fun(Name, Flag) ->
        Program = test_os:start("openssl", ["s_client", "-connect", "127.0.0.1:" ++ integer_to_list(Port),
                                            "-servername", Name, Flag, File]),
        {ok, Server} = test_pair:accept(ssl2, Listener),
        Answer = info(Server, session_resumption),
        ok = ssl2:close(Server),
        {0, _} = test_os:wait(Program),
        Answer
    end,
    ?assertEqual([false, true, false],
                 [Resumed("a.test", "-sess_out"), Resumed("a.test", "-sess_in"), Resumed("b.test", "-sess_in")]).

%% A session made without verification does not spare a verifying client its checks, cached or handed in.
unverified_session(Config) ->
    Served = serve(Config, #{}),
    Session = session(Served, [{verify, verify_none}]),
    ?assert(resumed(visit(Served, offering(Session, [{verify, verify_none}])))),
    Strict = trust(?config(stranger, Config)),
    ?assertEqual(unknown_ca, visit(Served, offering(Session, Strict))),
    Auto = fun(Options) -> visit(Served, #{client_options => [{session_tickets, auto} | Options]}) end,
    Auto([{verify, verify_none}]),
    ?assert(resumed(Auto([{verify, verify_none}]))),
    ?assertEqual(unknown_ca, Auto(Strict)).

%% A session with one host does not vouch for another.
session_of_another_host(Config) ->
    Served = serve(Config, #{}),
    Expecting = fun(Name) -> [{rfc2818_verification_hostname, Name} | trust(?config(root, Config))] end,
    Session = session(Served, Expecting("localhost")),
    ?assert(resumed(visit(Served, offering(Session, Expecting("localhost"))))),
    ?assertEqual(bad_certificate, visit(Served, offering(Session, Expecting("bank.test")))).

%% The options that SNI selects decide whether a certificate is demanded, in both directions.
sni_switches_verification(Config) ->
    Trust = trust(?config(root, Config)),
    Missing = missing_certificate(Config),
    [begin
         Served = serve(Config, #{client => ssl, server_options => Options}),
         Visit = fun(Name, More) -> visit(Served, #{client_options => [{server_name_indication, Name} | More]}) end,
         ?assertMatch({_, _}, Visit("open.test", [])),
         ?assertEqual(Missing, Visit("closed.test", [])),
         ?assertMatch({_, _}, Visit("closed.test", identity(?config(client, Config))))
     end || Options <- [[{sni_hosts, [{"closed.test", Trust}]}],
                        [{sni_fun, fun("closed.test") -> Trust; (_) -> undefined end}],
                        [{sni_hosts, [{"open.test", [{verify, verify_none}]}]} | Trust]]].

%% A name's own roots replace the listener's.
sni_switches_roots(Config) ->
    Hosts = [{"a.test", [{cacerts, [maps:get(der, ?config(stranger, Config))]}]}],
    Served = serve(Config, #{server_options => [{sni_hosts, Hosts} | trust(?config(root, Config))]}),
    Visit = fun(Cert) -> visit(Served, #{client_options => [{server_name_indication, "a.test"} | identity(Cert)]}) end,
    ?assertMatch({_, _}, Visit(leaf(?config(stranger, Config), #{}))),
    ?assertEqual(unknown_ca, Visit(?config(client, Config))).

%% Manual tickets come as messages with the server's name. A damaged one costs only a full handshake.
manual_tickets(Config) ->
    Served = serve(Config, #{host => "localhost"}),
    visit(Served, #{client_options => [{session_tickets, manual}]}),
    [{ssl2, session_ticket, #{sni := "localhost", ticket := <<Start:40/binary, _/binary>>} = Ticket} | _] =
        test_wait:messages(),
    ?assert(resumed(visit(Served, offering({use_ticket, [Ticket]}, [])))),
    ?assertNot(resumed(visit(Served, offering({use_ticket, [Ticket#{ticket := Start}]}, [])))).

%% The cache offers each TLS 1.3 ticket once, so that an observer cannot link connections by it.
tickets_are_used_once(Config) ->
    #{listener := Listener, port := Port} = Served =
        serve(Config, #{client_options => [{session_tickets, auto}], server_options => [{reuseaddr, true}]}),
    visit(Served, #{}),
    ok = ssl2:close(Listener),
    {ok, Observer} = gen_tcp:listen(Port, [binary, {active, false}, {ip, ?LOOPBACK}, {reuseaddr, true}]),
    [First, Second, None] = [overhear_ticket(Observer, Served) || _ <- [1, 2, 3]],
    ?assertMatch({[_], [_], []}, {First, Second, None}),
    ?assertNotEqual(First, Second).

%% A TLS 1.2 session can be asked for by its id, and `save' makes a new one.
named_sessions(Config) ->
    Served = serve(Config, #{version => 'tlsv1.2'}),
    Visit = fun(Options) -> visit(Served, #{client_options => Options}) end,
    [{First, _}, {Second, _}] = Pairs = [Visit([{reuse_sessions, save}]) || _ <- [1, 2]],
    ?assertEqual([false, false], lists:map(fun resumed/1, Pairs)),
    {Again, _} = Visit([{reuse_session, info(First, session_id)}]),
    ?assertEqual(info(First, master_secret), info(Again, master_secret)),
    ?assertNotEqual(info(Second, master_secret), info(Again, master_secret)),
    ?assertNot(resumed(Visit([{reuse_session, <<"unknown">>}]))).

%% A session ends with any certificate that it rests on, or after the ssl application's lifetime, however often it is
%% resumed. The end under test has OpenSSL for its peer, which would go on. The scenarios wait side by side.
sessions_end(Config) ->
    Lifetimes = [{Name, ?LIFE_SECONDS} || Name <- [session_lifetime, server_session_ticket_lifetime,
                                                   client_session_ticket_lifetime]],
    [Plain, Brief] = Vms = [test_vm:start(#{env => [{workers, 1}]}) || _ <- [1, 2]],
    ok = test_vm:call(Brief, application, set_env, [[{ssl, Lifetimes}]]),
    Runs = [{{Role, Way, What}, test_wait:async(fun() -> catch visits(Role, Way, What, Vm, Config) end)}
            || {What, Vm} <- [{leaf, Plain}, {intermediate, Plain}, {root, Plain}, {lifetime, Brief}],
               {Role, Way} <- [{server, tls13}, {server, tls12}, {server, session_id}, {client, tls13},
                               {client, tls12}]],
    IsRight = fun({_, _, lifetime}, [resumed | Later]) -> lists:member(full, Later);
                 (_, [resumed | Later]) -> lists:last(Later) == certificate_expired;
                 (_, _) -> false
              end,
    ?assertEqual([], [{Scenario, Visits} || {Scenario, Run} <- Runs, Visits <- [test_wait:await(Run)],
                                            not IsRight(Scenario, Visits)]),
    lists:foreach(fun test_vm:stop/1, Vms).

%% Makes a session, and visits again and again until just after it should have ended.
visits(Role, Way, What, Vm, Config) ->
    Short = fun(Which) -> maps:from_list([{valid, {-1, ?LIFE_SECONDS / 86400}} || Which == What]) end,
    Root = test_certs:root(?config(priv_dir, Config), Short(root)),
    Visit = visitor(Role, Way, leaf(test_certs:intermediate(Root, Short(intermediate)), Short(leaf)), Vm, Config),
    full = Visit(),
    visit_until(erlang:monotonic_time(millisecond) + 1000 * (?LIFE_SECONDS + 1), Visit).

visit_until(End, Visit) ->
    case End - erlang:monotonic_time(millisecond) of
        Left when Left > 0 -> Result = Visit(), timer:sleep(min(Left, 2000)), [Result | visit_until(End, Visit)];
        _ -> [Visit()]
    end.

%% A fun that makes one connection, on which ssl2 in Vm verifies Cert, and tells how it went.
visitor(server, Way, Cert, Vm, Config) ->
    Version = maps:get(Way, #{tls13 => 'tlsv1.3'}, 'tlsv1.2'),
    Port = echo_server(Vm, [{version, Version} | Config], trust(Cert)),
    Session = test_certs:write(?config(priv_dir, Config), ""),
    #{file := File, certfile := Chain, keyfile := Key} = Cert,
    Args = ["s_client", "-connect", "127.0.0.1:" ++ integer_to_list(Port), "-cert", File, "-cert_chain", Chain,
            "-key", Key, "-sess_out", Session | ["-no_ticket" || Way == session_id]],
    fun() ->
        Offer = [Arg || filelib:file_size(Session) > 0, Arg <- ["-sess_in", Session]],
        Program = test_os:start("openssl", Args ++ Offer, #{env => [{"OPENSSL_CONF", "/dev/null"}]}),
        test_os:write(Program, "ping\n"),
        [How] = test_os:expect(Program, "(?s)(alert certificate expired|\n(?:New|Reused),(?=.*ping\n))"),
        test_os:stop(Program),
        maps:get(How, #{"\nNew," => full, "\nReused," => resumed}, certificate_expired)
    end;
visitor(client, Way, #{file := File, certfile := Chain, keyfile := Key} = Cert, Vm, _) ->
    Program = test_os:start("openssl", ["s_server", "-accept", "127.0.0.1:0", "-rev", "-cert", File, "-key", Key,
                                        "-cert_chain", Chain, if Way == tls12 -> "-tls1_2"; true -> "-tls1_3" end]),
    [Port] = test_os:expect(Program, "ACCEPT .*:(\\d+)\n"),
    Connect = fun() ->
        case test_pair:dial(list_to_integer(Port), #{client_options => [{session_tickets, auto} | trust(Cert)]}) of
            {ok, Client} ->
                ok = ssl2:send(Client, "ping\n"),
                {ok, <<"gnip\n">>} = ssl2:recv(Client, 5, bound()),
                maps:get(info(test_tls:with_tickets(Client), session_resumption), #{true => resumed, false => full});
            {error, {tls_alert, {Alert, _}}} ->
                Alert
        end
    end,
    fun() -> test_vm:call(Vm, Connect) end.

resumed({Client, Server}) ->
    Answer = info(Client, session_resumption),
    [?assertEqual(Answer, info(Server, session_resumption)) || element(1, Server) == ssl2_socket],
    Answer.

missing_certificate(Config) ->
    maps:get(?config(version, Config), #{'tlsv1.2' => handshake_failure, 'tlsv1.3' => certificate_required}).

%% What becomes of a session that is taken from one listener to another. On a twin of the first, it resumes.
move(Config, ClientOptions, From, To) ->
    [First, Twin, Other] = [serve(Config, #{server_options => Options}) || Options <- [From, From, To]],
    Offer = offering(session(First, ClientOptions), ClientOptions),
    ?assert(resumed(visit(Twin, Offer))),
    visit(Other, Offer).

%% Makes a session, and returns the option that offers it.
session(#{version := Version} = Served, Options) ->
    test_wait:messages(),
    Client = open(Served#{client_options => [{session_tickets, manual}, {reuse_sessions, save} | Options]}),
    case Version of
        'tlsv1.2' -> {reuse_session, {info(Client, session_id), info(Client, session_data)}};
        'tlsv1.3' -> {ssl2, session_ticket, Ticket} = test_wait:message(), {use_ticket, [Ticket]}
    end.

offering(Session, Options) -> #{client_options => [Session, {session_tickets, manual} | Options]}.

is_resumed(Served) -> info(open(Served), session_resumption).

%% A client of a listener here, or of echo_server/2,3.
open(#{listener := _} = Served) ->
    element(1, visit(Served, #{}));
open(#{port := Port} = Served) ->
    {ok, Client} = test_pair:dial(Port, Served),
    ok = test_tls:echo(Client, Client),
    test_tls:with_tickets(Client).

echo_server(Vm, Config) -> echo_server(Vm, Config, []).
echo_server(Vm, Config, Options) ->
    Spec = #{cert => ?config(server, Config), version => ?config(version, Config),
             server_options => [{active, true} | Options]},
    test_vm:call(Vm, fun() ->
        {Listener, Port} = test_pair:listen([], Spec),
        ok = ssl2:controlling_process(Listener, spawn(fun() -> accept_forever(Listener) end)),
        Port
    end).

accept_forever(Listener) ->
    {ok, Socket} = ssl2:accept(Listener),
    Echo = fun Echo() -> receive {ssl2, _, Data} -> ssl2:send(Socket, Data), Echo() end end,
    ok = ssl2:controlling_process(Socket, spawn(Echo)),
    ssl2:handshake(Socket, bound()),
    accept_forever(Listener).

overhear_ticket(Observer, #{port := Port} = Served) ->
    Dialer = test_wait:async(fun() -> test_pair:dial(Port, Served) end),
    {ok, Tcp} = gen_tcp:accept(Observer, bound()),
    {ok, <<22, _:16, Length:16>>} = gen_tcp:recv(Tcp, 5, bound()),
    {ok, <<1, _:37/binary, A, _:A/binary, B:16, _:B/binary, C, _:C/binary, _:16, Extensions/binary>>} =
        gen_tcp:recv(Tcp, Length, bound()),
    ok = gen_tcp:close(Tcp),
    {error, closed} = test_wait:await(Dialer),
    [Ticket || <<Type:16, Size:16, Body:Size/binary>> <= Extensions, Type == 41,
               <<_:16, Bytes:16, Ticket:Bytes/binary, _/binary>> <- [Body]].

worker_of(Socket) -> test_pair:dispatcher(Socket).
