%% @private
%% What `replace_ssl' has done to this VM: whether new sockets go to the engine, and where OTP's own `ssl' now is.
-module(ssl2_replace_state).

-export([is_installed/0, set_installed/1, otp_name/0, otp_module/0]).

-define(OTP_MODULE, ssl2_otp_ssl).

-spec is_installed() -> boolean().
is_installed() ->
    persistent_term:get(?MODULE, false).

-spec set_installed(boolean()) -> ok.
set_installed(true) ->
    persistent_term:put(?MODULE, true);
set_installed(false) ->
    _ = persistent_term:erase(?MODULE),
    ok.

%% The name under which ssl2_replace loads OTP's module.
-spec otp_name() -> ?OTP_MODULE.
otp_name() ->
    ?OTP_MODULE.

%% The same name once that module is loaded. It stays `undefined' in a release without the ssl application.
-spec otp_module() -> module() | undefined.
otp_module() ->
    case erlang:module_loaded(?OTP_MODULE) of
        true -> ?OTP_MODULE;
        false -> undefined
    end.
