%% Ranch, Cowboy and Gun, which scripts/test fetches and puts on ERL_LIBS. Parts of Cowboy load on OTP 25 alone.
%%
%%   init_per_suite(Config) -> test_libraries:with([cowboy], fun() -> test_pair:start(Config) end).
-module(test_libraries).

-export([with/2]).

%% Starts the applications and runs Fun, or skips on an OTP that cannot load them. On OTP 25 nothing is skipped.
with(Applications, Fun) ->
    case erlang:system_info(otp_release) == "25" orelse lists:all(fun loads/1, Applications) of
        true ->
            [{ok, _} = application:ensure_all_started(Application) || Application <- Applications],
            Fun();
        false ->
            {skip, "this OTP cannot load Debian 12's build of these libraries; put another on ERL_LIBS"}
    end.

loads(Application) ->
    _ = application:load(Application),
    {ok, Modules} = application:get_key(Application, modules),
    code:ensure_modules_loaded(Modules) == ok.
