%% @private
%% The APIs through which a socket can be opened: `ssl2', and `ssl' for code that was written for OTP's module. The API
%% decides the socket's tuple, its message tags, its defaults and its errors. Every socket or listener is a tuple whose
%% last element is the stream or the process behind it. `cowboy' is `ssl2' with the tag `ssl_passive', because Cowboy
%% knows no other under Ranch 1.x.
-module(ssl2_api).

-export([wrap/2, unwrap/1, is_ours/1, rules/1, describe/1, passive_tag/1, defaults/1, handshake_result/2]).

-include("terms/ssl2_api.hrl").

-type t() :: ssl2 | ssl | cowboy.
-type wrapped() :: ssl2_nif:stream() | pid() | tuple().
-type socket() :: tuple().
-export_type([t/0, socket/0, wrapped/0]).

%% Makes the tuple that users hold; the NIF makes the same one for its messages. Libraries take the port out of OTP's
%% `sslsocket', so ours has a term in that position for which `inet' and `gen_tcp' call ssl2_port.
-spec wrap(t(), wrapped()) -> socket().
wrap(ssl, Wrapped) ->
    Port = {'$inet', ssl2_port, Wrapped},
    case sslsocket_arity() of
        3 -> {sslsocket, {gen_tcp, Port, undefined, undefined}, Wrapped};
        8 -> {sslsocket, Port, undefined, undefined, gen_tcp, undefined, undefined, Wrapped}
    end;
wrap(_, Wrapped) ->
    {ssl2_socket, Wrapped}.

-spec unwrap(socket()) -> wrapped().
unwrap(Socket) -> ?unwrap(Socket).

%% Whether the term is a socket or a listener of this application, of any API.
-spec is_ours(term()) -> boolean().
is_ours({ssl2_socket, _}) -> true;
is_ours({sslsocket, {_, {'$inet', ssl2_port, Wrapped}, _, _}, Wrapped}) -> true;
is_ours({sslsocket, {'$inet', ssl2_port, Wrapped}, _, _, _, _, _, Wrapped}) -> true;
is_ours(_) -> false.

%% The API whose defaults and errors apply.
-spec rules(t()) -> ssl2 | ssl.
rules(cowboy) -> ssl2;
rules(Api) -> Api.

%% For the NIF: the record's name and size, the four message tags, and whether errors are reported as by `ssl'.
-spec describe(t()) -> {atom(), pos_integer(), atom(), atom(), atom(), atom(), boolean()}.
describe(ssl2) -> {ssl2_socket, 2, ssl2, ssl2_closed, ssl2_error, ssl2_passive, false};
describe(cowboy) -> {ssl2_socket, 2, ssl2, ssl2_closed, ssl2_error, ssl_passive, false};
describe(ssl) -> {sslsocket, sslsocket_arity(), ssl, ssl_closed, ssl_error, ssl_passive, true}.

-spec passive_tag(t()) -> atom().
passive_tag(Api) -> element(6, describe(Api)).

-spec defaults(t()) -> [{atom(), term()}].
defaults(ssl) -> [{mode, list}, {active, true}];
defaults(_) -> [{mode, binary}, {active, false}, {nodelay, true}].

%% Turns a handshake's outcome into the result of a call that returns the socket.
-spec handshake_result(socket(), ok | {paused, map()} | {error, term()}) ->
    {ok, socket()} | {ok, socket(), map()} | {error, term()}.
handshake_result(Socket, ok) -> {ok, Socket};
handshake_result(Socket, {paused, Extensions}) -> {ok, Socket, Extensions};
handshake_result(_, {error, _} = Error) -> Error.

sslsocket_arity() ->
    case erlang:system_info(otp_release) >= "28" of
        true -> 8;
        false -> 3
    end.
