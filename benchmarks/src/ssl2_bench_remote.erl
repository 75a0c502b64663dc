%% @private
%% One end only. The listening end has a port that tells each caller, in JSON, where its servers are.
-module(ssl2_bench_remote).

-export([serve/1, servers/1, server/3]).
-export_type([servers/0]).

-opaque servers() :: local | {inet:ip_address(), [map()]}.

-define(DIRECTORY_TIMEOUT_MS, 10000).
-define(DIRECTORY_OPTIONS, [binary, {active, false}, {packet, 2}]).

-spec serve(ssl2_bench_flags:t()) -> ok.
serve(#{listen := {Host, Port}, timeout := Seconds} = Flags) ->
    Ip = resolve(Host),
    Listener = expect(gen_tcp:listen(Port, [{ip, Ip}, {reuseaddr, true} | ?DIRECTORY_OPTIONS]), "listen on", Host),
    Chosen = maps:get(peers, Flags, ssl2_bench_peers:all()),
    Started = [
        start_servers(Peer, Ip, Port, Index, Flags)
     || {Index, Peer} <- lists:enumerate(ssl2_bench_peers:all()),
        lists:member(Peer, Chosen -- [haproxy]),
        ssl2_bench_peers:absence(Peer, stream) =:= none
    ],
    {Rigs, Entries} = lists:unzip(Started),
    {ok, Bound} = inet:port(Listener),
    io:format("Listening on ~s:~b for ~b s~n", [Host, Bound, Seconds]),
    answer(Listener, ssl2_bench_json:encode(lists:append(Entries)), erlang:monotonic_time(second) + Seconds),
    lists:foreach(fun ssl2_bench_rig:stop/1, Rigs).

start_servers(Peer, Ip, Base, Index, Flags) ->
    Rig = ssl2_bench_rig:start(Peer, Flags),
    Entries = [
        #{peer => Peer, http => Kind =:= http, port => start_server(Rig, Workload, Ip, Base + min(Base, 1) * Offset)}
     || {Name, Offset} <- [{"reference", 2 * Index - 1}, {"http_small", 2 * Index}],
        #{kind := Kind} = Workload <- ssl2_bench_workloads:named(Name),
        ssl2_bench_peers:suits(Peer, Workload#{mode => passive}),
        ssl2_bench_peers:absence(Peer, Kind) =:= none
    ],
    {Rig, Entries}.

start_server(Rig, Workload, Ip, Port) ->
    [Result] = ssl2_bench_rig:step(Rig, {serve, Workload, Ip, Port}),
    expect(Result, "listen on port", integer_to_list(Port)).

answer(Listener, Directory, Until) ->
    case gen_tcp:accept(Listener, 1000 * max(0, Until - erlang:monotonic_time(second))) of
        {ok, Socket} ->
            _ = gen_tcp:send(Socket, Directory),
            ok = gen_tcp:close(Socket),
            answer(Listener, Directory, Until);
        {error, _} ->
            ok
    end.

-spec servers(ssl2_bench_flags:t()) -> servers().
servers(#{connect := {Host, Port}}) ->
    Ip = resolve(Host),
    Socket = expect(gen_tcp:connect(Ip, Port, ?DIRECTORY_OPTIONS, ?DIRECTORY_TIMEOUT_MS), "connect to", Host),
    Text = expect(gen_tcp:recv(Socket, 0, ?DIRECTORY_TIMEOUT_MS), "find an ssl2-bench at", Host),
    ok = gen_tcp:close(Socket),
    case ssl2_bench_json:decode(Text) of
        {ok, Entries} when is_list(Entries) -> {Ip, Entries};
        _ -> ssl2_bench_error:fail("what listens at ~ts:~b is not ssl2-bench", [Host, Port])
    end;
servers(#{}) ->
    local.

-spec server(ssl2_bench_peers:t(), atom(), servers()) ->
    {ok, local | {inet:ip_address(), inet:port_number()}} | {absent, binary()}.
server(_, _, local) ->
    {ok, local};
server(Peer, Kind, {Ip, Entries}) ->
    Wanted = {atom_to_binary(Peer), Kind =:= http},
    case [Port || #{peer := Name, http := Http, port := Port} <- Entries, {Name, Http} =:= Wanted] of
        [Port | _] -> {ok, {Ip, Port}};
        [] -> {absent, <<"the other end does not serve it">>}
    end.

resolve(Host) ->
    case inet:getaddr(Host, inet) of
        {ok, Ip} -> Ip;
        {error, _} -> expect(inet:getaddr(Host, inet6), "resolve", Host)
    end.

expect({ok, Value}, _, _) -> Value;
expect({error, Reason}, Verb, Object) -> ssl2_bench_error:fail("cannot ~s ~ts: ~0tp", [Verb, Object, Reason]).
