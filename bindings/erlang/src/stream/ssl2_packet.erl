%% @private
%% Decodes the input that the NIF leaves to Erlang: the packet types that it does not frame itself, and long lists.
-module(ssl2_packet).

-export([decode/1]).

%% The limit on a line or an HTTP header when `packet_size' is 0. Without one a peer could make the VM buffer, and
%% search again and again, a line that never ends.
-define(LONGEST_LINE, 1048576).

-spec decode(ssl2_nif:undecoded()) -> ssl2_nif:verdict().
decode({decode, _Mark, InHeaders, #{packet := Packet} = Settings, Bytes}) ->
    Limit = limit(Settings),
    case erlang:decode_packet(type(Packet, InHeaders), Bytes, [{packet_size, Limit}]) of
        {ok, Decoded, Rest} ->
            {ok, byte_size(Bytes) - byte_size(Rest), in_headers(Decoded, InHeaders), shape(Decoded, Settings)};
        {more, undefined} ->
            {more, byte_size(Bytes) + 1};
        {more, Length} ->
            {more, max(Length, byte_size(Bytes) + 1)};
        {error, _} ->
            {error, emsgsize}
    end.

limit(#{packet := Packet, packet_size := 0}) ->
    case lists:member(Packet, [line, http, httph, http_bin, httph_bin]) of
        true -> ?LONGEST_LINE;
        false -> 0
    end;
limit(#{packet := 0}) ->
    0;
limit(#{packet_size := Limit}) ->
    Limit.

type(http, true) -> httph;
type(http_bin, true) -> httph_bin;
type(Packet, _) -> Packet.

in_headers({http_request, _, _, _}, _) -> true;
in_headers({http_response, _, _, _}, _) -> true;
in_headers(http_eoh, _) -> false;
in_headers(_, InHeaders) -> InHeaders.

shape(Bytes, #{mode := list}) when is_binary(Bytes) -> binary_to_list(Bytes);
shape(Bytes, #{header := Count}) when is_binary(Bytes) -> with_header(Count, Bytes);
shape(Http, _) -> Http.

with_header(0, Bytes) -> Bytes;
with_header(_, <<>>) -> [];
with_header(Count, <<Byte, Rest/binary>>) -> [Byte | with_header(Count - 1, Rest)].
