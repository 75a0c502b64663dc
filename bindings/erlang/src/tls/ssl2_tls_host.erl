%% @private
%% The host that a client connects to: its name as TLS uses it, and whether it is this machine.
-module(ssl2_tls_host).

-export([name/1, locality/3]).

%% The name or address as text, without a final dot. An empty name is `undefined', since the engine would take it to
%% mean that no name is to be checked.
-spec name(term()) -> binary() | undefined.
name(undefined) -> undefined;
name(Host) when is_atom(Host) -> name(atom_to_binary(Host));
name(Ip) when tuple_size(Ip) =:= 4; tuple_size(Ip) =:= 8 -> name(inet:ntoa(Ip));
name(Host) when is_list(Host) -> name(unicode:characters_to_binary(Host));
name(Host) when Host =:= <<>>; not is_binary(Host) -> undefined;
name(Host) ->
    case binary:last(Host) of
        $. -> name(binary:part(Host, 0, byte_size(Host) - 1));
        _ -> Host
    end.

%% A server is local only if both its name and its address say so. A resolver can give `localhost' any address, and a
%% tunnel from a loopback port leads to the host that an upgrade names in `server_name_indication'.
-spec locality(term(), term(), ssl2_tls_options:t()) -> local | remote.
locality(undefined, Peer, #{server_name_indication := Name}) when is_binary(Name) ->
    locality(Name, Peer, #{});
locality(Host, Peer, _) ->
    case [is_local_name(Name) || Name <- [name(Host)], Name =/= undefined] ++ [is_local(Peer) || Peer =/= undefined] of
        [true] -> local;
        [true, true] -> local;
        _ -> remote
    end.

is_local_name(Name) ->
    case inet:parse_strict_address(binary_to_list(Name)) of
        {ok, Ip} -> is_loopback(Ip);
        {error, _} -> string:equal(binary_to_list(Name), "localhost", true)
    end.

is_local({local, _}) -> true;
is_local({Ip, _}) -> is_loopback(Ip);
is_local(_) -> false.

is_loopback({127, _, _, _}) -> true;
is_loopback({0, 0, 0, 0, 0, 0, 0, 1}) -> true;
is_loopback({0, 0, 0, 0, 0, 16#ffff, High, _}) -> High bsr 8 =:= 127;
is_loopback(_) -> false.
