%% @private
%% The one way in which a socket closes, whatever the cause. It runs in the socket's dispatcher.
%%
%% The VM lets go of the ring that it reads, and sends Close. The engine's answer says that it has let go of the other
%% ring, and only then does the dispatcher release the socket.
-module(ssl2_closing).

-export([close/2]).

-include("stream/ssl2_row.hrl").

%% `exit' is the end of the application or of the channel.
-type cause() :: call | send_timeout | give_back | end_of_stream | owner_exit | exit.
-export_type([cause/0]).

%% Returns the body of the Close request, unless the socket has been closed before.
-spec close(ssl2_nif:stream(), cause()) -> {ok, #{handle := non_neg_integer(), _ => _}} | {error, closed}.
close(Stream, Cause) ->
    case ssl2_socket_table:take(Stream) of
        {ok, #row{handle = Handle, transport = Transport} = Row} ->
            Position = ssl2_nif:end_output(Stream),
            let_go_of_input(Stream, Cause),
            _ = [Reader ! ssl2_socket_closed || #carrier{reader = Reader} <- [Transport]],
            {ok, #{handle => Handle, position => Position, manner => manner(Cause, Row)}};
        {error, closed} = Error ->
            Error
    end.

%% When the application or the channel ends, the owner still gets what has arrived, and then hears of the end.
let_go_of_input(Stream, exit) ->
    _ = ssl2_nif:stop_input(Stream, keep),
    ssl2_stream:drain(Stream);
let_go_of_input(Stream, _) ->
    _ = ssl2_nif:close_input(Stream),
    ok.

%% A connection that is closed before its handshake because its listener has stopped is given back to the engine, since
%% another VM that shares the listener can still serve it.
manner(Cause, #row{state = #opened{listener = Listener}}) when
    is_pid(Listener), Cause =:= owner_exit orelse Cause =:= exit
->
    case is_process_alive(Listener) of
        true -> flush;
        false -> give_back
    end;
manner(give_back, _) ->
    give_back;
manner(send_timeout, _) ->
    reset;
manner(_, #row{options = #{linger := {true, 0}}}) ->
    reset;
manner(_, _) ->
    flush.
