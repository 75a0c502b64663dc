%% @private
%% `connect/4' and `listen/2' as `ssl' has them: through the module that `cb_info' names, through gen_tcp for a socket
%% that the engine cannot open, or else on the engine. That module is given every option that is not about TLS or the
%% plaintext stream.
-module(ssl2_cb_info).

-export([connect/5, listen/3]).

-define(RAW, [{packet, 0}, {header, 0}, {active, false}, {mode, binary}]).
-define(GEN_TCP_ONLY, [bind_to_device, debug, exclusiveaddruse, fd, netns, priority, recvtclass, recvtos, recvttl,
                       reuseport, reuseport_lb, tcp_module]).

-spec connect(ssl2_api:t(), term(), inet:port_number(), term(), timeout()) ->
    {ok, ssl2_socket:t()} | {ok, ssl2_socket:t(), map()} | {error, term()}.
connect(Api, Host, Port, Options, Timeout) ->
    case opener(Host, Options) of
        {ok, native, Rest} -> ssl2_connect:connect(Api, Host, Port, Rest, Timeout);
        {ok, Callbacks, Rest} -> connect(Api, Callbacks, Host, Port, Rest, Timeout);
        {error, _} = Error -> Error
    end.

-spec listen(ssl2_api:t(), inet:port_number(), term()) -> {ok, ssl2_api:socket()} | {error, term()}.
listen(Api, Port, Options) ->
    case opener(any, Options) of
        {ok, native, Rest} -> ssl2_listener:listen(Api, Port, Rest);
        {ok, Callbacks, Rest} -> listen(Api, Callbacks, Port, Rest);
        {error, _} = Error -> Error
    end.

%% Who opens the socket, and the options without `cb_info'. `native' is the engine.
opener(Host, Options) ->
    case ssl2_transport:callbacks(Options) of
        {ok, native, Rest} = Native ->
            case lists:any(fun needs_gen_tcp/1, [{ip, Host} | Rest]) of
                true -> {ok, ssl2_transport:gen_tcp(), Rest};
                false -> Native
            end;
        Other ->
            Other
    end.

needs_gen_tcp({Name, {local, _}}) -> Name =:= ip orelse Name =:= ifaddr;
needs_gen_tcp({Name, #{family := _}}) -> Name =:= ip orelse Name =:= ifaddr;
needs_gen_tcp({Name, _}) -> lists:member(Name, ?GEN_TCP_ONLY);
needs_gen_tcp(Option) -> Option =:= local.

connect(Api, {Module, _} = Callbacks, Host, Port, Given, Timeout) ->
    Deadline = ssl2_deadline:new(Timeout),
    open(client, Api, Callbacks, Given, fun(Theirs) -> Module:connect(Host, Port, Theirs, Timeout) end,
         fun(Transport, Options, Tls) ->
             case ssl2_upgrade:open(Transport, Options, Deadline) of
                 {ok, Socket} ->
                     Target = #{host => host(Host), port => Port, can_retry => Api =:= ssl},
                     ssl2_api:handshake_result(Socket, ssl2_handshake:client(Socket, Tls, Target, Deadline));
                 {error, _} = Error ->
                     Error
             end
         end).

listen(Api, {Module, _} = Callbacks, Port, Given) ->
    open(server, Api, Callbacks, Given, fun(Theirs) -> Module:listen(Port, Theirs) end,
         fun(Transport, Options, Tls) ->
             ssl2_options:open_listener(Options, fun(Own) -> ssl2_cb_listener:start(Callbacks, Transport, Own, Tls) end)
         end).

open(Role, Api, Callbacks, Given, Open, Then) ->
    {Ours, Theirs} = lists:partition(fun is_ours/1, Given),
    case ssl2_upgrade:prepare(Role, Api, Ours) of
        {ok, Options, Tls} ->
            try Open(Theirs ++ ?RAW) of
                {ok, Socket} ->
                    {ok, Transport} = ssl2_transport:new(Callbacks, Socket),
                    Then(Transport, Options, Tls);
                {error, _} = Error ->
                    Error
            catch
                exit:badarg -> {error, {options, {socket_options, Theirs}}}
            end;
        {error, _} = Error ->
            Error
    end.

host({local, _}) -> undefined;
host(#{addr := Address}) -> Address;
host(Host) -> Host.

%% A TLS option that ssl2 refuses is ours too, because a transport that was given it might ignore it.
is_ours({Name, _}) -> lists:member(Name, ssl2_transport:stream_options()) orelse ssl2_tls_options:is_known(Name);
is_ours(Option) -> Option =:= binary orelse Option =:= list.
