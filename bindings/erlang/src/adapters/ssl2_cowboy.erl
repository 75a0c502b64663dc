%% @doc HTTPS with Cowboy 2 on the engine: HTTP/2, HTTP/1.1, WebSocket and client certificates.
%%
%% Call {@link start_tls/3} in place of `cowboy:start_tls/3'. The rest of Cowboy, `cowboy:stop_listener/1' included,
%% works as before.
-module(ssl2_cowboy).

-export([start_tls/3]).

%% @doc Starts a listener. The arguments and the result are those of `cowboy:start_tls/3'.
-spec start_tls(Name :: term(), TransportOptions :: list() | map(), ProtocolOptions :: map()) ->
    {ok, pid()} | {error, term()}.
start_tls(Name, TransportOptions, ProtocolOptions) ->
    Given = ranch:normalize_opts(TransportOptions),
    Type = maps:get(connection_type, Given, supervisor),
    %% Under Ranch 1.x a transport has no way to name its passive tag, and Cowboy knows only those of TCP and `ssl'.
    Api = [{ssl2_api, cowboy} || tuple_size(ranch_ssl2:messages()) =:= 3],
    SocketOptions = [{alpn_preferred_protocols, [<<"h2">>, <<"http/1.1">>]} | Api] ++ maps:get(socket_opts, Given, []),
    ranch:start_listener(Name, ranch_ssl2, Given#{connection_type => Type, socket_opts => SocketOptions},
                         ssl2_cowboy_protocol, ProtocolOptions#{connection_type => Type}).
