%% Runs one suite for scripts/test, as a Common Test hook that writes a report: a paragraph for each failure and each
%% skip, and last a line with the numbers passed, failed and skipped. A case that Common Test itself skipped has failed.
-module(test_runner).

-export([main/0]).
-export([init/2, on_tc_fail/4, on_tc_skip/4]).

%% Plain arguments: the report file, the log folder, the suite, and any cases or groups.
main() ->
    [Report, Logs, Name | Selection] = init:get_plain_arguments(),
    Suite = list_to_atom(Name),
    Options = [{dir, filename:dirname(code:which(Suite))}, {suite, Suite}, {logdir, Logs}, {auto_compile, false},
               {ct_hooks, [{?MODULE, Report}]} | select(Suite, lists:map(fun list_to_atom/1, Selection))],
    case ct:run_test(Options) of
        {Passed, Failed, {Skipped, AutoSkipped}} when Passed + Failed + Skipped + AutoSkipped > 0 ->
            append(Report, "~b ~b ~b~n", [Passed, max(Failed + AutoSkipped, failures(Report)), Skipped]);
        Other ->
            append(Report, "FAILED ~s ran no case: ~p~n0 1 0~n", [Suite, Other])
    end,
    halt().

init(_Id, Report) -> {ok, Report}.

on_tc_fail(Suite, Case, Reason, Report) ->
    append(Report, "FAILED ~s ~s~n    ~tP~n", [Suite, label(Case), Reason, 40]).

on_tc_skip(Suite, Case, {tc_user_skip, Reason}, Report) when Case /= end_per_suite ->
    append(Report, "skipped ~s ~s: ~0tP~n", [Suite, label(Case), Reason, 20]);
on_tc_skip(_Suite, _Case, {tc_auto_skip, {failed, {_, Setup, _}}}, Report)
  when Setup == init_per_suite; Setup == init_per_group ->
    Report;
on_tc_skip(Suite, Case, {tc_auto_skip, Reason}, Report) ->
    on_tc_fail(Suite, Case, Reason, Report);
on_tc_skip(_Suite, _Case, _Reason, Report) ->
    Report.

select(_Suite, []) ->
    [];
select(Suite, Names) ->
    {Cases, Groups} = lists:partition(fun(Name) -> lists:member({Name, 1}, Suite:module_info(exports)) end, Names),
    Grouped = Groups == [] andalso not lists:any(fun(Case) -> lists:member(Case, Suite:all()) end, Cases),
    [{group, Groups} || Groups /= []] ++ [{group, all} || Grouped] ++ [{testcase, Cases} || Cases /= []].

%% Common Test does not count a failed end_per_suite or end_per_group.
failures(Report) ->
    {ok, Text} = file:read_file(Report),
    length([Line || <<"FAILED ", _/binary>> = Line <- binary:split(Text, <<"\n">>, [global])]).

label({Case, Group}) -> io_lib:format("~s (~s)", [Case, Group]);
label(Case) -> atom_to_list(Case).

append(Report, Format, Args) ->
    ok = file:write_file(Report, unicode:characters_to_binary(io_lib:format(Format, Args)), [append]),
    Report.
