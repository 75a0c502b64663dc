%% @private
%% The process that logs this VM's own certificates as they are loaded, are renewed and near their end, and emits the
%% `telemetry' events for that. Every certificate gets its events, but only so many get a line.
-module(ssl2_certificate_log).
-behaviour(gen_server).

-export([start_link/0, hold/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-include_lib("kernel/include/logger.hrl").

-record(state, {
    roll = ssl2_certificate_roll:new() :: ssl2_certificate_roll:t(),
    holders = #{} :: #{pid() => []},
    review = none :: none | {At :: integer(), reference()},
    %% How many lines of each kind were wanted since the first of them, within a minute.
    lines = #{} :: #{loaded | renewed | expiring => pos_integer()}
}).

%% Of each kind. A listener may have thousands of hosts, and an `sni_fun' loads as many one by one.
-define(LINES_AT_ONCE, 10).
-define(LINES_PER_MINUTE, 60).
%% The wall clock may jump, and timers do not follow it.
-define(LONGEST_WAIT_SECONDS, 3600).

-spec start_link() -> {ok, pid()} | ignore | {error, term()}.
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], [{hibernate_after, 1000}]).

%% The caller has these in use, until it ends or gives others under the same id.
-spec hold(term(), [ssl2_certificate:t()]) -> ok.
hold(Id, Certificates) ->
    gen_server:cast(?MODULE, {hold, self(), Id, Certificates}).

-spec init([]) -> {ok, #state{}}.
init([]) ->
    {ok, #state{}}.

-spec handle_call(term(), gen_server:from(), #state{}) -> {noreply, #state{}}.
handle_call(_, _From, State) ->
    {noreply, State}.

-spec handle_cast({hold, pid(), term(), [ssl2_certificate:t()]}, #state{}) -> {noreply, #state{}}.
handle_cast({hold, Pid, Id, Certificates}, #state{roll = Roll, holders = Holders} = State) ->
    _ = is_map_key(Pid, Holders) orelse monitor(process, Pid),
    Now = os:system_time(second),
    {News, Next} = ssl2_certificate_roll:hold({Pid, Id}, Certificates, Now, Roll),
    {noreply, plan_review(Now, tell(News, Now, State#state{roll = Next, holders = Holders#{Pid => []}}))}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}}.
handle_info({'DOWN', _, process, Pid, _}, #state{roll = Roll, holders = Holders} = State) ->
    Next = ssl2_certificate_roll:release(Pid, os:system_time(second), Roll),
    {noreply, State#state{roll = Next, holders = maps:remove(Pid, Holders)}};
handle_info({timeout, Timer, review}, #state{review = {_, Timer}, roll = Roll} = State) ->
    Now = os:system_time(second),
    {News, Next} = ssl2_certificate_roll:review(Now, Roll),
    {noreply, plan_review(Now, tell(News, Now, State#state{roll = Next, review = none}))};
handle_info({minute_over, Kind}, #state{lines = Lines} = State) ->
    {Wanted, Rest} = maps:take(Kind, Lines),
    log_count(Kind, Wanted - ?LINES_PER_MINUTE),
    {noreply, State#state{lines = Rest}};
handle_info(_, State) ->
    {noreply, State}.

plan_review(Now, #state{roll = Roll, review = Planned} = State) ->
    case {ssl2_certificate_roll:next_review(Roll), Planned} of
        {never, _} ->
            State;
        {At, {Sooner, _}} when Sooner =< At ->
            State;
        {At, _} ->
            Seconds = max(0, min(At - Now, ?LONGEST_WAIT_SECONDS)),
            State#state{review = {At, erlang:start_timer(Seconds * 1000, self(), review)}}
    end.

tell([], _, State) ->
    State;
tell(News, Now, State) ->
    _ = [emit(Kind, Certificate, Now) || {Kind, Certificate} <- News, Kind =/= loaded],
    ByEnd = lists:sort([{End, Kind, Certificate} || {Kind, #{not_after := End} = Certificate} <- News]),
    Log = fun(Kind, Acc) -> log(Kind, [Certificate || {_, Its, Certificate} <- ByEnd, Its =:= Kind], Now, Acc) end,
    lists:foldl(Log, State, [loaded, renewed, expiring]).

emit(Kind, #{not_after := End} = Certificate, Now) ->
    Metadata = maps:with([names, file, fingerprint, not_before, not_after], Certificate),
    ssl2_telemetry:execute([certificate, Kind], #{seconds_left => End - Now},
                           Metadata#{validity => ssl2_certificate:validity(Certificate, Now)}).

log(_, [], _, State) ->
    State;
log(Kind, Certificates, Now, #state{lines = Lines} = State) ->
    _ = is_map_key(Kind, Lines) orelse erlang:send_after(60000, self(), {minute_over, Kind}),
    Before = maps:get(Kind, Lines, 0),
    Wanted = lists:sublist(Certificates, ?LINES_AT_ONCE),
    {Level, Verb} = wording(Kind),
    _ = [?LOG(Level, "ssl2 ~s ~s", [Verb, ssl2_certificate:describe(Certificate, Now)])
         || Certificate <- lists:sublist(Wanted, max(0, ?LINES_PER_MINUTE - Before))],
    log_count(Kind, length(Certificates) - length(Wanted)),
    State#state{lines = Lines#{Kind => Before + length(Wanted)}}.

log_count(Kind, Count) when Count > 0 ->
    {Level, Verb} = wording(Kind),
    Which = [" that are not valid, or not for long" || Kind =:= expiring],
    ?LOG(Level, "ssl2 ~s ~b more certificates~s. `ssl2ctl certificates' lists them", [Verb, Count, Which]);
log_count(_, _) ->
    ok.

wording(loaded) -> {info, "has loaded"};
wording(renewed) -> {notice, "has renewed"};
wording(expiring) -> {warning, "is using"}.
