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
    %% Whether that check repeats one that gave no verdict. If so, it may take longer, and no connection waits for it.
    repeating = false :: boolean(),
    %% A check that starts before this is such a repeat.
    repeat_until = ssl2_deadline:new(0) :: ssl2_deadline:t()
}).

-opaque t() :: #renewal{}.
-export_type([t/0]).

-define(INTERVAL_MS, 1000).
-define(LONGEST_WAIT_MS, 2000).
-define(REPEAT_WITHIN_MS, 10000).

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
refresh(#renewal{repeating = true, tls = Tls} = Renewal) ->
    {Tls, Renewal};
refresh(Renewal) ->
    {checking, Renewal}.

-spec checked(term(), t()) -> t().
checked(Verdict, #renewal{candidate = Renewed} = Checking) when Renewed =/= none ->
    Renewal = Checking#renewal{candidate = none},
    case Verdict of
        ok -> new(Renewed);
        {error, {options, _} = Reason} -> postpone(keep(ssl2_tls:files(Renewed), Reason, Renewal));
        _ -> postpone(unchecked(Verdict, Renewal))
    end.

unchecked(Verdict, #renewal{repeating = Repeating} = Renewal) ->
    [warn(Reason) || not Repeating, {error, Reason} <- [Verdict]],
    Renewal#renewal{repeat_until = ssl2_deadline:new(?REPEAT_WITHIN_MS)}.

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
start_check(Renewed, #renewal{repeat_until = Until} = Renewal) ->
    Repeating = ssl2_deadline:left(Until) > 0,
    Deadline =
        case Repeating of
            true -> ssl2_deadline:control();
            false -> ssl2_deadline:new(?LONGEST_WAIT_MS)
        end,
    _ = spawn_opt(?MODULE, check, [Renewed, Deadline], [{monitor, [{tag, ?MODULE}]}]),
    Renewal#renewal{candidate = Renewed, repeating = Repeating}.

-spec check(ssl2_tls:t(), ssl2_deadline:t()) -> no_return().
check(Renewed, Deadline) ->
    exit(ssl2_preflight:check(Renewed, Deadline)).

keep(Unusable, Reason, Renewal) ->
    warn(Reason),
    Renewal#renewal{unusable = Unusable}.

warn(Reason) ->
    logger:warning("ssl2 keeps a listener's old certificates: ~ts", [ssl2_error_text:format(Reason)]).
