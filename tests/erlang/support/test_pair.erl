%% Two connected TLS sockets on loopback, both owned by the caller, in passive binary mode unless told otherwise.
%%
%%   init_per_suite(Config) -> test_pair:start(Config).     % starts ssl and ssl2, adds test_certs:standard/1
%%   end_per_suite(_) -> test_pair:stop().
%%   {Client, Server} = test_pair:connect(Config, #{server => ssl, client_options => [{packet, 4}]}).
%%
%% The map may hold:
%%   client, server => ssl2 (default) | ssl | ssl2_compat
%%   client_options, server_options => [...]   replace the defaults of the same name
%%   cert => Cert | none     what the server presents; by default Config's `server'
%%   version => 'tlsv1.2' | 'tlsv1.3', ip => Address to listen on, host => what the client connects to (the ip)
%% A client of ssl or ssl2_compat gets {verify, verify_none} unless its options name `verify'.
-module(test_pair).

-export([start/1, stop/0, connect/1, connect/2, attempt/2, listen/2, accept/2, dial/2, port/1, port/2]).
-export([add_bystanders/1, check_bystanders/1, dispatcher/1, handle/1]).

-include("stream/ssl2_row.hrl").

start(Config) ->
    {ok, _} = application:ensure_all_started(ssl),
    {ok, _} = application:ensure_all_started(ssl2),
    test_certs:standard(Config).

stop() -> application:stop(ssl2).

connect(Config) -> connect(Config, #{}).
connect(Config, Spec) ->
    {{ok, Client}, {ok, Server}} = attempt(Config, Spec),
    {Client, Server}.

%% As connect/2, for handshakes that may fail: each side is {ok, Socket} or {error, Reason}.
attempt(Config, Spec) ->
    Module = maps:get(server, Spec, ssl2),
    {Listener, Port} = listen(Config, Spec),
    Owner = self(),
    Acceptor = test_wait:async(fun() -> give(Module, accept(Module, Listener), Owner) end),
    Client = dial(Port, Spec),
    Server = case Client of
        {error, Reason} when element(1, Reason) == options -> test_wait:kill(Acceptor), {error, no_client};
        _ -> test_wait:await(Acceptor)
    end,
    ok = Module:close(Listener),
    {Client, Server}.

%% The server's half of Spec: {Listener, Port}.
listen(Config, Spec) ->
    Module = maps:get(server, Spec, ssl2),
    Ip = ip(Spec),
    Identity = case maps:get(cert, Spec, proplists:get_value(server, Config)) of
        none -> [];
        Cert -> test_certs:identity(Cert)
    end,
    Defaults = [{ip, Ip} | Identity] ++ [inet6 || tuple_size(Ip) == 8] ++ defaults(Module, Spec),
    {ok, Listener} = Module:listen(0, override(Defaults, maps:get(server_options, Spec, []))),
    {Listener, port(Module, Listener)}.

%% Accepts and shakes hands: {ok, Socket} or {error, Reason}.
accept(ssl2, Listener) ->
    {ok, Socket} = ssl2:accept(Listener, test_wait:bound()),
    case ssl2:handshake(Socket, test_wait:bound()) of
        ok -> {ok, Socket};
        Other -> Other
    end;
accept(Module, Listener) ->
    {ok, Socket} = Module:transport_accept(Listener, test_wait:bound()),
    Module:handshake(Socket, test_wait:bound()).

%% The client's half of Spec: {ok, Socket} or {error, Reason}.
dial(Port, Spec) ->
    Module = maps:get(client, Spec, ssl2),
    Defaults = [{verify, verify_none} || Module /= ssl2] ++ defaults(Module, Spec),
    Options = override(Defaults, maps:get(client_options, Spec, [])),
    Module:connect(maps:get(host, Spec, ip(Spec)), Port, Options, test_wait:bound()).

%% For init_per_testcase: two pairs, so that every worker of a small engine has one end.
add_bystanders(Config) -> [{bystanders, [connect(Config) || _ <- [1, 2]]} | Config].

%% For end_per_testcase.
check_bystanders(Config) ->
    Ping = fun({Client, Server}) -> test_stream:ping({ssl2, Client}, {ssl2, Server}) end,
    try
        lists:foreach(Ping, proplists:get_value(bystanders, Config))
    catch
        error:Reason -> {fail, {bystander, Reason}}
    end.

dispatcher(Socket) -> (element(2, ssl2_socket:row(Socket)))#row.channel.
handle(Socket) -> (element(2, ssl2_socket:row(Socket)))#row.handle.

port(Socket) -> port(ssl2, Socket).
port(Module, Socket) ->
    {ok, {_, Port}} = Module:sockname(Socket),
    Port.

ip(Spec) -> maps:get(ip, Spec, {127, 0, 0, 1}).

defaults(ssl2, Spec) -> [{versions, [Version]} || #{version := Version} <- [Spec]];
defaults(_, Spec) -> [{mode, binary}, {active, false}, {nodelay, true} | defaults(ssl2, Spec)].

override(Defaults, Options) ->
    Names = lists:map(fun name/1, Options),
    [Default || Default <- Defaults, not lists:member(name(Default), Names)] ++ Options.

name(Mode) when Mode == binary; Mode == list -> mode;
name(Option) when is_tuple(Option) -> element(1, Option);
name(Option) -> Option.

%% An active socket's early messages follow it to the new owner.
give(Module, {ok, Socket}, Owner) ->
    [Owner ! Message || Message <- socket_messages(Socket)],
    _ = Module:controlling_process(Socket, Owner),
    [Owner ! Message || Message <- socket_messages(Socket)],
    {ok, Socket};
give(_, Other, _) ->
    Other.

socket_messages(Socket) ->
    receive Message when element(2, Message) == Socket -> [Message | socket_messages(Socket)] after 0 -> [] end.
