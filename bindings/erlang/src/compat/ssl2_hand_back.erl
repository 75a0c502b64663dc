%% @private
%% Opens the sockets of `replace_ssl': on the engine if it can serve them, and otherwise on OTP's `ssl', which is then
%% given the caller's options as they came.
-module(ssl2_hand_back).

-export([connect/4, upgrade/4, listen/2, accept/2, extend/4, explain/2, format_error/1]).

%% A peer that needed OTP is tried on the engine again after this long.
-define(PEER_MEMORY_MS, 600000).
-define(is_timeout(T), (T =:= infinity orelse (is_integer(T) andalso T >= 0))).

-spec connect(term(), term(), term(), term()) -> term().
connect(Host, Port, Given, Timeout) when is_integer(Port), length(Given) >= 0, ?is_timeout(Timeout) ->
    Deadline = ssl2_deadline:new(Timeout),
    OnOtp = fun(Cause, Guarded) ->
        counted(Cause, (otp(Cause)):connect(Host, Port, Guarded, ssl2_deadline:left(Deadline)))
    end,
    StaysOnOtp = fun(Options) -> ssl2_keep_on_otp:has_peer(Host, Port, Options) end,
    with_options(client, new, Given, StaysOnOtp, OnOtp, fun(Options, HandBack) ->
        Peer = {peer, Host, Port, proplists:get_value(server_name_indication, Options)},
        Predict = [fun() -> recall(Peer) end,
                   fun() -> ssl2_otp_cause:predict(client, connection, Options, Deadline) end,
                   fun() -> own_listener({Host, Port}) end],
        OnEngine = fun() -> ssl2_cb_info:connect(ssl, Host, Port, Options, ssl2_deadline:left(Deadline)) end,
        case route(HandBack, Predict, OnEngine, Options) of
            {engine, {error, {unsupported, Reason}}} when HandBack =/= never ->
                case could_help(Reason, Options) of
                    true -> retry(Peer, Reason, HandBack);
                    false -> {error, Reason}
                end;
            {engine, Result} -> ssl2_compat_error:connection(Result);
            {otp, Result} -> Result
        end
    end);
%% ssl2_compat refuses bad arguments without putting the options in a stack trace.
connect(Host, Port, Given, Timeout) ->
    ssl2_compat:connect(Host, Port, Given, Timeout).

%% TLS on a socket that is already open.
-spec upgrade(client | server, term(), term(), term()) -> term().
upgrade(Role, Socket, Given, Timeout) when length(Given) >= 0, ?is_timeout(Timeout) ->
    Deadline = ssl2_deadline:new(Timeout),
    Function = upgrade_function(Role),
    OnOtp = fun(Cause, Guarded) ->
        counted(Cause, (otp(Cause)):Function(Socket, Guarded, ssl2_deadline:left(Deadline)))
    end,
    Address = server_address(Role, Socket, Given),
    StaysOnOtp = fun(Options) -> ssl2_keep_on_otp:has_socket(Role, Address, Options) end,
    with_options(Role, upgrade, Given, StaysOnOtp, OnOtp, fun(Options, HandBack) ->
        Predict = [fun() -> ssl2_otp_cause:predict(Role, connection, Options, Deadline) end
                   | [fun() -> own_listener(Address) end || Role =:= client]],
        OnEngine = fun() ->
            case ssl2_upgrade:attempt(Role, ssl, Socket, Options, Deadline) of
                {untouched, Error} -> Error;
                Result -> {final, explain(late_options, Result)}
            end
        end,
        case route(HandBack, Predict, OnEngine, Options) of
            {engine, Result} -> ssl2_compat_error:connection(Result);
            {otp, Result} -> Result
        end
    end);
upgrade(Role, Socket, Given, Timeout) ->
    ssl2_compat:(upgrade_function(Role))(Socket, Given, Timeout).

-spec listen(term(), term()) -> term().
listen(Port, Given) when is_integer(Port), length(Given) >= 0 ->
    OnOtp = fun(Cause, Guarded) -> noted(Cause, (otp(Cause)):listen(Port, Guarded)) end,
    StaysOnOtp = fun(Options) -> ssl2_keep_on_otp:has_listener(Port, Options) end,
    with_options(server, new, Given, StaysOnOtp, OnOtp, fun(Options, HandBack) ->
        Predict = [fun() -> ssl2_otp_cause:predict(server, listener, Options, ssl2_deadline:control()) end],
        case route(HandBack, Predict, fun() -> ssl2_cb_info:listen(ssl, Port, Options) end, Options) of
            {engine, Result} -> ssl2_compat_error:listener(Result);
            {otp, Result} -> Result
        end
    end);
listen(Port, Given) ->
    ssl2_compat:listen(Port, Given).

%% Accepts on a listener that was handed back to OTP, and counts the connection.
-spec accept(term(), term()) -> term().
accept(Listener, Timeout) ->
    Result = (ssl2_replace_state:otp_module()):transport_accept(Listener, Timeout),
    _ = [ssl2_stats:count_on_otp(ssl2_otp_listeners:cause(Listener))
         || {ok, _} <- [Result], ssl2_replace_state:is_installed()],
    Result.

%% Adds options to the handshake of a socket of OTP's.
-spec extend(handshake | handshake_continue, term(), term(), term()) -> term().
extend(Function, Socket, Options, Timeout) ->
    Otp = ssl2_replace_state:otp_module(),
    case ssl2_otp_options:check(Options) of
        ok ->
            Otp:Function(Socket, ssl2_otp_options:guard(Options), Timeout);
        {error, _} = Error ->
            _ = Otp:(map_get(Function, #{handshake => close, handshake_continue => handshake_cancel}))(Socket),
            Error
    end.

%% Logs advice, once for each cause, when a call fails that only a socket of OTP's could have served. The error itself
%% has no room for it.
-spec explain(renegotiation | downgrade | late_options, Result) -> Result.
explain(late_options, {error, {options, {Name, _}} = Reason} = Error) ->
    _ = [logger:warning("The option ~0tp came when the engine had the connection already. ~ts~ts",
                        [Name, string:replace(ssl2_error_text:format(Reason), ssl2_error:advice(), ""),
                         ssl2_error:advice()]) || ssl2_stats:is_first_report(late_options)],
    Error;
explain(What, {error, notsup} = Error) ->
    _ = [logger:warning("A program asked for a TLS ~s. ~ts", [What, ssl2_error_text:format(notsup)])
         || ssl2_stats:is_first_report(What)],
    Error;
explain(_, Result) ->
    Result.

%% Uses OTP's text for the errors that OTP knows, and ssl2's for the rest.
-spec format_error(term()) -> string().
format_error({error, Reason}) ->
    format_error(Reason);
format_error({options, {_, {invalid, _}}} = Reason) ->
    ssl2_error_text:format(Reason);
format_error({options, {Name, _} = Option} = Reason) when Name =/= socket_options ->
    case ssl2_otp_options:are_known(upgrade, [Option]) of
        true -> in_otp_words(Reason);
        false -> in_otp_words(Reason) ++ ssl2_error:advice()
    end;
format_error(Reason) ->
    in_otp_words(Reason).

in_otp_words(Reason) ->
    case ssl2_replace_state:otp_module() of
        undefined -> ssl2_error_text:format(Reason);
        Otp ->
            case Otp:format_error(Reason) of
                "Unexpected error" ++ _ -> ssl2_error_text:format(Reason);
                Text -> Text
            end
    end.

upgrade_function(client) -> connect;
upgrade_function(server) -> handshake.

%% Calls Open with the engine's options, and with a fun that hands the socket back to OTP for a cause, or `never'. An
%% option that OTP does not know may be a misspelt one that OTP would ignore. So such options go to OTP only if the
%% operator says so, by `keep_on_otp' or by stopping ssl2.
with_options(Role, Kind, Given, StaysOnOtp, OnOtp, Open) ->
    Options = release_defaults(Role, erlang:system_info(otp_release)) ++ ssl2_inet:flatten(Given),
    HandBack = fun(Cause) -> OnOtp(Cause, ssl2_otp_options:guard(Given)) end,
    HasOtp = ssl2_replace_state:otp_module() =/= undefined,
    case {HasOtp andalso ssl2_otp_options:check(Given), ssl2_replace_state:is_installed()} of
        {ok, false} -> HandBack(none);
        {{error, _} = Error, false} -> Error;
        {ok, true} ->
            case {StaysOnOtp(Options), ssl2_otp_options:are_known(Kind, Options)} of
                {true, _} -> HandBack({keep_on_otp, "The setting keep_on_otp names it"});
                {false, true} -> Open(Options, HandBack);
                {false, false} -> Open(Options, never)
            end;
        _ -> Open(Options, never)
    end.

%% The caller's options come after these, and so win.
release_defaults(client, "25") -> [{verify, verify_none}];
release_defaults(server, "25") -> [{fail_if_no_peer_cert, false}];
release_defaults(_, _) -> [].

route(HandBack, [Predict | Others], OnEngine, Options) when HandBack =/= never ->
    case Predict() of
        none -> route(HandBack, Others, OnEngine, Options);
        Cause -> {otp, HandBack(Cause)}
    end;
route(HandBack, _, OnEngine, Options) ->
    case OnEngine() of
        {error, Reason} = Error when HandBack =/= never ->
            case ssl2_otp_cause:of_refusal(Reason, Options) of
                none -> {engine, Error};
                Cause -> {otp, HandBack(Cause)}
            end;
        {final, Result} -> {engine, Result};
        Result -> {engine, Result}
    end.

server_address(Role, Socket, Options) ->
    Function = map_get(Role, #{client => peername, server => sockname}),
    hd([Address || {ok, Callbacks, _} <- [ssl2_transport:callbacks(Options)],
                   {ok, Transport} <- [ssl2_transport:new(Callbacks, Socket)],
                   {ok, {_, _} = Address} <- [ssl2_transport:call(Transport, Function, [])]] ++ [{none, none}]).

own_listener({Host, Port}) ->
    case is_integer(Port) andalso ssl2_otp_listeners:needs_otp(Host, Port) of
        true -> {peer_algorithms, "The peer is a listener of this node whose keys or algorithms the engine lacks"};
        false -> none
    end.

%% Whether a second try on OTP might succeed. OTP offers no more versions than the engine unless it is told to.
could_help({tls_alert, {protocol_version, _}}, Options) ->
    Allowed = lists:flatten([application:get_env(ssl, protocol_version, [])]),
    lists:last([Allowed | [Given || {versions, Given} <- Options]]) -- ['tlsv1.3', 'tlsv1.2'] =/= [];
could_help(_, _) ->
    true.

%% Connects again on OTP. If that gets no answer from the peer at all, the engine's error is returned, because it says
%% more.
retry({peer, Host, Port, _} = Peer, {tls_alert, {_, Text}} = Reason, HandBack) ->
    Why = io_lib:format("~0tp, port ~b, needs an algorithm or an encoding that the engine does not take (~ts)",
                        [Host, Port, string:replace(Text, ssl2_error:advice(), "")]),
    case HandBack({peer_algorithms, Why}) of
        {error, Silence} when is_atom(Silence), Silence =/= timeout ->
            {error, Reason};
        {error, _} = Error ->
            Error;
        Connected ->
            ssl2_tls_cache:put_note(Peer, erlang:monotonic_time(millisecond) + ?PEER_MEMORY_MS),
            Connected
    end.

recall(Peer) ->
    Now = erlang:monotonic_time(millisecond),
    case ssl2_tls_cache:get_note(Peer) of
        [Until] when Now < Until -> {peer_algorithms, "The peer has needed it before"};
        _ -> none
    end.

%% Returns OTP's module, and starts its application, which a program that has so far run on the engine may not have
%% done. Distribution runs without that application.
otp(Cause) ->
    _ = [application:ensure_all_started(ssl)
         || {Name, _} <- [Cause], Name =/= erl_dist, whereis(ssl_sup) =:= undefined],
    ssl2_replace_state:otp_module().

counted({Name, _} = Cause, Result) when element(1, Result) =:= ok ->
    report("connection", Cause),
    ssl2_stats:count_on_otp(Name),
    Result;
counted(_, Result) ->
    Result.

noted({Name, _} = Cause, {ok, Listener} = Result) ->
    report("listener", Cause),
    ssl2_otp_listeners:add(Listener, Name),
    Result;
noted(_, Result) ->
    Result.

report(Kind, {Name, Why}) ->
    _ = [logger:notice("ssl2 leaves a ~s to OTP's ssl (~s): ~ts. Others with this cause are only counted, in "
                       "ssl2:stats()", [Kind, Name, Why]) || ssl2_stats:is_first_report(Name)],
    ok.
