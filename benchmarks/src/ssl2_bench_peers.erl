%% @private
%% The TLS layers that are compared: whether each is there, what it can run, and how it is tuned.
-module(ssl2_bench_peers).

-export([all/0, absence/2, suits/2, options/2]).
-export_type([t/0, tuning/0]).

-type t() :: ssl2 | ssl | fast_tls | gen_tcp | cpp.
-type tuning() :: throughput | many | idle.

-spec all() -> [t()].
all() -> [ssl2, ssl, fast_tls, gen_tcp, cpp].

%% Why a peer cannot run this kind of workload on this machine.
-spec absence(t(), atom()) -> none | binary().
absence(Peer, Kind) ->
    case [Name || {Name, false} <- needs(Peer) ++ workload_needs(Peer, Kind)] of
        [] -> none;
        [Name | _] -> iolist_to_binary([Name, " is not installed"])
    end.

needs(cpp) -> [{filename:basename(Path), filelib:is_regular(Path)} || Path <- [ssl2_bench_native:path()]];
needs(Peer) -> [module(Peer)].

workload_needs(ssl2, http) -> [module(ssl2_cowboy) | workload_needs(ssl, http)];
workload_needs(_, http) -> [module(cowboy), {"h2load", os:find_executable("h2load") =/= false}];
workload_needs(_, _) -> [].

module(Module) -> {atom_to_list(Module), code:which(Module) =/= non_existing}.

%% Cowboy has no transport for fast_tls. The C++ client only blocks, so it takes a thread for each connection.
-spec suits(t(), ssl2_bench_workloads:t()) -> boolean().
suits(Peer, #{kind := http}) -> Peer =/= fast_tls andalso Peer =/= cpp;
suits(cpp, #{mode := Mode, tuning := Tuning}) -> Mode =:= passive andalso Tuning =:= throughput;
suits(_, #{}) -> true.

%% ssl2 runs as it comes. The others get a large buffer, unless it would count against their memory.
-spec options(t(), tuning()) -> [{atom(), term()}].
options(ssl2, _) -> [];
options(_, throughput) -> [{nodelay, true}, {buffer, 262144}];
options(ssl, idle) -> [{nodelay, true}, {hibernate_after, 500}];
options(_, _) -> [{nodelay, true}].
