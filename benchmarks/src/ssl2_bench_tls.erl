%% @private
%% The TLS parameters that every peer is pinned to, in each one's own spelling.
-module(ssl2_bench_tls).

-export([pinned/0, write_files/1, certfile/1, options/3, options/4]).
-export([environment/2, openssl_variable/1, h2load_flags/0, check/1]).
-export_type([variant/0]).

-type variant() :: resumed | verified | {hosts, pos_integer()}.

-spec pinned() -> #{version | cipher | group | key := binary()}.
pinned() ->
    #{version => <<"TLSv1.3">>, cipher => list_to_binary(cipher()), group => <<"X25519">>, key => <<"ECDSA P-256">>}.

%% The cipher that is fastest on this processor.
cipher() ->
    case ssl2_bench_proc:has_aes_instructions() of
        true -> "TLS_AES_128_GCM_SHA256";
        false -> "TLS_CHACHA20_POLY1305_SHA256"
    end.

-spec write_files(file:filename()) -> ok.
write_files(Scratch) ->
    Request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost",
    Files = ["-keyout", certfile(Scratch), "-out", certfile(Scratch)],
    _ = ssl2_bench_program:run("openssl", string:lexemes(Request, " ") ++ Files),
    write_chain(Scratch),
    ok = file:write_file(openssl_configuration(Scratch), [
        "openssl_conf = top\n[top]\nssl_conf = ssl\n[ssl]\nsystem_default = pinned\n[pinned]\n",
        ["MinProtocol = TLSv1.3\nGroups = X25519\nNumTickets = 0\nCiphersuites = ", cipher(), "\n"]
    ]).

%% A root, an intermediate and a leaf. The leaf's file also holds its key and the intermediate.
write_chain(Scratch) ->
    [Root, Middle, Leaf] = [chain_file(Name, Scratch) || Name <- [root, middle, leaf]],
    Request = string:lexemes("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2", " "),
    Issue = fun(File, Name, More) ->
        ssl2_bench_program:run("openssl", Request ++ ["-subj", "/CN=" ++ Name, "-keyout", File, "-out", File | More])
    end,
    Issue(Root, "root", ["-addext", "keyUsage=keyCertSign"]),
    Issue(Middle, "middle", ["-CA", Root, "-addext", "keyUsage=keyCertSign"]),
    Issue(Leaf, "localhost", ["-CA", Middle, "-addext", "subjectAltName=DNS:localhost",
                              "-addext", "basicConstraints=CA:FALSE"]),
    {ok, Pem} = file:read_file(Middle),
    Certificates = [Entry || {'Certificate', _, _} = Entry <- public_key:pem_decode(Pem)],
    ok = file:write_file(Leaf, public_key:pem_encode(Certificates), [append]).

chain_file(Name, Scratch) -> filename:join(Scratch, atom_to_list(Name) ++ ".pem").

%% The leaf's file, which holds its key too.
-spec certfile(file:filename()) -> file:filename().
certfile(Scratch) -> filename:join(Scratch, "server.pem").

openssl_configuration(Scratch) -> filename:join(Scratch, "openssl.cnf").

-spec options(ssl2_bench_peers:t(), client | server, file:filename()) -> [term()].
options(gen_tcp, _, _) -> [];
options(fast_tls, client, _) -> [connect, verify_none];
options(fast_tls, server, Scratch) -> [{certfile, certfile(Scratch)}, verify_none];
options(_, client, _) -> [{verify, verify_none} | pins()];
options(_, server, Scratch) -> [{certfile, certfile(Scratch)} | pins()].

-spec options(ssl2_bench_peers:t(), client | server, variant() | term(), file:filename()) -> [term()].
options(Peer, Role, Variant, Scratch) ->
    Changes = changes(Role, Variant, Scratch),
    [Option || Option <- options(Peer, Role, Scratch), not is_tuple(Option) orelse
                                                       not lists:keymember(element(1, Option), 1, Changes)] ++ Changes.

%% Under `auto', OTP 29's clients crash when they race for a ticket.
changes(client, resumed, _) -> [{session_tickets, manual}];
changes(server, resumed, _) -> [{session_tickets, stateless}];
changes(client, verified, Scratch) ->
    [{verify, verify_peer}, {cacertfile, chain_file(root, Scratch)}, {server_name_indication, "localhost"}];
changes(server, verified, Scratch) -> [{certfile, chain_file(leaf, Scratch)}];
changes(client, {hosts, _}, _) -> [{server_name_indication, "1.test"}];
%% Each has a protocol of its own, so that no two configurations are equal.
changes(server, {hosts, Count}, _) ->
    [{sni_hosts, [{Name, [{alpn_preferred_protocols, [list_to_binary(Name)]}]}
                  || N <- lists:seq(1, Count), Name <- [integer_to_list(N) ++ ".test"]]}];
changes(_, _, _) -> [].

pins() ->
    [{versions, ['tlsv1.3']}, {ciphers, [ssl:str_to_suite(cipher())]}, {supported_groups, [x25519]},
     {session_tickets, disabled}].

%% fast_tls has no options for TLS 1.3, but OpenSSL reads them from a file.
-spec environment(ssl2_bench_peers:t(), file:filename()) -> [{string(), string()}].
environment(fast_tls, Scratch) -> [{"OPENSSL_CONF", openssl_configuration(Scratch)}];
environment(_, _) -> [].

%% Pins another program that uses OpenSSL, as an argument for env.
-spec openssl_variable(file:filename()) -> string().
openssl_variable(Scratch) -> "OPENSSL_CONF=" ++ openssl_configuration(Scratch).

-spec h2load_flags() -> [string()].
h2load_flags() -> ["--tls13-ciphers", cipher(), "--groups", "X25519"].

%% Takes what a connection says that it negotiated.
-spec check(unicode:chardata() | plaintext) -> ok.
check(plaintext) ->
    ok;
check(Negotiated) ->
    case string:find(Negotiated, cipher()) of
        nomatch -> ssl2_bench_error:fail("negotiated ~ts, not ~s", [Negotiated, cipher()]);
        _ -> ok
    end.
