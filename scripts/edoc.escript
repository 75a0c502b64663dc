#!/usr/bin/env escript
%% Writes EDoc for the modules that are not marked @private, and fails if one of their exports has no description.
%% usage: scripts/edoc.escript FOLDER
-mode(compile).

main([Folder]) ->
    code:which(edoc) =/= non_existing orelse fail(["EDoc is not installed. On Debian 12: ",
                                                   "sudo apt-get install erlang-edoc"]),
    Public = [File || File <- filelib:wildcard("bindings/erlang/src/**/*.erl"), not is_private(File)],
    ok = filelib:ensure_path(Folder),
    ok = edoc:files(Public, [{dir, Folder}, {title, "ssl2"}, {overview, "bindings/erlang/overview.edoc"} | options()]),
    Missing = lists:flatmap(fun undescribed/1, Public),
    Missing =:= [] orelse fail(lists:join("\n", Missing)).

%% Some exports are in a header.
options() -> [{preprocess, true}].

is_private(File) ->
    {ok, Text} = file:read_file(File),
    string:prefix(Text, "%% @private") =/= nomatch.

undescribed(File) ->
    {_, Module} = edoc:get_doc(File, options()),
    [[File, ": the module has no @doc"] || xmerl_xpath:string("/module/description", Module) =:= []] ++
        [[File, ": ", text("@name", Function), "/", text("@arity", Function), " has no @doc"]
         || Function <- xmerl_xpath:string("/module/functions/function[not(description or equiv)]", Module)].

text(Path, Element) ->
    {xmlObj, string, Text} = xmerl_xpath:string("string(" ++ Path ++ ")", Element),
    Text.

fail(Text) ->
    io:format(standard_error, "~s~n", [Text]),
    halt(1).
