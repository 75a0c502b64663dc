%% A client that breaks every rule of a shared engine. After each case the engine has the same processes, has given
%% back what the client held, and has carried another VM's checksummed traffic throughout.
-module(hostile_client_SUITE).

-include("test.hrl").
-import(test_wait, [async/1, await/1, bound/0]).
-import(test_link, [call/2, call/3]).

-define(ATTACH, #{attach => #{oldest_protocol => 2, newest_protocol => 2}}).
-define(ADDRESS(Port), #{ip => <<127, 0, 0, 1>>, port => Port}).

suite() -> [{timetrap, {minutes, 2}}].

all() ->
    [impossible_cursors, scribbling, forged_handles, forged_listeners, spoilt_listeners, forged_positions,
     broken_framing,
     oversized_replies, request_flood, connection_flood, doorbell_flood, unread_replies, late_reader,
     wrong_descriptors, unwanted_descriptors, lingering_descriptors].

init_per_suite(Before) ->
    {ok, _} = application:ensure_all_started(ssl),
    Config = test_certs:standard(Before),
    Engine = test_engine:start(#{keep => true}),
    [{engine, Engine}, {bystander, test_bystander:start(Engine, Config)} | Config].

end_per_suite(Config) ->
    test_bystander:stop(?config(bystander, Config)),
    test_engine:stop(?config(engine, Config)).

init_per_testcase(_, Config) ->
    Engine = ?config(engine, Config),
    [{pids, test_engine:pids(Engine)}, {descriptors, test_engine:descriptors(Engine)} | Config].

end_per_testcase(_, Config) ->
    Engine = ?config(engine, Config),
    try
        assert_unharmed(Config),
        leave(),
        test_wait:until(fun() -> ?assert(test_engine:descriptors(Engine) =< ?config(descriptors, Config)) end)
    catch
        error:Reason -> {fail, Reason}
    end.

%% An impossible cursor detaches its channel and resets its connection. The client's other channel goes on.
impossible_cursors(Config) ->
    [begin
         {_, [#{link := Link, mapping := Mapping} = Channel, #{link := Other}]} = attach(Config),
         {Handle, Peer} = establish(Config, Channel),
         4 = test_segment:write(Mapping, Handle, <<"good">>),
         ?assertEqual({ok, <<"good">>}, test_stream:recv(ssl, Peer, 4)),
         test_segment:forge(Mapping, Handle, Forgeries),
         _ = ssl:send(Peer, "more"),
         test_link:await_close(Link, event),
         ?assertEqual({<<>>, closed}, test_stream:drain(ssl, Peer)),
         ?assertMatch(#{opened := _}, call(Other, #{open_codec => #{}})),
         leave()
     end || Forgeries <- test_segment:impossible()].

%% Fields and data change at random while the worker encrypts out of the rings and decrypts into them.
scribbling(Config) ->
    [begin
         {_, [#{link := Link, mapping := Mapping} = Channel, _]} = attach(Config),
         Peers = [element(2, establish(Config, Channel)) || _ <- [1, 2]],
         Talkers = [async(fun() -> _ = ssl:send(Peer, <<0:800000>>), test_stream:drain(ssl, Peer) end)
                    || Peer <- Peers],
         test_wait:until(fun() ->
             test_segment:scribble(Mapping, 2, Seed * 1000 + rand:uniform(1000), 20000),
             call(Link, #{}) == closed
         end),
         %% Whatever was sent, it was sent in valid records.
         [?assertMatch({_, closed}, await(Talker)) || Talker <- Talkers],
         leave()
     end || Seed <- lists:seq(1, 20)].

%% A handle that is invented, stale or from another channel names nothing, whatever the request.
forged_handles(Config) ->
    {_, [#{link := Link, mapping := Mapping} = Channel, #{link := Other}]} = attach(Config),
    {Stale, _} = establish(Config, Channel),
    ?assertEqual(#{}, call(Link, #{close => #{handle => Stale, manner => reset}})),
    {Live, Peer} = establish(Config, Channel),
    ?assertEqual(Stale band 16#ffffffff, Live band 16#ffffffff),
    Forged = [{Other, Live} | [{Link, Handle} || Handle <- [0, Stale, Live + 1, Live + (1 bsl 17), 1 bsl 64 - 1]]],
    [?assertMatch(#{error := #{kind := closed}},
                  call(On, #{Kind => #{handle => Handle}, config_id => 1, config => <<>>}))
     || {On, Handle} <- Forged,
        Kind <- [read_plain, handshake, continue_handshake, set_options, get_options, command, shutdown, close]],
    4 = test_segment:write(Mapping, Live, <<"live">>),
    ?assertEqual({ok, <<"live">>}, test_stream:recv(ssl, Peer, 4)).

%% Another client's listener cannot be accepted on or closed.
forged_listeners(Config) ->
    {Owner, [#{link := OwnersLink}, _]} = attach(Config),
    #{listening := #{listener := Id, address := #{port := Port}}} = call(Owner, #{listen => #{address => ?ADDRESS(0)}}),
    test_tcp:dial(Port),
    {Supervisor, [#{link := Link}, _]} = attach(Config),
    [?assertMatch(#{error := #{kind := closed}}, call(On, #{Kind => #{listener => Id}}))
     || {On, Kind} <- [{Link, accept}, {Supervisor, close_listener}]],
    ?assertMatch(#{opened := _}, call(OwnersLink, #{accept => #{listener => Id}})).

%% No other socket is taken for a listening one. A listening socket that a client has shut down is reported to it.
spoilt_listeners(Config) ->
    {Supervisor, [#{link := Link}, _]} = attach(Config),
    Listen = fun(Port, Socket) ->
        {ok, Fd} = inet:getfd(Socket),
        ok = test_link:send(Supervisor, request, #{id => 1, listen => #{address => ?ADDRESS(Port)}}, [Fd]),
        element(1, test_link:recv(Supervisor, event))
    end,
    {ok, Own} = gen_tcp:listen(0, [{ip, ?LOOPBACK}]),
    {ok, Port} = inet:port(Own),
    {ok, Datagrams} = gen_udp:open(0, [{ip, ?LOOPBACK}]),
    [?assertMatch(#{error := #{posix := 22}}, Listen(Claimed, Socket))
     || {Claimed, Socket} <- [{0, Datagrams}, {1, Own}]],
    #{listening := #{listener := Id}} = Listen(Port, Own),
    {ok, Copy} = socket:open(element(2, inet:getfd(Own))),
    ok = socket:shutdown(Copy, read),
    ?assertMatch(#{error := #{posix := 22}}, call(Link, #{accept => #{listener => Id}})).

%% A close that names more than was written sends nothing of what the storage held before.
forged_positions(Config) ->
    {_, [#{link := Link, mapping := Mapping} = Channel, _]} = attach(Config),
    {Handle, Peer} = establish(Config, Channel),
    [begin
         Size = test_segment:write(Mapping, Handle, Bytes),
         ?assertEqual({ok, Bytes}, test_stream:recv(ssl, Peer, Size))
     end || Bytes <- [<<"old secret">>, <<"new">>]],
    ok = test_link:send(Link, request, #{close => #{handle => Handle, position => 1000}}, []),
    leave(),
    ?assertEqual({<<>>, closed}, test_stream:drain(ssl, Peer)).

%% Bytes that are no frame, or a frame that is no request, end the link that they came on.
broken_framing(Config) ->
    [begin
         {Supervisor, [#{link := Link}, _]} = attach(Config),
         [begin ok = test_link:send_bytes(On, Bytes, []), test_link:await_close(On, event) end
          || On <- [Link, Supervisor]]
     end || Bytes <- [<<"GET / HTTP/1.1\r\n\r\n">>, test_link:frame(<<255, 255, 255>>, 0), test_link:frame(<<>>, 5)]].

%% A request whose error would quote more than fits a frame is refused, or its sender is dropped.
oversized_replies(Config) ->
    {_, [#{link := Link}, _]} = attach(Config),
    [?assertMatch(Reply when Reply == closed; is_map_key(error, Reply), call(On, Request))
     || {On, Request} <- lists:zip([connect(Config), Link], quoted_requests(16 * ?MiB - 40))].

%% The bystander is served while requests come faster than they can be answered, and each one is answered.
request_flood(Config) ->
    {Supervisor, Channels} = attach(Config),
    Batch = binary:copy(test_link:frame(ssl2_protobuf:encode(request, #{ping => #{}, config_id => 1}), 0), 1000),
    Links = [Supervisor | [Link || #{link := Link} <- Channels]],
    while_flooding(Config, [fun() -> ok = test_link:send_bytes(Link, Batch, []) end || Link <- Links]),
    [?assertMatch(#{error := #{kind := bad_request}}, call(Link, #{ping => #{}, config_id => 1})) || Link <- Links].

%% A channel takes connections until it has no slot left, and then says so.
connection_flood(Config) ->
    {_, [#{link := Link, slots := Slots}, _]} = attach(Config),
    Open = test_link:frame(ssl2_protobuf:encode(request, #{open_codec => #{}}), 0),
    ok = test_link:send_bytes(Link, binary:copy(Open, Slots div 2), []),
    ?assertMatch(#{error := #{kind := quota}}, call(Link, #{open_codec => #{}})).

%% A client that rings without end holds up nobody.
doorbell_flood(Config) ->
    {_, Channels} = attach(Config),
    while_flooding(Config,
                   [fun() -> ok = socket:send(Bell, <<0:80000>>, bound()) end || #{doorbell := Bell} <- Channels]).

%% A client that never reads is dropped when its replies reach the limit.
unread_replies(Config) ->
    {_, [#{link := Link}, _]} = attach(Config),
    [begin
         test_wait:until(fun() ->
             lists:any(fun(_) -> test_link:send(On, request, Request#{id => 1}, []) /= ok end, lists:seq(1, 50))
         end),
         test_link:await_close(On, event)
     end || {On, Request} <- lists:zip([connect(Config), Link], quoted_requests(100000))].

%% A client that is only slow is not dropped because its peers send large chains: their handshakes wait for it.
late_reader(Config) ->
    {_, Channels} = attach(Config),
    {_, Others} = attach(Config),
    #{link := Link} = hd(Channels),
    #{der := Der, key_pem := Key} = test_certs:padded(?config(root, Config), 100000),
    Credential = #{certificates => [#{parts => [Der]}], key => #{parts => [Key]}},
    [#{} = call(Link, #{ping => #{}, config_id => Id, config => ssl2_protobuf:encode(tls_config, Tls)})
     || {Id, Tls} <- [{1, #{server => true, credentials => [Credential]}}, {2, #{}}]],
    Requests = [begin
                    #{opened := #{handle := Handle}} = call(Link, #{adopt => #{}}, [Fd]),
                    ok = test_segment:close(Fd),
                    #{id => 1, handshake => #{handle => Handle}, config_id => Id}
                end || _ <- lists:seq(1, 400), {Id, Fd} <- lists:enumerate(tuple_to_list(test_segment:socket_pair()))],
    [ok = test_link:send(Link, request, Request, []) || Request <- Requests],
    %% A worker gives a handshake a turn for each of these, and they are enough to finish them all.
    [#{} = call(Other, #{}) || _ <- lists:seq(1, 5000), #{link := Other} <- Others],
    [?assertMatch({#{progress := #{established := _}}, _}, test_link:recv(Link, event)) || _ <- Requests].

%% Only a connected stream socket is adopted. The engine's own sockets are, and harm nobody but their sender.
wrong_descriptors(Config) ->
    {Supervisor, [#{link := Link, doorbell := Doorbell}, _]} = attach(Config),
    Memfd = test_segment:create({1, 0}, unsealed),
    {ok, Udp} = socket:open(inet, dgram),
    [?assertMatch(#{error := #{kind := posix}}, call(Link, #{adopt => #{}}, Fds))
     || Fds <- [[], [Memfd], [test_link:fd(Udp)], [test_link:fd(tcp_listener())]]],
    ok = test_segment:close(Memfd),
    [begin
         #{opened := #{handle := Handle}} = call(Link, #{adopt => #{}}, [test_link:fd(Own)]),
         ?assertEqual(#{}, call(Link, #{close => #{handle => Handle}}))
     end || Own <- [Supervisor, Doorbell, Link]].

%% Descriptors that no request takes are closed, however they come.
unwanted_descriptors(Config) ->
    {Supervisor, [#{link := Link, doorbell := Doorbell}, #{link := Other}]} = attach(Config),
    Held = test_engine:descriptors(?config(engine, Config)),
    Fd = test_segment:create({1, 0}, unsealed),
    [begin
         ok = test_link:send_bytes(On, test_link:frame(<<>>, Announced), lists:duplicate(Sent, Fd)),
         ?assertMatch(#{error := _}, call(If, #{}))
     end || {On, If} <- [{Supervisor, Supervisor}, {Link, Link}, {Doorbell, Link}], Announced <- [0, 1, 4],
            Sent <- [1, 4, 100]],
    test_wait:until(fun() -> ?assert(test_engine:descriptors(?config(engine, Config)) =< Held) end),
    %% Behind a frame that never ends.
    ok = test_link:send_bytes(Other, <<4, 1000:24>>, []),
    [test_link:send_bytes(Other, <<0>>, [Fd, Fd]) || _ <- lists:seq(1, 20)],
    test_link:await_close(Other, event),
    ok = test_segment:close(Fd).

%% The last close of a socket with SO_LINGER and unsent bytes waits, and a client can leave that close to the engine.
lingering_descriptors(Config) ->
    {Supervisor, [#{link := Link, doorbell := Doorbell}, #{link := Other}]} = attach(Config),
    Empty = test_link:frame(<<>>, 1),
    Ways = [{Supervisor, Empty}, {Link, Empty}, {Doorbell, <<0>>}],
    test_engine:frozen(?config(engine, Config), fun() ->
        ok = test_link:send_bytes(Other, test_link:frame(<<255>>, 0), [test_link:fd(Doorbell)]),
        [begin
             Socket = lingering_socket(),
             ok = test_link:send_bytes(On, Bytes, [test_link:fd(Socket)]),
             ok = socket:close(Socket)
         end || {On, Bytes} <- [{Other, Empty} | Ways]]
    end),
    [?assertMatch(#{error := _}, call(On, #{})) || On <- [Supervisor, Link]],
    assert_unharmed(Config).

connect(Config) -> hold(test_link:connect(maps:get(socket, ?config(engine, Config)))).

attach(Config) ->
    Supervisor = connect(Config),
    #{attached := #{workers := Workers}} = call(Supervisor, ?ATTACH),
    {Supervisor, [channel(test_link:recv(Supervisor, event)) || _ <- lists:seq(1, Workers)]}.

channel({#{channel_offer := _}, [Fd]}) ->
    Link = hold(test_link:from_fd(Fd)),
    {#{channel_ready := #{slots := Slots, budget_bytes := Budget}}, [Memfd, Doorbell]} = test_link:recv(Link, event),
    Mapping = test_segment:map(client, {Slots, Budget}, Memfd, Doorbell),
    ok = test_segment:close(Memfd),
    #{link => Link, mapping => Mapping, slots => Slots, doorbell => hold(test_link:from_fd(Doorbell))}.

%% A TLS connection from the channel to OTP's ssl: {Handle, Peer}.
establish(Config, #{link := Link}) ->
    {Listener, Port} = test_pair:listen(Config, #{server => ssl, server_options => [{log_level, none}]}),
    #{opened := #{handle := Handle}} = call(Link, #{connect => #{address => ?ADDRESS(Port)}}),
    Handshaker = async(fun() -> call(Link, #{handshake => #{handle => Handle}, config_id => 1, config => <<>>}) end),
    {ok, Peer} = test_pair:accept(ssl, Listener),
    #{progress := #{established := _}} = await(Handshaker),
    ok = ssl:close(Listener),
    {Handle, Peer}.

%% One for the supervisor and one for a worker, whose errors quote this many bytes.
quoted_requests(Size) ->
    Text = binary:copy(<<"a">>, Size),
    Roots = ssl2_protobuf:encode(tls_config, #{verify_peer => true, roots => #{file => Text, parts => [<<>>]}}),
    [#{attach => #{release => Text}}, #{ping => #{}, config_id => 1, config => Roots}].

tcp_listener() ->
    {ok, Listener} = socket:open(inet, stream),
    ok = socket:bind(Listener, #{family => inet, addr => loopback, port => 0}),
    ok = socket:listen(Listener),
    hold(Listener).

lingering_socket() ->
    {ok, Address} = socket:sockname(tcp_listener()),
    {ok, Socket} = socket:open(inet, stream),
    ok = socket:connect(Socket, Address, bound()),
    ok = socket:setopt(Socket, socket, linger, #{onoff => true, linger => 2 * bound() div 1000}),
    {error, {timeout, _}} = socket:send(Socket, <<0:(16 * ?MiB)/unit:8>>, 20),
    Socket.

while_flooding(Config, Floods) ->
    Flooders = [async(fun Flood() -> Once(), receive stop -> ok after 0 -> Flood() end end) || Once <- Floods],
    [assert_unharmed(Config) || _ <- lists:seq(1, 10)],
    [begin Flooder ! stop, await(Flooder) end || Flooder <- Flooders].

assert_unharmed(Config) ->
    test_bystander:assert_unharmed(?config(bystander, Config)),
    ?assertEqual(?config(pids, Config), test_engine:pids(?config(engine, Config))).

hold(Socket) ->
    put({held, Socket}, true),
    Socket.

leave() -> [begin erase(Key), socket:close(Socket) end || {held, Socket} = Key <- get_keys()].
