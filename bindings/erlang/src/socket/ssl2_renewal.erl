%% @private
%% A listener's TLS options, kept up with their files. Until renewed files are usable, as while a certificate is written
%% but its key is not, the old ones stay.
-module(ssl2_renewal).

-export([new/1, refresh/1, tls/1]).

-record(renewal, {
    tls :: ssl2_tls:t(),
    due :: ssl2_deadline:t(),
    %% The files or the error that were last found unusable, so that they are tried and logged only once.
    unusable :: term()
}).

-opaque t() :: #renewal{}.
-export_type([t/0]).

-define(INTERVAL_MS, 1000).
-define(CHECK_TIMEOUT, 2000).

-spec new(ssl2_tls:t()) -> t().
new(Tls) ->
    #renewal{tls = Tls, due = ssl2_deadline:new(?INTERVAL_MS)}.

%% Reads the files again, at most once a second.
-spec refresh(t()) -> t().
refresh(#renewal{due = Due} = Renewal) ->
    case ssl2_deadline:left(Due) of
        0 -> (reread(Renewal))#renewal{due = ssl2_deadline:new(?INTERVAL_MS)};
        _ -> Renewal
    end.

-spec tls(t()) -> ssl2_tls:t().
tls(#renewal{tls = Tls}) -> Tls.

reread(#renewal{tls = Tls, unusable = Unusable} = Renewal) ->
    case ssl2_tls:reread(Tls) of
        {ok, Renewed} ->
            case lists:member(ssl2_tls:files(Renewed), [ssl2_tls:files(Tls), Unusable]) of
                true -> Renewal;
                false -> renew(Renewed, Renewal)
            end;
        {error, Unusable} -> Renewal;
        {error, Reason} -> keep(Reason, Reason, Renewal)
    end.

renew(Renewed, Renewal) ->
    case ssl2_preflight:check(Renewed, ssl2_deadline:new(?CHECK_TIMEOUT)) of
        ok -> new(Renewed);
        {error, {options, _} = Reason} -> keep(ssl2_tls:files(Renewed), Reason, Renewal);
        {error, _} -> Renewal
    end.

keep(Unusable, Reason, Renewal) ->
    logger:warning("ssl2 keeps a listener's old certificates: ~ts", [ssl2_error_text:format(Reason)]),
    Renewal#renewal{unusable = Unusable}.
