%% Ranch, Cowboy, Gun and PropEr, which scripts/test puts on ERL_LIBS. Debian 12 builds them for OTP 25, and a recent
%% OTP refuses some of their beams. Those hold their abstract code, so they are compiled again, next to this module.
%%
%%   init_per_suite(Config) -> test_libraries:with([cowboy], fun() -> test_pair:start(Config) end).
-module(test_libraries).

-export([with/2, load/1]).

%% Starts the applications and runs Fun.
with(Applications, Fun) ->
    Beams = [Beam || Library <- [ranch, cowlib | Applications],
                     Beam <- filelib:wildcard("*.beam", filename:join(code:lib_dir(Library), "ebin"))],
    load([list_to_atom(filename:rootname(Beam)) || Beam <- lists:usort(Beams)]),
    [{ok, _} = application:ensure_all_started(Application) || Application <- Applications],
    Fun().

load(Modules) ->
    [recompile(Module) || Module <- Modules, code:ensure_loaded(Module) =:= {error, badfile}],
    ok = code:ensure_modules_loaded(Modules).

%% Other suites may be doing the same at the same time: hence the rename.
recompile(Module) ->
    {ok, {Module, [{abstract_code, {_, Forms}}]}} = beam_lib:chunks(code:which(Module), [abstract_code]),
    {ok, Module, Beam} = compile:noenv_forms([Form || Form <- Forms, not is_option(Form)], []),
    File = filename:join(filename:dirname(code:which(?MODULE)), atom_to_list(Module) ++ ".beam"),
    ok = file:write_file(File ++ os:getpid(), Beam),
    ok = file:rename(File ++ os:getpid(), File),
    {module, Module} = code:load_binary(Module, File, Beam).

is_option(Form) -> element(1, Form) =:= attribute andalso element(3, Form) =:= compile.
