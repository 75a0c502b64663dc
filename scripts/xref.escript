#!/usr/bin/env escript
%% Reports calls to undefined or deprecated functions from the beams in the given folders, and fails if there is one.
%% As with rebar3, a module excuses calls with -ignore_xref([Module | {Module, Function, Arity}]).

main([_ | _] = Folders) ->
    {ok, Xref} = xref:start([{xref_mode, functions}]),
    ok = xref:set_default(Xref, [{warnings, false}, {verbose, false}]),
    ok = xref:set_library_path(Xref, code_path),
    Beams = [Beam || Folder <- Folders, Beam <- filelib:wildcard(filename:join(Folder, "*.beam"))],
    [_ | _] = Excuses = [add(Xref, Beam) || Beam <- Beams],
    Faults = [{Kind, Call} || {Kind, Analysis} <- [{undefined, undefined_function_calls},
                                                   {deprecated, deprecated_function_calls}],
                              Call <- calls(Xref, Analysis), not excused(Call, Excuses)],
    [io:format("~s calls ~s function ~s~n", [name(From), Kind, name(To)]) || {Kind, {From, To}} <- Faults],
    halt(min(1, length(Faults))).

add(Xref, Beam) ->
    {ok, Module} = xref:add_module(Xref, Beam),
    {ok, {_, [{attributes, Attributes}]}} = beam_lib:chunks(Beam, [attributes]),
    {Module, lists:append(proplists:get_all_values(ignore_xref, Attributes))}.

calls(Xref, Analysis) ->
    {ok, Calls} = xref:analyze(Xref, Analysis),
    Calls.

excused({{Caller, _, _}, {Module, _, _} = Callee}, Excuses) ->
    Excused = proplists:get_value(Caller, Excuses),
    lists:member(Callee, Excused) orelse lists:member(Module, Excused).

name({Module, Function, Arity}) -> io_lib:format("~s:~s/~b", [Module, Function, Arity]).
