%% Collects what this VM logs, as it would be printed with no limit on depth or length.
%%
%%   Log = test_log:capture(), ..., Text = test_log:text(Log), test_log:stop(Log).
-module(test_log).

-export([capture/0, text/1, stop/1]).
-export([log/2]).

capture() ->
    Table = ets:new(?MODULE, [public, ordered_set]),
    _ = logger:remove_handler(?MODULE),
    ok = logger:add_handler(?MODULE, ?MODULE, #{config => Table}),
    Table.

text(Table) -> unicode:characters_to_list([Text || {_, Text} <- ets:tab2list(Table)]).

stop(_) -> ok = logger:remove_handler(?MODULE).

log(Event, #{config := Table}) ->
    ets:insert(Table, {erlang:unique_integer([monotonic]), logger_formatter:format(Event, #{single_line => true})}).
