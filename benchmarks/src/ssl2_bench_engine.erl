%% @private
%% An engine that several clients share: the user's, or one of our own.
-module(ssl2_bench_engine).

-export([start/1, stop/1, version/1]).
-export_type([t/0]).

-type t() :: #{path := file:filename(), pid := pos_integer(), program => port()}.

-define(SOL_SOCKET, 1).
-define(SO_PEERCRED, 17).
-define(RETRY_MS, 20).
-define(START_RETRIES, 1000).

-spec start(ssl2_bench_flags:t()) -> t().
start(#{engine := Path}) ->
    case supervisor_pid(Path, 0) of
        {ok, Pid} -> #{path => Path, pid => Pid};
        {error, Reason} -> ssl2_bench_error:fail("no engine at ~ts: ~s", [Path, inet:format_error(Reason)])
    end;
start(#{scratch := Scratch} = Flags) ->
    Path = filename:join(Scratch, integer_to_list(erlang:unique_integer([positive])) ++ ".sock"),
    Workers = [Argument || #{workers := Count} <- [Flags], Argument <- ["--workers", integer_to_list(Count)]],
    Program = ssl2_bench_program:start(path(), ["--socket", Path | Workers]),
    case supervisor_pid(Path, ?START_RETRIES) of
        {ok, Pid} -> #{path => Path, pid => Pid, program => Program};
        {error, _} -> ssl2_bench_error:fail("the engine did not start: ~ts", [ssl2_bench_program:stop(Program)])
    end.

-spec stop(t()) -> ok.
stop(Engine) ->
    _ = [ssl2_bench_program:stop(Program) || #{program := Program} <- [Engine]],
    ok.

%% Names the release and its BoringSSL.
-spec version(ssl2_bench_flags:t()) -> binary().
version(#{engine := Path}) ->
    unicode:characters_to_binary(["the engine at ", Path]);
version(#{}) ->
    case filelib:is_regular(path()) of
        true -> iolist_to_binary(lists:join("; ", string:lexemes(ssl2_bench_program:run(path(), ["--version"]), "\n")));
        false -> <<"no engine">>
    end.

path() -> ssl2_bench_program:beside("lib/ssl2/priv/ssl2d").

supervisor_pid(Path, Retries) ->
    case gen_tcp:connect({local, Path}, 0, [local, {active, false}]) of
        {ok, Socket} ->
            {ok, [{raw, _, _, <<Pid:32/native, _:64>>}]} =
                inet:getopts(Socket, [{raw, ?SOL_SOCKET, ?SO_PEERCRED, 12}]),
            ok = gen_tcp:close(Socket),
            {ok, Pid};
        {error, _} when Retries > 0 ->
            timer:sleep(?RETRY_MS),
            supervisor_pid(Path, Retries - 1);
        Error ->
            Error
    end.
