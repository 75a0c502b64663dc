%% A PropEr model of one connection: send, recv, active, packet, mode and close. A script is a list of steps. The model
%% predicts what the subject sees at each, and run/2 plays a script on real sockets and reports where it saw otherwise.
%%
%% The model knows which bytes the peer has sent, not which have arrived. So it waits for what it predicts, and leaves
%% out steps whose result depends on the timing, such as counting messages while the stream has no framing.
-module(differential_model).

-export([script/0, run/2]).

-define(WAIT, test_wait:bound()).

-record(model, {unread = <<>>, packet = raw, mode = binary, active = false, peer = open, subject = open}).

script() ->
    proper_types:list(proper_types:frequency([
        {6, {peer_sends, bytes()}},
        {6, {peer_frames, bytes()}},
        {4, {send, bytes()}},
        {8, {recv, proper_types:oneof([0, proper_types:range(1, 20)])}},
        {5, {active, proper_types:oneof([false, once, true, proper_types:range(1, 3)])}},
        {4, {packet, proper_types:oneof([raw, 1, 2, 4, line])}},
        {1, {mode, proper_types:oneof([binary, list])}},
        {1, proper_types:oneof([peer_closes, close])}])).

%% Mostly small values, so that loose bytes often read as short frames and lines. Now and then more than a record.
bytes() ->
    Byte = proper_types:oneof([0, 0, 1, 2, $\n, $a]),
    Small = proper_types:bind(proper_types:resize(12, proper_types:list(Byte)), fun list_to_binary/1, false),
    Large = proper_types:bind(proper_types:range(200, 40000), fun(Size) -> binary:copy(<<"z">>, Size) end, false),
    proper_types:frequency([{12, Small}, {1, Large}]).

%% Returns ok, or the first step that went otherwise than predicted.
run(Script, Stage) ->
    differential_stage:in_process(fun() ->
        {Socket, Peer} = differential_stage:pair(Stage, [binary, {active, false}]),
        run(Script, #model{}, Stage#{socket => Socket, peer => Peer})
    end).

run([], _Model, _Ends) ->
    receive Message -> {unexpected, Message} after 5 -> ok end;
run([Step | Script], Model, #{api := Api, socket := Socket} = Ends) ->
    [differential_stage:gone(Api, Socket) || Model#model.subject =:= closed],
    case is_certain(Step, Model) andalso check(Step, Model, Ends) of
        false -> run(Script, Model, Ends);
        {ok, Next} -> run(Script, Next, Ends);
        {Predicted, Seen} -> #{step => Step, before => Model, predicted => Predicted, seen => Seen}
    end.

check(Step, Model, Ends) ->
    {Result, Stepped} = predict(Step, Model),
    {Messages, Next} = deliver(Stepped),
    case {act(Step, Model, Result, Ends), [observe(Message, Stepped, Ends) || Message <- Messages]} of
        {Result, Messages} -> {ok, Next};
        Seen -> {{Result, Messages}, Seen}
    end.

%% Which steps have one right result

is_certain({Step, _}, #model{peer = Peer, subject = Subject} = Model) when Step =:= peer_sends; Step =:= peer_frames ->
    Peer =:= open andalso Subject =:= open andalso not is_counting_raw(Model);
is_certain(peer_closes, #model{peer = Peer}) -> Peer =:= open;
is_certain(close, _Model) -> true;
%% OTP 25 still takes `packet' on a closed socket, and then finds a send too large before it finds the socket closed.
is_certain({send, Bytes}, #model{subject = closed}) -> byte_size(Bytes) =< 255;
is_certain(_Step, #model{subject = closed}) -> true;
%% Until the subject has been told, it may or may not have noticed that the peer is gone.
is_certain({recv, _}, #model{peer = closed}) -> true;
is_certain(_Step, #model{peer = closed}) -> false;
is_certain({active, Active}, Model) ->
    Model#model.unread =:= <<>> orelse not is_counting_raw(Model#model{active = Active});
is_certain({packet, _}, #model{active = Active, unread = Unread}) -> Active =:= false orelse Unread =:= <<>>;
is_certain(_Step, _Model) -> true.

is_counting_raw(#model{packet = Packet, active = Active}) ->
    Packet =:= raw andalso not is_boolean(Active).

%% What should happen

predict(close, Model) -> {ok, Model#model{subject = closed}};
predict(peer_closes, Model) -> {ok, Model#model{peer = closed}};
predict(_Step, #model{subject = closed} = Model) -> {{error, closed}, Model};
predict({peer_sends, Bytes}, #model{unread = Unread} = Model) ->
    {ok, Model#model{unread = <<Unread/binary, Bytes/binary>>}};
predict({peer_frames, Bytes}, Model) -> predict({peer_sends, peer_frame(Bytes, Model)}, Model);
predict({send, Bytes}, #model{packet = 1} = Model) when byte_size(Bytes) > 255 ->
    {{error, {badarg, {packet_to_large, byte_size(Bytes), 255}}}, Model};
predict({send, Bytes}, Model) -> {{peer_got, frame(Bytes, Model#model.packet)}, Model};
predict({recv, _}, #model{active = Active} = Model) when Active =/= false -> {{error, einval}, Model};
predict({recv, Length}, Model) ->
    case {take(Length, Model), Model#model.peer} of
        {{Packet, Rest}, _} -> {{ok, in_mode(Packet, Model)}, Model#model{unread = Rest}};
        {more, open} -> {{error, timeout}, Model};
        {more, closed} -> {{error, closed}, Model#model{subject = closed}}
    end;
predict({active, More}, #model{active = Count} = Model) when is_integer(More), is_integer(Count) ->
    {ok, Model#model{active = Count + More}};
predict({active, Active}, Model) -> {ok, Model#model{active = Active}};
predict({packet, Packet}, Model) -> {ok, Model#model{packet = Packet}};
predict({mode, Mode}, Model) -> {ok, Model#model{mode = Mode}}.

deliver(#model{active = Active, subject = Subject} = Model) when Active =:= false; Subject =:= closed ->
    {[], Model};
deliver(#model{active = 0} = Model) ->
    {[passive], Model#model{active = false}};
deliver(#model{active = Active} = Model) ->
    case {take(0, Model), Model#model.peer} of
        {{Packet, Rest}, _} ->
            {Messages, Next} = deliver(Model#model{unread = Rest, active = count_down(Active)}),
            {[{data, in_mode(Packet, Model)} | Messages], Next};
        {more, open} -> {[], Model};
        {more, closed} -> {[closed], Model#model{subject = closed}}
    end.

count_down(true) -> true;
count_down(once) -> false;
count_down(Count) -> Count - 1.

take(_Length, #model{unread = <<>>}) -> more;
take(0, #model{packet = raw, unread = Unread}) -> {Unread, <<>>};
take(Length, #model{packet = raw, unread = Unread}) when byte_size(Unread) >= Length -> split_binary(Unread, Length);
take(_Length, #model{packet = raw}) -> more;
take(_Length, #model{packet = line, unread = Unread}) ->
    case binary:split(Unread, <<"\n">>) of
        [Line, Rest] -> {<<Line/binary, "\n">>, Rest};
        [_] -> more
    end;
take(_Length, #model{packet = Width, unread = Unread}) ->
    case Unread of
        <<Size:Width/unit:8, Packet:Size/binary, Rest/binary>> -> {Packet, Rest};
        _ -> more
    end.

frame(Bytes, Width) when is_integer(Width) -> <<(byte_size(Bytes)):Width/unit:8, Bytes/binary>>;
frame(Bytes, _Packet) -> Bytes.

peer_frame(Bytes, #model{packet = line}) -> <<Bytes/binary, "\n">>;
peer_frame(Bytes, #model{packet = Packet}) -> frame(Bytes, Packet).

in_mode(Packet, #model{mode = binary}) -> Packet;
in_mode(Packet, #model{mode = list}) -> binary_to_list(Packet).

%% What does happen. The prediction only says how long to wait, and for how many bytes of an unframed stream.

act({peer_sends, Bytes}, _Model, _Result, #{peer := Peer}) -> ssl:send(Peer, Bytes);
act({peer_frames, Bytes}, Model, _Result, #{peer := Peer}) -> ssl:send(Peer, peer_frame(Bytes, Model));
act(peer_closes, _Model, _Result, #{peer := Peer}) -> differential_stage:hang_up(Peer);
act(close, _Model, _Result, #{api := Api, socket := Socket}) -> Api:close(Socket);
act({send, Bytes}, _Model, Result, #{api := Api, socket := Socket, peer := Peer}) ->
    case {Api:send(Socket, Bytes), Result} of
        {ok, {peer_got, <<>>}} -> Result;
        {ok, {peer_got, Frame}} -> {peer_got, element(2, ssl:recv(Peer, byte_size(Frame), ?WAIT))};
        {Other, _} -> Other
    end;
act({recv, Length}, _Model, {error, timeout}, #{api := Api, socket := Socket}) -> Api:recv(Socket, Length, 2);
act({recv, 0}, #model{packet = raw}, {ok, Data}, #{api := Api, socket := Socket}) ->
    gather(fun() -> Api:recv(Socket, 0, ?WAIT) end, iolist_size(Data));
act({recv, Length}, _Model, _Result, #{api := Api, socket := Socket}) -> Api:recv(Socket, Length, ?WAIT);
act(Option, _Model, _Result, #{api := Api, socket := Socket}) -> Api:setopts(Socket, [Option]).

observe({data, Data}, #model{packet = raw}, Ends) -> gather(fun() -> message(Ends) end, iolist_size(Data));
observe(_Message, _Model, Ends) -> message(Ends).

message(#{socket := Socket}) ->
    case differential_stage:next() of
        {ssl, Socket, Data} -> {data, Data};
        {ssl_passive, Socket} -> passive;
        {ssl_closed, Socket} -> closed;
        Other -> {other, Other}
    end.

gather(Read, Size) ->
    case Read() of
        {Tag, Data} when Tag =:= ok; Tag =:= data -> gather(Read, Size - iolist_size(Data), {Tag, Data});
        Other -> Other
    end.

gather(_Read, Missing, Got) when Missing =< 0 ->
    Got;
gather(Read, Missing, {Tag, Head}) ->
    case gather(Read, Missing) of
        {Tag, Tail} when is_list(Head), is_list(Tail) -> {Tag, Head ++ Tail};
        {Tag, Tail} when is_binary(Head), is_binary(Tail) -> {Tag, <<Head/binary, Tail/binary>>};
        Other -> {Head, Other}
    end.
