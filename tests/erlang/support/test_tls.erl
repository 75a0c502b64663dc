%% Handshakes and their outcomes, for the suites on TLS options.
%%
%%   all() -> test_tls:all(test_tls:sides()).           % groups: ssl2 as client and as server, on each TLS version
%%   init_per_group(Name, Config) -> test_tls:enter(Name, Config).
%%   ok = test_tls:verdict(Config, PeerCert, OurOptions).
%%   ?assertEqual(unknown_ca, test_tls:alert(Config, Spec)).
%%
%% A Spec is test_pair's. Inside a group it gets the group's version.
-module(test_tls).

-export([sides/0, versions/0, all/1, groups/2, enter/2]).
-export([spec/3, pair/3, connect/2, outcome/2, alert/2, verdict/3, verdict/4, presenting/1]).
-export([echo/2, info/2, serve/2, visit/2, with_tickets/1, option_names/0]).

-include_lib("stdlib/include/assert.hrl").

sides() -> [client_tls12, client_tls13, server_tls12, server_tls13].
versions() -> [tls12, tls13].

all(Names) -> [{group, Name} || Name <- Names].
groups(Names, Cases) -> [{Name, [], Cases} || Name <- Names].

%% Adds `version' and, for a side, `role': which end ssl2 is.
enter(Name, Config) ->
    Words = string:lexemes(atom_to_list(Name), "_"),
    [{version, 'tlsv1.2'} || lists:member("tls12", Words)] ++ [{version, 'tlsv1.3'} || lists:member("tls13", Words)]
        ++ [{role, list_to_atom(Role)} || [Role, _] <- [Words]] ++ Config.

%% The Spec for ssl2 in the group's role, against ssl.
spec(Config, Ours, Theirs) ->
    case proplists:get_value(role, Config) of
        client -> #{server => ssl, client_options => Ours, server_options => Theirs};
        server -> #{client => ssl, server_options => Ours, client_options => Theirs}
    end.

%% {OurSocket, TheirSocket}.
pair(Config, Ours, Theirs) ->
    {Client, Server} = connect(Config, spec(Config, Ours, Theirs)),
    case proplists:get_value(role, Config) of
        client -> {Client, Server};
        server -> {Server, Client}
    end.

%% {Client, Server}, once data has passed both ways.
connect(Config, Spec) ->
    {Client, Server} = test_pair:connect(Config, versioned(Config, Spec)),
    ok = echo(Client, Server),
    {Client, Server}.

%% `ok' if data passes both ways, or else {ClientsReason, ServersReason}.
outcome(Config, Spec) ->
    case test_pair:attempt(Config, versioned(Config, Spec)) of
        {{ok, Client}, {ok, Server}} ->
            ok = echo(Client, Server),
            %% Ours first: ssl's close can wait for its peer's.
            [Module:close(Socket) || Module <- [ssl2, ssl], Socket <- [Client, Server], module(Socket) == Module],
            ok;
        {Client, Server} ->
            {reason(Client), reason(Server)}
    end.

%% `ok', or the alert that ended the handshake.
alert(Config, Spec) ->
    case outcome(Config, Spec) of
        ok -> ok;
        {Client, Server} -> same_alert(Client, Server)
    end.

%% What ssl2 in the group's role makes of a peer that presents Cert: `ok' or {Alert, Text}.
verdict(Config, Cert, Options) -> verdict(Config, Cert, Options, #{}).
verdict(Config, Cert, Options, More) ->
    Role = proplists:get_value(role, Config),
    Spec = maps:merge(spec(Config, Options, presenting(Cert)), More),
    case outcome(Config, maps:merge(Spec, maps:from_list([{cert, none} || Role == client]))) of
        ok -> ok;
        {Client, Server} ->
            {tls_alert, {_, Text}} = if Role == client -> Client; true -> Server end,
            {same_alert(Client, Server), Text}
    end.

presenting(none) -> [];
presenting(#{chain := Chain, key := Key}) -> [{cert, Chain}, {key, Key}].

echo(One, Other) ->
    lists:foreach(fun({From, To}) ->
        ok = (module(From)):send(From, <<"ping">>),
        {ok, <<"ping">>} = (module(To)):recv(To, 4, test_wait:bound())
    end, [{One, Other}, {Other, One}]).

info(Socket, Name) ->
    {ok, [{Name, Value}]} = (module(Socket)):connection_information(Socket, [Name]),
    Value.

%% A listener that outlives its connections.
serve(Config, Spec) ->
    Versioned = versioned(Config, Spec),
    {Listener, Port} = test_pair:listen(Config, Versioned),
    Versioned#{listener => Listener, port => Port}.

%% Connects to what serve/2 gave: {Client, Server} once data has passed, or the alert.
visit(#{listener := Listener, port := Port} = Served, Spec) ->
    Owner = self(),
    Module = module(Listener),
    Acceptor = test_wait:async(fun() ->
        Result = test_pair:accept(Module, Listener),
        [ok = Module:controlling_process(Socket, Owner) || {ok, Socket} <- [Result]],
        Result
    end),
    case {test_pair:dial(Port, maps:merge(Served, Spec)), test_wait:await(Acceptor)} of
        {{ok, Client}, {ok, Server}} -> ok = echo(Client, Server), {with_tickets(Client), Server};
        {Client, Server} -> same_alert(reason(Client), reason(Server))
    end.

%% Returns a client once the VM has the tickets that came before its last data. Data travels in the ring, and can
%% overtake them; a reply from the engine cannot.
with_tickets(Client) ->
    [{ok, _} = ssl2:getopts(Client, [nodelay]) || module(Client) == ssl2],
    Client.

versioned(Config, Spec) -> maps:merge(maps:from_list([Pair || {version, _} = Pair <- Config]), Spec).

module(Socket) when element(1, Socket) == ssl2_socket -> ssl2;
module(_) -> ssl.

%% An end whose handshake returned learns of a refusal when it reads.
reason({error, Reason}) ->
    Reason;
reason({ok, Socket}) ->
    {error, Reason} = (module(Socket)):recv(Socket, 0, test_wait:bound()),
    Reason.

%% An alert is missed by an end of ssl that was not reading, or whose peer reset the connection after sending it.
same_alert(Client, Server) ->
    Alerts = lists:usort([Alert || {tls_alert, {Alert, _}} <- [Client, Server]]),
    ?assertMatch([_], Alerts, {Client, Server}),
    ?assertEqual([], [Other || Other <- [Client, Server], Other /= closed, not is_alert(Other)]),
    hd(Alerts).

is_alert(Reason) -> is_tuple(Reason) andalso element(1, Reason) == tls_alert.

%% Every TLS option that the parser knows.
option_names() ->
    {ok, {_, [{atoms, Atoms}]}} = beam_lib:chunks(code:which(ssl2_tls_options), [atoms]),
    [Name || {_, Name} <- Atoms, ssl2_tls_options:is_known(Name)].
