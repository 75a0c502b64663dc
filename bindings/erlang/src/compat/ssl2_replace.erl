%% @private
%% The `replace_ssl' setting: loads `ssl2_standin' under the name `ssl', and OTP's module as `ssl2_otp_ssl'.
-module(ssl2_replace).

-export([install/0, restore/0, is_installed/0, otp_module/0]).

-include_lib("kernel/include/logger.hrl").

-define(OTP_MODULE, ssl2_otp_ssl).

%% Does nothing unless the setting is on.
-spec install() -> ok | {error, {replace_ssl | options, term()}}.
install() ->
    case application:get_env(ssl2, replace_ssl, false) of
        false -> ok;
        true -> installed(load_both());
        Other -> {error, {options, {replace_ssl, Other}}}
    end.

%% A stand-in that cannot be swapped out stays loaded, and passes every new connection to OTP's module.
-spec restore() -> ok.
restore() ->
    case persistent_term:erase(?MODULE) andalso load_as(ssl, ssl) of
        {error, {old_code_in_use, _} = Reason} -> ?LOG_NOTICE("ssl2: the stand-in for ssl stays loaded: ~p", [Reason]);
        _ -> ok
    end.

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
    case erlang:module_loaded(ssl) andalso lists:keymember(stand_in, 1, ssl_attributes()) of
        true -> ok;
        false -> load_as(ssl2_standin, ssl)
    end.

ssl_attributes() ->
    erlang:get_module_info(ssl, attributes).

load_as(Module, Name) ->
    case code:get_object_code(Module) of
        {Module, Beam, File} when Module =:= Name -> load(Name, File, Beam);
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
