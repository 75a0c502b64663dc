%% Seeded chains, trust stores and funs, judged by OTP's ssl and by us in real handshakes. The verdicts must agree, but
%% for the differences that the manual lists. scripts/compare-chains runs more of them.
-module(chains_SUITE).
-include("test.hrl").

suite() -> [{timetrap, infinity}].

all() -> [verdicts_agree, manual_lists_the_differences].

init_per_suite(Config) -> test_pair:start(Config).
end_per_suite(_) -> test_pair:stop().

verdicts_agree(_) ->
    [Seed, First, Count] = [list_to_integer(os:getenv("SSL2_CHAINS_" ++ Name, Default))
                            || {Name, Default} <- [{"SEED", "1"}, {"FIRST", "1"}, {"COUNT", "400"}]],
    Authorities = chains_stage:authorities(),
    %% A process each, so that whatever a handshake leaves open goes with it.
    Play = fun(Number) -> test_wait:async(fun() -> compare(chains_plan:draw(Seed, Number), Authorities) end) end,
    Outcomes = [{Number, test_wait:await(Play(Number))} || Number <- lists:seq(First, First + Count - 1)],
    Tally = maps:map(fun(_, Group) -> length(Group) end, maps:groups_from_list(fun({_, O}) -> tag(O) end, Outcomes)),
    ct:pal("~b chains from seed ~b on OTP ~s:~n~p", [Count, Seed, erlang:system_info(otp_release), Tally]),
    Faults = [{Number, Fault} || {Number, {fault, Fault}} <- Outcomes],
    [ct:pal("Chain ~b: ~p", [Number, Fault]) || {Number, Fault} <- lists:sublist(Faults, 12)],
    ?assertEqual([], [Number || {Number, _} <- Faults]),
    %% Agreement would prove little if nearly every peer were refused, or let in.
    [?assert(maps:get(Both, Tally, 0) > Count div 5, Tally) || Count >= 400, Both <- [both_let_in, both_refuse]].

manual_lists_the_differences(_) ->
    {ok, Page} = file:read_file(test_os:root("docs/verification.md")),
    Names = [Name || {Name, _, _} <- chains_known:stricter() ++ chains_known:wider()],
    ?assertEqual([], [Name || Name <- Names, string:find(Page, ["| ", Name, " |"]) == nomatch]).

tag({fault, _}) -> fault;
tag(Outcome) -> Outcome.

compare(#{api := Api} = Plan, Authorities) ->
    Verdicts = chains_stage:verdicts([ssl, Api], Plan, Authorities),
    Explanations = case Verdicts of
        [ok, ok] -> [both_let_in];
        [ok, Refusal] -> why_stricter(Refusal, Plan, Authorities);
        [Refusal, ok] -> why_wider(Refusal, Plan, Authorities, chains_known:wider());
        [_, _] -> [both_refuse]
    end,
    hd(Explanations ++ [{fault, {lists:zip([ssl, Api], Verdicts), Plan}}]).

%% We must refuse each of the peer's paths to a root by itself too, or the search has missed one. One of the refusals
%% must name a listed reason, and the verdicts must agree once that reason is taken out of the plan.
why_stricter(Refusal, #{api := Api} = Plan, Authorities) ->
    Refusals = [Refusal | [Verdict || #{store := Store} = Alone <- chains_known:each_path_alone(Plan), Store /= [junk],
                                      Verdict <- chains_stage:verdicts([Api], Alone, Authorities)]],
    IsClean = fun(Cured) -> tag(compare(Cured, Authorities)) /= fault end,
    IsReason = fun({_, Pattern, Cure}) ->
        Cured = [Each || re:run(lists:join("\n", Refusals), Pattern) /= nomatch, Each <- Cure(Plan)],
        Cured /= [] andalso not lists:member(Plan, Cured) andalso lists:all(IsClean, Cured)
    end,
    [{stricter, Name} || not lists:member(ok, Refusals),
                         {value, {Name, _, _}} <- [lists:search(IsReason, chains_known:stricter())]].

%% ssl itself must let the peer in, after listed changes that are each made once.
why_wider(Refusal, Plan, Authorities, Known) ->
    IsWitness = fun({Row, Changed}) ->
        [Verdict] = chains_stage:verdicts([ssl], Changed, Authorities),
        Verdict == ok orelse why_wider(Verdict, Changed, Authorities, Known -- [Row]) /= []
    end,
    Changes = [{Row, Changed} || {_, Pattern, Change} = Row <- Known, re:run(Refusal, Pattern) /= nomatch,
                                 Changed <- Change(Plan), Changed /= Plan],
    [{wider, Name} || {value, {{Name, _, _}, _}} <- [lists:search(IsWitness, Changes)]].
