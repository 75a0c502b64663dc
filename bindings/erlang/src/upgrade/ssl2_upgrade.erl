%% @private
%% TLS on a socket that is already connected. The engine takes its descriptor if it can; otherwise ssl2_carrier moves
%% the ciphertext.
-module(ssl2_upgrade).

-export([connect/4, handshake/4, is_upgrade/2, attempt/5, prepare/3, open/3]).

-include("stream/ssl2_row.hrl").

-type result() :: {ok, ssl2_socket:t()} | {ok, ssl2_socket:t(), map()} | {error, term()}.

-spec connect(ssl2_api:t(), term(), term(), timeout()) -> result().
connect(Api, Socket, Options, Timeout) ->
    upgrade(client, Api, Socket, Options, ssl2_deadline:new(Timeout)).

%% Also takes a socket that a listener has accepted, whose options are then added to the listener's.
-spec handshake(ssl2_api:t(), term(), term(), timeout()) -> result().
handshake(Api, Socket, Options, Timeout) ->
    Deadline = ssl2_deadline:new(Timeout),
    case is_upgrade(Socket, Options) of
        true -> upgrade(server, Api, Socket, Options, Deadline);
        false -> accepted(Socket, Options, Deadline)
    end.

%% Whether handshake/3 would start a new layer of TLS. Only `cb_info' asks for one on an `sslsocket' of OTP's.
-spec is_upgrade(term(), term()) -> boolean().
is_upgrade(Socket, Options) ->
    case ssl2_api:is_ours(Socket) of
        true -> Options =/= [] andalso is_established(Socket);
        false when element(1, Socket) =:= sslsocket -> is_list(Options) andalso names_ssl(Options);
        false -> true
    end.

is_established(Socket) ->
    case ssl2_socket:row(Socket) of
        {ok, #row{state = State}} -> is_record(State, established) orelse is_record(State, ciphertext);
        {error, closed} -> false
    end.

names_ssl(Options) ->
    [Info || {cb_info, Info} <- Options, element(1, Info) =:= ssl] =/= [].

%% Checks the options of a socket that the engine does not open itself, and so gives no defaults for the kernel.
-spec prepare(client | server, ssl2_api:t(), term()) -> {ok, ssl2_options:t(), ssl2_tls:t()} | {error, term()}.
prepare(Role, Api, Given) ->
    case ssl2_options:parse(Api, Given) of
        {ok, #{tls := TlsOptions} = Options} ->
            {ok, #{socket := ForKernel}} = ssl2_options:sort(Given),
            case ssl2_tls:prepare(Role, Api, TlsOptions) of
                {ok, Tls} -> {ok, Options#{socket := ForKernel, tls := []}, Tls};
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end.

accepted(Socket, Given, Deadline) ->
    case ssl2_api:is_ours(Socket) andalso ssl2_options:sort(without_reuseport(Given)) of
        {ok, #{tls := TlsOptions} = Changes} ->
            case ssl2_socket:change(Socket, Changes) of
                ok -> ssl2_api:handshake_result(Socket, ssl2_handshake:server(Socket, TlsOptions, Deadline));
                {error, _} = Error -> Error
            end;
        {error, _} = Error -> Error;
        false -> {error, enotsock}
    end.

upgrade(Role, Api, Socket, Given, Deadline) ->
    case attempt(Role, Api, Socket, Given, Deadline) of
        {untouched, Error} -> Error;
        Result -> Result
    end.

%% Nothing is done to the socket until the options have passed. After any later error it is gone.
-spec attempt(client | server, ssl2_api:t(), term(), term(), ssl2_deadline:t()) ->
    result() | {untouched, {error, term()}}.
attempt(Role, Api, Socket, Given, Deadline) ->
    case transport(Socket, Given) of
        {ok, Transport, Own} ->
            case prepare(Role, Api, ssl2_transport:inherited(Transport) ++ without_reuseport(Own)) of
                {ok, Options, Tls} -> run_handshake(Role, open(Transport, Options, Deadline), Tls, Deadline);
                {error, _} = Error -> {untouched, Error}
            end;
        {error, _} = Error ->
            {untouched, Error}
    end.

%% Drops `reuseport', which programs pass because they reuse a listener's options. It means nothing on a connected
%% socket, and a worker would refuse it.
without_reuseport(Options) ->
    proplists:delete(reuseport, proplists:delete(reuseport_lb, ssl2_inet:flatten(Options))).

transport(Socket, Given) ->
    case ssl2_transport:callbacks(Given) of
        {ok, Callbacks, Own} ->
            case ssl2_transport:new(Callbacks, Socket) of
                {ok, Transport} -> {ok, Transport, Own};
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end.

%% Returns a TLS socket on the transport, ready for its handshake.
-spec open(ssl2_transport:t(), ssl2_options:t(), ssl2_deadline:t()) -> {ok, ssl2_socket:t()} | {error, term()}.
open(Transport, Options, Deadline) ->
    case ssl2_transport:is_native(Transport) of
        true -> ssl2_fd_transfer:open(Transport, Options, Deadline);
        false -> ssl2_carrier:open(Transport, <<>>, Options, Deadline)
    end.

run_handshake(client, {ok, Socket}, Tls, Deadline) ->
    Port = case ssl2_socket:address(Socket, peer) of {ok, {_, Number}} -> Number; _ -> 0 end,
    ssl2_api:handshake_result(Socket, ssl2_handshake:client(Socket, Tls, #{host => undefined, port => Port}, Deadline));
run_handshake(server, {ok, Socket}, Tls, Deadline) ->
    _ = ssl2_socket_table:set_options(ssl2_api:unwrap(Socket), #{}, Tls),
    ssl2_api:handshake_result(Socket, ssl2_handshake:server(Socket, Deadline));
run_handshake(_, {error, _} = Error, _, _) ->
    Error.
