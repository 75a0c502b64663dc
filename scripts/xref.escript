#!/usr/bin/env escript
%% Checks the beams in the given folders, and fails on a call to an undefined or deprecated function, or on a cycle of
%% modules that depend on each other.
%% As with rebar3, a module excuses calls with -ignore_xref([Module | {Module, Function, Arity}]).
%%
%% A module depends on those that it calls, and on those whose name it uses as a value, as in a child specification or a
%% record, since that name can be called later.

%% These modules' names also serve as values that this application never calls: the tags of sockets and messages, the
%% module that `inet' is to call for a socket, and registered names.
-define(TAGS, [ssl2, ssl2_socket, ssl2_error, ssl2_engine, ssl2_port, ssl2_sup]).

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
    Cycles = cycles(Xref, Beams),
    [io:format("cycle of modules: ~s~n", [lists:join(" -> ", [atom_to_list(M) || M <- Each])]) || Each <- Cycles],
    halt(min(1, length(Faults ++ Cycles))).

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

%% One cycle from each set of modules that all reach each other.
cycles(Xref, Beams) ->
    {ok, Modules} = xref:q(Xref, "AM"),
    {ok, Calls} = xref:q(Xref, "ME"),
    Names = [Use || Beam <- Beams, Use <- names_used(Beam)],
    Graph = digraph:new(),
    [digraph:add_vertex(Graph, Module) || Module <- Modules],
    [digraph:add_edge(Graph, From, To)
     || {From, To} <- lists:usort(Calls ++ Names), From =/= To,
        lists:member(To, Modules)],
    [digraph:get_short_cycle(Graph, lists:min(Set)) || Set <- digraph_utils:cyclic_strong_components(Graph)].

names_used(Beam) ->
    {ok, {Module, [{abstract_code, {_, Forms}}]}} = beam_lib:chunks(Beam, [abstract_code]),
    [{Module, Name} || {function, _, _, _, Clauses} <- Forms, Name <- atoms(Clauses), not lists:member(Name, ?TAGS)].

%% A name in a clause's patterns or guards is only compared.
atoms({atom, _, Atom}) -> [Atom];
atoms({clause, _, _Patterns, _Guards, Body}) -> atoms(Body);
atoms(Node) when is_tuple(Node) -> atoms(tuple_to_list(Node));
atoms(Nodes) when is_list(Nodes) -> [Atom || Node <- Nodes, Atom <- atoms(Node)];
atoms(_) -> [].
