%% @private
%% Calls on a socket that another module implements: gen_tcp, `socket', OTP's `ssl', or the module that `cb_info' names.
-module(ssl2_foreign_socket).

-export([call/3, kernel_options/3]).

-type t() :: {foreign, module(), Socket :: term()}.
-export_type([t/0]).

%% A function that the module lacks gives `enotsup'.
-spec call(t(), atom(), [term()]) -> term().
call({foreign, socket, Socket}, Function, []) when Function =:= peername; Function =:= sockname ->
    case socket:Function(Socket) of
        {ok, #{family := local, path := Path}} -> {ok, {local, Path}};
        {ok, #{addr := Ip, port := Port}} -> {ok, {Ip, Port}};
        _ -> {error, enotsup}
    end;
call({foreign, socket, _}, Function, _) when Function =/= close ->
    {error, enotsup};
call({foreign, Module, Socket}, Function, Args) ->
    Callee = callee(Module, Function),
    _ = erlang:module_loaded(Callee) orelse code:ensure_loaded(Callee),
    case erlang:function_exported(Callee, Function, length(Args) + 1) of
        true -> apply(Callee, Function, [Socket | Args]);
        false -> {error, enotsup}
    end.

callee(gen_tcp, Function) when
    Function =:= setopts; Function =:= getopts; Function =:= getstat; Function =:= peername; Function =:= sockname
->
    inet;
callee(Module, _) ->
    Module.

%% Sets or reads kernel options. The result has the form of the engine's reply, so callers treat both alike.
-spec kernel_options(t(), set_options | get_options, [ssl2_inet:option()]) -> {ok, map()} | {error, term()}.
kernel_options(Foreign, set_options, Options) ->
    case call(Foreign, setopts, [lists:map(fun ssl2_inet:decode_option/1, Options)]) of
        ok -> {ok, #{}};
        {error, _} = Error -> Error
    end;
kernel_options(Foreign, get_options, Queries) ->
    Answers = [Answer || Query <- Queries, {ok, [Option]} <- [call(Foreign, getopts, [[ssl2_inet:name(Query)]])],
                         {ok, #{socket := [Answer]}} <- [ssl2_options:parse_changes([Option])]],
    case length(Answers) =:= length(Queries) of
        true -> {ok, #{options => #{options => Answers}}};
        false -> {error, einval}
    end.
