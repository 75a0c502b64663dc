%% @private
%% Reports a fault of the user's or of the machine. ssl2_bench prints it without a stack trace.
-module(ssl2_bench_error).

-export([fail/2]).

-spec fail(io:format(), [term()]) -> no_return().
fail(Format, Arguments) ->
    throw({failed, io_lib:format(Format, Arguments)}).
