%% @private
%% A private engine behind a port. It drains and ends when the port closes, and its log goes to `logger'.
%% It ignores the signals that stop a service, which are the VM's to act on.
-module(ssl2_embedded).

-export([program/0, start/1, stop/1, handle/1]).

-define(MAX_LINE, 4096).

-spec program() -> string().
program() ->
    filename:absname(filename:join(code:priv_dir(ssl2), "ssl2d")).

-spec start(ssl2_settings:t()) -> {ok, port()} | {error, atom()}.
start(#{workers := Workers, spin_microseconds := Spin, close_stall_seconds := Stall}) ->
    Args = ["--embedded", workers_flag(Workers), "--close-stall-seconds=" ++ integer_to_list(Stall)
            | ["--spin-microseconds=" ++ integer_to_list(Spin) || Spin =/= default]],
    Options = [{args, Args}, {line, ?MAX_LINE}, binary, exit_status, stderr_to_stdout],
    try
        {ok, open_port({spawn_executable, program()}, Options)}
    catch
        error:Reason -> {error, Reason}
    end.

%% The workers share the cores with the schedulers that feed them. The engine lowers a default to its cgroup's limit.
workers_flag(default) ->
    Schedulers = erlang:system_info(schedulers_online),
    "--default-workers=" ++ integer_to_list(lists:min([Schedulers, max(2, Schedulers div 2), 16]));
workers_flag(Workers) ->
    "--workers=" ++ integer_to_list(Workers).

-spec stop(port()) -> ok.
stop(Port) ->
    Port ! {self(), close},
    ok.

%% Takes the second element of a message from the port.
-spec handle(term()) -> {ready, string()} | {exit_status, integer()} | ok.
handle({data, {eol, <<"ready ", Path/binary>>}}) -> {ready, binary_to_list(Path)};
handle({data, {_, Line}}) -> logger:warning("ssl2 engine: ~s", [Line]);
handle({exit_status, _} = Ended) -> Ended;
handle(_) -> ok.
