%% @private
%% The process that owns a listener's TLS configuration. It watches the files, and loads each version on the workers, so
%% that no accept waits for either. A host keeps its old files while the renewed ones are unusable, as when a
%% certificate has been written but its key has not. It also keeps them while its new certificate is not valid and its
%% old one is.
%%
%% It sends its listener `{ssl2_config_owner, loaded, Channel, Id, Shared}' and `{ssl2_config_owner, gone, Channel}'.
%% The listener drops the version that the first replaces, since only it knows when that is no longer asked for.
%% A listener that accepts in the VM is sent `{ssl2_config_owner, renewed, Shared}' instead. Its versions are loaded all
%% the same, as are those of distribution, so that the engine lists their certificates while no handshake uses them.
-module(ssl2_config_owner).
-behaviour(gen_server).

-export([start/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2, format_status/1]).

-record(state, {
    listener :: pid(),
    accepts :: accepts(),
    tls :: ssl2_tls:t(),
    config :: ssl2_server_config:t() | undefined,
    certificates = #{} :: ssl2_server_config:certificates(),
    stamp = unknown :: term(),
    %% After a regression, the time at which the old or the new certificate's validity changes. The files are then tried
    %% again.
    held_until = never :: integer() | never,
    %% The files that were last tried, so that unusable ones are tried only once. If the worker died while it compiled
    %% them, they get one more try, since something else may have killed it.
    tried = none :: none | {done | once_more, ssl2_tls_files:t()},
    workers = #{} :: #{Channel :: pid() => worker()},
    %% What was last logged on each subject, so that it is logged only once.
    warned = #{} :: #{unreadable | unusable | loading => [term()]}
}).

-type accepts() :: in_workers | in_vm | distribution.
%% InUse is the version that the listener still uses on that worker, while a newer one is loading or has failed to.
-type worker() :: {loaded | {loading, pid()} | failed, InUse :: pos_integer() | none}.

-define(SHORTEST_INTERVAL_MS, 500).
%% The pause between polls is at least this many times as long as a poll, so that polling very many files takes only a
%% small share of one core.
-define(INTERVAL_PER_WORK, 50).
%% The most warnings for one poll, since thousands of hosts can lose their files together.
-define(MOST_WARNINGS, 10).

%% The caller is the listener, and the process ends with it. It returns once a worker has compiled the options.
-spec start(ssl2_tls:t(), accepts()) -> {ok, pid()} | {error, term()}.
start(Tls, Accepts) ->
    {ok, Owner} = gen_server:start(?MODULE, #state{listener = self(), accepts = Accepts, tls = Tls}, []),
    case gen_server:call(Owner, load, infinity) of
        ok -> {ok, Owner};
        {error, _} = Error -> Error
    end.

-spec init(#state{}) -> {ok, #state{}}.
init(#state{listener = Listener} = State) ->
    monitor(process, Listener, [{tag, listener_down}]),
    {ok, State}.

-spec handle_call(load, gen_server:from(), #state{}) -> {reply, ok, #state{}} | {stop, normal, term(), #state{}}.
handle_call(load, _From, #state{tls = Tls} = State) ->
    case adopt(Tls, opening, State) of
        {ok, Next} ->
            ssl2_engine:subscribe(),
            _ = erlang:send_after(?SHORTEST_INTERVAL_MS, self(), poll),
            {reply, ok, Next};
        {error, _} = Error ->
            {stop, normal, Error, State}
    end.

-spec handle_cast(term(), #state{}) -> {noreply, #state{}}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), #state{}) -> {noreply, #state{}} | {stop, normal, #state{}}.
handle_info({listener_down, _, process, _, _}, State) ->
    {stop, normal, State};
handle_info(poll, State) ->
    {Microseconds, Stamp} = timer:tc(ssl2_tls_files, stamp, [ssl2_tls:files(State#state.tls)]),
    Next = load_missing(renew(Stamp, end_hold(State))),
    _ = erlang:send_after(max(?SHORTEST_INTERVAL_MS, Microseconds * ?INTERVAL_PER_WORK div 1000), self(), poll),
    {noreply, Next};
handle_info({ssl2_engine, channels, Channels}, #state{workers = Workers} = State) ->
    maps:foreach(fun(Channel, Worker) -> unload(Channel, Worker, State) end, maps:without(Channels, Workers)),
    {noreply, load_missing(State#state{workers = maps:merge(maps:from_keys(Channels, {failed, none}),
                                                            maps:with(Channels, Workers))})};
handle_info({{loaded, Channel}, _, process, Loader, Result}, #state{workers = Workers} = State) ->
    case Workers of
        #{Channel := {{loading, Loader}, InUse}} -> {noreply, loaded(Channel, Result, InUse, State)};
        _ -> {noreply, State}
    end;
handle_info(_, State) ->
    {noreply, State}.

-spec terminate(term(), #state{}) -> ok.
terminate(_Reason, #state{workers = Workers} = State) ->
    maps:foreach(fun(Channel, Worker) -> unload(Channel, Worker, State) end, Workers).

-spec format_status(ssl2_crash_report:status()) -> ssl2_crash_report:status().
format_status(Status) ->
    ssl2_crash_report:hide_status(Status).

%% Renewal

end_hold(#state{held_until = Until} = State) ->
    case os:system_time(second) >= Until of
        true -> State#state{stamp = unknown, tried = none, held_until = never};
        false -> State
    end.

renew(Stamp, #state{stamp = Stamp} = State) ->
    State;
renew(Stamp, #state{tls = Tls, tried = Tried} = Before) ->
    {Files, Unreadable} = ssl2_tls_files:reread(ssl2_tls:options(Tls), ssl2_tls:files(Tls)),
    State = warn(unreadable, Unreadable, Before),
    case Tried =:= {done, Files} orelse adopt_usable(Files, [], State) of
        true ->
            State#state{stamp = Stamp};
        {ok, Flaws, Next} ->
            warn(unusable, Flaws, Next#state{stamp = Stamp, tried = {done, Files}});
        {error, {engine, _}} when Tried =/= {once_more, Files} ->
            State#state{tried = {once_more, Files}};
        {error, {Kind, _} = Reason} when Kind =:= options; Kind =:= engine ->
            warn(unusable, [Reason], State#state{stamp = Stamp, tried = {done, Files}});
        %% The files are not at fault, and are tried again.
        {error, Reason} ->
            warn(unusable, [Reason], State)
    end.

adopt_usable(Files, Flaws, #state{tls = Tls, held_until = Held} = State) ->
    case Files =:= ssl2_tls:files(Tls) orelse adopt_files(Files, State) of
        true -> {ok, Flaws, State};
        {ok, Next} -> {ok, Flaws, Next};
        {flawed, Hosts} -> adopt_without(Hosts, fun(Options) -> Options end, Files, Flaws, State);
        {regression, Hosts, Until} ->
            %% Only the hosts' certificates and keys are held back. That can last for months, so their roots and CRLs
            %% are still renewed.
            Credentials = fun(Options) -> maps:with([cert, certfile, key, keyfile, certs_keys], Options) end,
            adopt_without(Hosts, Credentials, Files, Flaws, State#state{held_until = min(Held, Until)});
        {error, _} = Error -> Error
    end.

%% Puts back the old files that some of these hosts' options name, and tries again.
adopt_without([{_, Reason} | _] = Hosts, Choose, Files, Flaws, #state{tls = Tls} = State) ->
    Restore = fun({Host, _}, Acc) ->
        ssl2_tls_files:restore(Choose(ssl2_tls:own_options(Tls, Host)), ssl2_tls:files(Tls), Acc)
    end,
    case lists:foldl(Restore, Files, Hosts) of
        Files -> {error, Reason};
        Restored -> adopt_usable(Restored, lists:usort([Flaw || {_, Flaw} <- Hosts]) ++ Flaws, State)
    end.

adopt_files(Files, #state{tls = Tls} = State) ->
    case ssl2_tls:with_files(Tls, Files) of
        {ok, Renewed} -> adopt(Renewed, in_service, State);
        {error, _} = Error -> Error
    end.

%% Makes these options the current version, if a worker takes them.
adopt(Tls, Stage, State) ->
    case ssl2_server_config:new(Tls) of
        {ok, Config} ->
            case ssl2_server_config:load_first(Config, Stage) of
                {ok, Channel, Certificates} -> advance(Config, Channel, Certificates, State#state{tls = Tls});
                Failure -> Failure
            end;
        {error, _} = Error ->
            Error
    end.

advance(Config, Channel, Certificates, #state{certificates = Before} = State) ->
    case ssl2_server_config:regressions(Before, Certificates) of
        [] ->
            ssl2_certificate_log:hold(listener, lists:append(maps:values(Certificates))),
            {ok, switch(Config, Channel, State#state{certificates = Certificates})};
        Regressions ->
            ssl2_server_config:drop(ssl2_server_config:id(Config), Channel),
            {regression, [{Host, Reason} || {Host, Reason, _} <- Regressions],
             lists:min([Until || {_, _, Until} <- Regressions])}
    end.

switch(Config, Channel, #state{accepts = Accepts, listener = Listener, workers = Workers} = State) ->
    _ = [Listener ! {?MODULE, renewed, ssl2_server_config:shared_config(Config)} || Accepts =:= in_vm],
    Outdate = fun(Each, {Stage, Its}) ->
        stop_loading(Each, Stage, State),
        {failed, Its}
    end,
    {_, InUse} = maps:get(Channel, Workers, {failed, none}),
    loaded(Channel, ok, InUse, State#state{config = Config, workers = maps:map(Outdate, Workers)}).

%% Loading

load_missing(#state{config = Config, workers = Workers} = State) ->
    Load = fun
        (Channel, {failed, InUse}) -> {{loading, start_loader(Config, Channel)}, InUse};
        (_, Worker) -> Worker
    end,
    State#state{workers = maps:map(Load, Workers)}.

%% A worker that stalls holds up only its own loader, until it is replaced.
start_loader(Config, Channel) ->
    NextDeadline = fun() -> ssl2_deadline:new(infinity) end,
    Load = fun() -> ssl2_server_config:load(Config, in_service, Channel, NextDeadline) end,
    element(1, spawn_opt(fun() -> exit(self(), {result, Load()}) end, [{monitor, [{tag, {loaded, Channel}}]}])).

loaded(Channel, {result, Result}, InUse, State) ->
    loaded(Channel, Result, InUse, State);
loaded(Channel, ok, InUse, #state{listener = Listener, config = Config, workers = Workers} = State) ->
    Id = ssl2_server_config:id(Config),
    _ = case State#state.accepts of
        in_workers -> Listener ! {?MODULE, loaded, Channel, Id, ssl2_server_config:shared_config(Config)};
        _ -> [ssl2_server_config:drop(InUse, Channel) || InUse =/= none]
    end,
    State#state{workers = Workers#{Channel => {loaded, Id}}};
loaded(Channel, Failure, InUse, #state{workers = Workers} = State) ->
    Failed = State#state{workers = Workers#{Channel := {failed, InUse}}},
    case Failure of
        {error, {Kind, _} = Reason} when Kind =/= engine -> warn(loading, [Reason], Failed);
        {flawed, Hosts} -> warn(loading, [Reason || {_, Reason} <- Hosts], Failed);
        _ThatWorkerHasGone -> Failed
    end.

unload(Channel, {Stage, InUse}, #state{listener = Listener} = State) ->
    _ = [Listener ! {?MODULE, gone, Channel} || State#state.accepts =:= in_workers],
    stop_loading(Channel, Stage, State),
    _ = [ssl2_server_config:drop(InUse, Channel) || InUse =/= none],
    ok.

%% Waits until the loader is dead, so that none of its requests reaches the worker after the configuration is dropped.
stop_loading(Channel, {loading, Loader}, #state{config = Config}) ->
    exit(Loader, kill),
    receive
        {{loaded, Channel}, _, process, Loader, _} -> ssl2_server_config:drop(ssl2_server_config:id(Config), Channel)
    end;
stop_loading(_, _, _) ->
    ok.

warn(Subject, Reasons, #state{warned = Warned} = State) ->
    Whose = case State#state.accepts of distribution -> "distribution's"; _ -> "a listener's" end,
    Format =
        case Subject of
            loading -> "A worker of ssl2's engine refuses ~s TLS options: ~ts";
            _ -> "ssl2 keeps ~s old certificates: ~ts"
        end,
    New = lists:sublist(Reasons -- maps:get(Subject, Warned, []), ?MOST_WARNINGS),
    _ = [logger:warning(Format, [Whose, ssl2_error_text:format(Reason)]) || Reason <- New],
    State#state{warned = Warned#{Subject => Reasons}}.
