%% A control socket, with framing of its own so that a test can break it. Descriptors are numbers.
%%
%%   Link = test_link:connect(Path),
%%   #{attached := _} = test_link:call(Link, #{attach => ...}),
%%   {Event, Fds} = test_link:recv(Link, event),        % or `closed'
%%   test_link:send(Link, event, #{...}, Fds).
-module(test_link).

-export([connect/1, from_fd/1, call/2, call/3, send/4, send_bytes/3, frame/2, recv/2, await_close/2, fd/1]).

connect(Path) ->
    {ok, Link} = socket:open(local, stream),
    ok = socket:connect(Link, #{family => local, path => Path}, test_wait:bound()),
    Link.

from_fd(Fd) ->
    {ok, Link} = socket:open(Fd, #{dup => true}),
    ok = test_segment:close(Fd),
    Link.

%% The reply, or `closed'. Notifications and other replies are passed over.
call(Link, Request) -> call(Link, Request, []).
call(Link, Request, Fds) ->
    Id = erlang:unique_integer([positive]),
    _ = send(Link, request, Request#{id => Id}, Fds),
    reply(Link, Id).

send(Link, Type, Message, Fds) -> send_bytes(Link, frame(ssl2_protobuf:encode(Type, Message), length(Fds)), Fds).

send_bytes(Link, Bytes, []) ->
    socket:send(Link, Bytes, test_wait:bound());
send_bytes(Link, Bytes, Fds) ->
    Rights = #{level => socket, type => rights, data => << <<Fd:32/native>> || Fd <- Fds >>},
    socket:sendmsg(Link, #{iov => [Bytes], ctrl => [Rights]}, test_wait:bound()).

frame(Payload, Descriptors) -> <<Descriptors, (byte_size(Payload)):24, Payload/binary>>.

recv(Link, Type) ->
    case socket:recvmsg(Link, 1, 256, [], test_wait:bound()) of
        {ok, #{iov := [<<_>>], ctrl := Control}} ->
            try
                <<Size:24>> = exactly(Link, 3),
                {ssl2_protobuf:decode(Type, exactly(Link, Size)),
                 [Fd || #{type := rights, data := Data} <- Control, <<Fd:32/native>> <= Data]}
            catch
                throw:closed -> closed
            end;
        {error, Reason} when Reason /= timeout ->
            closed
    end.

await_close(Link, Type) ->
    case recv(Link, Type) of
        closed -> ok;
        {_, Fds} -> lists:foreach(fun test_segment:close/1, Fds), await_close(Link, Type)
    end.

fd(Socket) ->
    {ok, Fd} = socket:getopt(Socket, otp, fd),
    Fd.

reply(Link, Id) ->
    case recv(Link, event) of
        {#{id := Id} = Reply, _} -> maps:remove(id, Reply);
        {_, Fds} -> lists:foreach(fun test_segment:close/1, Fds), reply(Link, Id);
        closed -> closed
    end.

exactly(_, 0) -> <<>>;
exactly(Link, Size) ->
    case socket:recv(Link, Size, test_wait:bound()) of
        {ok, Bytes} -> Bytes;
        {error, Reason} when Reason /= timeout -> throw(closed)
    end.
