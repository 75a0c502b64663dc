%% @private
%% The two faces of one implementation: ssl2's own, and the one that code written for `ssl' expects.
%% A socket or listener of either is a tuple whose second element is its identity.
-module(ssl2_face).

-export([wrap/2, describe/1, defaults/1, shaken/2]).

-type t() :: ssl2 | ssl.
-type handle() :: tuple().
-export_type([t/0, handle/0]).

-spec wrap(t(), ssl2_nif:stream() | pid() | tuple()) -> handle().
wrap(ssl2, Identity) -> {ssl2_socket, Identity};
wrap(ssl, Identity) -> erlang:make_tuple(sslsocket_arity(), undefined, [{1, sslsocket}, {2, Identity}]).

%% For the NIF: the record's name and size, the four message tags, and whether errors are reported as by `ssl'.
-spec describe(t()) -> {atom(), pos_integer(), atom(), atom(), atom(), atom(), boolean()}.
describe(ssl2) -> {ssl2_socket, 2, ssl2, ssl2_closed, ssl2_error, ssl2_passive, false};
describe(ssl) -> {sslsocket, sslsocket_arity(), ssl, ssl_closed, ssl_error, ssl_passive, true}.

-spec defaults(t()) -> [{atom(), term()}].
defaults(ssl2) -> [{mode, binary}, {active, false}, {nodelay, true}];
defaults(ssl) -> [{mode, list}, {active, true}].

%% A handshake's result, from a call that returns the socket.
-spec shaken(handle(), ok | {paused, map()} | {error, term()}) ->
    {ok, handle()} | {ok, handle(), map()} | {error, term()}.
shaken(Socket, ok) -> {ok, Socket};
shaken(Socket, {paused, Extensions}) -> {ok, Socket, Extensions};
shaken(_, {error, _} = Error) -> Error.

sslsocket_arity() ->
    case erlang:system_info(otp_release) >= "28" of
        true -> 8;
        false -> 3
    end.
