%% @private
%% Keeps distribution's certificates in the log and the metrics. A cluster may go without a handshake for months, and
%% would otherwise learn of an expiry from the first link that fails.
-module(ssl2_dist_certificates).

-export([watch/1]).

-define(RESTART_MS, 1000).

%% For as long as the caller lives. The fun gives the options that links use.
-spec watch(fun(() -> ssl2_tls:t())) -> ok.
watch(Current) ->
    start(self(), Current, 0).

start(Caller, Current, Delay) ->
    _ = spawn(fun() -> run(Caller, Current, Delay) end),
    ok.

%% The configuration's owner ends with this process, and must not outlive the core that it has subscribed to.
run(Caller, Current, Delay) ->
    Ended = monitor(process, Caller),
    receive
        {'DOWN', Ended, process, _, _} -> ok
    after Delay ->
        monitor(process, ssl2_engine),
        case ssl2_config_owner:start(Current(), distribution) of
            {ok, _} -> receive {'DOWN', _, process, _, _} -> ok end;
            {error, _} -> ok
        end,
        start(Caller, Current, ?RESTART_MS)
    end.
