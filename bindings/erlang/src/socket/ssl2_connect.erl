%% @private
%% A client connection, from its options to its handshake.
-module(ssl2_connect).

-export([connect/5]).

-spec connect(ssl2_api:t(), term(), term(), term(), timeout()) ->
    {ok, ssl2_socket:t()} | {ok, ssl2_socket:t(), map()} | {error, term()}.
connect(Api, Host, Port, Opts, Timeout) ->
    Deadline = ssl2_deadline:new(Timeout),
    case {normalise(Host), Port, ssl2_options:parse(Api, Opts)} of
        {error, _, _} -> {error, {options, {host, Host}}};
        _ when not is_integer(Port); Port < 0; Port > 65535 ->
            {error, {options, {port, ssl2_tls_options:shown(port, Port)}}};
        {Name, _, {ok, Options}} ->
            prepare(#{host => Name, port => Port, can_retry => Api =:= ssl}, Options, Deadline);
        {_, _, {error, _} = Error} -> Error
    end.

%% Returns an address, or a name as a string.
normalise(loopback) ->
    {127, 0, 0, 1};
normalise(Host) when is_atom(Host) ->
    normalise(atom_to_list(Host));
normalise(Host) when is_binary(Host) ->
    normalise(binary_to_list(Host));
normalise(Host) when is_list(Host) ->
    case Host =/= [] andalso io_lib:printable_latin1_list(Host) andalso inet:parse_strict_address(Host) of
        {ok, Address} -> Address;
        {error, _} -> Host;
        false -> error
    end;
normalise(Host) ->
    case inet:is_ip_address(Host) of
        true -> Host;
        false -> error
    end.

prepare(#{host := Host} = Target, #{api := Api, tls := TlsOptions, bind := Bind} = Options, Deadline) ->
    case ssl2_tls:prepare(client, Api, TlsOptions) of
        {ok, Tls} -> handshake(try_families(families(Host, Bind), Target, Options, Deadline), Tls, Target, Deadline);
        {error, _} = Error -> Error
    end.

families({_, _, _, _}, _) -> [inet];
families(Host, _) when is_tuple(Host) -> [inet6];
families(_, #{family := Family}) -> [Family];
families(_, #{ip := Ip}) when is_tuple(Ip) -> families(Ip, #{});
families(_, _) -> [inet, inet6].

%% If all fail, the first family that had an address gives the error.
try_families([Family | Others], #{host := Host, port := Port} = Target, Options, Deadline) ->
    Result =
        case resolve(Host, Family, Deadline) of
            {ok, Addresses} -> try_addresses(Addresses, Port, Options, Deadline);
            {error, _} = Error -> Error
        end,
    case Others =/= [] andalso is_worth_another_try(Result) andalso try_families(Others, Target, Options, Deadline) of
        {ok, _} = Connected -> Connected;
        {error, _} = Second when Result =:= {error, nxdomain} -> Second;
        _ -> Result
    end.

resolve(Address, _, _) when is_tuple(Address) -> {ok, [Address]};
resolve(Name, Family, Deadline) -> inet:getaddrs(Name, Family, ssl2_deadline:left(Deadline)).

try_addresses([Address | Others], Port, Options, Deadline) ->
    Result = ssl2_socket:open(#{connect => request(Address, Port, Options, Deadline)}, Options, Deadline),
    case Others =/= [] andalso is_worth_another_try(Result) of
        true -> try_addresses(Others, Port, Options, Deadline);
        false -> Result
    end.

is_worth_another_try({error, Reason}) -> is_atom(Reason) andalso Reason =/= timeout;
is_worth_another_try(_) -> false.

request(Address, Port, #{socket := SocketOptions, bind := Bind}, Deadline) ->
    [Family] = families(Address, #{}),
    Source = [{bind, ssl2_inet:bind_address(Family, Bind)} || is_map_key(ip, Bind) orelse is_map_key(port, Bind)],
    Timeout = [{timeout_ms, Left} || Left <- [ssl2_deadline:left(Deadline)], Left =/= infinity],
    maps:from_list([{address, ssl2_inet:encode_address(Address, Port)}, {options, SocketOptions} | Source ++ Timeout]).

handshake({ok, Socket}, Tls, Target, Deadline) ->
    ssl2_api:handshake_result(Socket, ssl2_handshake:client(Socket, Tls, Target, Deadline));
handshake({error, _} = Error, _, _, _) ->
    Error.
