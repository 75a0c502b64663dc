%% Mutated PROXY protocol headers. scripts/fuzz sets SSL2_FUZZ_SEED, and SSL2_FUZZ_SECONDS for a long run.
-module(proxy_fuzz_SUITE).

-include("test.hrl").
-import(test_wait, [bound/0]).

suite() -> [{timetrap, {seconds, 120 + setting("SSL2_FUZZ_SECONDS", 0)}}].

all() -> [mutated_headers].

init_per_suite(Config) -> test_libraries:with([ranch], fun() -> test_pair:start(Config) end).
end_per_suite(_) -> test_pair:stop().

%% Where a header ends never depends on how its bytes arrive. One in fifty also crosses a socket in pieces: the call
%% returns what Ranch makes of the header, or an error, and leaves exactly the bytes that follow for the handshake.
mutated_headers(Config) ->
    rand:seed(exsss, setting("SSL2_FUZZ_SEED", 1)),
    Deadline = ssl2_deadline:new(1000 * setting("SSL2_FUZZ_SECONDS", 0)),
    Listener = test_pair:listen(Config, #{server_options => [{linger, {true, 0}}]}),
    Outcomes = rounds(Listener, seeds(), Deadline, 1000, #{}),
    ct:print("~p", [Outcomes]),
    ?assertMatch(#{ok := _, protocol_error := _, closed := _}, Outcomes).

rounds(Listener, Seeds, Deadline, Least, Outcomes) ->
    case Least =< 0 andalso ssl2_deadline:left(Deadline) == 0 of
        true ->
            Outcomes;
        false ->
            Inputs = [test_mutation:mutate(test_mutation:pick(Seeds), Seeds) || _ <- lists:seq(1, 50)],
            lists:foreach(fun check_split/1, Inputs),
            Outcome = check_socket(Listener, hd(Inputs)),
            rounds(Listener, Seeds, Deadline, Least - 1, maps:update_with(Outcome, fun(N) -> N + 1 end, 1, Outcomes))
    end.

check_split(Input) ->
    Prefix = binary:part(Input, 0, rand:uniform(byte_size(Input) + 1) - 1),
    case {ssl2_proxy_header:split(Prefix), ssl2_proxy_header:split(Input)} of
        {more, {ok, Header, Rest}} when byte_size(Prefix) < byte_size(Header) -> Input = <<Header/binary, Rest/binary>>;
        {{ok, Header, _}, {ok, Header, Rest}} -> Input = <<Header/binary, Rest/binary>>;
        {more, more} -> ok;
        {Early, {error, _} = Error} when Early == more; Early == Error -> ok;
        Disagreement -> error({Input, Prefix, Disagreement})
    end.

check_socket({Listener, Port}, Input) ->
    Tcp = test_tcp:dial(Port),
    {ok, Socket} = ssl2:accept(Listener, bound()),
    Reader = test_wait:async(fun() -> ranch_ssl2:recv_proxy_header(Socket, bound()) end),
    [gen_tcp:send(Tcp, Piece) || Piece <- tuple_to_list(split_binary(Input, rand:uniform(byte_size(Input) + 1) - 1))],
    Split = ssl2_proxy_header:split(Input),
    Split == more andalso test_tcp:reset(Tcp),
    Outcome = case {test_wait:await(Reader), Split} of
        {{ok, Info}, {ok, Header, Rest}} ->
            %% Ranch's parser can read past the header, so it must not be shown what follows.
            ?assertMatch({ok, Info, _}, ranch_proxy_header:parse(Header), Input),
            ?assertEqual(Rest, plain(Socket, byte_size(Rest)), Input),
            ok;
        {{error, protocol_error, Why}, _} when is_atom(Why), Split /= more ->
            protocol_error;
        {{error, closed}, more} ->
            closed;
        Other ->
            error({Input, Other})
    end,
    Split == more orelse test_tcp:reset(Tcp),
    ok = ssl2:close(Socket),
    Outcome.

plain(_, 0) -> <<>>;
plain(Socket, Size) ->
    {ok, Bytes} = ssl2_socket:read_plain(Socket, ssl2_deadline:new(bound())),
    <<Bytes/binary, (plain(Socket, Size - byte_size(Bytes)))/binary>>.

seeds() ->
    Ends = fun(Family, Source, Destination) ->
        #{command => proxy, transport_family => Family, transport_protocol => stream, src_address => Source,
          src_port => 1111, dest_address => Destination, dest_port => 2222}
    end,
    Ip = [Ends(ipv4, {192, 0, 2, 1}, {192, 0, 2, 2}), Ends(ipv6, {16#2001, 16#db8, 0, 0, 0, 0, 0, 1}, ?LOOPBACK6)],
    Extensions = #{alpn => <<"h2">>, authority => <<"example.test">>, raw_tlvs => [{16#e0, <<1, 2>>}],
                   ssl => #{client => [ssl], verified => true, version => <<"TLSv1.3">>, cn => <<"client">>}},
    Headers = [ranch_proxy_header:header(Info#{version => Version}) || Info <- Ip, Version <- [1, 2]]
        ++ [ranch_proxy_header:header(maps:merge(Info#{version => 2}, Extensions), Options)
            || Info <- Ip, Options <- [#{}, #{checksum => crc32c}, #{padding => 8}]]
        ++ [ranch_proxy_header:header(#{version => 2, command => local}), "PROXY UNKNOWN\r\n"],
    [iolist_to_binary([Header, Behind]) || Header <- Headers, Behind <- [<<>>, <<22, 3, 1, 0:400>>]].

setting(Name, Default) ->
    case os:getenv(Name, "") of
        "" -> Default;
        Text -> list_to_integer(Text)
    end.
