%% Where a differential scenario plays. The subject is a socket of the module under test, `ssl' or `ssl2_compat'; its
%% peer is always a passive, binary `ssl' socket. A stage is a map of the module, the subject's role, the TLS version,
%% and the TLS options of a client and of a server.
-module(differential_stage).

-export([play/2, pair/2, pair/3, meet/3, options/2, listen/2, port/2, next/0, quiet/0, hang_up/1,
         gone/2, in_process/1]).

-define(WAIT, test_wait:bound()).

%% Runs the scenario in a process of its own, and returns what it saw without the parts that differ from run to run.
play(Scenario, Stage) ->
    scrub(in_process(fun() -> Scenario(Stage) end)).

in_process(Fun) ->
    await(start(Fun)).

pair(Stage, Options) ->
    pair(Stage, Options, []).

pair(Stage, Options, PeerOptions) ->
    {{ok, Subject}, {ok, Peer}} = meet(Stage, Options, PeerOptions),
    {Subject, Peer}.

%% The results of both handshakes. The caller owns both sockets.
meet(#{api := Api, role := client} = Stage, Options, PeerOptions) ->
    Listener = listen(Stage#{api := ssl}, [binary, {active, false} | PeerOptions]),
    Peer = start_peer(fun() -> accept(ssl, Listener) end),
    Subject = Api:connect("localhost", port(ssl, Listener), last_wins(options(client, Stage) ++ Options), ?WAIT),
    {Subject, await(Peer)};
meet(#{api := Api, role := server} = Stage, Options, PeerOptions) ->
    Listener = listen(Stage, Options),
    Port = port(Api, Listener),
    All = [binary, {active, false} | options(client, Stage)] ++ PeerOptions,
    Peer = start_peer(fun() -> ssl:connect("localhost", Port, last_wins(All), ?WAIT) end),
    {accept(Api, Listener), await(Peer)}.

options(Role, #{version := Version} = Stage) ->
    [{versions, [Version]}, {nodelay, true}, {log_level, none} | maps:get(Role, Stage)].

listen(#{api := Api} = Stage, Options) ->
    {ok, Listener} = Api:listen(0, last_wins([{ip, {127, 0, 0, 1}} | options(server, Stage)] ++ Options)),
    Listener.

port(Api, Listener) ->
    {ok, {_, Port}} = Api:sockname(Listener),
    Port.

%% The next message, which the scenario expects to come.
next() ->
    receive Message -> Message after ?WAIT -> no_message end.

%% The messages that are there although the scenario expects none.
quiet() ->
    receive Message -> [Message | quiet()] after 50 -> [] end.

%% OTP 29's close waits for the other end's, which a passive ssl2_compat socket makes only once it has read to the end.
hang_up(Peer) ->
    spawn(fun() -> ssl:close(Peer) end),
    ok.

%% ssl's processes outlive a closed connection for a moment, and meanwhile answer otherwise. ssl2_compat gets no grace.
gone(ssl, Socket) -> test_wait:equal({error, closed}, fun() -> ssl:send(Socket, "late") end);
gone(ssl2_compat, _Socket) -> ok.

%% OTP 25 may let the first of two TLS options win.
last_wins(Options) ->
    lists:reverse(lists:uniq(fun({Name, _}) -> Name; (Other) -> Other end, lists:reverse(Options))).

accept(Api, Listener) ->
    {ok, Socket} = Api:transport_accept(Listener, ?WAIT),
    Api:handshake(Socket, ?WAIT).

start_peer(Open) ->
    Owner = self(),
    start(fun() ->
        Result = Open(),
        [ssl:controlling_process(Socket, Owner) || {ok, Socket} <- [Result]],
        Result
    end).

start(Fun) ->
    spawn_monitor(fun() ->
        exit({result, try Fun() catch Class:Reason:Stack -> {crashed, Class, Reason, Stack} end})
    end).

await({Pid, Monitor}) ->
    receive
        {'DOWN', Monitor, process, Pid, {result, Result}} -> Result
    after 2 * ?WAIT -> {crashed, hung, Pid, process_info(Pid, current_stacktrace)}
    end.

scrub({tls_alert, {Alert, Text}}) when is_list(Text) -> {tls_alert, Alert};
scrub({invalid_packet, Buffered}) when is_binary(Buffered) -> invalid_packet;
scrub(Socket) when element(1, Socket) =:= sslsocket -> socket;
scrub(Tuple) when is_tuple(Tuple) -> list_to_tuple(scrub(tuple_to_list(Tuple)));
scrub([Head | Tail]) -> [scrub(Head) | scrub(Tail)];
scrub(Other) -> Other.
