%% @private
%% Has a worker compile a configuration, and that of each of its `sni_hosts', before any connection depends on it.
-module(ssl2_preflight).

-export([check/2]).

-spec check(ssl2_tls:t(), ssl2_deadline:t()) -> ok | {error, term()}.
check(Tls, Deadline) ->
    case ssl2_tls:lacks_certificate(Tls) of
        true -> {error, {options, {certfile, {invalid, "a server needs certfile, cert, certs_keys or identity"}}}};
        false -> check_hosts(ssl2_tls:hosts(Tls), Tls, Deadline)
    end.

check_hosts([], _, _) ->
    ok;
check_hosts([Name | Names], Tls, Deadline) ->
    case compile(ssl2_tls:for_host(Tls, Name), Deadline) of
        ok -> check_hosts(Names, Tls, Deadline);
        {error, _} = Error -> Error
    end.

compile({ok, Tls}, Deadline) ->
    case ssl2_engine:channel(Deadline) of
        {ok, Channel} ->
            case ssl2_channel:call(Channel, #{config => ssl2_tls:config(Tls), check_config => #{}}, Deadline) of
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
