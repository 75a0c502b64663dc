%% @private
%% Starts the application once an engine answers.
-module(ssl2_app).
-behaviour(application).

-export([start/2, prep_stop/1, stop/1]).

-spec start(application:start_type(), term()) -> {ok, pid()} | {error, term()}.
start(_Type, _Args) ->
    case {ssl2_build:is_native(), ssl2_build:check_modules()} of
        {false, _} -> start_without_engine();
        {true, ok} -> start_with_engine();
        {true, {error, Reason}} -> refuse(Reason)
    end.

%% The applications that depend on this one must still start.
start_without_engine() ->
    case application:get_env(ssl2, replace_ssl, false) of
        false -> ok;
        _ -> logger:warning("~ts. OTP's ssl stays in place", [ssl2_error_text:format(ssl2_not_built)])
    end,
    ssl2_sup:start_link().

start_with_engine() ->
    ssl2_tls_environment:load(),
    case ssl2_settings:read() of
        {ok, Settings} -> start_attached(Settings);
        {error, _} = Error -> Error
    end.

-spec prep_stop(State) -> State.
prep_stop(State) ->
    ssl2_replace:restore(),
    State.

-spec stop(term()) -> ok.
stop(_State) ->
    ok.

start_attached(Settings) ->
    Tree = case ssl2_core:is_separate() of true -> lease; false -> whole end,
    case ssl2_sup:start_link(Tree, Settings) of
        {ok, Supervisor} -> await_engine(Supervisor);
        {error, {shutdown, {failed_to_start_child, ssl2_core_lease, Reason}}} -> refuse(Reason);
        {error, _} = Error -> Error
    end.

await_engine(Supervisor) ->
    case replace_ssl(ssl2_engine:await_start()) of
        ok ->
            {ok, Supervisor};
        {error, Reason} ->
            ok = proc_lib:stop(Supervisor),
            refuse(Reason)
    end.

refuse(Reason) ->
    logger:error("ssl2 cannot start: ~ts", [ssl2_error_text:format(Reason)]),
    {error, Reason}.

replace_ssl(ok) -> ssl2_replace:install();
replace_ssl({error, _} = Error) -> Error.
