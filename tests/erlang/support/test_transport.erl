%% A transport for `cb_info' that is not gen_tcp: its sockets are tuples and its messages have their
%% own tags. It wants the option {wrapped, true}, which no TLS layer knows.
-module(test_transport).

-export([cb_info/0, wrap/1, wrap/2, connect/4, listen/2, accept/2, send/2, setopts/2, getopts/2, getstat/2,
         peername/1, sockname/1, port/1, recv/3, controlling_process/2, shutdown/2, close/1]).

cb_info() -> {cb_info, {?MODULE, wrapped, wrapped_closed, wrapped_error}}.

connect(Host, Port, Options, Timeout) -> wrapped(gen_tcp:connect(Host, Port, own(Options), Timeout)).
listen(Port, Options) -> wrapped(gen_tcp:listen(Port, own(Options))).
accept({?MODULE, Listener, _}, Timeout) -> wrapped(gen_tcp:accept(Listener, Timeout)).

%% A relay owns the socket, one of gen_tcp or of ssl, and passes its messages on under the new tags.
%% With `whole_records' it holds back the start of a TLS record until the rest has come.
wrap(Socket) -> wrap(Socket, at_once).
wrap(Socket, Mode) ->
    Owner = self(),
    Relay = spawn(fun() -> put(held, {Mode, <<>>}), relay(Owner, monitor(process, Owner)) end),
    ok = (io(Socket)):controlling_process(Socket, Relay),
    {?MODULE, Socket, Relay}.

send({?MODULE, Socket, _}, Data) -> (io(Socket)):send(Socket, Data).
recv({?MODULE, Socket, _}, Length, Timeout) -> (io(Socket)):recv(Socket, Length, Timeout).
setopts({?MODULE, Socket, _}, Options) -> (control(Socket)):setopts(Socket, Options).
getopts({?MODULE, Socket, _}, Names) -> (control(Socket)):getopts(Socket, Names).
getstat({?MODULE, Socket, _}, Names) -> (control(Socket)):getstat(Socket, Names).
peername({?MODULE, Socket, _}) -> (control(Socket)):peername(Socket).
sockname({?MODULE, Socket, _}) -> (control(Socket)):sockname(Socket).
port(Wrapped) -> {ok, element(2, element(2, sockname(Wrapped)))}.
shutdown({?MODULE, Socket, _}, How) -> (io(Socket)):shutdown(Socket, How).
controlling_process({?MODULE, _, Relay}, Pid) -> Relay ! {owner, Pid}, ok.
close({?MODULE, Socket, Relay}) -> (io(Socket)):close(Socket), Relay ! close, ok.

io(Socket) when is_port(Socket) -> gen_tcp;
io(_) -> ssl.

control(Socket) when is_port(Socket) -> inet;
control(_) -> ssl.

own(Options) ->
    {value, {wrapped, true}, Rest} = lists:keytake(wrapped, 1, Options),
    Rest.

wrapped({ok, Tcp}) -> {ok, wrap(Tcp)};
wrapped(Error) -> Error.

relay(Owner, Monitor) ->
    receive
        {Tag, Socket, Data} when Tag == tcp; Tag == ssl ->
            [Owner ! {wrapped, {?MODULE, Socket, self()}, Bytes} || Bytes <- release(get(held), Data)],
            relay(Owner, Monitor);
        {Tag, Socket} when Tag == tcp_closed; Tag == ssl_closed ->
            Owner ! {wrapped_closed, {?MODULE, Socket, self()}},
            relay(Owner, Monitor);
        {Tag, Socket} when Tag == tcp_passive; Tag == ssl_passive ->
            Owner ! {wrapped_passive, {?MODULE, Socket, self()}},
            relay(Owner, Monitor);
        {owner, Pid} -> demonitor(Monitor, [flush]), relay(Pid, monitor(process, Pid));
        {'DOWN', Monitor, _, _, _} -> ok;
        close -> ok
    end.

release({at_once, _}, Data) ->
    [Data];
release({whole_records, Held}, Data) ->
    case <<Held/binary, Data/binary>> of
        <<Header:3/binary, Size:16, Body:Size/binary, Rest/binary>> ->
            [<<Header/binary, Size:16, Body/binary>> | release({whole_records, <<>>}, Rest)];
        Part ->
            put(held, {whole_records, Part}),
            []
    end.
