%% @private
%% Drives a handshake from the calling process, which therefore also runs the user's funs while the engine pauses.
-module(ssl2_handshake).

-export([client/4, server/2, server/3, continue/3, cancel/1]).

-include("stream/ssl2_row.hrl").

-record(handshake, {
    socket :: tuple(),
    tls :: ssl2_tls:t(),
    parameters :: map(),
    %% For a client: its host, and its key in the session cache.
    client :: {term(), ssl2_tls_resume:key()} | undefined,
    deadline :: ssl2_deadline:t(),
    events :: ssl2_handshake_events:t() | undefined,
    %% Whether the caller could connect again, and so is given `{error, {unsupported, Reason}}' where that might help.
    can_retry = false :: boolean()
}).

-type result() :: ok | {paused, map()} | {error, term()}.

-define(CANCEL_TIMEOUT, 5000).
-define(HANDSHAKE_FAILURE, 40).
-define(INTERNAL_ERROR, 80).
-define(USER_CANCELED, 90).
-define(UNRECOGNIZED_NAME, 112).

-spec client(tuple(), ssl2_tls:t(), #{host := term(), port := term(), can_retry => boolean()}, ssl2_deadline:t()) ->
    result().
client(Socket, Tls, #{host := Host} = Target, Deadline) ->
    Peer = case ssl2_socket:address(Socket, peer) of {ok, Address} -> Address; {error, _} -> undefined end,
    case ssl2_tls:for_server(Tls, Host, Peer) of
        {ok, ForServer} -> client_with_defaults(Socket, ForServer, Target, Deadline);
        {error, _} = Error -> fail(Socket, Error)
    end.

client_with_defaults(Socket, Tls, Target, Deadline) ->
    with_row(Socket, fun(#row{state = #opened{}} = Row) ->
        Host = host(Target, Row),
        case ssl2_tls_parameters:client(Tls, Host) of
            {ok, Parameters} ->
                Client = {Host, ssl2_tls_resume:key(Target#{host := Host}, Tls)},
                Handshake = #handshake{socket = Socket, tls = Tls, parameters = Parameters, client = Client,
                                       deadline = Deadline, can_retry = maps:get(can_retry, Target, false)},
                start_client(Handshake, Row);
            {error, _} = Error ->
                fail(Socket, Error)
        end
    end).

-spec server(tuple(), ssl2_deadline:t()) -> result().
server(Socket, Deadline) ->
    server(Socket, [], Deadline).

-spec server(tuple(), [term()], ssl2_deadline:t()) -> result().
server(Socket, Options, Deadline) ->
    with_row(Socket, fun
        (#row{state = #opened{shared_config = Shared}} = Row) when Shared =/= undefined, Options =:= [] ->
            start_accepted(Socket, Row, Deadline);
        (#row{state = #opened{}} = Row) -> start_server(Socket, server_tls(Row, Options), Row, Deadline);
        (#row{state = #established{}}) when Options =:= [] -> ok;
        (_) -> {error, einval}
    end).

-spec continue(tuple(), [term()], ssl2_deadline:t()) -> result().
continue(Socket, Options, Deadline) ->
    with_paused(Socket, fun(#handshake{tls = Tls} = Paused) ->
        Handshake = Paused#handshake{deadline = Deadline, can_retry = false},
        case ssl2_tls:extend(Tls, Options) of
            {ok, Extended} -> resume_after_hello(Extended, Handshake);
            {error, _} = Error -> give_up(Error, Handshake)
        end
    end).

-spec cancel(tuple()) -> ok | {error, term()}.
cancel(Socket) ->
    with_paused(Socket, fun(Paused) ->
        _ = refuse(?USER_CANCELED, <<"cancelled">>, Paused#handshake{deadline = ssl2_deadline:new(?CANCEL_TIMEOUT)}),
        ok
    end).

with_row(Socket, Fun) ->
    case ssl2_socket:row(Socket) of
        {ok, Row} -> Fun(Row);
        {error, _} = Error -> Error
    end.

with_paused(Socket, Fun) ->
    with_row(Socket, fun
        (#row{stream = Stream, state = #paused{handshake = Paused}}) ->
            _ = ssl2_socket_table:set_state(Stream, handshaking),
            Fun(Paused);
        (_) ->
            {error, einval}
    end).

host(#{host := undefined}, #row{peer = {Ip, _}}) when is_tuple(Ip) -> Ip;
host(#{host := Host}, _) -> Host.

start_client(#handshake{socket = Socket, tls = Tls, parameters = Parameters, client = {_, Key}} = Handshake, Row) ->
    Options = ssl2_tls:options(Tls),
    Sinks = ssl2_tls_resume:ticket_sink(Key, map_get(server_name, Parameters), caller(Row), Tls),
    lists:foreach(fun(Sink) -> ssl2_socket_table:set_ticket_sink(ssl2_api:unwrap(Socket), Sink) end, Sinks),
    start(Parameters#{session => ssl2_tls_resume:offer(Key, Options)}, Row, Handshake).

caller(#row{state = #opened{caller = Caller}}) when is_pid(Caller) -> Caller;
caller(_) -> self().

server_tls(#row{state = #opened{shared_config = Shared}}, Options) when Shared =/= undefined ->
    ssl2_tls:extend(element(1, ssl2_server_config:server(Shared)), Options);
server_tls(#row{state = #opened{tls = Tls}}, Options) when Tls =/= undefined -> ssl2_tls:extend(Tls, Options);
server_tls(#row{api = Api}, Options) -> ssl2_tls:prepare(server, Api, Options).

%% The worker has the listener's configuration and parameters already.
start_accepted(Socket, #row{state = #opened{shared_config = Shared}} = Row, Deadline) ->
    {Tls, Parameters} = ssl2_server_config:server(Shared),
    first_step(#{}, #{}, Row, #handshake{socket = Socket, tls = Tls, parameters = Parameters, deadline = Deadline}).

start_server(Socket, {ok, Tls}, Row, Deadline) ->
    Parameters = ssl2_tls_parameters:server(Tls),
    start(Parameters, Row, #handshake{socket = Socket, tls = Tls, parameters = Parameters, deadline = Deadline});
start_server(Socket, {error, _} = Error, _, _) ->
    fail(Socket, Error).

start(Parameters, Row, #handshake{tls = Tls} = Handshake) ->
    first_step(#{parameters => Parameters}, #{config => ssl2_tls:config(Tls)}, Row, Handshake).

first_step(Body, Extra, #row{state = #opened{received = Received}} = Row, #handshake{tls = Tls} = Handshake) ->
    Events = ssl2_handshake_events:start(role(Handshake), Handshake#handshake.socket, Row, Tls),
    Request = case ssl2_handshake_events:is_traced(Events) of true -> Body#{trace => true}; false -> Body end,
    step({handshake, Request#{received => Received}}, Extra, Handshake#handshake{events = Events}).

role(#handshake{client = undefined}) -> server;
role(_) -> client.

answer(Answer, Extra, Handshake) ->
    step({continue_handshake, #{answer => Answer}}, Extra, Handshake).

step(Request, Extra, #handshake{socket = Socket, deadline = Deadline} = Handshake) ->
    case ssl2_socket:call(Socket, Request, Extra, Deadline) of
        {ok, #{progress := #{established := Established}}} -> establish(Established, Handshake);
        {ok, #{progress := #{hello := Hello}}} -> on_hello(Hello, Handshake);
        {ok, #{progress := #{verification := Verification}}} -> on_verification(Verification, Handshake);
        {ok, _} -> failed(eproto, #{}, Handshake);
        %% Another process is running a handshake on this socket, so the socket must stay open.
        {engine_error, #{kind := bad_request} = Error} -> report(ssl2_error:from_engine(Error), #{}, Handshake);
        {engine_error, #{kind := option} = Error} when element(1, Request) =:= continue_handshake ->
            give_up({error, ssl2_error:from_engine(Error)}, Handshake);
        {engine_error, #{unsupported := true} = Error} ->
            unsupported(failed(ssl2_error:from_engine(Error), Error, Handshake), Handshake);
        {engine_error, Error} -> failed(ssl2_error:from_engine(Error), Error, Handshake);
        {error, Reason} -> failed(Reason, maps:with([server_name], Handshake#handshake.parameters), Handshake)
    end.

on_hello(#{server_name := Name} = Hello, #handshake{socket = Socket, tls = Tls} = Handshake) ->
    case run_user_code(fun() -> ssl2_tls:for_host(Tls, Name) end) of
        {ok, ForHost} ->
            case ssl2_tls:options(ForHost) of
                #{handshake := hello} ->
                    Paused = #paused{handshake = Handshake#handshake{tls = ForHost}},
                    _ = ssl2_socket_table:set_state(ssl2_api:unwrap(Socket), Paused),
                    {paused, ssl2_tls_hello:extensions(Hello)};
                _ ->
                    resume_after_hello(ForHost, Handshake)
            end;
        unrecognized -> refuse(?UNRECOGNIZED_NAME, <<"sni_fun does not know the name">>, Handshake);
        {refuse, Alert, Reason} -> refuse(Alert, Reason, Handshake);
        {error, _} = Error -> give_up(Error, Handshake)
    end.

resume_after_hello(Tls, #handshake{client = Client} = Handshake) ->
    case parameters(Tls, Client) of
        {ok, Parameters} ->
            Next = Handshake#handshake{tls = Tls, parameters = Parameters},
            answer(#{parameters => Parameters}, #{config => ssl2_tls:config(Tls)}, Next);
        {error, _} = Error ->
            give_up(Error, Handshake)
    end.

parameters(Tls, undefined) -> {ok, ssl2_tls_parameters:server(Tls)};
parameters(Tls, {Host, _}) -> ssl2_tls_parameters:client(Tls, Host).

on_verification(#{host := Host} = Verification, #handshake{tls = Tls} = Handshake) when Host =/= <<>> ->
    case ssl2_tls:for_host(Tls, Host) of
        {ok, ForHost} ->
            Chosen = Handshake#handshake{tls = ForHost, parameters = ssl2_tls_parameters:server(ForHost)},
            on_verification(Verification#{host := <<>>}, Chosen);
        _ ->
            give_up({error, eproto}, Handshake)
    end;
on_verification(Verification, #handshake{tls = Tls, parameters = Parameters} = Handshake) ->
    case run_user_code(fun() -> ssl2_tls_verify:verify(Verification, Parameters, Tls) end) of
        accept -> answer(#{}, #{}, Handshake);
        {unsupported, Alert, Reason} ->
            unsupported(refuse(Alert, list_to_binary([Reason, ssl2_error:advice()]), Handshake), Handshake);
        {refuse, Alert, Reason} -> refuse(Alert, Reason, Handshake)
    end.

%% Turns an exception in a user's fun into a refusal. Its text has neither the full reason nor the arguments, because
%% those of an sni_fun may hold a key.
run_user_code(Fun) ->
    try
        Fun()
    catch
        Class:Reason:Stack ->
            Kind = if is_tuple(Reason), tuple_size(Reason) > 0 -> element(1, Reason); true -> Reason end,
            Place = [{Module, Function} || {Module, Function, _, _} <- lists:sublist(Stack, 1)],
            Text = io_lib:format("a fun in the options failed: ~w ~w in ~w", [Class, [Kind || is_atom(Kind)], Place]),
            {refuse, ?INTERNAL_ERROR, unicode:characters_to_binary(Text)}
    end.

refuse(Alert, Reason, Handshake) ->
    answer(#{alert => Alert, reason => Reason}, #{}, Handshake).

%% Ends a paused handshake for a local error. The peer gets an alert, and the caller and the log get the error.
give_up(Error, Handshake) ->
    _ = refuse(?HANDSHAKE_FAILURE, unicode:characters_to_binary(ssl2_error_text:format(Error)), Handshake),
    Error.

establish(Established, #handshake{socket = Socket, tls = Tls, client = Client} = Handshake) ->
    Options = ssl2_tls:options(Tls),
    [ssl2_tls_resume:keep_session(Key, Established, Options) || {_, Key} <- [Client]],
    log_keys([keylog], Handshake),
    LogLevel = log_level(Established, Handshake),
    ok = ssl2_socket:established(Socket, #established{role = role(Handshake), log_level = LogLevel,
                                                      session = ssl2_session:new(Established)}),
    ssl2_handshake_events:established(Handshake#handshake.events, LogLevel, Established).

failed(Reason, Details, #handshake{socket = Socket, tls = Tls} = Handshake) ->
    log_keys([keylog, keylog_hs], Handshake),
    {error, Advised} = fail(Socket, ssl2_error_text:with_advice({error, Reason}, ssl2_tls:options(Tls))),
    report(Advised, Details, Handshake).

report(Reason, Details, #handshake{events = Events} = Handshake) ->
    ok = ssl2_handshake_events:failed(Events, log_level(Details, Handshake), Reason, Details),
    {error, Reason}.

log_level(Outcome, #handshake{tls = Tls}) ->
    ssl2_log_level:new(ssl2_tls:logging_for_host(Tls, maps:get(server_name, Outcome, <<>>))).

unsupported({error, {tls_alert, _} = Reason}, #handshake{can_retry = true}) -> {error, {unsupported, Reason}};
unsupported(Result, _) -> Result.

fail(Socket, Error) ->
    _ = ssl2_socket:abort(Socket),
    Error.

log_keys(Modes, #handshake{socket = Socket, tls = Tls}) ->
    _ = [
        run_user_code(fun() -> Fun(#{items => Lines, client_random => client_random(hd(Lines))}) end)
     || #{keep_secrets := {Mode, Fun}} <- [ssl2_tls:options(Tls)], lists:member(Mode, Modes),
        {ok, Row} <- [ssl2_socket:row(Socket)], [_ | _] = Lines <- [ssl2_session:keylog(Row)]
    ],
    ok.

client_random(Line) ->
    [_Label, Hex | _] = string:lexemes(Line, " "),
    binary:decode_hex(list_to_binary(Hex)).
