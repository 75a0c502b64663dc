%% The manual's examples, taken from the pages as they stand, and its links.
%% An example runs in a folder with the files that it names. Its port and its engine's socket are replaced by free ones.
-module(docs_SUITE).

-include("test.hrl").

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [every_block_is_accounted_for, links_resolve, readme_lists_every_page, configurations_pass, shell_blocks_parse,
     layers_run_one_way, named_code_exists | [Case || {Case, _, _} <- examples()]].

%% The case that runs a block, the block's page, and words that only it has there.
examples() ->
    [{readme_switch, "README.md", "sys.config"},
     {first_example, "README.md", "ssl2:listen"},
     {api_example, "docs/api.md", "ssl2:listen"},
     {ranch, "docs/api.md", "ranch:start_listener"},
     {mutual_verification, "docs/tls-options.md", "clients-ca.pem"},
     {system_roots, "docs/tls-options.md", "operating system's roots"},
     {paused_handshake, "docs/tls-options.md", "{handshake, hello}"},
     {replace_ssl, "docs/migrating.md", "sys.config"},
     {cowboy, "docs/migrating.md", "ssl2_cowboy:start_tls"},
     {starttls, "docs/migrating.md", "STARTTLS"},
     {codec, "docs/migrating.md", "ssl2_codec:client"},
     {shared_engine, "docs/operations.md", "ssl2d --socket"},
     {ticket_keys, "docs/operations.md", "ssl2-ticket-keys"},
     {connections_table, "docs/operations.md", "$ ssl2ctl connections"},
     {stats_map, "docs/operations.md", "#{workers =>"},
     {cpp_client, "docs/cpp-client.md", "#include"},
     {package_list, "docs/install.md", "sudo apt-get install"}].

%% Blocks that have no case, with the reason. Those in shell are still parsed, and their scripts and flags looked up.
not_run() ->
    [{"it would run this suite", "README.md", "scripts/test"},
     {"first_example runs it", "README.md", "openssl req"},
     {"dist_SUITE starts such nodes", "docs/clusters.md", "-proto_dist"},
     {"dist_SUITE starts such nodes", "docs/clusters.md", "{server,"},
     {"scripts/test-install calls a release so", "docs/clusters.md", "USE_NODETOOL"},
     {"it measures for minutes; bench_SUITE makes short runs", "docs/clusters.md", "--workloads cluster"},
     {"a drawing", "docs/design.md", "BEAM VM"},
     {"a drawing, whose names named_code_exists looks up", "docs/design.md", "ssl2_sup"},
     {"a drawing", "docs/design.md", "Untouched"},
     {"a drawing", "docs/design.md", "opened ---"},
     {"it needs a container builder", "docs/install.md", "FROM debian"},
     {"it needs a cross-compiler and a sysroot", "docs/install.md", "make BUILD=build-arm64"},
     {"scripts/test-install builds such a project", "docs/install.md", "{deps,"},
     {"scripts/test-install builds such a project", "docs/install.md", "deps: ["},
     {"the suites run without Elixir; the Erlang form is run", "docs/migrating.md", "config :ssl2"},
     {"Debian has no Bandit; thousand_island_SUITE calls the transport", "docs/migrating.md", "{Bandit,"},
     {"it measures for minutes; bench_SUITE makes short runs", "docs/performance.md", "--workloads all"},
     {"it needs two hosts", "docs/performance.md", "--listen"},
     {"it measures for minutes", "docs/performance.md", "mkdir -p docs/results"},
     {"it rewrites the page", "docs/performance.md", "--page"}].

init_per_testcase(Case, Config) ->
    Dir = test_os:temp_dir(),
    Cert = test_certs:self_signed(Dir, #{}),
    Files = [{file, ["cert.pem", "clients-ca.pem"]}, {keyfile, ["key.pem", "server.key", "web/key.pem"]},
             {bothfile, ["server.pem", "example.com.pem"]}, {certfile, ["web/fullchain.pem"]}],
    ok = file:make_dir(filename:join(Dir, "web")),
    [{ok, _} = file:copy(maps:get(Kind, Cert), filename:join(Dir, Name)) || {Kind, Names} <- Files, Name <- Names],
    [{block, Text} || {Known, Page, Words} <- examples(), Known == Case, {_, Text} <- [find(Page, Words)]] ++
        [{dir, Dir}, {cert, Cert} | Config].

end_per_testcase(_, _) -> ok.

%% Every block is run, is a configuration, or has a reason; and every entry above names exactly one block.
every_block_is_accounted_for(_) ->
    Listed = [{Page, find(Page, Words)} || {_, Page, Words} <- examples() ++ not_run()],
    ?assertEqual([], [Block || {_, {Language, _}} = Block <- blocks(), Language /= "toml"] -- Listed).

%% Every relative link names a file, and its fragment a heading.
links_resolve(_) ->
    Pages = ["CHANGELOG.md" | test_markdown:pages()],
    [_ | _] = Links = [{Page, Link} || Page <- Pages, Link <- test_markdown:links(Page)],
    ?assertEqual([], [{Page, Link} || {Page, Link} <- Links, not resolves(Page, uri_string:parse(Link))]).

readme_lists_every_page(_) ->
    ?assertEqual(["README.md"], test_markdown:pages() -- test_markdown:links("README.md")).

%% ssl2d takes every TOML block.
configurations_pass(Config) ->
    [_ | _] = [?assertMatch({0, _}, check(Text, Config), Text) || {_, {"toml", Text}} <- blocks()].

%% Every shell block parses, the scripts that it names exist, and ssl2-bench knows its flags.
shell_blocks_parse(_) ->
    [_ | _] = Texts = [Text || {_, {"sh", Text}} <- blocks()],
    [?assertMatch({0, _}, test_os:run("bash", ["-n", "-c", Text]), Text) || Text <- Texts],
    ?assertEqual([], [Script || Script <- words(Texts, "scripts/[\\w-]+"), not filelib:is_file(test_os:root(Script))]),
    {0, Help} = test_os:run(test_os:build("bin/ssl2-bench"), ["--help"]),
    ?assertEqual([], words(words(Texts, "ssl2-bench .*"), "--[\\w-]+") -- words(Help, "--[\\w-]+")).

%% The table of layers names every folder of the application, and no module calls one that is listed after its own.
layers_run_one_way(_) ->
    {ok, Design} = file:read_file(test_os:root("docs/design.md")),
    {match, [Table]} = re:run(Design, "\\| Layer .*?\n\n", [dotall, {capture, first, list}]),
    {match, Rows} = re:run(Table, "^\\| `(.*?)`", [global, multiline, {capture, all_but_first, list}]),
    Folders = maps:from_list([{list_to_atom(filename:basename(File, ".erl")), filename:dirname(File)}
                              || File <- filelib:wildcard("**/*.erl", test_os:root("bindings/erlang/src"))]),
    Layers = lists:append(Rows),
    ?assertEqual(lists:sort(Layers), lists:usort(maps:values(Folders))),
    Later = fun(Folder) -> tl(lists:dropwhile(fun(Layer) -> Layer /= Folder end, Layers)) end,
    ?assertEqual([], [{Module, Callee} || {Module, Folder} <- maps:to_list(Folders), Callee <- callees(Module),
                                          lists:member(maps:get(Callee, Folders, none), Later(Folder))]).

callees(Module) ->
    {ok, {_, [{imports, Calls}]}} = beam_lib:chunks(code:which(Module), [imports]),
    lists:usort([Callee || {Callee, _, _} <- Calls]).

%% Every source file, script and function of ours that a page names is there, and so is every process in the picture.
named_code_exists(_) ->
    Texts = [element(2, file:read_file(test_os:root(Page))) || Page <- ["CHANGELOG.md" | test_markdown:pages()]],
    Tree = filelib:wildcard("{benchmarks,bindings,ipc,schemas,scripts,service,shm,tests}/**", test_os:root(".")),
    Files = words(Texts, "(?<=`)(scripts/[\\w-]+|[\\w/]+\\.(erl|hrl|cpp|h|proto|pml)(?=`))"),
    IsThere = fun(File) -> lists:any(fun(Path) -> lists:suffix([$/ | File], [$/ | Path]) end, Tree) end,
    ?assertEqual([], [File || File <- Files, not IsThere(File)]),
    ?assertEqual([], [Call || Call <- words(Texts, "(?<=`)\\w*ssl2\\w*:\\w+(/\\d)?"), not is_exported(Call)]),
    {ok, [{application, ssl2, Keys}]} = file:consult(test_os:build("lib/ssl2/ebin/ssl2.app")),
    Registered = [atom_to_list(Name) || Name <- proplists:get_value(registered, Keys)],
    {_, Picture} = find("docs/design.md", "ssl2_sup"),
    ?assertEqual([], [Name || Name <- words([Picture], "ssl2_\\w+") -- Registered, not IsThere(Name ++ ".erl")]).

is_exported(Call) ->
    [Module, Function | Arity] = string:lexemes(Call, ":/"),
    Arities = [integer_to_list(N) || {Name, N} <- (list_to_atom(Module)):module_info(exports),
                                     atom_to_list(Name) == Function],
    Arities /= [] andalso Arity -- Arities == [].

readme_switch(Config) -> replace_ssl(Config).

%% With the certificate that the README's own command makes.
first_example(Config) ->
    {"sh", Command} = find("README.md", "openssl req"),
    [ok = file:delete(filename:join(?config(dir, Config), Name)) || Name <- ["cert.pem", "key.pem"]],
    {0, _} = test_os:run("bash", ["-ec", Command], shell(Config)),
    in_vm(Config, #{start => false}, fun(Port) -> #{'Client' := _} = eval(Config, 9999, Port) end).

api_example(Config) ->
    in_vm(Config, #{start => false}, fun(Port) -> #{'Server' := _} = eval(Config, 4433, Port) end).

ranch(Config) ->
    in_vm(Config, #{start => false}, fun(Port) ->
        test_libraries:with([ranch], fun() -> eval(Config, 5555, Port) end),
        test_service:echo(ssl2, dial(Port, []))
    end).

%% The server takes a client with a certificate, and refuses one without.
mutual_verification(Config) ->
    in_vm(Config, fun(Port) ->
        #{'Listener' := Listener} = eval(Config, 8443, Port),
        Shake = fun(Options) ->
            Server = test_wait:async(fun() -> test_pair:accept(ssl2, Listener) end),
            dial(Port, Options),
            test_wait:await(Server)
        end,
        ?assertMatch({ok, _}, Shake([{certfile, "server.pem"}])),
        ?assertMatch({error, {tls_alert, {certificate_required, _}}}, Shake([]))
    end).

system_roots(Config) ->
    in_vm(Config, fun(Port) ->
        os:putenv("SSL_CERT_FILE", "cert.pem"),
        {_, Port} = test_service:start(here, Port, [{certfile, "server.pem"}]),
        test_service:echo(ssl2, maps:get('Socket', eval(Config, 443, Port)))
    end).

paused_handshake(Config) ->
    in_vm(Config, fun(Port) ->
        Options = [{server_name_indication, "example.com"}, {rfc2818_verification_hostname, "localhost"}],
        test_wait:async(fun() -> ssl2:send(test_wait:until(fun() -> dial(Port, Options) end), "hello") end),
        #{'Socket' := Socket} = eval(Config, 8443, Port),
        ?assertEqual({ok, <<"hello">>}, ssl2:recv(Socket, 5, test_wait:bound()))
    end).

%% With that file, a call to ssl goes through the engine.
replace_ssl(Config) ->
    File = write("sys.config", ?config(block, Config), Config),
    in_vm(Config, #{args => ["-config", File]}, fun(Port) ->
        {_, Port} = test_service:start(here, Port, [{certfile, "server.pem"}]),
        ok = test_service:request(Port),
        ?assertEqual(2, test_http:handshakes())
    end).

cowboy(Config) ->
    in_vm(Config, fun(Port) ->
        test_libraries:with([cowboy], fun() ->
            #{env := #{dispatch := Dispatch}} = test_http:site(),
            eval(Config, 8443, Port, #{'Dispatch' => Dispatch})
        end),
        ?assertEqual({0, <<"https HTTP/2">>},
                     test_http:curl([{root, ?config(cert, Config)}], test_http:url(Port, "/"), []))
    end).

starttls(Config) ->
    in_vm(Config, fun(Port) ->
        {ok, Listener} = gen_tcp:listen(Port, [binary, {ip, ?LOOPBACK}, {packet, line}, {active, false}]),
        Server = test_wait:async(fun() ->
            {ok, Tcp} = gen_tcp:accept(Listener),
            {ok, <<"STARTTLS\r\n">>} = gen_tcp:recv(Tcp, 0),
            ok = gen_tcp:send(Tcp, "220 Go ahead\r\n"),
            {ok, Tls} = ssl2:handshake(Tcp, [{certfile, "server.pem"}], test_wait:bound()),
            ssl2:send(Tls, "250 OK\r\n")
        end),
        #{'Socket' := Socket} = eval(Config, 587, Port),
        ok = test_wait:await(Server),
        ?assertEqual({ok, <<"250 OK\r\n">>}, ssl2:recv(Socket, 0, test_wait:bound()))
    end).

codec(Config) ->
    in_vm(Config, fun(_) -> #{'Client' := _} = eval(?config(block, Config), #{}) end).

%% Each line in turn; the last one sees the VM.
shared_engine(Config) ->
    Socket = filename:join(?config(dir, Config), "engine.sock"),
    [Engine, Vm, Status] = string:lexemes(swap(?config(block, Config), "/tmp/ssl2.sock", Socket), "\n"),
    [test_os:start("bash", ["-c", "exec " ++ string:trim(Line, trailing, "&")], shell(Config)) || Line <- [Engine, Vm]],
    test_wait:until(fun() ->
        {0, Output} = test_os:run("bash", ["-c", Status], shell(Config)),
        ?assertNotEqual(nomatch, string:find(Output, "nonode@nohost"), Output)
    end).

%% The engine takes the file that the commands write, without a warning.
ticket_keys(Config) ->
    {0, <<>>} = test_os:run("bash", ["-ec", ?config(block, Config)], shell(Config)),
    {0, Output} = check("[tickets]\nkey_file = \"ticket-keys\"\n", Config),
    ?assertEqual(nomatch, string:find(Output, "ticket-keys")).

%% The table has the columns that are shown.
connections_table(Config) ->
    #{socket := Path} = Engine = test_engine:start(),
    in_vm(Config, #{env => [{engine, Path}]}, fun(Port) ->
        {_, Port} = test_service:start(here, Port, [{certfile, "server.pem"}]),
        test_service:echo(ssl2, dial(Port, [])),
        {0, Output} = test_engine:ctl(maps:with([socket], Engine), ["connections"]),
        [_, Shown | _] = string:lexemes(?config(block, Config), "\n"),
        [Actual | _] = string:lexemes(binary_to_list(Output), "\n"),
        ?assertEqual(string:lexemes(Shown, " "), string:lexemes(Actual, " "))
    end).

%% The map has the keys that are shown.
stats_map(Config) ->
    in_vm(Config, fun(_) ->
        #{'Shown' := Shown} = eval("Shown = " ++ ?config(block, Config) ++ ".", #{}),
        ?assertEqual(lists:sort(maps:keys(Shown)), lists:sort(maps:keys(ssl2:stats())))
    end).

cpp_client(Config) ->
    #{socket := Path} = test_engine:start(),
    Text = swap(swap(local(?config(block, Config)), "/run/ssl2/engine.sock", Path), 8443, test_os:free_port()),
    Args = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-I", test_os:root("bindings/cpp/include"),
            write("example.cpp", Text, Config), test_os:build("packaging/libssl2_client.a"), "-lprotobuf-lite"],
    ?assertEqual({0, <<>>}, test_os:run("c++", Args, shell(Config))),
    ?assertEqual({0, <<"hello\n">>}, test_os:run(filename:join(?config(dir, Config), "a.out"), [], shell(Config))).

%% The line names the packages that the script would install on a bare system. Boost's name differs between releases.
package_list(Config) ->
    ok = file:change_mode(write("dpkg-query", "#!/bin/sh\n", Config), 8#755),
    Bare = #{env => [{"PATH", ?config(dir, Config) ++ ":" ++ os:getenv("PATH")}]},
    {1, Line} = test_os:run(test_os:root("scripts/install-packages"), ["--check", "build"], Bare),
    Packages = fun(Text) -> words([re:replace(Text, "libboost[\\d.]*", "libboost")], "\\w\\S*") end,
    ?assertEqual(Packages(Line), Packages(?config(block, Config))).

blocks() -> [{Page, Block} || Page <- test_markdown:pages(), Block <- test_markdown:blocks(Page)].

find(Page, Words) ->
    case [Block || {_, Text} = Block <- test_markdown:blocks(Page), string:find(Text, Words) /= nomatch] of
        [Block] -> Block;
        Blocks -> error({not_one_block, Page, Words, Blocks})
    end.

resolves(_, #{scheme := _}) ->
    true;
resolves(Page, #{path := Path} = Link) ->
    Target = if Path == "" -> Page; true -> filename:join(filename:dirname(Page), Path) end,
    filelib:is_file(test_os:root(Target)) andalso
        [Name || #{fragment := Name} <- [Link], not lists:member(Name, test_markdown:anchors(Target))] == [].

%% The distinct matches in a text, or in a list of them.
words(Texts, Pattern) when is_list(Texts) ->
    words(iolist_to_binary(lists:join("\n", Texts)), Pattern);
words(Text, Pattern) ->
    {match, Matches} = re:run(Text, Pattern, [global, {capture, first, list}]),
    lists:usort(lists:append(Matches)).

in_vm(Config, Fun) -> in_vm(Config, #{}, Fun).
in_vm(Config, Options, Fun) ->
    Vm = test_vm:start(Options),
    Port = test_os:free_port(),
    test_vm:call(Vm, fun() -> ok = file:set_cwd(?config(dir, Config)), Fun(Port) end),
    test_vm:stop(Vm).

%% Evaluates the case's block as the shell would, and returns its variables.
eval(Config, Shown, Port) -> eval(Config, Shown, Port, #{}).
eval(Config, Shown, Port, Variables) -> eval(swap(?config(block, Config), Shown, Port), Variables).

eval(Text, Variables) ->
    {ok, Tokens, _} = erl_scan:string(local(Text)),
    {ok, Expressions} = erl_parse:parse_exprs(Tokens),
    {value, _, Bindings} = erl_eval:exprs(Expressions, Variables),
    Bindings.

local(Text) ->
    ?assertEqual(nomatch, re:run(Text, "connect\\((?!\"localhost\"|Tcp,)"), "Examples connect only to localhost"),
    Text.

swap(Text, Old, New) when is_integer(Old) ->
    swap(Text, integer_to_list(Old), integer_to_list(New));
swap(Text, Old, New) ->
    [_, _ | _] = Parts = string:split(Text, Old, all),
    lists:append(lists:join(New, Parts)).

dial(Port, Options) ->
    {ok, Socket} = ssl2:connect("localhost", Port, [{cacertfile, "cert.pem"} | Options], test_wait:bound()),
    Socket.

check(Toml, Config) ->
    test_os:run(test_os:build("bin/ssl2d"), ["--config", write("ssl2d.toml", Toml, Config), "--check"]).

shell(Config) -> #{cd => ?config(dir, Config), env => [{"PATH", test_os:build("bin") ++ ":" ++ os:getenv("PATH")}]}.

write(Name, Text, Config) ->
    File = filename:join(?config(dir, Config), Name),
    ok = file:write_file(File, Text),
    File.
