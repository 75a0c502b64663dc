%% @private
%% Limits the reports that peers can cause, and runs the handlers of `logger' and `telemetry' for the processes that
%% must not wait for them. It shares a supervisor with every connection, so nothing that it runs may end it.
-module(ssl2_reporter).
-behaviour(gen_server).

-export([start_link/0, admit/1, run/1, flush/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

%% Reports of one kind share a limit, so that a flood hides no other. `logger''s level for the module applies.
-type kind() :: {logger:level(), module(), Subject :: unicode:chardata(), Cause :: atom()}.
-export_type([kind/0]).

-define(BURST, 10).
-define(PERIOD_SECONDS, 5).
-define(FLUSH_TIMEOUT, 5000).

-spec start_link() -> {ok, pid()} | ignore | {error, term()}.
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

%% Whether the rate limit allows one more report of this kind. The number of those that it refuses is logged when the
%% period ends.
-spec admit(kind()) -> boolean().
admit(Kind) ->
    try ets:update_counter(?MODULE, Kind, 1, {Kind, 0}) of
        1 -> is_reference(erlang:send_after(timer:seconds(?PERIOD_SECONDS), ?MODULE, {period_over, Kind}));
        Count -> Count =< ?BURST
    catch
        error:badarg -> true
    end.

%% Has the reporter run the fun. Funs run in the order in which they arrive.
-spec run(fun(() -> term())) -> ok.
run(Fun) ->
    gen_server:cast(?MODULE, {run, Fun}).

%% Waits for the funs that have been given so far.
-spec flush() -> ok.
flush() ->
    try
        gen_server:call(?MODULE, flush, ?FLUSH_TIMEOUT)
    catch
        exit:_ -> ok
    end.

-spec init([]) -> {ok, []}.
init([]) ->
    process_flag(trap_exit, true),
    ?MODULE = ets:new(?MODULE, [named_table, public, {write_concurrency, true}]),
    ok = ssl2_log_level:create_table(),
    {ok, []}.

-spec handle_call(flush, gen_server:from(), []) -> {reply, ok, []}.
handle_call(flush, _From, State) ->
    {reply, ok, State}.

-spec handle_cast({run, fun(() -> term())}, []) -> {noreply, []}.
handle_cast({run, Fun}, State) ->
    try
        Fun()
    catch
        Class:Reason -> logger:error("ssl2 failed to report an event: ~w ~0tP", [Class, Reason, 10])
    end,
    {noreply, State}.

-spec handle_info(term(), []) -> {noreply, []}.
handle_info({period_over, Kind}, State) ->
    lists:foreach(fun log_left_out/1, ets:take(?MODULE, Kind)),
    {noreply, State};
handle_info(_, State) ->
    {noreply, State}.

-spec terminate(term(), []) -> ok.
terminate(_Reason, _) ->
    lists:foreach(fun log_left_out/1, ets:tab2list(?MODULE)).

log_left_out({{Level, Module, Subject, Cause}, Count}) when Count > ?BURST ->
    logger:log(Level, "ssl2 left out ~b more report(s) of ~w ~ts in the last ~b seconds",
               [Count - ?BURST, Cause, Subject, ?PERIOD_SECONDS],
               #{mfa => {Module, handshake, 2}, left_out => Count - ?BURST});
log_left_out(_) ->
    ok.
