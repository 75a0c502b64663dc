%% An engine that the test plays by hand, and a VM attached to it. Nothing is answered unless the test answers it.
%%
%%   #{vm := Vm} = Mock = test_mock_engine:start(),
%%   #{link := Link, mapping := Mapping} = Channel = test_mock_engine:add_channel(Mock),
%%   Call = test_mock_engine:with_socket(Mock, Options, fun(Socket) -> ... end),    % runs in the VM
%%   test_mock_engine:establish(Channel, Handle),
%%   Result = test_wait:await(Call).
-module(test_mock_engine).

-export([start/0, listen/0, attach/1, offer/1, ready/3, add_channel/1, geometry/0]).
-export([with_socket/3, establish/2, answer/3]).

start() ->
    {Listener, Path} = listen(),
    %% The mock never says that it has delivered, so it holds the VM's end as a stalled worker would.
    Vm = test_vm:start(#{env => [{engine, Path}, {exit_stall_seconds, 1}], start => false}),
    %% If the application ends, so does the VM.
    Starting = test_wait:async(fun() -> test_vm:call(Vm, application, start, [ssl2, permanent]) end),
    Mock = attach(#{vm => Vm, listener => Listener}),
    ok = test_wait:await(Starting),
    Mock.

listen() ->
    Path = filename:join(test_os:temp_dir(), "mock.sock"),
    {ok, Listener} = socket:open(local, stream),
    ok = socket:bind(Listener, #{family => local, path => Path}),
    ok = socket:listen(Listener),
    {Listener, Path}.

attach(#{listener := Listener} = Mock) ->
    {ok, Link} = socket:accept(Listener, test_wait:bound()),
    answer(Link, attach, #{attached => #{protocol => 2}}),
    Mock#{supervisor => Link}.

%% The control socket of a new channel.
offer(#{supervisor := Supervisor}) ->
    {Ours, Theirs} = test_segment:socket_pair(),
    ok = test_link:send(Supervisor, event, #{channel_offer => #{}}, [Theirs]),
    ok = test_segment:close(Theirs),
    test_link:from_fd(Ours).

ready(Link, {Slots, Budget}, Fds) ->
    ok = test_link:send(Link, event, #{channel_ready => #{protocol => 2, slots => Slots, budget_bytes => Budget}}, Fds).

add_channel(Mock) ->
    Link = offer(Mock),
    Memfd = test_segment:create(geometry(), sealed),
    {Ours, Theirs} = test_segment:socket_pair(),
    Mapping = test_segment:map(engine, geometry(), Memfd, Ours),
    ready(Link, geometry(), [Memfd, Theirs]),
    lists:foreach(fun test_segment:close/1, [Memfd, Ours, Theirs]),
    #{link => Link, mapping => Mapping}.

geometry() -> {16, 1 bsl 20}.

%% No connection is made: the address only reaches the mock.
with_socket(#{vm := Vm}, Options, Fun) ->
    test_wait:async(fun() ->
        test_vm:call(Vm, fun() ->
            case ssl2:connect({127, 0, 0, 1}, 1, [{verify, verify_none} | Options], test_wait:bound()) of
                {ok, Socket} -> Fun(Socket);
                Error -> Error
            end
        end)
    end).

establish(#{link := Link}, Handle) ->
    answer(Link, connect, #{opened => #{handle => Handle}}),
    answer(Link, handshake, #{progress => #{established => #{version => 16#304, cipher => 16#1301}}}).

%% Answers the next request of this kind, and leaves those before it unanswered.
answer(Link, Kind, Reply) ->
    case test_link:recv(Link, request) of
        {#{id := Id, Kind := _}, _} -> ok = test_link:send(Link, event, Reply#{id => Id}, []);
        {#{}, _} -> answer(Link, Kind, Reply)
    end.
