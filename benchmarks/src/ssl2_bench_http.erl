%% @private
%% Cowboy, serving replies of the size that the path names, and h2load against it.
-module(ssl2_bench_http).

-export([start/4, probe/4, load/4]).
-export([init/2]).

-define(STREAMS_PER_CONNECTION, "4").
-define(LARGEST_REPLY, 1000000000).

-spec start(ssl2_bench_peers:t(), file:filename(), inet:ip_address(), inet:port_number()) ->
    {ok, fun(() -> ok), inet:port_number()} | {error, term()}.
start(Peer, Scratch, Ip, Port) ->
    {ok, _} = application:ensure_all_started(cowboy),
    Options = ssl2_bench_peers:options(Peer, throughput) ++ ssl2_bench_tls:options(Peer, server, Scratch),
    Dispatch = optional(cowboy_router, compile, [[{'_', [{"/:size", ?MODULE, []}]}]]),
    %% Cowboy's guard against floods would end a benchmark's connections.
    Protocol = #{env => #{dispatch => Dispatch}, max_received_frame_rate => {1 bsl 40, 10000}},
    {Module, Function} = starter(Peer),
    case optional(Module, Function, [?MODULE, [{ip, Ip}, {port, Port} | Options], Protocol]) of
        {ok, _} -> {ok, fun() -> optional(cowboy, stop_listener, [?MODULE]) end, optional(ranch, get_port, [?MODULE])};
        Error -> Error
    end.

starter(ssl2) -> {ssl2_cowboy, start_tls};
starter(ssl) -> {cowboy, start_tls};
starter(gen_tcp) -> {cowboy, start_clear}.

%% A call into a library that need not be there when this is built.
optional(Module, Function, Arguments) -> apply(Module, Function, Arguments).

-spec init(map(), State) -> {ok, map(), State}.
init(#{bindings := #{size := Size}} = Request, State) ->
    {ok, optional(cowboy_req, reply, [200, #{}, body(binary_to_integer(Size)), Request]), State}.

body(Size) when Size =< ?LARGEST_REPLY ->
    case persistent_term:get(?MODULE, <<>>) of
        Body when byte_size(Body) =:= Size ->
            Body;
        _ ->
            Body = ssl2_bench_wire:payload(Size),
            persistent_term:put(?MODULE, Body),
            Body
    end.

-spec probe(ssl2_bench_peers:t(), ssl2_bench_workloads:t(), inet:ip_address(), inet:port_number()) ->
    binary() | plaintext.
probe(Peer, Workload, Ip, Port) ->
    Output = h2load(Peer, Workload#{connections := 1, limit := {count, 1}}, Ip, Port),
    case Peer of
        gen_tcp -> plaintext;
        _ -> hd(find("Cipher: (\\S+)", Output))
    end.

-spec load(ssl2_bench_peers:t(), ssl2_bench_workloads:t(), inet:ip_address(), inet:port_number()) -> map().
load(Peer, #{size := Size, limit := Limit} = Workload, Ip, Port) ->
    Started = os:system_time(nanosecond),
    Output = h2load(Peer, Workload, Ip, Port),
    Pattern = "(\\d+) succeeded, 0 failed, 0 errored, 0 timeout.*\\((\\d+)\\) data",
    [Replies, Bytes] = [binary_to_integer(Digits) || Digits <- find(Pattern, Output)],
    Replies > 0 andalso Bytes >= Replies * Size orelse exit({h2load, Output}),
    Ended = Started + round(seconds(Limit, Output) * 1.0e9),
    #{messages => Replies, bytes => Replies * Size, latencies_ns => [], started_ns => Started, ended_ns => Ended}.

%% h2load counts the replies that were complete when the time was up.
seconds({seconds, Seconds}, _) ->
    Seconds;
seconds({count, _}, Output) ->
    [Whole, Fraction, Unit] = find("finished in (\\d+)\\.?(\\d*)(s|ms|us),", Output),
    binary_to_float(<<Whole/binary, ".", Fraction/binary, "0">>) /
        maps:get(Unit, #{<<"s">> => 1, <<"ms">> => 1.0e3, <<"us">> => 1.0e6}).

h2load(Peer, #{connections := Connections, size := Size, limit := Limit}, Ip, Port) ->
    Amount =
        case Limit of
            {count, Count} -> ["--requests", integer_to_list(Count * Connections)];
            {seconds, Seconds} -> ["--duration", integer_to_list(ceil(Seconds * 1000)) ++ "ms"]
        end,
    Path = "/" ++ integer_to_list(Size),
    Url = uri_string:recompose(#{scheme => scheme(Peer), host => inet:ntoa(Ip), port => Port, path => Path}),
    Clients = ["--clients", integer_to_list(Connections), "--max-concurrent-streams", ?STREAMS_PER_CONNECTION],
    %% With one thread, h2load's own decryption would be what is measured.
    Threads = ["--threads", integer_to_list(min(Connections, erlang:system_info(schedulers_online)))],
    ssl2_bench_program:run("h2load", ssl2_bench_tls:h2load_flags() ++ Clients ++ Threads ++ Amount ++ [Url]).

scheme(gen_tcp) -> "http";
scheme(_) -> "https".

find(Pattern, Output) ->
    case re:run(Output, Pattern, [dotall, {capture, all_but_first, binary}]) of
        {match, Parts} -> Parts;
        nomatch -> exit({h2load, Output})
    end.
