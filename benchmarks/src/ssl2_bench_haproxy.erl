%% @private
%% HAProxy, ending TLS in front of a gen_tcp server. It is started by that server's VM, and so shares its core.
-module(ssl2_bench_haproxy).

-export([path/0, start/3]).

-define(RETRY_MS, 20).
-define(START_RETRIES, 500).

%% Only root has sbin on its PATH.
-spec path() -> file:filename() | false.
path() -> os:find_executable("haproxy", os:getenv("PATH", "") ++ ":/usr/sbin").

-spec start(file:filename(), inet:ip_address(), inet:port_number()) -> {ok, fun(() -> ok), inet:port_number()}.
start(Scratch, Ip, Backend) ->
    Port = free_port(Ip),
    File = filename:join(Scratch, "haproxy.cfg"),
    ok = file:write_file(File, configuration(Scratch, inet:ntoa(Ip), Port, Backend)),
    Program = ssl2_bench_program:start(path(), ["-db", "-f", File]),
    listens(Ip, Port, ?START_RETRIES) orelse exit({haproxy, ssl2_bench_program:stop(Program)}),
    {ok, fun() -> _ = ssl2_bench_program:stop(Program), ok end, Port}.

configuration(Scratch, Host, Port, Backend) ->
    #{version := Version, cipher := Cipher, group := Group} = ssl2_bench_tls:pinned(),
    unicode:characters_to_binary(io_lib:format(
        "global\n  nbthread 1\n  maxconn 4096\n  tune.bufsize 262144\n"
        "listen bench\n  mode tcp\n  timeout connect 1m\n  timeout client 1m\n  timeout server 1m\n"
        "  bind ~s:~b ssl crt '~ts' ssl-min-ver ~s ciphersuites ~s curves ~s no-tls-tickets\n"
        "  server vm ~s:~b\n",
        [Host, Port, ssl2_bench_tls:certfile(Scratch), Version, Cipher, Group, Host, Backend]
    )).

%% Finds a free port, because HAProxy cannot choose one itself.
free_port(Ip) ->
    {ok, Listener} = gen_tcp:listen(0, [{ip, Ip}]),
    {ok, Port} = inet:port(Listener),
    ok = gen_tcp:close(Listener),
    Port.

listens(Ip, Port, Retries) ->
    case gen_tcp:connect(Ip, Port, [{active, false}]) of
        {ok, Socket} -> ok =:= gen_tcp:close(Socket);
        {error, _} -> Retries > 0 andalso timer:sleep(?RETRY_MS) =:= ok andalso listens(Ip, Port, Retries - 1)
    end.
