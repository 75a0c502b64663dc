%% @private
%% Starts the application once an engine answers, and stops it once what was sent has been handed over.
-module(ssl2_app).
-behaviour(application).

-export([start/2, prep_stop/1, stop/1]).

-define(FLUSH_TIMEOUT, 5000).

-spec start(application:start_type(), term()) -> {ok, pid()} | {error, term()}.
start(_Type, _Args) ->
    ssl2_tls_environment:load(),
    case ssl2_settings:read() of
        {ok, Settings} -> start_attached(Settings);
        {error, _} = Error -> Error
    end.

-spec prep_stop(State) -> State.
prep_stop(State) ->
    ssl2_replace:restore(),
    Deadline = ssl2_deadline:new(?FLUSH_TIMEOUT),
    lists:foreach(fun(Channel) -> ssl2_channel:flush(Channel, Deadline) end, ssl2_sup:channels()),
    State.

-spec stop(term()) -> ok.
stop(_State) ->
    ok.

start_attached(#{engine := Engine} = Settings) ->
    _ = ssl2_nif:flush_at_exit(Engine =:= embedded),
    case ssl2_sup:start_link(Settings) of
        {ok, Supervisor} -> await_engine(Supervisor);
        {error, _} = Error -> Error
    end.

await_engine(Supervisor) ->
    case replace_ssl(ssl2_engine:await_start()) of
        ok ->
            {ok, Supervisor};
        {error, Reason} ->
            logger:error("ssl2 cannot start: ~ts", [ssl2_error_text:format(Reason)]),
            ok = proc_lib:stop(Supervisor),
            {error, Reason}
    end.

replace_ssl(ok) -> ssl2_replace:install();
replace_ssl({error, _} = Error) -> Error.
