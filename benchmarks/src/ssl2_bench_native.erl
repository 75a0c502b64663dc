%% @private
%% Takes the C++ peer through the steps of a measurement: a line of words goes in, and an Erlang term comes out.
-module(ssl2_bench_native).

-export([path/0, start/2, request/2, reply/2, stop/1]).

-spec path() -> file:filename().
path() -> ssl2_bench_program:beside("lib/ssl2_bench/priv/ssl2-bench-native").

-spec start(file:filename(), file:filename()) -> {port(), pos_integer()}.
start(EnginePath, Certfile) ->
    Port = open_port({spawn_executable, path()}, [{args, [EnginePath, Certfile]}, {line, 1 bsl 16}, exit_status]),
    {os_pid, Pid} = erlang:port_info(Port, os_pid),
    {Port, Pid}.

-spec request(port(), ssl2_bench_driver:step()) -> ok.
request(Port, Step) ->
    Port ! {self(), {command, [line(Step), "\n"]}},
    ok.

line({serve, _, Ip, Port}) ->
    io_lib:format("serve ~s ~b", [inet:ntoa(Ip), Port]);
line({probe, _, Ip, [Port | _]}) ->
    io_lib:format("probe ~s ~b", [inet:ntoa(Ip), Port]);
line({open, #{kind := Kind, connections := Connections, size := Size}, Ip, [Port | _]}) ->
    io_lib:format("open ~s ~b ~s ~b ~b", [inet:ntoa(Ip), Port, Kind, Connections, Size]);
line({run, #{limit := {Unit, Amount}}, _, _}) ->
    io_lib:format("run ~s ~w", [Unit, Amount]);
line({collect_garbage, _}) ->
    "trim";
line(close) ->
    "close".

-spec reply(port(), timeout()) -> term().
reply(Port, Timeout) ->
    {ok, Tokens, _} = erl_scan:string(lists:flatten(read_line(Port, Timeout))),
    case erl_parse:parse_term(Tokens) of
        {ok, {failed, Text}} -> ssl2_bench_error:fail("~ts", [Text]);
        {ok, Term} -> Term
    end.

read_line(Port, Timeout) ->
    receive
        {Port, {data, {eol, Text}}} -> Text;
        {Port, {data, {noeol, Text}}} -> [Text, read_line(Port, Timeout)];
        {Port, {exit_status, Status}} -> ssl2_bench_error:fail("the C++ peer ended with status ~b", [Status])
    after Timeout -> exit(timeout)
    end.

%% The program ends with its input.
-spec stop(port()) -> ok.
stop(Port) ->
    Port ! {self(), close},
    ok.
