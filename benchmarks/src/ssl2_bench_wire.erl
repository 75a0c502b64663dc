%% @private
%% What the two ends say to each other; benchmarks/native/wire.h has the same.
%% A client opens with a greeting, and the server answers with one byte. An echo server then returns each message.
%% A sink counts bytes up to the end mark, which no payload contains, and answers with the count.
-module(ssl2_bench_wire).

-export([greet/4, await_greeting/1, payload/1, end_stream/1, sink/1]).

-define(GREETING_BYTES, 11).
-define(END_MARK, 255).

-spec greet(ssl2_bench_socket:t(), sink | echo, non_neg_integer(), ssl2_bench_socket:mode()) -> ok.
greet(Socket, Service, Size, Mode) ->
    ok = ssl2_bench_socket:send(Socket, <<(service_code(Service)), Size:64, (mode_code(Mode)):16/signed>>),
    {ok, _} = ssl2_bench_socket:recv(Socket, 1),
    ok.

-spec await_greeting(ssl2_bench_socket:t()) -> {sink | echo, non_neg_integer(), ssl2_bench_socket:mode()} | error.
await_greeting(Socket) ->
    case ssl2_bench_socket:recv(Socket, ?GREETING_BYTES) of
        {ok, Parts} -> answer(Socket, iolist_to_binary(Parts));
        {error, _} -> error
    end.

answer(Socket, <<Code, Size:64, Mode:16/signed>>) when (Code =:= $S orelse Code =:= $E andalso Size > 0), Mode >= -2 ->
    _ = ssl2_bench_socket:send(Socket, <<Code>>),
    {service(Code), Size, mode(Mode)};
answer(_, _) ->
    error.

service_code(sink) -> $S;
service_code(echo) -> $E.

service($S) -> sink;
service($E) -> echo.

mode_code(passive) -> 0;
mode_code(once) -> -1;
mode_code(true) -> -2;
mode_code(N) -> N.

mode(0) -> passive;
mode(-1) -> once;
mode(-2) -> true;
mode(N) -> N.

-spec payload(non_neg_integer()) -> binary().
payload(Size) ->
    Pattern = list_to_binary(lists:seq(0, ?END_MARK - 1)),
    binary:part(binary:copy(Pattern, Size div byte_size(Pattern) + 1), 0, Size).

%% Returns how many bytes the sink received.
-spec end_stream(ssl2_bench_socket:t()) -> non_neg_integer().
end_stream(Socket) ->
    ok = ssl2_bench_socket:send(Socket, <<?END_MARK>>),
    {ok, Parts} = ssl2_bench_socket:recv(Socket, 8),
    binary:decode_unsigned(iolist_to_binary(Parts)).

%% Serves until the connection ends.
-spec sink(ssl2_bench_socket:t()) -> ok.
sink(Socket) -> sink(Socket, 0).

sink(Socket, Count) ->
    case ssl2_bench_socket:recv(Socket) of
        {ok, Data} when binary_part(Data, byte_size(Data), -1) =:= <<?END_MARK>> ->
            _ = ssl2_bench_socket:send(Socket, <<(Count + byte_size(Data) - 1):64>>),
            sink(Socket, 0);
        {ok, Data} ->
            sink(Socket, Count + byte_size(Data));
        {error, _} ->
            ok
    end.
