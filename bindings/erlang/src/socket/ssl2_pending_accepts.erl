%% @private
%% The accept requests that a listener has outstanding at the workers. Every worker that has the listener's
%% configuration gets some, so that a stalled one cannot hold the listener up. A few more connections than there are
%% callers may therefore arrive.
-module(ssl2_pending_accepts).

-export([new/0, set_config/5, forget/2, request/4, withdraw/2, answer/3, resume/2]).

-record(worker, {
    config :: {Id :: pos_integer(), ssl2_nif:shared_map()},
    %% Withdrawn accepts count until they are answered, so none pile up at a stalled worker.
    asked = 0 :: non_neg_integer(),
    state = open :: open | withdrawn | refusing
}).

-record(accepts, {
    workers = #{} :: #{Channel :: pid() => #worker{}},
    requests = #{} :: #{reference() => {Channel :: pid(), Options :: map()}}
}).

-opaque t() :: #accepts{}.
-export_type([t/0]).

%% This many accepts keep a worker busy while more are on their way.
-define(MOST_PER_WORKER, 32).
%% How long to wait before asking a worker that has refused. One that had no descriptor free for the listening socket
%% gets it again from the supervisor, but no event says when.
-define(REFUSAL_PAUSE_MS, 50).

-spec new() -> t().
new() ->
    #accepts{}.

%% Accepts that name the worker's last configuration are withdrawn, and that configuration is dropped.
-spec set_config(pid(), pos_integer(), ssl2_nif:shared_map(), pos_integer() | none, t()) -> t().
set_config(Channel, Id, Shared, Listener, #accepts{workers = Workers} = Accepts) ->
    Worker =
        case Workers of
            #{Channel := #worker{config = {Last, _}} = Known} ->
                _ = [ssl2_server_config:drop(Last, Channel) || Last =/= Id],
                (withdraw(Listener, Channel, Known))#worker{config = {Id, Shared}};
            _ ->
                #worker{config = {Id, Shared}}
        end,
    Accepts#accepts{workers = Workers#{Channel => Worker}}.

%% Forgets a worker that takes no more work.
-spec forget(pid(), t()) -> t().
forget(Channel, #accepts{workers = Workers} = Accepts) ->
    Accepts#accepts{workers = maps:remove(Channel, Workers)}.

%% Tops up each worker's accepts to its share of the waiting callers. Extra is for ssl2_channel:request/3.
-spec request(pos_integer(), pos_integer(), #{options := map(), _ => _}, t()) -> t().
request(Listener, Callers, Extra, #accepts{workers = Workers} = Accepts) ->
    Share = min(?MOST_PER_WORKER, (Callers + map_size(Workers) - 1) div max(1, map_size(Workers))),
    maps:fold(fun(Channel, Worker, Acc) -> request(Listener, Share, Extra, Channel, Worker, Acc) end, Accepts, Workers).

request(Listener, Share, Extra, Channel, #worker{asked = Asked, state = State} = Worker, Accepts) when
    Asked < Share, State =/= refusing
->
    #worker{config = {Id, Shared}} = Worker,
    #accepts{workers = Workers, requests = Requests} = Accepts,
    Accept = #{accept => #{listener => Listener}, config_id => Id},
    Ref = ssl2_channel:request(Channel, Accept, Extra#{shared_config => Shared}),
    Asking = Worker#worker{asked = Asked + 1, state = open},
    Next = #accepts{workers = Workers#{Channel := Asking},
                    requests = Requests#{Ref => {Channel, map_get(options, Extra)}}},
    request(Listener, Share, Extra, Channel, Asking, Next);
request(_, _, _, _, _, Accepts) ->
    Accepts.

-spec withdraw(pos_integer() | none, t()) -> t().
withdraw(Listener, #accepts{workers = Workers} = Accepts) ->
    Accepts#accepts{workers = maps:map(fun(Channel, Worker) -> withdraw(Listener, Channel, Worker) end, Workers)}.

withdraw(Listener, Channel, #worker{asked = Asked, state = open} = Worker) when Asked > 0, Listener =/= none ->
    ssl2_channel:notify(Channel, #{withdraw_accepts => #{listener => Listener}}),
    Worker#worker{state = withdrawn};
withdraw(_, _, Worker) ->
    Worker.

%% Takes the answer to a request, and gives the options that were asked for. After a refusal, the caller later gets
%% `{ssl2_pending_accepts, Channel}' for resume/2.
-spec answer(reference(), ssl2_channel:result(), t()) -> {Options :: map(), t()} | unknown.
answer(Ref, Result, #accepts{workers = Workers, requests = Requests}) ->
    case maps:take(Ref, Requests) of
        {{Channel, Options}, Rest} when is_map_key(Channel, Workers) ->
            Worker = answered(Result, Channel, map_get(Channel, Workers)),
            {Options, #accepts{workers = Workers#{Channel := Worker}, requests = Rest}};
        {{_, Options}, Rest} ->
            {Options, #accepts{workers = Workers, requests = Rest}};
        error ->
            unknown
    end.

answered(Result, Channel, #worker{asked = Asked, state = State} = Worker) ->
    case Result of
        {ok, _} -> Worker#worker{asked = Asked - 1};
        {engine_error, #{kind := timeout}} -> Worker#worker{asked = Asked - 1};
        _ ->
            _ = [erlang:send_after(?REFUSAL_PAUSE_MS, self(), {?MODULE, Channel}) || State =/= refusing],
            Worker#worker{asked = Asked - 1, state = refusing}
    end.

-spec resume(pid(), t()) -> t().
resume(Channel, #accepts{workers = Workers} = Accepts) ->
    case Workers of
        #{Channel := Worker} -> Accepts#accepts{workers = Workers#{Channel := Worker#worker{state = open}}};
        _ -> Accepts
    end.
