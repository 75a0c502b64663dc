%% @private
%% A listener's TLS options, kept up with their files. Until renewed files are usable, as while a certificate is written
%% but its key is not, the old ones stay.
-module(ssl2_renewal).

-export([new/1, refresh/1, checked/2]).
-export([check/2]).

-record(renewal, {
    tls :: ssl2_tls:t(),
    due :: ssl2_deadline:t(),
    %% The files or the error that were last found unusable, so that they are tried and logged only once.
    unusable :: term(),
    %% What a worker is checking.
    candidate = none :: ssl2_tls:t() | none,
    %% The last check gave no verdict, so the next may take longer, and no connection waits for it.
    overdue = false :: boolean()
}).

-opaque t() :: #renewal{}.
-export_type([t/0]).

-define(INTERVAL_MS, 1000).
-define(LONGEST_WAIT_MS, 2000).

-spec new(ssl2_tls:t()) -> t().
new(Tls) ->
    #renewal{tls = Tls, due = ssl2_deadline:new(?INTERVAL_MS)}.

%% The options for a new connection. Reads the files again, at most once a second. If they have changed, the caller
%% later gets `{ssl2_renewal, _, process, _, Verdict}' for checked/2. After `checking', it asks again when it has.
-spec refresh(t()) -> {ssl2_tls:t() | checking, t()}.
refresh(#renewal{candidate = none, tls = Tls, due = Due} = Renewal) ->
    case ssl2_deadline:left(Due) of
        0 -> refresh(postpone(reread(Renewal)));
        _ -> {Tls, Renewal}
    end;
refresh(#renewal{overdue = true, tls = Tls} = Renewal) ->
    {Tls, Renewal};
refresh(Renewal) ->
    {checking, Renewal}.

-spec checked(term(), t()) -> t().
checked(Verdict, #renewal{candidate = Renewed} = Checking) when Renewed =/= none ->
    Renewal = Checking#renewal{candidate = none, overdue = false},
    case Verdict of
        ok -> new(Renewed);
        {error, {options, _} = Reason} -> postpone(keep(ssl2_tls:files(Renewed), Reason, Renewal));
        _ -> postpone(Renewal#renewal{overdue = true})
    end.

postpone(Renewal) ->
    Renewal#renewal{due = ssl2_deadline:new(?INTERVAL_MS)}.

reread(#renewal{tls = Tls, unusable = Unusable} = Renewal) ->
    case ssl2_tls:reread(Tls) of
        {ok, Renewed} ->
            case lists:member(ssl2_tls:files(Renewed), [ssl2_tls:files(Tls), Unusable]) of
                true -> Renewal;
                false -> start_check(Renewed, Renewal)
            end;
        {error, Unusable} -> Renewal;
        {error, Reason} -> keep(Reason, Reason, Renewal)
    end.

%% In a process of its own, so that the listener keeps its callers' timeouts however slow the engine is.
start_check(Renewed, #renewal{overdue = Overdue} = Renewal) ->
    Deadline =
        case Overdue of
            true -> ssl2_deadline:control();
            false -> ssl2_deadline:new(?LONGEST_WAIT_MS)
        end,
    _ = spawn_opt(?MODULE, check, [Renewed, Deadline], [{monitor, [{tag, ?MODULE}]}]),
    Renewal#renewal{candidate = Renewed}.

-spec check(ssl2_tls:t(), ssl2_deadline:t()) -> no_return().
check(Renewed, Deadline) ->
    exit(ssl2_preflight:check(Renewed, Deadline)).

keep(Unusable, Reason, Renewal) ->
    logger:warning("ssl2 keeps a listener's old certificates: ~ts", [ssl2_error_text:format(Reason)]),
    Renewal#renewal{unusable = Unusable}.
