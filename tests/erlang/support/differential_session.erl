%% Differential scenarios on handshakes and on what they settle. Each export takes a stage and returns what it saw.
-module(differential_session).

-compile([export_all, nowarn_export_all]).

-import(differential_stage, [pair/2, pair/3, meet/3]).

-define(WAIT, test_wait:bound()).
-define(PASSIVE, [binary, {active, false}]).
-define(ALPN(Role, Names),
        {case Role of client -> alpn_advertised_protocols; server -> alpn_preferred_protocols end, Names}).
-define(OTHER(Role), case Role of client -> server; server -> client end).

peer_certificate(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage, ?PASSIVE),
    Api:peercert(S).

protocol_agreed(#{api := Api, role := Role} = Stage) ->
    {S, Peer} = pair(Stage, [?ALPN(Role, [<<"a">>, <<"b">>, <<"c">>])], [?ALPN(?OTHER(Role), [<<"c">>, <<"b">>])]),
    [Api:negotiated_protocol(S), ssl:negotiated_protocol(Peer)].

protocol_not_offered(#{api := Api, role := Role} = Stage) ->
    {S, _Peer} = pair(Stage, [?ALPN(Role, [<<"a">>])]),
    Api:negotiated_protocol(S).

protocols_disagree(#{role := Role} = Stage) ->
    meet(Stage, [?ALPN(Role, [<<"a">>])], [?ALPN(?OTHER(Role), [<<"b">>])]).

versions_disagree(#{version := Version} = Stage) ->
    element(1, meet(Stage, [], [{versions, ['tlsv1.2', 'tlsv1.3'] -- [Version]}])).

server_name_on_a_client(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage#{role := client}, ?PASSIVE),
    Api:connection_information(S, [sni_hostname]).

%% A client would offer an earlier scenario's session whenever the kernel gives out a port again.
information(#{api := Api, role := Role, version := Version, client := Client} = Stage) ->
    {S, Peer} = pair(Stage#{client := [{reuse_sessions, false} || Version =:= 'tlsv1.2'] ++ Client}, ?PASSIVE),
    Suite = [selected_cipher_suite],
    [Api:connection_information(S, [protocol]), [Api:connection_information(S, [sni_hostname]) || Role =:= server],
     Api:connection_information(S, [session_resumption]), Api:connection_information(S, [no_such_item]),
     Api:connection_information(S, Suite) =:= ssl:connection_information(Peer, Suite)].

keys_are_updated(#{api := Api, version := 'tlsv1.3'} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [{Api:update_keys(S, Type), Api:send(S, "a"), ssl:recv(Peer, 1, ?WAIT), ssl:send(Peer, "b"), Api:recv(S, 1, ?WAIT)}
     || Type <- [write, read_write, neither]];
keys_are_updated(_Stage) ->
    needs_tls_1_3.

exported_keys(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    %% On TLS 1.2 ssl returns a binary, where its type promises a list.
    Export = fun(Module, Socket) ->
        case Module:export_key_materials(Socket, [<<"label">>], [<<"context">>], [40]) of
            {ok, Keys} -> {ok, iolist_to_binary(Keys)};
            Error -> Error
        end
    end,
    erlang:function_exported(ssl, export_key_materials, 4) andalso
        [Export(Api, S) =:= Export(ssl, Peer), element(1, Export(Api, S))].

secrets(#{api := Api, version := 'tlsv1.2'} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    [Api:connection_information(S, [Name]) =:= ssl:connection_information(Peer, [Name])
     || Name <- [client_random, server_random, master_secret]];
secrets(_Stage) ->
    needs_tls_1_2.

pseudo_random_function(#{api := Api, version := 'tlsv1.2'} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    Arguments = [master_secret, <<"label">>, [client_random, server_random], 20],
    {ok, Bytes} = apply(Api, prf, [S | Arguments]),
    [byte_size(Bytes), {ok, Bytes} =:= apply(ssl, prf, [Peer | Arguments])];
pseudo_random_function(_Stage) ->
    needs_tls_1_2.

%% Asked to renegotiate TLS 1.3, OTP 25's ssl brings its whole application down.
renegotiation(#{api := Api} = Stage) ->
    {S, _Peer} = pair(Stage#{version := 'tlsv1.2'}, ?PASSIVE, [{active, true}]),
    Api:renegotiate(S).

downgrade(#{api := Api} = Stage) ->
    {S, Peer} = pair(Stage, ?PASSIVE),
    Self = self(),
    spawn(fun() -> ssl:close(Peer, {Self, 1000}) end),
    case Api:close(S, {self(), 1000}) of
        {error, notsup} -> refused;
        _ -> attempted
    end.
