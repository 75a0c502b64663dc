%% @private
%% The listeners that `replace_ssl' has handed back to OTP's `ssl', with the cause for each. Only the latest listener on
%% each port is recorded, which bounds the table.
-module(ssl2_otp_listeners).

-export([create_table/0, add/2, cause/1, needs_otp/2]).

%% A listener that was handed back for one of these is likely to share no algorithm with a client on the engine.
-define(ALGORITHM_CAUSES, [key, cacerts, versions, ciphers, eccs, supported_groups, signature_algs]).

%% The calling process owns the table.
-spec create_table() -> ok.
create_table() ->
    ?MODULE = ets:new(?MODULE, [named_table, public, {read_concurrency, true}]),
    ok.

-spec add(term(), atom()) -> ok.
add(Listener, Cause) ->
    Rows = [{Port, Listener, Cause} || {ok, {_, Port}} <- [address(Listener)]],
    _ = with_table(fun() -> ets:insert(?MODULE, Rows) end),
    ok.

-spec cause(term()) -> atom().
cause(Listener) ->
    hd([Cause || {ok, {_, Port}} <- [address(Listener)], {_, _, Cause} <- find(Port)] ++ [opened_earlier]).

%% Whether a client would reach such a listener in this VM. It must then start on OTP, because a program's own tests
%% often connect to a server that accepts only once, or through an upgrade, and neither can be tried twice.
-spec needs_otp(term(), term()) -> boolean().
needs_otp(Host, Port) ->
    [] =/= [Listener || {_, Listener, Cause} <- find(Port), lists:member(Cause, ?ALGORITHM_CAUSES),
                        {ok, _} <- [address(Listener)], is_this_host(Host)].

address(Listener) -> (ssl2_replace_state:otp_module()):sockname(Listener).

find(Port) -> with_table(fun() -> ets:lookup(?MODULE, Port) end).

is_this_host(Host) ->
    Own = [Ip || {ok, Interfaces} <- [inet:getifaddrs()], {_, Facts} <- Interfaces, {addr, Ip} <- Facts],
    Addresses = [Ip || Family <- [inet, inet6], {ok, Ip} <- [inet:getaddr(Host, Family)]],
    lists:any(fun({127, _, _, _}) -> true; (Ip) -> lists:member(Ip, Own) end, Addresses).

%% The table goes when the application stops.
with_table(Fun) ->
    try
        Fun()
    catch
        error:badarg -> []
    end.
