%% An engine that breaks every rule. After each case the VM that trusted it is alive, with the application's processes
%% that it started with, and can use a good channel.
-module(hostile_engine_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0]).
-import(test_stream, [next/2]).
-import(test_mock_engine, [add_channel/1, answer/3, establish/2, geometry/0, with_socket/3]).

-define(BRIEF, 50).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [unsafe_segments, impossible_cursors, scribbling, forged_handles, broken_protocol, random_replies, floods, silence].

init_per_testcase(_, Config) ->
    #{vm := Vm} = Mock = test_mock_engine:start(),
    [{mock, Mock}, {processes, processes_of(Vm)} | Config].

end_per_testcase(_, Config) ->
    #{vm := Vm, supervisor := Supervisor} = Before = ?config(mock, Config),
    try
        _ = socket:close(Supervisor),
        Mock = test_mock_engine:attach(Before),
        #{mapping := Mapping} = Channel = add_channel(Mock),
        Call = with_socket(Mock, [], fun(Socket) -> test_stream:recv(ssl2, Socket, 4) end),
        establish(Channel, 0),
        4 = test_segment:write(Mapping, 0, <<"good">>),
        ?assertEqual({ok, <<"good">>}, await(Call)),
        ?assertEqual(?config(processes, Config), processes_of(Vm)),
        test_vm:stop(Vm)
    catch
        _:Reason -> {fail, Reason}
    end.

%% A segment that could fault when touched, or that is not what it is said to be, is not used.
unsafe_segments(Config) ->
    {Doorbell, _} = test_segment:socket_pair(),
    [Good, Unsealed, ReadOnly] = [test_segment:create(geometry(), Seals) || Seals <- [sealed, unsealed, read_only]],
    {Slots, Budget} = geometry(),
    Geometries = [{Slots * 2, Budget}, {Slots, Budget * 2}, {Slots - 1, Budget}, {0, 0}, {1 bsl 31, 1 bsl 63},
                  {1, 1 bsl 69}],
    Descriptors = [[Unsealed, Doorbell], [ReadOnly, Doorbell], [Doorbell, Good], [Good], [], [Good, Doorbell, Good]],
    [begin
         Link = test_mock_engine:offer(?config(mock, Config)),
         test_mock_engine:ready(Link, Geometry, Fds),
         test_link:await_close(Link, request)
     end || {Geometry, Fds} <- [{G, [Good, Doorbell]} || G <- Geometries] ++ [{geometry(), F} || F <- Descriptors]].

%% An impossible cursor ends the channel, and a waiting or active reader is told that its socket is closed.
impossible_cursors(Config) ->
    Mock = ?config(mock, Config),
    [begin
         #{link := Link, mapping := Mapping} = Channel = add_channel(Mock),
         Call = with_socket(Mock, [{active, Active}], fun(Socket) ->
             {ok, <<"good">>} = next(Socket, Active),
             %% This tells the mock to go on. Its forgery may be seen before its reply.
             _ = ssl2:getopts(Socket, [nodelay]),
             next(Socket, Active)
         end),
         establish(Channel, 0),
         4 = test_segment:write(Mapping, 0, <<"good">>),
         {#{id := Id, get_options := #{options := Options}}, _} = test_link:recv(Link, request),
         ok = test_link:send(Link, event, #{id => Id, options => #{options => Options}}, []),
         test_segment:forge(Mapping, 0, Forgeries),
         test_link:await_close(Link, request),
         ?assertEqual({error, closed}, await(Call))
     end || Forgeries <- test_segment:impossible(), not lists:keymember(consumed, 1, Forgeries),
            Active <- [false, true]],
    [begin
         #{link := Link, mapping := Mapping} = Channel = add_channel(Mock),
         Call = with_socket(Mock, [],
                            fun Send(Socket) -> ssl2:send(Socket, <<0:80000>>) == ok andalso Send(Socket) end),
         establish(Channel, 0),
         test_segment:forge(Mapping, 0, Forgeries),
         test_link:await_close(Link, request),
         ?assertEqual(false, await(Call))
     end || [{consumed, _}] = Forgeries <- test_segment:impossible()].

%% Fields and data change at random while sockets of every kind send and receive.
scribbling(Config) ->
    Mock = ?config(mock, Config),
    Kinds = [[{packet, Packet}, {active, Active}, {mode, Mode}]
             || Packet <- [raw, 1, 2, 4, line, http], Active <- [false, true], Mode <- [binary, list]],
    [begin
         #{link := Link, mapping := Mapping} = Channel = add_channel(Mock),
         Call = with_socket(Mock, [{send_timeout, 0} | Options], fun(Socket) -> churn(Socket, Options) end),
         establish(Channel, 0),
         Closing = async(fun() -> test_link:await_close(Link, request) end),
         [begin test_segment:scribble(Mapping, 1, Seed * 100 + N, 500), timer:sleep(1) end || N <- lists:seq(1, 20)],
         test_segment:forge(Mapping, 0, [{pushed, 1 bsl 31}]),
         await(Closing),
         ?assertMatch({error, _}, await(Call))
     end || {Seed, Options} <- lists:enumerate(Kinds)].

%% A handle outside the segment, or of a slot that is in use, ends the channel.
forged_handles(Config) ->
    Mock = ?config(mock, Config),
    [begin
         #{link := Link} = Channel = add_channel(Mock),
         First = with_socket(Mock, [], fun(Socket) -> next(Socket, false) end),
         establish(Channel, 3),
         Second = with_socket(Mock, [], fun(_) -> connected end),
         answer(Link, connect, #{opened => Opened}),
         test_link:await_close(Link, request),
         ?assertEqual({error, closed}, await(First)),
         #{link := SpareLink} = Spare = add_channel(Mock),
         answer(SpareLink, connect, #{error => #{kind => posix, posix => 111}}),
         ?assertEqual({error, econnrefused}, await(Second)),
         end_channel(Mock, Spare)
     end || Opened <- [#{handle => 16}, #{handle => 1 bsl 64 - 1}, #{handle => 1 bsl 69}, #{handle => 3},
                       #{handle => 1 bsl 32 + 3}, #{handle => 4, carrier_handle => 4}]].

%% So does a broken frame, a reply to nothing, or an end that is not where the ring ends.
broken_protocol(Config) ->
    Mock = ?config(mock, Config),
    Events = [#{id => 99}, #{write_failed => #{error => #{kind => posix, posix => 1 bsl 64}}},
              #{read_ended => #{handle => 3, position => 1}}],
    Frames = [<<0, 255, 255, 255>>, <<9, 0:24>>, test_link:frame(<<255>>, 0), test_link:frame(<<18, 100, 0>>, 0)
              | [test_link:frame(ssl2_protobuf:encode(event, Event), 0) || Event <- Events]],
    [begin
         #{link := Link} = Channel = add_channel(Mock),
         Call = with_socket(Mock, [], fun(Socket) -> next(Socket, false) end),
         establish(Channel, 3),
         ok = test_link:send_bytes(Link, Frame, []),
         test_link:await_close(Link, request),
         ?assertEqual({error, closed}, await(Call))
     end || Frame <- Frames].

%% Every request gets a reply that is of the right kind with any content, or of any kind. Calls return all the same.
random_replies(Config) ->
    #{vm := Vm, supervisor := Supervisor} = Mock = ?config(mock, Config),
    Identity = test_certs:identity(test_certs:self_signed(?config(priv_dir, Config), #{})),
    Servers = [spawn_link(fun() -> rand:seed(exsss, 1), improvise(Supervisor) end),
               spawn_link(fun() -> rand:seed(exsss, 2), improvise_channels(Mock) end)],
    ok = test_vm:call(Vm, logger, set_primary_config, [level, critical]),
    Outcomes = test_vm:call(Vm, fun() -> lists:append([use_everything(Identity) || _ <- lists:seq(1, 300)]) end),
    lists:foreach(fun test_wait:kill/1, Servers),
    ?assertEqual([], lists:usort([Outcome || {raised, _, _} = Outcome <- Outcomes])),
    ?assert(length([ok || ok <- Outcomes]) > 300).

%% While events and rings come as fast as the VM takes them, a timeout still comes and memory stays flat.
floods(Config) ->
    #{vm := Vm, supervisor := Supervisor} = Mock = ?config(mock, Config),
    #{link := Link, mapping := Mapping} = Channel = add_channel(Mock),
    News = fun(Event) -> binary:copy(test_link:frame(ssl2_protobuf:encode(event, Event), 0), 5000) end,
    Notices = News(#{notice => #{handle => 0, notice => #{key_line => <<0:800>>}}}),
    Call = with_socket(Mock, [], fun(Socket) ->
        Before = test_engine:footprint(total, []),
        Result = ssl2:recv(Socket, 0, 1000),
        {Result, test_engine:footprint(total, []) - Before < 32 * ?MiB}
    end),
    establish(Channel, 0),
    End = ssl2_deadline:new(3000),
    Flooders = [spawn_link(fun Flood() -> Once(), ssl2_deadline:left(End) > 0 andalso Flood() end)
                || Once <- [fun() -> test_link:send_bytes(Link, Notices, []) end,
                            fun() -> test_link:send_bytes(Supervisor, News(#{id => 99}), []) end,
                            fun() -> test_segment:notify(Mapping, 0) end]],
    ?assertEqual({{error, timeout}, true}, await(Call)),
    lists:foreach(fun test_wait:kill/1, Flooders),
    ?assertEqual(pong, test_vm:call(Vm, fun() -> pong end)).

%% An engine that reads nothing costs each call its timeout, and no more.
silence(Config) ->
    #{vm := Vm} = Mock = ?config(mock, Config),
    Channel = add_channel(Mock),
    Call = with_socket(Mock, [{send_timeout, ?BRIEF}], fun(Socket) ->
        [ssl2:recv(Socket, 0, ?BRIEF), lists:last([ssl2:send(Socket, <<0:(?MiB)/unit:8>>) || _ <- [1, 2]])]
    end),
    establish(Channel, 0),
    ?assertEqual([{error, timeout}, {error, timeout}], await(Call)),
    Connect = fun() -> ssl2:connect(?LOOPBACK, 1, [{verify, verify_none}], ?BRIEF) end,
    ?assertEqual([{error, timeout}], test_vm:call(Vm, fun() ->
        lists:usort(lists:map(fun test_wait:await/1, [async(Connect) || _ <- lists:seq(1, 5000)]))
    end)).

processes_of(Vm) -> test_vm:call(Vm, fun() -> lists:map(fun whereis/1, [ssl2_sup, ssl2_engine, ssl2_channel_sup]) end).

end_channel(#{vm := Vm}, #{link := Link}) ->
    ok = socket:close(Link),
    test_wait:equal([], fun() -> test_vm:call(Vm, ssl2_group, members, [ssl2_channel_sup]) end).

churn(Socket, Options) ->
    _ = ssl2:send(Socket, <<0:1600>>),
    case next(Socket, proplists:get_value(active, Options)) of
        {ok, _} -> churn(Socket, Options);
        Error -> Error
    end.

improvise_channels(Mock) ->
    #{link := Link} = add_channel(Mock),
    improvise(Link),
    ok = socket:close(Link),
    improvise_channels(Mock).

improvise(Link) ->
    case test_link:recv(Link, request) of
        {#{id := Id} = Request, _} ->
            News = [{0, test_mutation:pick([notice, read_ended, write_failed])} || rand:uniform(10) == 1],
            [test_link:send(Link, event, (event(Kind, Request))#{id => To}, [])
             || {To, Kind} <- [{Id, reply_kind(Request)} || Id /= 0] ++ News],
            improvise(Link);
        closed ->
            ok
    end.

reply_kind(Request) ->
    Kinds = #{connect => opened, accept => opened, handshake => progress, continue_handshake => progress,
              listen => listening, get_options => options, command => result,
              read_plain => plain, admin => admin},
    case rand:uniform(8) of
        1 -> test_mutation:pick([none, error, error | maps:values(Kinds)]);
        _ -> hd(maps:values(maps:with(maps:keys(Request), Kinds)) ++ [none])
    end.

%% A wild handle would end most channels before anything else is tried.
event(none, _) ->
    #{};
event(Kind, #{id := Id}) when Kind == opened; Kind == notice; Kind == read_ended; Kind == write_failed ->
    #{Kind => maps:remove(carrier_handle, (test_mutation:field(event, Kind))#{handle => Id rem 16})};
event(Kind, _) ->
    #{Kind => test_mutation:field(event, Kind)}.

use_everything(Identity) ->
    Verify = test_mutation:pick([[], [{verify_fun, {fun(_, _, State) -> {valid, State} end, []}}]]),
    Client = fun() -> ssl2:connect(?LOOPBACK, 1, [{verify, verify_none} | Verify], ?BRIEF) end,
    use(fun ssl2:stats/0, fun(_) -> [] end) ++ use(Client, fun use_socket/1) ++
        use(fun() -> ssl2:listen(0, [{ip, ?LOOPBACK} | Identity]) end, fun use_listener/1).

use_listener(Listener) ->
    Server = fun(Socket) ->
        use(fun() -> ssl2_socket:read_plain(Socket, ssl2_deadline:new(?BRIEF)) end, fun(_) -> [] end) ++
            each([{handshake, [?BRIEF]}], Socket) ++ use_socket(Socket)
    end,
    use(fun() -> ssl2:accept(Listener, ?BRIEF) end, Server) ++
        each([{sockname, []}, {getopts, [[nodelay]]}, {setopts, [[{nodelay, true}]]}, {close, []}], Listener).

use_socket(Socket) ->
    each([{peername, []}, {peercert, []}, {certificate_chain, []}, {connection_information, []},
          {negotiated_protocol, []}, {getopts, [[nodelay, recbuf]]}, {setopts, [[{nodelay, true}]]},
          {export_key_materials, [[<<"label">>], [no_context], [16]]}, {send, ["data"]}, {recv, [0, 0]},
          {shutdown, [write]}, {close, []}], Socket).

each(Calls, Socket) ->
    lists:append([use(fun() -> apply(ssl2, Name, [Socket | Arguments]) end, fun(_) -> [] end)
                  || {Name, Arguments} <- Calls]).

use(Call, Then) ->
    try Call() of
        {ok, Value} -> [ok | Then(Value)];
        {error, Reason} -> use(fun() -> ssl2:format_error(Reason) end, Then);
        _ -> []
    catch
        Class:_:Stack -> [{raised, Class, [{M, F, Place} || {M, F, _, Place} <- lists:sublist(Stack, 2)]}]
    end.
