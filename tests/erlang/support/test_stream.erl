%% Moving bytes over a socket of ssl2, ssl or gen_tcp, named by Module.
%%
%%   data(Size)                      random bytes, quickly
%%   recv(Module, S, Length)         with the default bound
%%   next(S, Active)                 what an ssl2 socket gives next, as recv would return it
%%   drain(Module, S)                everything up to the end: {Bytes, Reason}
%%   collect(S, Size)                Size bytes from ssl2's active messages
%%   ping({Module, A}, {Module, B})  asserts that data crosses both ways
%%   fill(S)                         sends until ssl2's socket S takes no more; returns what it took
%%   same(Expected, Got)             compares binaries too large to print
-module(test_stream).

-export([data/1, recv/3, next/2, drain/2, collect/2, ping/2, fill/1, same/2]).

%% Repeats with a prime period, so that no misplaced block or record goes unseen.
data(Size) ->
    Period = 1000003,
    binary:part(binary:copy(crypto:strong_rand_bytes(min(Size, Period)), Size div Period + 1), 0, Size).

recv(Module, Socket, Length) -> Module:recv(Socket, Length, test_wait:bound()).

next(Socket, false) ->
    recv(ssl2, Socket, 0);
next(Socket, true) ->
    case test_wait:message() of
        {ssl2, Socket, Data} -> {ok, Data};
        {ssl2_error, Socket, Reason} -> {error, Reason};
        {ssl2_closed, Socket} -> {error, closed}
    end.

drain(Module, Socket) -> drain(Module, Socket, []).
drain(Module, Socket, Parts) ->
    case recv(Module, Socket, 0) of
        {ok, Part} -> drain(Module, Socket, [Parts, Part]);
        {error, Reason} -> {iolist_to_binary(Parts), Reason}
    end.

collect(Socket, Size) -> iolist_to_binary(parts(Socket, Size)).

ping({ModuleA, A}, {ModuleB, B}) ->
    ok = ModuleA:send(A, <<"ping">>),
    {ok, <<"ping">>} = recv(ModuleB, B, 4),
    ok = ModuleB:send(B, <<"pong">>),
    {ok, <<"pong">>} = recv(ModuleA, A, 4),
    ok.

fill(Socket) ->
    {ok, Before} = ssl2:getopts(Socket, [send_timeout]),
    ok = ssl2:setopts(Socket, [{send_timeout, 300}]),
    Block = data(262147),
    Count = fill(Socket, Block, 0),
    ok = ssl2:setopts(Socket, Before),
    binary:copy(Block, Count).

same(Same, Same) -> ok;
same(Expected, Got) ->
    error({differ, #{expected_size => byte_size(Expected), got_size => byte_size(Got),
                     equal_prefix => binary:longest_common_prefix([Expected, Got])}}).

parts(_, 0) -> [];
parts(Socket, Size) when Size > 0 ->
    {ssl2, Socket, Part} = test_wait:message(),
    [Part | parts(Socket, Size - iolist_size(Part))].

%% The kernel's buffers and the rings hold a few megabytes; 64 means that nothing pushes back.
fill(Socket, Block, Count) when Count < 256 ->
    case ssl2:send(Socket, Block) of
        ok -> fill(Socket, Block, Count + 1);
        {error, timeout} -> Count
    end.
