%% @private
%% A Cowboy stream handler that puts the client's certificate in each request. Cowboy itself asks only `ssl' for it.
-module(ssl2_cowboy_cert_h).

-export([init/3, data/4, info/3, terminate/3, early_error/5]).

-spec init(term(), map(), map()) -> {list(), term()}.
init(Stream, Request, #{ssl2_peercert := Certificate} = Options) ->
    cowboy_stream:init(Stream, Request#{cert => Certificate}, Options).

-spec data(term(), fin | nofin, binary(), term()) -> {list(), term()}.
data(Stream, IsFin, Data, Next) ->
    cowboy_stream:data(Stream, IsFin, Data, Next).

-spec info(term(), term(), term()) -> {list(), term()}.
info(Stream, Info, Next) ->
    cowboy_stream:info(Stream, Info, Next).

-spec terminate(term(), term(), term()) -> ok.
terminate(Stream, Reason, Next) ->
    cowboy_stream:terminate(Stream, Reason, Next).

-spec early_error(term(), term(), map(), tuple(), map()) -> tuple().
early_error(Stream, Reason, PartialRequest, Response, Options) ->
    cowboy_stream:early_error(Stream, Reason, PartialRequest, Response, Options).
