%% A TLS 1.3 peer that writes whatever records it likes. OTP's ssl shakes hands, and then only lends its keys.
%%
%%   {Ours, Peer} = test_records:to_server(Config, Options),      % Ours is an ssl2 socket with these options
%%   {Bytes, Next} = test_records:seal([{data, <<"a">>}, key_update, {handshake, Message}, {alert, <<1, 90>>}], Peer),
%%   gen_tcp:send(test_records:tcp(Peer), Bytes).
%%
%% to_client/2 is the same with ssl2 as the client.
-module(test_records).

-export([to_server/2, to_client/2, seal/2, tcp/1]).

to_server(Config, Options) ->
    {Ours, Ssl, Tcp} = test_tcp:connect(Config, Options, options()),
    {Ours, peer(Ssl, Tcp, client)}.

to_client(Config, Options) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {active, false}, {ip, {127, 0, 0, 1}}]),
    {ok, Port} = inet:port(Listener),
    Owner = self(),
    Client = test_wait:async(fun() ->
        {ok, Socket} = test_pair:dial(Port, #{client_options => Options}),
        ok = ssl2:controlling_process(Socket, Owner),
        Socket
    end),
    {ok, Tcp} = gen_tcp:accept(Listener, test_wait:bound()),
    ok = gen_tcp:close(Listener),
    Identity = test_certs:identity(proplists:get_value(server, Config)),
    {ok, Ssl} = ssl:handshake(Tcp, Identity ++ options(), test_wait:bound()),
    {test_wait:await(Client), peer(Ssl, Tcp, server)}.

seal(Records, Peer) ->
    {Sealed, Next} = lists:mapfoldl(fun record/2, Peer, Records),
    {iolist_to_binary(Sealed), Next}.

tcp(#{tcp := Tcp}) -> Tcp.

options() ->
    [{keep_secrets, true}, {versions, ['tlsv1.3']}, {ciphers, [ssl:str_to_suite("TLS_AES_128_GCM_SHA256")]},
     {log_level, none}].

peer(Ssl, Tcp, Role) ->
    Label = label(Role, erlang:system_info(otp_release)),
    {ok, [{keylog, Lines}]} = ssl:connection_information(Ssl, [keylog]),
    [Hex] = [Secret || Line <- Lines, [Name, _, Secret] <- [string:lexemes(lists:flatten(Line), " \n")], Name == Label],
    with_secret(binary:decode_hex(list_to_binary(Hex)), #{tcp => Tcp}).

%% OTP 27 logs each side's secret under the other's label.
label(client, "27") -> "SERVER_TRAFFIC_SECRET_0";
label(server, "27") -> "CLIENT_TRAFFIC_SECRET_0";
label(client, _) -> "CLIENT_TRAFFIC_SECRET_0";
label(server, _) -> "SERVER_TRAFFIC_SECRET_0".

with_secret(Secret, Peer) ->
    Peer#{secret => Secret, key => expand(Secret, <<"key">>, 16), iv => expand(Secret, <<"iv">>, 12), number => 0}.

expand(Secret, Label, Size) ->
    crypto:macN(hmac, sha256, Secret, <<Size:16, (6 + byte_size(Label)), "tls13 ", Label/binary, 0, 1>>, Size).

record(key_update, #{secret := Secret} = Peer) ->
    {Sealed, _} = record({handshake, <<24, 1:24, 1>>}, Peer),
    {Sealed, with_secret(expand(Secret, <<"traffic upd">>, 32), Peer)};
record({Type, Content}, #{key := Key, iv := Iv, number := Number} = Peer) ->
    Plain = [Content, maps:get(Type, #{alert => 21, handshake => 22, data => 23})],
    Header = <<23, 3, 3, (iolist_size(Plain) + 16):16>>,
    {Cipher, Tag} = crypto:crypto_one_time_aead(aes_128_gcm, Key, crypto:exor(Iv, <<Number:96>>), Plain, Header, true),
    {[Header, Cipher, Tag], Peer#{number := Number + 1}}.
