%% An ssl2 server socket whose peer is OTP's ssl on a gen_tcp socket that the test also holds, and so can misuse.
%%
%%   {Ours, Peer, Tcp} = test_tcp:connect(Config, Options),      % Options are the ssl2 listener's
%%   test_tcp:reset(Tcp).
%%
%% dial/1 makes a plain connection to a port, and handshake/1,2 runs ssl's client handshake on one.
-module(test_tcp).

-export([connect/2, connect/3, dial/1, handshake/1, handshake/2, reset/1]).

connect(Config, Options) -> connect(Config, Options, []).
connect(Config, Options, PeerOptions) ->
    {Listener, Port} = test_pair:listen(Config, #{server_options => Options}),
    Tcp = dial(Port),
    {ok, Ours} = ssl2:accept(Listener, test_wait:bound()),
    Handshake = test_wait:async(fun() -> ssl2:handshake(Ours, test_wait:bound()) end),
    {ok, Peer} = handshake(Tcp, PeerOptions),
    ok = test_wait:await(Handshake),
    ok = ssl2:close(Listener),
    {Ours, Peer, Tcp}.

dial(Port) ->
    {ok, Tcp} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}, {nodelay, true}], test_wait:bound()),
    Tcp.

handshake(Tcp) -> handshake(Tcp, []).
handshake(Tcp, Options) ->
    ssl:connect(Tcp, [binary, {active, false}, {verify, verify_none} | Options], test_wait:bound()).

reset(Tcp) ->
    ok = inet:setopts(Tcp, [{linger, {true, 0}}]),
    true = port_close(Tcp),
    ok.
