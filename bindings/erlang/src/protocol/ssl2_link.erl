%% @private
%% A control socket to the engine. Its opener gets `{select, _, Link, _}' when it should call service/1.
-module(ssl2_link).

-export([connect/1, open/1, send/3, send_encoded/3, service/1, close/1]).

-type t() :: ssl2_nif:link().
-export_type([t/0]).

-define(LARGE_BYTES, 262144).

-spec connect(file:name_all()) -> {ok, t()} | {error, atom()}.
connect(Path) when is_binary(Path) ->
    ssl2_nif:link_connect(Path);
connect(Path) ->
    connect(<<_/binary>> = unicode:characters_to_binary(filename:flatten(Path), unicode, file:native_name_encoding())).

-spec open(ssl2_nif:fd()) -> {ok, t()} | {error, atom()}.
open(Fd) ->
    ssl2_nif:link_open(Fd).

-spec send(t(), map(), [ssl2_nif:fd()]) -> ok | {error, atom()}.
send(Link, Request, Fds) ->
    send_encoded(Link, ssl2_protobuf:encode(request, Request), Fds).

-spec send_encoded(t(), binary(), [ssl2_nif:fd()]) -> ok | {error, atom()}.
send_encoded(Link, Request, Fds) when byte_size(Request) < ?LARGE_BYTES ->
    ssl2_nif:link_send(Link, Request, Fds);
send_encoded(Link, Request, Fds) ->
    ssl2_nif:link_send_large(Link, Request, Fds).

%% An event that cannot be decoded ends the link.
-spec service(t()) -> {open | closed, [{map(), [ssl2_nif:fd()]}]}.
service(Link) ->
    {Status, Frames} = ssl2_nif:link_service(Link),
    try
        {Status, [{ssl2_protobuf:decode(event, Payload), Fds} || {Payload, Fds} <- Frames]}
    catch
        error:_ -> {closed, []}
    end.

-spec close(t()) -> ok.
close(Link) ->
    ssl2_nif:link_close(Link).
