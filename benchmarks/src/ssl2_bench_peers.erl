%% @private
%% The TLS layers that are compared: whether each is there, what it can run, and how it is tuned.
-module(ssl2_bench_peers).

-export([all/0, library/1, absence/2, shortage/3, suits/2, options/2]).
-export_type([t/0, tuning/0]).

-type t() :: ssl2 | ssl | fast_tls | gen_tcp | cpp | haproxy.
-type tuning() :: throughput | many | idle.

-spec all() -> [t()].
all() -> [ssl2, ssl, fast_tls, gen_tcp, cpp, haproxy].

%% The module that the peer's VM calls.
-spec library(t()) -> t().
library(haproxy) -> gen_tcp;
library(Peer) -> Peer.

%% Why a peer cannot run this kind of workload on this machine.
-spec absence(t(), atom()) -> none | binary().
absence(Peer, Kind) ->
    For = io_lib:format("for the ~s workloads, ", [Kind]),
    case lack(Peer) ++ [[For, Lack] || Need <- needs(Peer, Kind), Lack <- lack(Need)] of
        [] -> none;
        [Reason | _] -> iolist_to_binary(Reason)
    end.

needs(ssl2, http) -> needs(ssl, http) ++ [ssl2_cowboy];
needs(_, http) -> [cowboy, ranch, cow_http2, h2load];
needs(_, alone) -> [wrk, taskset];
needs(_, _) -> [].

lack(cpp) ->
    ["ssl2-bench-native is not built" || not filelib:is_regular(ssl2_bench_native:path())];
lack(haproxy) ->
    ["haproxy is not installed" || ssl2_bench_haproxy:path() =:= false];
lack(Program) when Program =:= h2load; Program =:= wrk; Program =:= taskset ->
    [[Name, " is not installed"] || Name <- [atom_to_list(Program)], os:find_executable(Name) =:= false];
lack(Module) ->
    case code:which(Module) of
        non_existing -> [[atom_to_list(Module), " is not installed"]];
        Beam -> [[atom_to_list(Module), " was compiled for another OTP"] || not loads(filename:dirname(Beam))]
    end.

%% Whether this OTP takes every module in the folder. Nothing is loaded, and the answer is kept, as it takes a while.
loads(Folder) ->
    Key = {?MODULE, Folder},
    persistent_term:get(Key, unknown) =:= unknown andalso
        persistent_term:put(Key, lists:prefix(code:root_dir(), Folder) orelse try_loading(Folder)),
    persistent_term:get(Key).

try_loading(Folder) ->
    Modules = [list_to_atom(filename:rootname(Beam)) || Beam <- filelib:wildcard("*.beam", Folder)],
    case code:prepare_loading(Modules) of
        {ok, _} -> true;
        {error, Reasons} -> not lists:keymember(badfile, 2, Reasons)
    end.

%% Says so if a workload would take more memory than the machine has left.
-spec shortage(t(), ssl2_bench_workloads:t(), pos_integer()) -> none | binary().
shortage(Peer, #{name := Name, kind := Kind, connections := Connections, size := Size}, Vms) ->
    {Fixed, Copies} = appetite(Peer),
    Echoed = if Kind =:= echo; Kind =:= round_trip -> 1; true -> 0 end,
    Needed = Vms * (Size + Connections * (Fixed + (Copies + Echoed) * Size)),
    case ssl2_bench_proc:available_bytes() of
        Available when Needed =< Available ->
            none;
        Available ->
            Text = "~s would take about ~.1f GB of memory, and ~.1f GB are available",
            iolist_to_binary(io_lib:format(Text, [Name, Needed / 1.0e9, Available / 1.0e9]))
    end.

%% For both ends of a connection: bytes, and how many copies of a message are held at the peak.
appetite(ssl) -> {200000, 5};
appetite(fast_tls) -> {70000, 3};
appetite(_) -> {40000, 0}.

%% Cowboy has no transport for fast_tls. The C++ client only blocks, so it takes a thread for each connection.
%% HAProxy stands only in front of a server.
-spec suits(t(), ssl2_bench_workloads:t()) -> boolean().
suits(Peer, #{kind := alone}) -> Peer =/= cpp;
suits(Peer, #{kind := cluster}) -> lists:member(Peer, [ssl2, ssl, gen_tcp]);
suits(Peer, #{kind := handshake, variant := _}) -> Peer =:= ssl2 orelse Peer =:= ssl;
suits(haproxy, #{}) -> false;
suits(Peer, #{kind := http}) -> Peer =/= fast_tls andalso Peer =/= cpp;
suits(cpp, #{kind := storm}) -> false;
suits(cpp, #{mode := Mode, tuning := Tuning}) -> Mode =:= passive andalso Tuning =/= many;
suits(_, #{}) -> true.

%% ssl2 runs as it comes. The others get a large buffer, unless it would count against their memory.
-spec options(t(), tuning()) -> [{atom(), term()}].
options(ssl2, _) -> [];
options(_, throughput) -> [{nodelay, true}, {buffer, 262144}];
options(ssl, idle) -> [{nodelay, true}, {hibernate_after, 500}];
options(_, _) -> [{nodelay, true}].
