%% @private
%% The start of distribution: the core runs and the options are usable, or else the node says why it cannot start.
-module(ssl2_dist_boot).

-export([start/0, start_server/0]).

%% The start function of a supervisor's child. It leaves no process for the supervisor to watch.
-spec start() -> ignore | {error, string()}.
start() ->
    Start = fun() ->
        load_nifs(),
        case ssl2_core:start() of
            ok -> load(client);
            {error, _} = Error -> Error
        end
    end,
    case attempt(Start) of
        ok -> ignore;
        {error, _} = Error -> Error
    end.

%% Only a node that listens needs a server's options.
-spec start_server() -> ok | {error, string()}.
start_server() ->
    attempt(fun() -> load(server) end).

load(Role) ->
    case ssl2_dist_tls:load(Role) of
        ok -> ssl2_dist_certificates:watch(Role);
        {error, _} = Error -> Error
    end.

attempt(Start) ->
    case with_file_server(Start) of
        ok -> ok;
        {error, Reason} -> refuse("ssl2 cannot start distribution: " ++ ssl2_dist_options:format_error(Reason))
    end.

%% Halts with one line during boot, where returning an error would bury its cause in the kernel's crash reports, and
%% write the options into a crash dump.
refuse(Text) ->
    case is_booting() of
        true ->
            erlang:display_string(Text ++ "\n"),
            halt(1);
        false ->
            logger:error("~ts", [Text]),
            {error, Text}
    end.

is_booting() ->
    whereis(kernel_refc) =:= undefined.

%% OTP 25 starts distribution before its file server, and before the `on_load' functions of a release have run. These
%% two functions do both early, as later releases of OTP do.
with_file_server(Fun) ->
    case gen_server:start({local, file_server_2}, file_server, [], []) of
        {ok, Server} -> try Fun() after gen_server:stop(Server) end;
        {error, {already_started, _}} -> Fun()
    end.

load_nifs() ->
    init:run_on_load_handlers().
