%% @private
%% The entry point of ssl2-bench.
-module(ssl2_bench).

-export([main/0]).

-spec main() -> no_return().
main() ->
    ok = io:setopts([{encoding, unicode}]),
    %% The loader would log each module of an absent peer that it refuses.
    ok = logger:add_primary_filter(?MODULE, {fun drop_emulator_errors/2, []}),
    halt(
        try
            command(ssl2_bench_flags:parse(init:get_plain_arguments()))
        catch
            throw:{usage, Text} -> complain([Text, "; see --help"], 2);
            throw:{failed, Text} -> complain(Text, 1)
        end
    ).

drop_emulator_errors(#{meta := #{error_logger := #{emulator := true}}}, _) -> stop;
drop_emulator_errors(Event, _) -> Event.

complain(Text, Status) ->
    io:format(standard_error, "ssl2-bench: ~ts~n", [Text]),
    Status.

command(#{help := true}) ->
    io:put_chars(ssl2_bench_flags:help()),
    0;
command(#{report := Files} = Flags) ->
    ssl2_bench_page:publish([ssl2_bench_results:read(File) || File <- Files], Flags),
    0;
command(#{listen := _} = Flags) ->
    ssl2_bench_remote:serve(with_scratch(Flags)),
    0;
command(Flags) ->
    Outputs = maps:to_list(maps:with([json, svg], Flags)),
    [ssl2_bench_results:write_file(File, <<>>, [append]) || {_, File} <- Outputs],
    Results = ssl2_bench_schedule:run(with_scratch(Flags)),
    io:put_chars(ssl2_bench_table:text(Results)),
    [ssl2_bench_results:write_file(File, render(Format, Results), []) || {Format, File} <- Outputs],
    min(1, length(maps:get(failures, Results))).

render(json, Results) -> ssl2_bench_json:encode(Results);
render(svg, Results) -> ssl2_bench_chart:peers(Results).

with_scratch(Flags) ->
    Scratch = ssl2_bench_program:scratch_folder(),
    ssl2_bench_tls:write_files(Scratch),
    Flags#{scratch => Scratch}.
