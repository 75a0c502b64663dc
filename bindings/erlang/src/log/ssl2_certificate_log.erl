%% @private
%% The process that logs this VM's own certificates as they are loaded, are renewed and near their end, and emits the
%% `telemetry' events for that. Every certificate gets its events, but only so many get a line.
-module(ssl2_certificate_log).
-behaviour(gen_server).

-export([start_link/0, hold/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-include_lib("kernel/include/logger.hrl").

-record(state, {
    tracker = ssl2_certificate_tracker:new() :: ssl2_certificate_tracker:t(),
    holders = #{} :: #{pid() => []},
    review = none :: none | {At :: integer(), reference()}
}).

%% Expiry is by the wall clock, which can jump while a timer runs, so no timer is longer than this.
-define(LONGEST_WAIT_SECONDS, 3600).

-spec start_link() -> {ok, pid()} | ignore | {error, term()}.
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], [{hibernate_after, 1000}]).

%% Records the certificates that the caller has in use, until it exits or gives others under the same id.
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
handle_cast({hold, Pid, Id, Certificates}, #state{tracker = Tracker, holders = Holders} = State) ->
    _ = is_map_key(Pid, Holders) orelse monitor(process, Pid),
    Now = os:system_time(second),
    Outcome = ssl2_certificate_tracker:hold({Pid, Id}, Certificates, Now, Tracker),
    {noreply, publish(Outcome, Now, State#state{holders = Holders#{Pid => []}})}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}}.
handle_info({'DOWN', _, process, Pid, _}, #state{tracker = Tracker, holders = Holders} = State) ->
    Next = ssl2_certificate_tracker:release(Pid, os:system_time(second), Tracker),
    {noreply, State#state{tracker = Next, holders = maps:remove(Pid, Holders)}};
handle_info({timeout, Timer, review}, #state{review = {_, Timer}, tracker = Tracker} = State) ->
    Now = os:system_time(second),
    {noreply, publish(ssl2_certificate_tracker:review(Now, Tracker), Now, State#state{review = none})};
handle_info(_, State) ->
    {noreply, State}.

plan_review(Now, #state{tracker = Tracker, review = Planned} = State) ->
    case {ssl2_certificate_tracker:next_review(Tracker), Planned} of
        {never, _} ->
            State;
        {At, {Sooner, _}} when Sooner =< At ->
            State;
        {At, _} ->
            Seconds = max(0, min(At - Now, ?LONGEST_WAIT_SECONDS)),
            State#state{review = {At, erlang:start_timer(Seconds * 1000, self(), review)}}
    end.

%% Leaves the reports to ssl2_reporter, so that a slow handler cannot hold up this process. They are sorted by expiry,
%% so that the rate limit drops the least urgent.
publish({[], Tracker}, Now, State) ->
    plan_review(Now, State#state{tracker = Tracker});
publish({Events, Tracker}, Now, State) ->
    ByEnd = lists:sort(fun({_, #{not_after := One}}, {_, #{not_after := Other}}) -> One =< Other end, Events),
    ssl2_reporter:run(fun() -> [report(Kind, Certificate, Now) || {Kind, Certificate} <- ByEnd] end),
    publish({[], Tracker}, Now, State).

report(loaded, Certificate, Now) ->
    log(info, certificate_loaded, "has loaded", Certificate, Now);
report(renewed, Certificate, Now) ->
    log(notice, certificate_renewed, "has renewed", Certificate, Now),
    emit(renewed, Certificate, Now);
report(expiring, Certificate, Now) ->
    log(warning, certificate_expiring, "is using", Certificate, Now),
    emit(expiring, Certificate, Now).

log(Level, Cause, Verb, Certificate, Now) ->
    ssl2_reporter:admit({Level, ?MODULE, "in this VM", Cause}) andalso
        ?LOG(Level, "ssl2 ~s ~s", [Verb, ssl2_certificate:describe(Certificate, Now)]).

emit(Event, #{not_after := End} = Certificate, Now) ->
    Metadata = maps:with([names, file, fingerprint, not_before, not_after], Certificate),
    ssl2_telemetry:execute([certificate, Event], #{seconds_left => End - Now},
                           Metadata#{validity => ssl2_certificate:validity(Certificate, Now)}).
