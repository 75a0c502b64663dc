%% @private
%% The `replace_ssl' setting: loads `ssl2_standin' under the name `ssl', and OTP's module as `ssl2_otp_ssl'.
-module(ssl2_replace).

-export([install/0, restore/0, is_installed/0, otp_module/0]).

-define(OTP_MODULE, ssl2_otp_ssl).

%% Does nothing unless the setting is on.
-spec install() -> ok | {error, {replace_ssl | options, term()}}.
install() ->
    case application:get_env(ssl2, replace_ssl, false) of
        false -> ok;
        true -> installed(load_both());
        Other -> {error, {options, {replace_ssl, Other}}}
    end.

%% The stand-in passes every new connection to OTP's module from now on. It stays loaded, because libraries still hold
%% the engine's sockets, and must get `closed' from them where OTP's module would crash.
-spec restore() -> ok.
restore() ->
    _ = persistent_term:erase(?MODULE),
    ok.

-spec is_installed() -> boolean().
is_installed() ->
    persistent_term:get(?MODULE, false).

%% `undefined' in a release without the ssl application.
-spec otp_module() -> module() | undefined.
otp_module() ->
    case erlang:module_loaded(?OTP_MODULE) of
        true -> ?OTP_MODULE;
        false -> undefined
    end.

installed(ok) -> persistent_term:put(?MODULE, true);
installed({error, Reason}) -> {error, {replace_ssl, Reason}}.

load_both() ->
    case otp_module() =:= undefined andalso load_as(ssl, ?OTP_MODULE) of
        {error, Reason} when Reason =/= {no_object_code, ssl} -> {error, Reason};
        _ -> load_stand_in()
    end.

load_stand_in() ->
    case erlang:function_exported(ssl, ssl2_stand_in, 0) of
        true -> ok;
        false -> load_as(ssl2_standin, ssl)
    end.

load_as(Module, Name) ->
    case code:get_object_code(Module) of
        {Module, Beam, File} -> load(Name, File, ssl2_beam:rename(Beam, Name));
        error -> {error, {no_object_code, Module}}
    end.

%% Loading purges, and a purge kills whoever still runs the version before the last: hence the soft purge first.
load(Name, File, Beam) ->
    case code:soft_purge(Name) andalso code:load_binary(Name, File, Beam) of
        {module, Name} -> ok;
        false -> {error, {old_code_in_use, Name}};
        {error, Reason} -> {error, {Reason, Name}}
    end.
