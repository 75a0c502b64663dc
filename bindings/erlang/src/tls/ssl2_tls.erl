%% @private
%% TLS options, checked and made ready for the engine: parsed, given their defaults, their files read, and encoded.
-module(ssl2_tls).

-export([prepare/3, extend/2, for_host/2, check/2, refresh/1]).
-export([face/1, options/1, config/1]).

-record(tls, {
    role :: client | server,
    face :: ssl2 | ssl,
    given :: ssl2_tls_options:t(),
    options = #{} :: ssl2_tls_options:t(),
    files = none :: ssl2_tls_files:t() | none,
    config :: ssl2_secret:t(binary()) | undefined,
    %% Stands for the renewal that was last found unusable, so that it is tried and logged only once.
    unusable :: term()
}).

-opaque t() :: #tls{}.
-export_type([t/0]).

-define(RENEWAL_TIMEOUT, 2000).

-spec prepare(client | server, ssl2 | ssl, [term()]) -> {ok, t()} | {error, term()}.
prepare(Role, Face, Options) ->
    add(Options, missing, #tls{role = Role, face = Face, given = #{}}).

-spec extend(t(), [term()]) -> {ok, t()} | {error, term()}.
extend(Tls, []) -> {ok, Tls};
extend(Tls, Options) -> add(Options, missing, Tls).

%% Applies `sni_hosts' or `sni_fun' to the name that a client sent.
-spec for_host(t(), binary()) -> {ok, t()} | unrecognized | {error, term()}.
for_host(Tls, <<>>) ->
    {ok, Tls};
for_host(#tls{options = #{sni_hosts := Hosts}} = Tls, Name) ->
    case maps:find(<< <<(lower(Char))>> || <<Char>> <= Name >>, Hosts) of
        {ok, Options} -> attempt(fun() -> merge(Options, missing, without_hosts(Tls)) end, Tls);
        error -> {ok, Tls}
    end;
for_host(#tls{options = #{sni_fun := Fun}} = Tls, Name) ->
    case Fun(binary_to_list(Name)) of
        undefined -> {ok, Tls};
        unrecognized -> unrecognized;
        Options when is_list(Options) -> add(Options, recent, Tls);
        _ -> {error, {options, {sni_fun, {invalid, "it returned neither options, undefined nor unrecognized"}}}}
    end;
for_host(Tls, _) ->
    {ok, Tls}.

%% Has a worker compile a listener's configuration, and that of each of its `sni_hosts'.
-spec check(t(), ssl2_deadline:t()) -> ok | {error, term()}.
check(#tls{options = Options} = Tls, Deadline) ->
    case lacks_certificate(Tls) of
        true -> {error, {options, {certfile, {invalid, "a server needs certfile, cert, certs_keys or identity"}}}};
        false -> check_hosts([<<>> | maps:keys(maps:get(sni_hosts, Options, #{}))], Tls, Deadline)
    end.

%% Picks up renewed files. Until they are usable, as while a certificate is written but its key is not, the old stay.
-spec refresh(t()) -> t().
refresh(#tls{files = Files, unusable = Unusable} = Tls) ->
    case attempt(fun() -> merge(#{}, again, Tls) end, Tls) of
        {ok, #tls{files = Files}} -> Tls;
        {ok, #tls{files = Unusable}} -> Tls;
        {ok, Renewed} -> renew(Renewed, Tls);
        {error, Unusable} -> Tls;
        {error, Reason} -> keep(Tls, Reason, Reason)
    end.

-spec face(t()) -> ssl2 | ssl.
face(#tls{face = Face}) -> Face.

-spec options(t()) -> ssl2_tls_options:t().
options(#tls{options = Options}) -> Options.

-spec config(t()) -> binary().
config(#tls{config = Config}) when Config =/= undefined -> ssl2_secret:reveal(Config).

add(Options, Reading, #tls{role = Role} = Tls) ->
    attempt(fun() -> merge(ssl2_tls_options:parse(Role, Options), Reading, Tls) end, Tls).

merge(New, Reading, #tls{role = Role, face = Face, given = Old, files = Known} = Tls) ->
    Given = ssl2_tls_options:merge(Old, New),
    Options = ssl2_tls_policy:settle(Role, Face, Given),
    Files = ssl2_tls_files:read(Reading, Options, Known),
    Config = ssl2_secret:hide(ssl2_tls_config:encode(Role, Options, Files)),
    Tls#tls{given = Given, options = Options, files = Files, config = Config}.

attempt(Build, #tls{face = Face}) ->
    try
        {ok, Build()}
    catch
        throw:Refusal -> {error, reason(Face, Refusal)}
    end.

reason(ssl, {wrong_role, server, {Name, _}}) -> {option, server_only, Name};
reason(ssl, {wrong_role, client, {Name, _}}) -> {option, client_only, Name};
reason(ssl, {incompatible, _, Options}) -> {options, incompatible, Options};
reason(ssl2, {wrong_role, _, Option}) -> {options, Option};
reason(ssl2, {incompatible, Option, _}) -> {options, Option};
reason(_, {options, _} = Reason) -> Reason.

without_hosts(#tls{given = Given} = Tls) ->
    Tls#tls{given = maps:remove(sni_hosts, Given)}.

lower(Char) when Char >= $A, Char =< $Z -> Char + 32;
lower(Char) -> Char.

%% As with `ssl', its face may leave the certificate until the handshake.
lacks_certificate(#tls{role = server, face = ssl2, options = Options}) ->
    Later = is_map_key(sni_hosts, Options) orelse is_map_key(sni_fun, Options) orelse
        maps:get(handshake, Options, full) =:= hello,
    not (Later orelse ssl2_tls_policy:has_credential(Options));
lacks_certificate(_) ->
    false.

check_hosts([], _, _) ->
    ok;
check_hosts([Name | Names], Tls, Deadline) ->
    case compile(for_host(Tls, Name), Deadline) of
        ok -> check_hosts(Names, Tls, Deadline);
        {error, _} = Error -> Error
    end.

compile({ok, Tls}, Deadline) ->
    case ssl2_engine:channel(Deadline) of
        {ok, Channel} ->
            case ssl2_channel:call(Channel, #{config => config(Tls), check_config => #{}}, Deadline) of
                {ok, _} -> ok;
                {engine_error, Error} -> {error, ssl2_error:from_engine(Error)};
                %% That worker has left, and the rotation may not have heard yet.
                {error, closed} -> timer:sleep(1), compile_again(Tls, Deadline);
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end;
compile({error, _} = Error, _) ->
    Error.

compile_again(Tls, Deadline) ->
    case ssl2_deadline:left(Deadline) of
        0 -> {error, timeout};
        _ -> compile({ok, Tls}, Deadline)
    end.

renew(#tls{files = Files} = Renewed, Tls) ->
    case check(Renewed, ssl2_deadline:new(?RENEWAL_TIMEOUT)) of
        ok -> Renewed#tls{unusable = undefined};
        {error, {options, _} = Reason} -> keep(Tls, Files, Reason);
        {error, _} -> Tls
    end.

keep(Tls, Unusable, Reason) ->
    logger:warning("ssl2 keeps a listener's old certificates: ~ts", [ssl2_error_text:format(Reason)]),
    Tls#tls{unusable = Unusable}.
