%% @private
%% Takes a PROXY protocol header off a socket that has not begun its handshake. Ranch parses it; this module finds
%% where it ends, since it may come in pieces or with the ClientHello behind it.
-module(ssl2_proxy_header).

-export([recv/2, split/1]).

-define(V1, "PROXY ").
-define(V2, "\r\n\r\n\0\r\nQUIT\n").
%% From the specification. Version 2 is bounded by its 16-bit length.
-define(V1_LIMIT, 107).

-spec recv(ssl2:socket(), ssl2_deadline:t()) -> {ok, map()} | {error, term()} | {error, protocol_error, atom()}.
recv(Socket, Deadline) -> recv(Socket, Deadline, <<>>).

-spec split(binary()) -> {ok, Header :: binary(), Rest :: binary()} | more | {error, atom()}.
split(<<?V1, _/binary>> = Bytes) ->
    case binary:match(Bytes, <<"\r\n">>, [{scope, {0, min(byte_size(Bytes), ?V1_LIMIT)}}]) of
        {End, _} -> split_at(Bytes, End + 2);
        nomatch when byte_size(Bytes) < ?V1_LIMIT -> more;
        nomatch -> {error, 'The PROXY protocol header line is longer than 107 bytes. (PP 2.1)'}
    end;
split(<<?V2, _:16, Length:16, _/binary>> = Bytes) ->
    split_at(Bytes, 16 + Length);
split(Bytes) ->
    case agrees(Bytes, <<?V1>>) orelse agrees(Bytes, <<?V2>>) of
        true -> more;
        false -> {error, 'The PROXY protocol header signature was not recognized. (PP 2.1, PP 2.2)'}
    end.

recv(Socket, Deadline, Seen) ->
    case ssl2_socket:read_plain(Socket, Deadline) of
        {ok, Bytes} -> examine(Socket, Deadline, <<Seen/binary, Bytes/binary>>);
        {error, _} = Error -> Error
    end.

examine(Socket, Deadline, Seen) ->
    case split(Seen) of
        {ok, Header, Rest} ->
            _ = ssl2_socket:unread(Socket, Rest),
            parse(Header);
        more ->
            recv(Socket, Deadline, Seen);
        {error, Why} ->
            {error, protocol_error, Why}
    end.

parse(Header) ->
    try ranch_proxy_header:parse(Header) of
        {ok, Info, _} -> {ok, Info};
        {error, Why} -> {error, protocol_error, Why}
    catch
        %% Ranch's parser has no clause for some malformed extensions.
        error:Reason when Reason /= undef -> {error, protocol_error, 'Malformed PROXY protocol header. (PP 2.2)'}
    end.

split_at(Bytes, Size) when byte_size(Bytes) < Size -> more;
split_at(Bytes, Size) ->
    {Header, Rest} = split_binary(Bytes, Size),
    {ok, Header, Rest}.

agrees(Bytes, Signature) ->
    binary:longest_common_prefix([Bytes, Signature]) == min(byte_size(Bytes), byte_size(Signature)).
