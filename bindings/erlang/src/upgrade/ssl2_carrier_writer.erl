%% @private
%% The half of a carrier that passes ciphertext from the engine to the transport. It ends after the last byte.
%%
%% As with `ssl', each message's ciphertext is one call of the transport's send/2, and its sender waits for that call.
%% So what a send has accepted is the transport's, and no halt can strand it between the two.
-module(ssl2_carrier_writer).

-export([start/3]).

-record(writer, {
    plain :: ssl2_nif:stream(),
    ciphertext :: ssl2_nif:stream(),
    transport :: ssl2_transport:t() | failed
}).

-spec start(ssl2_nif:stream(), ssl2_nif:stream(), ssl2_transport:t()) -> pid().
start(Plain, Ciphertext, Transport) ->
    Writer = spawn(fun() -> gather(#writer{plain = Plain, ciphertext = Ciphertext, transport = Transport}, []) end),
    _ = ssl2_nif:set_carrier(Plain, Writer),
    Writer.

%% transit/1 is read before the ring. If it said `encrypted', an empty ring then proves that Parts has all of the
%% message's ciphertext.
gather(#writer{plain = Plain, ciphertext = Ciphertext} = Writer, Parts) ->
    Transit = ssl2_nif:transit(Plain),
    Ref = make_ref(),
    case ssl2_nif:recv(Ciphertext, 0, Ref) of
        {ok, Bytes} -> gather(Writer, [Bytes | Parts]);
        more -> gather(Writer, Parts);
        wait -> caught_up(Transit, Ref, Writer, Parts);
        _ -> _ = send(Parts, Writer), ok
    end.

caught_up(encrypting, Ref, Writer, Parts) ->
    gather(Writer, await(Ref, Writer) ++ Parts);
caught_up(none, Ref, Writer, []) ->
    gather(Writer, await(Ref, Writer));
caught_up(Transit, Ref, #writer{plain = Plain} = Writer, Parts) ->
    Later = stop_waiting(Ref, Writer),
    Next = send(Parts, Writer),
    _ = Transit =:= encrypted andalso ssl2_nif:passed_on(Plain),
    gather(Next, Later).

%% await/2 and stop_waiting/2 return the bytes that came with a wake-up, if any did.
await(Ref, Writer) ->
    receive
        {Ref, more} -> [];
        {Ref, {ok, Bytes}} -> [Bytes];
        encrypted -> stop_waiting(Ref, Writer)
    end.

stop_waiting(Ref, #writer{ciphertext = Ciphertext}) ->
    _ = ssl2_nif:stop_waiting(Ciphertext, Ref),
    receive
        {Ref, more} -> [];
        {Ref, {ok, Bytes}} -> [Bytes]
    after 0 -> []
    end.

%% When the transport fails, so do the user's sends; but what the peer sent before can still be read.
send(Parts, #writer{transport = Transport} = Writer) when Parts =:= []; Transport =:= failed ->
    Writer;
send(Parts, #writer{plain = Plain, transport = Transport} = Writer) ->
    case ssl2_transport:call(Transport, send, [lists:reverse(Parts)]) of
        ok ->
            Writer;
        {error, _} ->
            _ = ssl2_nif:fail_output(Plain, closed),
            Writer#writer{transport = failed}
    end.
