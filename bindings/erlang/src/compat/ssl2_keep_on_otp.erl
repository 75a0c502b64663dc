%% @private
%% The setting `keep_on_otp': peers and listening ports that stay with OTP's `ssl' under `replace_ssl'. It is read at
%% each use, so a running node can be given more.
-module(ssl2_keep_on_otp).

-export([check/0, has_peer/3, has_listener/2, has_socket/3]).

-spec check() -> ok | {error, {options, {keep_on_otp, term()}}}.
check() ->
    Entries = entries(),
    case is_list(Entries) andalso lists:all(fun is_entry/1, Entries) of
        true -> ok;
        false -> {error, {options, {keep_on_otp, Entries}}}
    end.

%% An entry may name the host or its `server_name_indication'.
-spec has_peer(term(), term(), list()) -> boolean().
has_peer(Host, Port, Options) ->
    Names = [Host | [Name || {server_name_indication, Name} <- Options, Name =/= disable]],
    lists:any(fun({listen, _}) -> false;
                 ({Entry, EntryPort}) -> EntryPort =:= Port andalso is_among(Entry, Names);
                 (Entry) -> is_among(Entry, Names)
              end, entries()).

%% Ranch gives the port among the options.
-spec has_listener(term(), list()) -> boolean().
has_listener(Port, Options) ->
    lists:member({listen, lists:last([Port | [Given || {port, Given} <- Options]])}, entries()).

%% For a socket that is already open, by the address of its server's end.
-spec has_socket(client | server, {term(), term()}, list()) -> boolean().
has_socket(client, {Ip, Port}, Options) -> has_peer(Ip, Port, Options);
has_socket(server, {_, Port}, _) -> has_listener(Port, []).

entries() ->
    application:get_env(ssl2, keep_on_otp, []).

is_entry({Host, Port}) -> is_integer(Port) andalso Port >= 0 andalso Port =< 65535 andalso host(Host) =/= error;
is_entry(Host) -> host(Host) =/= error.

is_among(Entry, Names) ->
    host(Entry) =/= error andalso lists:member(host(Entry), lists:map(fun host/1, Names)).

%% An address, or a name in lower case and without a final dot.
host(Name) when is_atom(Name) -> host(atom_to_list(Name));
host(Name) when is_binary(Name) -> host(binary_to_list(Name));
host([_ | _] = Name) ->
    case io_lib:printable_latin1_list(Name) andalso inet:parse_strict_address(Name) of
        {ok, Ip} -> Ip;
        {error, _} -> string:lowercase(string:trim(Name, trailing, "."));
        false -> error
    end;
host(Ip) ->
    case inet:is_ip_address(Ip) of
        true -> Ip;
        false -> error
    end.
