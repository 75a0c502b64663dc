%% @private
%% The VM's copy of a listening socket, which keeps the port and its backlog while there is no engine, and its
%% registration with the current engine. It lives in the listener's process, which passes its messages to handle/2.
%%
%% The copy is a bare descriptor and not a `socket' handle, because closing such a handle puts the socket in blocking
%% mode for every process that holds it.
-module(ssl2_listen_socket).

-export([open/2, id/1, address/1, handle/2, kernel_options/3, close/1]).

-record(socket, {
    request :: map(),
    fd :: ssl2_nif:fd(),
    address :: {inet:ip_address(), inet:port_number()},
    status :: {listening, pos_integer()} | {asking, reference()} | lost,
    %% The engine's last reason for refusing the socket, so that it is logged only once.
    refusal :: term()
}).

-opaque t() :: #socket{}.
-export_type([t/0]).

%% A refused socket is sent again this often, because no event says that an operator has raised a quota or changed a
%% rule.
-define(RETRY_MS, 500).

%% Request is a Listen message.
-spec open(map(), ssl2_deadline:t()) -> {ok, t()} | {error, term()}.
open(Request, Deadline) ->
    case ssl2_error:result(ssl2_engine:listen(Request, Deadline)) of
        {ok, {#{listener := Id, address := Address}, [Fd | _]}} ->
            {ok, #socket{request = Request, fd = Fd, address = ssl2_inet:decode_address(Address),
                         status = {listening, Id}}};
        %% A descriptor is left out of its message if the VM has no room for it.
        {ok, {_, []}} ->
            {error, emfile};
        {error, _} = Error ->
            Error
    end.

%% The engine's id for the listener, or `none' while no engine has it.
-spec id(t()) -> pos_integer() | none.
id(#socket{status = {listening, Id}}) -> Id;
id(_) -> none.

-spec address(t()) -> {inet:ip_address(), inet:port_number()}.
address(#socket{address = Address}) -> Address.

-spec handle(term(), t()) -> t().
handle({ssl2_engine, lost}, Socket) ->
    Socket#socket{status = lost};
handle({ssl2_engine, channels, [_ | _]}, #socket{status = lost} = Socket) ->
    listen_again(Socket);
handle({?MODULE, retry}, #socket{status = lost} = Socket) ->
    listen_again(Socket);
handle({Ref, Result}, #socket{status = {asking, Ref}} = Socket) ->
    answered(ssl2_error:result(Result), Socket);
handle(_, Socket) ->
    Socket.

listen_again(#socket{request = Request, fd = Original} = Socket) ->
    case ssl2_nif:dup(ssl2_nif:fd_number(Original)) of
        {ok, Fd} -> Socket#socket{status = {asking, ssl2_engine:listen_again(Request, Fd)}};
        {error, _} = Error -> answered(Error, Socket)
    end.

answered({ok, {#{listener := Id}, Fds}}, Socket) ->
    lists:foreach(fun ssl2_nif:fd_close/1, Fds),
    Socket#socket{status = {listening, Id}, refusal = undefined};
%% That engine has gone too. The socket is sent again when the next engine's channels arrive.
answered({error, closed}, Socket) ->
    Socket#socket{status = lost};
answered({error, Reason}, #socket{address = {_, Port}, refusal = Before} = Socket) ->
    _ = [logger:error("ssl2's engine refuses the listener on port ~b, whose clients wait: ~ts",
                      [Port, ssl2_error_text:format(Reason)]) || Reason =/= Before],
    _ = erlang:send_after(?RETRY_MS, self(), {?MODULE, retry}),
    Socket#socket{status = lost, refusal = Reason}.

%% Sets or reads kernel options, and answers as the engine does for a connection.
-spec kernel_options(t(), set_options | get_options, [ssl2_inet:option()]) -> {ok, map()} | {error, term()}.
kernel_options(#socket{fd = Fd}, Verb, Options) ->
    Results = [ssl2_nif:fd_option(Fd, Verb, Level, Name, Value)
               || #{level := Level, name := Name, value := Value} <- Options],
    case lists:keyfind(error, 1, Results) of
        false ->
            Answers = [Option#{value := Value} || {Option, {ok, Value}} <- lists:zip(Options, Results)],
            {ok, #{options => #{options => Answers}}};
        {error, _} = Error ->
            Error
    end.

%% Closes the VM's copy. The engine closes its own when it is told to, or when the listener's process ends.
-spec close(t()) -> ok.
close(#socket{fd = Fd}) ->
    ssl2_nif:fd_close(Fd).
