%% @private
%% The settings of the `ssl' application that limit who gets in. Operators set them for a whole node, so they apply to
%% every API and adapter.
-module(ssl2_tls_environment).

-export([load/0, defaults/2, versions/0]).

-define(VERSIONS, ['tlsv1.3', 'tlsv1.2']).

%% Makes the settings readable. The application controller shows those from sys.config and the command line only once
%% their application is loaded. In a release without `ssl', an empty one is loaded just to read them.
-spec load() -> ok.
load() ->
    case application:load(ssl) of
        ok -> ok;
        {error, {already_loaded, ssl}} -> ok;
        {error, _} ->
            _ = application:load({application, ssl, []}),
            Settings = application:get_all_env(ssl),
            _ = application:unload(ssl),
            application:set_env([{ssl, Settings}])
    end.

%% The options that the settings add to the given ones. If `protocol_version' allows no version, this throws as for a
%% bad option.
-spec defaults(client | server, ssl2_tls_options:t()) -> ssl2_tls_options:t().
defaults(Role, Given) ->
    maps:from_list(lifetimes(Role) ++ [Option || not is_map_key(versions, Given), Option <- version_option()]).

%% Those of the engine's versions that `protocol_version' allows.
-spec versions() -> [atom()].
versions() ->
    case lists:flatten([application:get_env(ssl, protocol_version, [])]) of
        [] -> ?VERSIONS;
        Allowed -> [Version || Version <- ?VERSIONS, lists:member(Version, Allowed)]
    end.

%% Adds no option if both versions are allowed. OTP writes its default into the setting on first use, and if that
%% changed the configuration, the sessions that are tied to it would be lost.
version_option() ->
    case versions() of
        ?VERSIONS -> [];
        [Only] -> [{versions, ssl2_tls_names:number(version, Only)}];
        [] -> throw({options, {versions, {invalid, "ssl's setting protocol_version allows neither TLS 1.2 nor 1.3"}}})
    end.

lifetimes(Role) ->
    Tickets = map_get(Role, #{client => client_session_ticket_lifetime, server => server_session_ticket_lifetime}),
    [{Name, max(1, min(Seconds, 16#ffffffff))}
     || {Name, Setting} <- [{tls12_session_seconds, session_lifetime}, {tls13_session_seconds, Tickets}],
        {ok, Seconds} <- [application:get_env(ssl, Setting)], is_integer(Seconds)].
