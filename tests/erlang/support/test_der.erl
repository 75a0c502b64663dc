%% The few DER forms that test_certs needs. OTP's certificate records differ between releases, and cannot hold
%% every odd certificate that a test wants.
-module(test_der).

-export([tagged/2, sequence/1, set/1, explicit/2, integer/1, boolean/1, null/0, bits/1, octets/1, oid/1, time/1]).

tagged(Tag, Content) ->
    iolist_to_binary([Tag, encode_length(iolist_size(Content)), Content]).

sequence(Items) -> tagged(16#30, Items).
set(Items) -> tagged(16#31, Items).
explicit(Number, Item) -> tagged(16#a0 + Number, Item).
null() -> tagged(5, []).
bits(Bytes) -> tagged(3, [0, Bytes]).
octets(Bytes) -> tagged(4, Bytes).

boolean(true) -> tagged(1, [255]).

integer(N) ->
    case binary:encode_unsigned(N) of
        <<1:1, _/bits>> = Bytes -> tagged(2, [0, Bytes]);
        Bytes -> tagged(2, Bytes)
    end.

oid(Oid) ->
    [First, Second | Rest] = tuple_to_list(Oid),
    tagged(6, [base128(Arc div 128, [Arc rem 128]) || Arc <- [First * 40 + Second | Rest]]).

%% Seconds since 1970.
time(Seconds) ->
    {{Year, Month, Day}, {H, M, S}} = calendar:system_time_to_universal_time(Seconds, second),
    Rest = [[io_lib:format("~2..0b", [N]) || N <- [Month, Day, H, M, S]], $Z],
    case Year < 2050 of
        true -> tagged(23, [io_lib:format("~2..0b", [Year rem 100]), Rest]);
        false -> tagged(24, [integer_to_list(Year), Rest])
    end.

base128(0, Bytes) -> Bytes;
base128(N, Bytes) -> base128(N div 128, [128 + N rem 128 | Bytes]).

encode_length(N) when N < 128 -> N;
encode_length(N) ->
    Bytes = binary:encode_unsigned(N),
    [128 + byte_size(Bytes), Bytes].
