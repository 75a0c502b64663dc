%% @private
%% What `inet' and `gen_tcp' call for the term that stands in an `sslsocket' where OTP's has its port. Libraries reach
%% for that port to read counters, options and addresses, and a PROXY header ahead of the handshake.
-module(ssl2_port).

-export([getstat/2, getopts/2, setopts/2, peername/1, sockname/1, socknames/1, info/1, socket_to_list/1]).
-export([recv/3, unrecv/2, send/2, shutdown/2, close/1, controlling_process/2]).

-type t() :: {'$inet', ?MODULE, ssl2_api:wrapped()}.
-type result(Value) :: {ok, Value} | {error, term()}.

%% How `ssl' sets up its own port. These options of the TLS socket are about the plaintext, and out of reach here.
-define(RAW, #{active => false, mode => binary, packet => 0, packet_size => 0, header => 0}).

-spec getstat(t(), [atom()]) -> result(list()).
getstat(Port, Names) -> ssl2_compat:getstat(socket(Port), Names).

-spec getopts(t(), term()) -> result(list()).
getopts({_, _, Wrapped} = Port, Names) ->
    %% This bypasses ssl2_compat, which would reverse the order of the options.
    Module = if is_tuple(Wrapped) -> ssl2_cb_listener; true -> ssl2 end,
    case Module:getopts(socket(Port), Names) of
        {ok, Options} -> {ok, lists:map(fun raw/1, Options)};
        {error, _} -> {error, einval}
    end.

-spec setopts(t(), term()) -> ok | {error, einval}.
setopts(Port, Options) when length(Options) >= 0 ->
    Expanded = proplists:expand([{binary, []}, {list, [{mode, list}]}, {{packet, raw}, []}], Options),
    {Stream, Others} = lists:partition(fun({Name, _}) -> is_map_key(Name, ?RAW); (_) -> false end, Expanded),
    case lists:map(fun raw/1, Stream) =:= Stream andalso ssl2_compat:setopts(socket(Port), Others) of
        ok -> ok;
        _ -> {error, einval}
    end;
setopts(_, _) ->
    {error, einval}.

-spec peername(t()) -> result(term()).
peername(Port) -> ssl2_compat:peername(socket(Port)).

-spec sockname(t()) -> result(term()).
sockname(Port) -> ssl2_compat:sockname(socket(Port)).

-spec socknames(t()) -> result([term()]).
socknames(Port) ->
    case sockname(Port) of
        {ok, Address} -> {ok, [Address]};
        {error, _} = Error -> Error
    end.

-spec info(t()) -> map().
info(Port) ->
    case getstat(Port, inet:stats()) of
        {ok, Counters} -> #{states => [open], counters => maps:from_list(Counters)};
        {error, _} -> #{states => [closed]}
    end.

-spec socket_to_list(t()) -> string().
socket_to_list({_, _, Wrapped}) -> lists:flatten(io_lib:format("#ssl2<~b>", [erlang:phash2(Wrapped)])).

%% Reads raw bytes, which is possible only before the handshake. A timeout closes the socket.
-spec recv(t(), non_neg_integer(), timeout()) -> result(binary()).
recv({_, _, Stream} = Port, Length, Timeout) when is_reference(Stream) ->
    recv(socket(Port), Length, ssl2_deadline:new(Timeout), <<>>);
recv(_, _, _) ->
    {error, enotconn}.

-spec unrecv(t(), iodata()) -> ok | {error, closed}.
unrecv(Port, Bytes) -> ssl2_socket:unread(socket(Port), iolist_to_binary(Bytes)).

%% Only the engine writes to the connection.
-spec send(t(), iodata()) -> {error, enotsup}.
send(_, _) -> {error, enotsup}.

-spec shutdown(t(), read | write | read_write) -> ok | {error, term()}.
shutdown(Port, How) -> ssl2_compat:shutdown(socket(Port), How).

-spec close(t()) -> ok.
close(Port) -> ssl2_compat:close(socket(Port)).

-spec controlling_process(t(), pid()) -> ok | {error, term()}.
controlling_process(Port, Pid) -> ssl2_compat:controlling_process(socket(Port), Pid).

socket({_, _, Wrapped}) -> ssl2_api:wrap(ssl, Wrapped).

raw({Name, Value}) -> {Name, maps:get(Name, ?RAW, Value)};
raw(Option) -> Option.

recv(Socket, Length, Deadline, Before) ->
    case ssl2_socket:read_plain(Socket, Deadline) of
        {ok, Bytes} when Length =:= 0 ->
            {ok, Bytes};
        {ok, Bytes} ->
            case <<Before/binary, Bytes/binary>> of
                <<Wanted:Length/binary, Rest/binary>> ->
                    _ = ssl2_socket:unread(Socket, Rest),
                    {ok, Wanted};
                Short ->
                    recv(Socket, Length, Deadline, Short)
            end;
        {error, _} = Error ->
            Error
    end.
