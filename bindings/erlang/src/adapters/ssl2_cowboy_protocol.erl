%% @private
%% The Ranch protocol of `ssl2_cowboy': it does the handshake, and then becomes the Cowboy connection that ALPN chose.
-module(ssl2_cowboy_protocol).

-export([start_link/3, start_link/4, init/4]).

%% The same timeout as Cowboy's own protocol has.
-define(PROXY_HEADER_TIMEOUT, 1000).

%% Ranch 1.x.
-spec start_link(term(), ssl2:socket(), module(), map()) -> {ok, pid()}.
start_link(Name, _Socket, Transport, Options) ->
    start_link(Name, Transport, Options).

-spec start_link(term(), module(), map()) -> {ok, pid()}.
start_link(Name, Transport, Options) ->
    {ok, proc_lib:spawn_link(?MODULE, init, [self(), Name, Transport, Options])}.

-spec init(pid(), term(), module(), map()) -> ok.
init(Parent, Name, Transport, Options) ->
    ProxyHeader = proxy_header(Name, Options),
    {ok, Socket} = ranch:handshake(Name),
    process_flag(trap_exit, maps:get(connection_type, Options, supervisor) =:= supervisor),
    Http = http_module(ssl2:negotiated_protocol(Socket), Options),
    Http:init(Parent, Name, Socket, Transport, ProxyHeader, with_certificate(ssl2:peercert(Socket), Options)).

proxy_header(Name, #{proxy_header := true}) ->
    case ranch:recv_proxy_header(Name, ?PROXY_HEADER_TIMEOUT) of
        {ok, Header} -> Header;
        {error, Reason} -> exit({shutdown, Reason});
        {error, protocol_error, Text} -> exit({shutdown, {connection_error, protocol_error, Text}})
    end;
proxy_header(_Name, _Options) ->
    undefined.

http_module({ok, <<"h2">>}, _Options) -> cowboy_http2;
http_module({error, _}, #{alpn_default_protocol := http2}) -> cowboy_http2;
http_module(_, _Options) -> cowboy_http.

with_certificate({ok, Certificate}, Options) ->
    Handlers = maps:get(stream_handlers, Options, [cowboy_stream_h]),
    Options#{stream_handlers => [ssl2_cowboy_cert_h | Handlers], ssl2_peercert => Certificate};
with_certificate({error, _}, Options) ->
    Options.
