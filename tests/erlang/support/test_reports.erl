%% What this VM logs, event by event.
%%
%%   test_reports:capture(), ..., [{notice, Line, #{alert := unknown_ca}}] = test_reports:take().
%%
%% The third element is a report's map, or the metadata of any other event. Lines are formatted with their line breaks.
-module(test_reports).

-export([capture/0, stop/0, take/0, take/1, next/1]).
-export([log/2]).

capture() ->
    _ = stop(),
    ok = logger:add_handler(?MODULE, ?MODULE, #{config => self()}).

stop() -> logger:remove_handler(?MODULE).

%% Those so far that start with the prefix. The others are dropped.
take() -> take("ssl2 ").
take(Prefix) ->
    ok = ssl2_reporter:flush(),
    [Event || {_, Line, _} = Event <- received(), lists:prefix(Prefix, Line)].

%% Waits for one.
next(Prefix) ->
    receive {?MODULE, {_, Line, _} = Event} ->
        case lists:prefix(Prefix, Line) of true -> Event; false -> next(Prefix) end
    after test_wait:bound() -> error({not_logged, Prefix})
    end.

received() ->
    receive {?MODULE, Event} -> [Event | received()] after 0 -> [] end.

log(#{level := Level, msg := Message, meta := Metadata} = Event, #{config := Pid}) ->
    Line = unicode:characters_to_list(logger_formatter:format(Event, #{single_line => false, template => [msg]})),
    Pid ! {?MODULE, {Level, Line, case Message of {report, Report} -> Report; _ -> Metadata end}}.
