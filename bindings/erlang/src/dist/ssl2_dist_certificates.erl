%% @private
%% Keeps distribution's certificates in the log and the metrics. A cluster may go without a handshake for months, and
%% would otherwise learn of an expiry from the first link that fails.
-module(ssl2_dist_certificates).
-behaviour(gen_server).

-export([watch/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-type state() :: {Caller :: pid(), client | server}.

-define(RESTART_MS, 1000).

%% Watches the role's certificates for as long as the caller lives.
-spec watch(client | server) -> ok.
watch(Role) ->
    start({self(), Role}, 0).

start(State, Delay) ->
    {ok, _} = gen_server:start(?MODULE, {State, Delay}, []),
    ok.

-spec init({state(), timeout()}) -> {ok, state(), timeout()}.
init({{Caller, _} = State, Delay}) ->
    monitor(process, Caller),
    {ok, State, Delay}.

-spec handle_call(term(), gen_server:from(), state()) -> {noreply, state()}.
handle_call(_, _From, State) ->
    {noreply, State}.

-spec handle_cast(term(), state()) -> {noreply, state()}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), state()) -> {noreply, state()} | {stop, normal, state()}.
handle_info(timeout, {_, Role} = State) ->
    monitor(process, ssl2_engine),
    case ssl2_config_owner:start(ssl2_dist_tls:current(Role), distribution) of
        {ok, _} -> {noreply, State};
        {error, _} -> start_again(State)
    end;
handle_info({'DOWN', _, process, Caller, _}, {Caller, _} = State) ->
    {stop, normal, State};
handle_info({'DOWN', _, process, _, _}, State) ->
    start_again(State);
handle_info(_, State) ->
    {noreply, State}.

%% Replaces this process with a new one. That also ends its ssl2_config_owner, which is of no use once the core that it
%% subscribed to has gone.
start_again(State) ->
    ok = start(State, ?RESTART_MS),
    {stop, normal, State}.
