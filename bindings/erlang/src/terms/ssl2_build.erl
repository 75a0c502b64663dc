%% @private
%% Whether this build of the application can run in this VM.
-module(ssl2_build).

-export([nif/0, is_native/0, check_modules/0, why_stopped/0]).

%% The NIF's path, without its extension.
-spec nif() -> file:filename().
nif() ->
    filename:join(code:priv_dir(ssl2), "ssl2_nif").

%% Whether the engine was built. rebar3 and Mix build it, the NIF and `ssl2_schema' only on Linux. The check runs for
%% each connection, so it tries the cheap test first. It reads the file raw, because it can run before the VM has a file
%% server.
-spec is_native() -> boolean().
is_native() ->
    erlang:module_loaded(ssl2_schema) orelse file:read_file_info(nif() ++ ".so", [raw]) =/= {error, enoent}.

%% The error for a call that finds none of the application's processes running.
-spec why_stopped() -> ssl2_not_started | ssl2_not_built.
why_stopped() ->
    case is_native() of
        true -> ssl2_not_started;
        false -> ssl2_not_built
    end.

%% Loads every module now if another release of OTP compiled them. Most would load, and the rest would otherwise fail
%% only when they are first called.
-spec check_modules() -> ok | {error, {other_otp, Compiled :: pos_integer(), Unloadable :: [module()]}}.
check_modules() ->
    {ok, Modules} = application:get_key(ssl2, modules),
    case erlang:system_info(otp_release) =:= integer_to_list(?OTP_RELEASE) orelse code:ensure_modules_loaded(Modules) of
        {error, Errors} -> {error, {other_otp, ?OTP_RELEASE, lists:sort([Module || {Module, _} <- Errors])}};
        _ -> ok
    end.
