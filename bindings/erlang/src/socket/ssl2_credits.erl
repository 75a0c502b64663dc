%% @private
%% The accepts that a listener has with the workers. Every worker that has the listener's configuration gets some, so
%% that none can hold the listener up. A few more connections than there are callers may therefore arrive.
-module(ssl2_credits).

-export([new/0, set_config/5, forget/2, grant/4, withdraw/2, answer/3, resume/2]).

-record(worker, {
    config :: {Id :: pos_integer(), ssl2_nif:shelf()},
    %% Withdrawn accepts count until they are answered, so none pile up at a stalled worker.
    asked = 0 :: non_neg_integer(),
    state = open :: open | withdrawn | refusing
}).

-record(credits, {
    workers = #{} :: #{Channel :: pid() => #worker{}},
    requests = #{} :: #{reference() => {Channel :: pid(), Options :: map()}}
}).

-opaque t() :: #credits{}.
-export_type([t/0]).

%% Enough to keep a worker busy while more are on their way.
-define(MOST_PER_WORKER, 32).
%% A worker that had no room for the listening socket is given it again by the supervisor, and tells no client.
-define(REFUSAL_PAUSE_MS, 50).

-spec new() -> t().
new() ->
    #credits{}.

%% Accepts that name the worker's last configuration are withdrawn, and that configuration is dropped.
-spec set_config(pid(), pos_integer(), ssl2_nif:shelf(), pos_integer() | none, t()) -> t().
set_config(Channel, Id, Shelf, Listener, #credits{workers = Workers} = Credits) ->
    Worker =
        case Workers of
            #{Channel := #worker{config = {Last, _}} = Known} ->
                _ = [ssl2_server_config:drop(Last, Channel) || Last =/= Id],
                (withdraw(Listener, Channel, Known))#worker{config = {Id, Shelf}};
            _ ->
                #worker{config = {Id, Shelf}}
        end,
    Credits#credits{workers = Workers#{Channel => Worker}}.

%% For a worker that takes no more work.
-spec forget(pid(), t()) -> t().
forget(Channel, #credits{workers = Workers} = Credits) ->
    Credits#credits{workers = maps:remove(Channel, Workers)}.

%% Shares the callers out. Extra is for ssl2_channel:request/3.
-spec grant(pos_integer(), pos_integer(), #{options := map(), _ => _}, t()) -> t().
grant(Listener, Callers, Extra, #credits{workers = Workers} = Credits) ->
    Share = min(?MOST_PER_WORKER, (Callers + map_size(Workers) - 1) div max(1, map_size(Workers))),
    maps:fold(fun(Channel, Worker, Acc) -> grant(Listener, Share, Extra, Channel, Worker, Acc) end, Credits, Workers).

grant(Listener, Share, Extra, Channel, #worker{asked = Asked, state = State} = Worker, Credits) when
    Asked < Share, State =/= refusing
->
    #worker{config = {Id, Shelf}} = Worker,
    #credits{workers = Workers, requests = Requests} = Credits,
    Ref = ssl2_channel:request(Channel, #{accept => #{listener => Listener}, config_id => Id}, Extra#{shelf => Shelf}),
    Asking = Worker#worker{asked = Asked + 1, state = open},
    Next = #credits{workers = Workers#{Channel := Asking},
                    requests = Requests#{Ref => {Channel, map_get(options, Extra)}}},
    grant(Listener, Share, Extra, Channel, Asking, Next);
grant(_, _, _, _, _, Credits) ->
    Credits.

-spec withdraw(pos_integer() | none, t()) -> t().
withdraw(Listener, #credits{workers = Workers} = Credits) ->
    Credits#credits{workers = maps:map(fun(Channel, Worker) -> withdraw(Listener, Channel, Worker) end, Workers)}.

withdraw(Listener, Channel, #worker{asked = Asked, state = open} = Worker) when Asked > 0, Listener =/= none ->
    ssl2_channel:notify(Channel, #{withdraw_accepts => #{listener => Listener}}),
    Worker#worker{state = withdrawn};
withdraw(_, _, Worker) ->
    Worker.

%% Takes the answer to a request, and gives the options that were asked for. After a refusal, the caller later gets
%% `{ssl2_credits, Channel}' for resume/2.
-spec answer(reference(), ssl2_channel:result(), t()) -> {Options :: map(), t()} | unknown.
answer(Ref, Result, #credits{workers = Workers, requests = Requests}) ->
    case maps:take(Ref, Requests) of
        {{Channel, Options}, Rest} when is_map_key(Channel, Workers) ->
            Worker = answered(Result, Channel, map_get(Channel, Workers)),
            {Options, #credits{workers = Workers#{Channel := Worker}, requests = Rest}};
        {{_, Options}, Rest} ->
            {Options, #credits{workers = Workers, requests = Rest}};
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
resume(Channel, #credits{workers = Workers} = Credits) ->
    case Workers of
        #{Channel := Worker} -> Credits#credits{workers = Workers#{Channel := Worker#worker{state = open}}};
        _ -> Credits
    end.
