%% What each node of cluster_SUITE runs: numbered, checksummed messages to every other node, a name in `global', a
%% member of a `pg' group, and a copy of a Mnesia table.
-module(cluster_member).

-export([start/1, bursts/0, faults/0, view/0, create_table/1, join_table/1, write/1, rows/0]).

-define(SIZES, [0, 10, 100, 1000, 20000, 150000]).
-define(PAUSE_MS, 50).

start(Nodes) ->
    Starter = self(),
    spawn(fun() ->
        ets:new(?MODULE, [named_table, public]),
        {ok, _} = pg:start_link(),
        register(?MODULE, self()),
        ok = pg:join(?MODULE, self()),
        yes = global:register_name({?MODULE, node()}, self()),
        [spawn_link(fun() -> send(Node) end) || Node <- Nodes -- [node()]],
        Starter ! started,
        serve(#{})
    end),
    receive started -> ok end.

%% How many bursts each node has confirmed.
bursts() -> maps:from_list([{Node, Count} || [Node, Count] <- ets:match(?MODULE, {{bursts, '$1'}, '$2'})]).

faults() -> ets:match_object(?MODULE, {{fault, '_'}, '_'}).

%% The nodes that this one knows of: by its links, by `global' and by `pg'.
view() ->
    [lists:sort(Nodes) || Nodes <- [[node() | nodes()], [Node || {?MODULE, Node} <- global:registered_names()],
                                    [node(Pid) || Pid <- pg:get_members(?MODULE)]]].

%% A link that goes down may lose a burst's end. Its monitor then fires before a later link can bring an answer.
send(Node) ->
    Burst = monitor(process, {?MODULE, Node}),
    [{?MODULE, Node} ! {data, self(), Burst, Number, checksummed(Size)} || {Number, Size} <- lists:enumerate(?SIZES)],
    {?MODULE, Node} ! {ask, self(), Burst},
    await_answer(Node, Burst),
    timer:sleep(?PAUSE_MS),
    send(Node).

await_answer(Node, Burst) ->
    receive
        {'DOWN', Burst, _, _, _} ->
            ok;
        {Burst, Arrived} ->
            demonitor(Burst, [flush]),
            Kind = case Arrived == lists:seq(1, length(?SIZES)) of true -> bursts; false -> fault end,
            ets:update_counter(?MODULE, {Kind, Node}, 1, {{Kind, Node}, 0});
        _OfAnEarlierBurst ->
            await_answer(Node, Burst)
    end.

serve(Bursts) ->
    receive
        {data, From, Burst, Number, Data} ->
            is_sound(Data) orelse ets:insert(?MODULE, {{fault, node(From)}, corrupt}),
            serve(Bursts#{From => {Burst, arrived(From, Burst, Bursts) ++ [Number]}});
        {ask, From, Burst} ->
            From ! {Burst, arrived(From, Burst, Bursts)},
            serve(Bursts)
    end.

arrived(From, Burst, Bursts) ->
    case Bursts of #{From := {Burst, Numbers}} -> Numbers; _ -> [] end.

checksummed(Size) ->
    Bytes = crypto:strong_rand_bytes(Size),
    {erlang:crc32(Bytes), Bytes}.

is_sound({Checksum, Bytes}) -> erlang:crc32(Bytes) == Checksum.

create_table(Nodes) ->
    {atomic, ok} = mnesia:create_table(rows, [{ram_copies, Nodes}, {majority, true}]),
    ok.

%% Drops this node's copy, and takes that of the others. Mnesia can hide a copy that is still loading from the next node
%% that joins, whose writes then pass it by.
join_table(Nodes) ->
    stopped = mnesia:stop(),
    ok = mnesia:start(),
    {ok, _} = mnesia:change_config(extra_db_nodes, Nodes),
    mnesia:wait_for_tables(mnesia:system_info(local_tables), test_wait:bound()).

write(Key) -> mnesia:sync_transaction(fun() -> mnesia:write({rows, Key, checksummed(100000)}) end).

%% The keys of the sound rows in this node's own copy.
rows() ->
    ok = mnesia:wait_for_tables([rows], test_wait:bound()),
    lists:sort([Key || {rows, Key, Data} <- ets:tab2list(rows), is_sound(Data)]).
