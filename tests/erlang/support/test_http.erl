%% A small Cowboy site, and curl to talk to it.
%%   /             "Scheme Version"
%%   /echo         the request's body
%%   /cert         the client's certificate as DER, or "none"
%%   /file         the given file, through sendfile
%%   /proxy        the source address of the PROXY header
%%   /ws           a WebSocket that echoes
-module(test_http).

-export([site/0, site/1, url/2, curl/3, gun/3, handshakes/0]).
-export([init/2, websocket_handle/2, websocket_info/2]).

site() -> site("/dev/null").
site(File) ->
    Routes = [{"/file", cowboy_static, {file, File}}, {'_', ?MODULE, []}],
    #{env => #{dispatch => cowboy_router:compile([{'_', Routes}])}, max_keepalive => 100000}.

url(Port, Path) -> "https://localhost:" ++ integer_to_list(Port) ++ Path.

%% Verifies the server against Config's root.
curl(Config, Url, Args) ->
    #{rootfile := Root} = proplists:get_value(root, Config),
    test_os:run("curl",
                ["--disable", "--silent", "--show-error", "--noproxy", "*", "--ipv4", "--cacert", Root, Url | Args]).

gun(Port, Protocol, TlsOptions) ->
    Options = #{transport => tls, transport_opts => TlsOptions, protocols => [Protocol], retry => 0},
    {ok, Gun} = gun:open("localhost", Port, Options),
    {Gun, gun:await_up(Gun, test_wait:bound())}.

%% How many handshakes this VM's engine has completed.
handshakes() ->
    maps:get(handshakes, ssl2:stats()).

init(#{path := <<"/ws">>} = Request, State) ->
    {cowboy_websocket, Request, State};
init(#{path := <<"/echo">>} = Request, State) ->
    {ok, Body, Read} = cowboy_req:read_body(Request, #{length => 1 bsl 26, period => test_wait:bound()}),
    {ok, cowboy_req:reply(200, #{}, Body, Read), State};
init(Request, State) ->
    {ok, cowboy_req:reply(200, #{}, body(Request), Request), State}.

body(#{path := <<"/cert">>, cert := undefined}) -> "none";
body(#{path := <<"/cert">>, cert := Der}) -> Der;
body(#{path := <<"/proxy">>, proxy_header := #{src_address := Address}}) -> inet:ntoa(Address);
body(#{scheme := Scheme, version := Version}) -> [Scheme, " ", atom_to_list(Version)].

websocket_handle(Frame, State) -> {[Frame], State}.
websocket_info(_Message, State) -> {[], State}.
