%% @doc The setting `replace_ssl', under which programs that call `ssl' run on the engine.
%% @end
%% It loads `ssl2_standin' under the name `ssl', and OTP's module as `ssl2_otp_ssl'.
-module(ssl2_replace).

-export([start/0]).
-export([install/0, restore/0]).

%% @doc Turns the setting on and starts `ssl2', for a server whose release cannot be changed: put `-s ssl2_replace'
%% first on its command line. It raises an error if `ssl2' cannot start, or runs already without the setting.
-spec start() -> ok.
start() ->
    _ = application:load(ssl2),
    ok = application:set_env(ssl2, replace_ssl, true, [{persistent, true}]),
    ok = ssl2_compat:start(),
    ssl2_replace_state:is_installed() orelse not ssl2_build:is_native() orelse error({replace_ssl, already_started}),
    ok.

%% @private
%% Does nothing unless the setting is on.
-spec install() -> ok | {error, {replace_ssl | options, term()}}.
install() ->
    case application:get_env(ssl2, replace_ssl, false) of
        false -> ok;
        true -> install(ssl2_keep_on_otp:check());
        Other -> {error, {options, {replace_ssl, Other}}}
    end.

%% @private
%% The stand-in passes every new connection to OTP's module from now on. It stays loaded, because libraries still hold
%% the engine's sockets, and must get `closed' from them where OTP's module would crash.
-spec restore() -> ok.
restore() ->
    ssl2_replace_state:set_installed(false).

install(ok) -> installed(load_both());
install({error, _} = Error) -> Error.

installed(ok) ->
    ssl2_stats:create_table(),
    ssl2_otp_listeners:create_table(),
    ssl2_replace_state:set_installed(true),
    warn_of_listeners(whereis(ssl_listen_tracker_sup));
installed({error, Reason}) ->
    {error, {replace_ssl, Reason}}.

%% That supervisor has a child for each of OTP's listeners.
warn_of_listeners(undefined) ->
    ok;
warn_of_listeners(Supervisor) ->
    case length(supervisor:which_children(Supervisor)) of
        0 -> ok;
        Count ->
            logger:warning("ssl2 has started after OTP's ssl opened ~b listener(s), which stay on OTP. To start it "
                           "earlier, name ssl2 first among the release's applications, or put `-s ssl2_replace' "
                           "first on the command line", [Count])
    end.

load_both() ->
    case ssl2_replace_state:otp_module() =:= undefined andalso load_as(ssl, ssl2_replace_state:otp_name()) of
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
