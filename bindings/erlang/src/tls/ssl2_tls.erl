%% @private
%% TLS options, checked and made ready for the engine: parsed, given their defaults, their files read, and encoded.
-module(ssl2_tls).

-export([prepare/3, extend/2, for_server/3, for_host/2, logging_for_host/2, split_hosts/1, lacks_certificate/1]).
-export([with_files/2, own_options/2]).
-export([api/1, options/1, files/1, config/1]).

-record(tls, {
    role :: client | server,
    api :: ssl2 | ssl,
    locality = unknown :: ssl2_tls_policy:locality(),
    given :: ssl2_tls_options:t(),
    options = #{} :: ssl2_tls_options:t(),
    files = none :: ssl2_tls_files:t() | none,
    config :: ssl2_secret:t(ssl2_tls_config:t()) | undefined
}).

-opaque t() :: #tls{}.
-export_type([t/0]).

-spec prepare(client | server, ssl2_api:t(), [term()]) -> {ok, t()} | {error, term()}.
prepare(Role, Api, Options) ->
    case ssl2_build:is_native() of
        true -> add(Options, missing, #tls{role = Role, api = ssl2_api:rules(Api), given = #{}});
        false -> {error, ssl2_not_built}
    end.

%% Adds TLS options. Any socket options among them are ignored, as with `ssl'.
-spec extend(t(), [term()]) -> {ok, t()} | {error, term()}.
extend(Tls, []) -> {ok, Tls};
extend(Tls, Options) -> add(ssl2_tls_options:without_socket_options(Options), missing, Tls).

%% Chooses a client's default for `verify', which depends on whether the server is local. Host is the name that it
%% connected to, and Peer the address of the transport's other end. Either can be `undefined'.
-spec for_server(t(), term(), term()) -> {ok, t()} | {error, term()}.
for_server(#tls{api = Api, given = Given} = Tls, Host, Peer) ->
    case ssl2_tls_policy:depends_on_locality(Api, Given) of
        true ->
            Located = Tls#tls{locality = ssl2_tls_host:locality(Host, Peer, Given)},
            attempt(fun() -> merge(#{}, missing, Located) end, Tls);
        false ->
            {ok, Tls}
    end.

%% Applies `sni_hosts' or `sni_fun' to the name that a client sent.
-spec for_host(t(), binary()) -> {ok, t()} | unrecognized | {error, term()}.
for_host(Tls, <<>>) ->
    {ok, Tls};
for_host(#tls{options = #{sni_hosts := Hosts}, files = Known} = Tls, Name) ->
    case find_host(lowercase(Name), Hosts, Known) of
        {ok, {Options, Files}} ->
            attempt(fun() -> merge(Options, missing, without_hosts(Tls#tls{files = Files})) end, Tls);
        error ->
            {ok, Tls}
    end;
for_host(#tls{options = #{sni_fun := Fun}} = Tls, Name) ->
    case Fun(binary_to_list(Name)) of
        undefined -> {ok, Tls};
        unrecognized -> unrecognized;
        Options when is_list(Options) -> add(ssl2_tls_options:without_socket_options(Options), recent, Tls);
        _ -> {error, {options, {sni_fun, {invalid, "it returned neither options, undefined nor unrecognized"}}}}
    end;
for_host(Tls, _) ->
    {ok, Tls}.

%% Where a worker has chosen among the `sni_hosts', this applies only what that host says about logging.
-spec logging_for_host(t(), binary()) -> t().
logging_for_host(#tls{options = #{sni_hosts := {shared_map, SharedMap}} = Options} = Tls, Name) ->
    case ssl2_nif:shared_map_find(SharedMap, {logging, lowercase(Name)}) of
        {ok, Logging} -> Tls#tls{options = ssl2_tls_options:merge(Options, Logging)};
        error -> Tls
    end;
logging_for_host(Tls, _) ->
    Tls.

%% Splits a server's options into those of each of its `sni_hosts', and its own. In its own, the hosts are replaced by a
%% shared map, so that copying them to a process costs the same for any number of hosts.
-spec split_hosts(t()) -> {ok, t(), [{binary(), t()}]} | {error, term()}.
split_hosts(#tls{options = #{sni_hosts := Hosts}} = Tls) ->
    Split = fun() ->
        Bare = without_hosts(Tls),
        Each = [{Name, merge(Options, missing, Bare)} || {Name, Options} <- maps:to_list(Hosts)],
        Entries = [{Name, {map_get(Name, Hosts), files(Host)}} || {Name, Host} <- Each],
        Logging = [{{logging, Name}, Its} || {Name, Options} <- maps:to_list(Hosts),
                                             Its <- [maps:with([log_level, log_alert], Options)], Its =/= #{}],
        SharedMap = ssl2_nif:shared_map_new(maps:from_list(Logging ++ Entries)),
        {merge(#{sni_hosts => {shared_map, SharedMap}}, missing, Bare), Each}
    end,
    case attempt(Split, Tls) of
        {ok, {Server, Each}} -> {ok, Server, Each};
        {error, _} = Error -> Error
    end;
split_hosts(Tls) ->
    {ok, Tls, []}.

%% The same options, with new contents for the files that they name.
-spec with_files(t(), ssl2_tls_files:t()) -> {ok, t()} | {error, term()}.
with_files(Tls, Files) ->
    attempt(fun() -> merge(#{}, missing, Tls#tls{files = Files}) end, Tls).

%% The options that one of the `sni_hosts' was given. For the empty name, those of the server without `sni_hosts'.
-spec own_options(t(), binary()) -> ssl2_tls_options:t().
own_options(#tls{options = Options}, <<>>) -> maps:remove(sni_hosts, Options);
own_options(#tls{options = #{sni_hosts := Hosts}}, Name) -> map_get(Name, Hosts).

%% Whether a server has no way to get a certificate. Under the API `ssl' that is not an error until the handshake, as in
%% OTP.
-spec lacks_certificate(t()) -> boolean().
lacks_certificate(#tls{role = server, api = ssl2, options = Options}) ->
    Later = is_map_key(sni_hosts, Options) orelse is_map_key(sni_fun, Options) orelse
        maps:get(handshake, Options, full) =:= hello,
    not (Later orelse ssl2_tls_policy:has_credential(Options));
lacks_certificate(_) ->
    false.

-spec api(t()) -> ssl2 | ssl.
api(#tls{api = Api}) -> Api.

-spec options(t()) -> ssl2_tls_options:t().
options(#tls{options = Options}) -> Options.

-spec files(t()) -> ssl2_tls_files:t().
files(#tls{files = Files}) when Files =/= none -> Files.

-spec config(t()) -> ssl2_tls_config:t().
config(#tls{config = Config}) when Config =/= undefined -> ssl2_secret:reveal(Config).

add(Options, Reading, #tls{role = Role} = Tls) ->
    attempt(fun() -> merge(ssl2_tls_options:parse(Role, Options), Reading, Tls) end, Tls).

merge(New, Reading, #tls{role = Role, api = Api, locality = Locality, given = Old, files = Known} = Tls) ->
    Given = ssl2_tls_options:merge(Old, New),
    Options = ssl2_tls_policy:apply_defaults(Role, Api, Locality, Given),
    Files = ssl2_tls_files:read(Reading, Options, Known),
    Config = ssl2_secret:hide(ssl2_tls_config:encode(Role, Options, Files)),
    Tls#tls{given = Given, options = Options, files = Files, config = Config}.

attempt(Build, #tls{api = Api}) ->
    try
        {ok, Build()}
    catch
        throw:Refusal -> {error, reason(Api, Refusal)}
    end.

reason(ssl, {wrong_role, server, {Name, _}}) -> {option, server_only, Name};
reason(ssl, {wrong_role, client, {Name, _}}) -> {option, client_only, Name};
reason(ssl, {incompatible, _, Options}) -> {options, incompatible, Options};
reason(ssl2, {wrong_role, _, Option}) -> {options, Option};
reason(ssl2, {incompatible, Option, _}) -> {options, Option};
reason(_, {options, _} = Reason) -> Reason.

find_host(Name, Hosts, Known) when is_map(Hosts) ->
    case Hosts of
        #{Name := Options} -> {ok, {Options, Known}};
        _ -> error
    end;
find_host(Name, {shared_map, SharedMap}, Known) ->
    case ssl2_nif:shared_map_find(SharedMap, Name) of
        {ok, {Options, Files}} -> {ok, {Options, ssl2_tls_files:join(Known, Files)}};
        error -> error
    end.

without_hosts(#tls{given = Given} = Tls) ->
    Tls#tls{given = maps:remove(sni_hosts, Given)}.

lowercase(Name) -> << <<(lower(Char))>> || <<Char>> <= Name >>.

lower(Char) when Char >= $A, Char =< $Z -> Char + 32;
lower(Char) -> Char.
