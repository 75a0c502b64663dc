%% The same scenarios on `ssl' and on `ssl2_compat', which must give the same results and messages but for the
%% differences that differential_known lists. The scenarios are in support/differential_{stream,session,opening}.erl.
-module(differential_SUITE).

-compile([export_all, nowarn_export_all]).
-include_lib("stdlib/include/assert.hrl").

-define(VERSIONS, ['tlsv1.2', 'tlsv1.3']).
-define(SCENARIO_MODULES, [differential_stream, differential_session, differential_opening]).

suite() -> [{timetrap, {minutes, 8}}].

all() -> [exports, manual_is_complete, streams, sessions, openings, known_differences_name_scenarios, model].

init_per_suite(Config) -> test_pair:start(Config).

end_per_suite(_) -> test_pair:stop().

%% ssl2_compat exports all that the running ssl does.
exports(_) ->
    ?assertEqual([], ssl:module_info(exports) -- ssl2_compat:module_info(exports)).

%% The manual's tables have every export of ssl, and every TLS option that its types or ssl2's parser name.
manual_is_complete(_) ->
    {ok, Page} = file:read_file(test_os:root("docs/migrating.md")),
    {match, Quoted} = re:run(Page, "`(\\w+)(?:/([\\d,]+))?`", [global, {capture, [1, 2], list}]),
    Functions = [{list_to_atom(Name), Digit - $0} || [Name, Arities] <- Quoted, Digit <- Arities, Digit =/= $,],
    ?assertEqual([{module_info, 0}, {module_info, 1}], lists:sort(ssl:module_info(exports) -- Functions)),
    ?assertEqual([], test_tls:option_names() -- [list_to_atom(Name) || [Name, ""] <- Quoted]),
    ?assertMatch([_, _ | _], options_of_ssl()),
    ?assertEqual([], options_of_ssl() -- test_tls:option_names()).

options_of_ssl() ->
    {ok, {_, [{abstract_code, {_, Forms}}]}} = beam_lib:chunks(code:which(ssl), [abstract_code]),
    lists:usort([Name || {attribute, _, type, {Type, {type, _, union, Choices}, _}} <- Forms,
                         re:run(atom_to_list(Type), "^(common|client|server)_option") =/= nomatch,
                         {type, _, tuple, [{atom, _, Name}, _]} <- Choices]).

%% Sending, receiving, options and closing agree, in both roles and on both versions.
streams(Config) ->
    compare(differential_stream, stages(Config, [client, server])).

%% Handshakes settle the same things, in both roles and on both versions.
sessions(Config) ->
    compare(differential_session, stages(Config, [client, server])).

%% Listening, connecting and upgrading succeed and fail alike.
openings(Config) ->
    compare(differential_opening, stages(Config, [client])).

%% No listed difference has outlived its scenario.
known_differences_name_scenarios(_) ->
    Scenarios = lists:flatmap(fun scenarios/1, ?SCENARIO_MODULES),
    ?assertEqual([], [Name || {Name, _, _, _} <- differential_known:all(), not lists:member(Name, Scenarios)]).

%% Random scripts of send, recv, active, packet and close go as one model predicts, on ssl and on ssl2_compat.
model(Config) ->
    Stages = stages(Config, [client, server]),
    Generator = fun() -> {proper_types:elements(Stages), differential_model:script()} end,
    Test = fun({Stage, Script}) ->
        case [{Api, differential_model:run(Script, Stage#{api => Api})} || Api <- [ssl, ssl2_compat]] of
            [{ssl, ok}, {ssl2_compat, ok}] -> ok;
            Results -> Results
        end
    end,
    test_proper:check(Generator, Test, [{numtests, 150}, {start_size, 20}, {max_size, 80}, {max_shrinks, 20}]).

stages(Config, Roles) ->
    #{der := Stranger} = test_certs:root(proplists:get_value(priv_dir, Config), #{}),
    Server = proplists:get_value(server, Config),
    [#{role => Role, version => Version, server => test_certs:identity(Server), client => test_certs:trust(Server),
       stranger => Stranger} || Role <- Roles, Version <- ?VERSIONS].

scenarios(Module) ->
    [Name || {Name, 1} <- Module:module_info(exports), Name =/= module_info].

compare(Module, Stages) ->
    Play = fun(Stage) -> [Fault || Name <- scenarios(Module), Fault <- faults(Module, Name, Stage)] end,
    Self = self(),
    Players = [spawn_link(fun() -> Self ! {self(), Play(Stage)} end) || Stage <- Stages],
    Faults = lists:append([receive {Player, Found} -> Found end || Player <- Players]),
    [ct:pal("~0p", [Fault]) || Fault <- Faults],
    ?assertEqual([], lists:usort([Name || #{scenario := Name} <- Faults])).

%% A listed difference must be the one that is seen, and must really be one.
faults(Module, Name, Stage) ->
    [Theirs, Ours] = [differential_stage:play(fun Module:Name/1, Stage#{api => Api}) || Api <- [ssl, ssl2_compat]],
    Agreed = case differential_known:find(Name) of
        none -> Ours =:= Theirs;
        {ok, Listed} -> Ours =:= Listed andalso Ours =/= Theirs
    end,
    Crashed = [Seen || {crashed, _, _, _} = Seen <- [Theirs, Ours]],
    [maps:merge(maps:with([role, version], Stage), #{scenario => Name, ssl => Theirs, ssl2_compat => Ours})
     || not Agreed orelse Crashed =/= []].
