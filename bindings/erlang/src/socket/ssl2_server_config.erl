%% @private
%% One version of a server's TLS configuration, with that of each of its `sni_hosts', and how it is loaded on a worker.
-module(ssl2_server_config).

-export([new/1, id/1, shared_config/1, server/1, check/1, check_renewal/2, regressions/2]).
-export([load_first/2, load/4, drop/2]).

-record(config, {
    id :: pos_integer(),
    %% Accepted sockets hold this reference in place of a copy of the options.
    shared_config :: ssl2_nif:shared_map(),
    %% The server's own configuration comes first, under the empty name.
    parts :: [{Host :: binary(), ssl2_secret:t(ssl2_tls_config:t()), Parameters :: map()}]
}).

-opaque t() :: #config{}.
%% While a listener opens, the first fault is an error. Once it is in service, a withdrawn identity is no fault, and the
%% hosts that have one are listed so that the others can still be renewed.
-type stage() :: opening | in_service.
-type failure() :: {error, term()} | {flawed, [{Host :: binary(), Reason :: term()}, ...]}.
%% Each host's certificates, in the order of its credentials.
-type certificates() :: #{Host :: binary() => [ssl2_certificate:t()]}.
-export_type([t/0, stage/0, failure/0, certificates/0]).

%% How many hosts are sent to a worker at a time. The worker's other work waits while it compiles that many.
-define(WINDOW, 8).

-spec new(ssl2_tls:t()) -> {ok, t()} | {error, term()}.
new(Tls) ->
    case ssl2_tls:lacks_certificate(Tls) orelse ssl2_tls:split_hosts(Tls) of
        true -> {error, {options, {certfile, {invalid, "a server needs certfile, cert, certs_keys or identity"}}}};
        {ok, Server, Hosts} -> {ok, new(Server, Hosts)};
        {error, _} = Error -> Error
    end.

new(Server, Hosts) ->
    Parameters = ssl2_tls_parameters:listener(Server, [Tls || {_, Tls} <- Hosts]),
    Parts = [part(<<>>, Server, Parameters)
             | [part(Name, Tls, ssl2_tls_parameters:server(Tls)) || {Name, Tls} <- Hosts]],
    Shared = ssl2_nif:shared_map_new(#{server => {Server, Parameters}}),
    #config{id = erlang:unique_integer([positive]), shared_config = Shared, parts = Parts}.

part(Name, Tls, Parameters) ->
    {Name, ssl2_secret:hide(ssl2_tls:config(Tls)), Parameters}.

-spec id(t()) -> pos_integer().
id(#config{id = Id}) -> Id.

-spec shared_config(t()) -> ssl2_nif:shared_map().
shared_config(#config{shared_config = Shared}) -> Shared.

%% The server's options, and the parameters that the workers have for them.
-spec server(ssl2_nif:shared_map()) -> {ssl2_tls:t(), map()}.
server(Shared) ->
    {ok, Server} = ssl2_nif:shared_map_find(Shared, server),
    Server.

%% Has a worker compile the options and drop them again, to find faults before a connection depends on them. A client's
%% options can be checked too.
-spec check(ssl2_tls:t()) -> ok | {error, term()}.
check(Tls) ->
    case certificates(Tls) of
        {ok, _} -> ok;
        {error, _} = Error -> Error
    end.

%% As check/1, but also refuses a new certificate that is not valid while the old one is.
-spec check_renewal(Old :: ssl2_tls:t(), New :: ssl2_tls:t()) -> ok | {error, term()}.
check_renewal(Old, New) ->
    case {certificates(Old), certificates(New)} of
        {_, {error, _} = Error} -> Error;
        {{error, _}, _} -> ok;
        {{ok, Before}, {ok, After}} -> hd([{error, Reason} || {_, Reason, _} <- regressions(Before, After)] ++ [ok])
    end.

%% The hosts whose new certificate is not valid while their old one is, and until when that is sure to hold.
-spec regressions(certificates(), certificates()) -> [{Host :: binary(), Reason :: term(), Until :: integer() | never}].
regressions(Before, After) ->
    Now = os:system_time(second),
    [{Host, {options, {certfile, {invalid, "it holds " ++ binary_to_list(ssl2_certificate:describe(New, Now))}}},
      min(ssl2_certificate:next_change(Old, Now), ssl2_certificate:next_change(New, Now))}
     || {Host, OldOnes} <- maps:to_list(Before), #{Host := NewOnes} <- [After], length(OldOnes) =:= length(NewOnes),
        {Old, New} <- lists:zip(OldOnes, NewOnes), ssl2_certificate:is_regression(Old, New, Now)].

certificates(Tls) ->
    case new(Tls) of
        {ok, Config} ->
            case load_first(Config, opening) of
                {ok, Channel, Certificates} -> drop(id(Config), Channel), {ok, Certificates};
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end.

%% Loads the configuration on a worker that is not stalled. If that worker dies, no other is tried, because the
%% configuration may be what killed it.
-spec load_first(t(), stage()) -> {ok, pid(), certificates()} | failure().
load_first(Config, Stage) ->
    load_first(Config, Stage, ssl2_deadline:control()).

load_first(Config, Stage, Deadline) ->
    case ssl2_engine:responsive_channel(Deadline) of
        {ok, Channel} ->
            case load_parts(Config, Stage, Channel, fun ssl2_deadline:control/0) of
                {ok, Certificates} -> {ok, Channel, Certificates};
                {error, draining} -> load_first(Config, Stage, Deadline);
                Failure -> Failure
            end;
        {error, _} = Error ->
            Error
    end.

%% Loads the configuration on one worker. NextDeadline gives the deadline of each batch. After a failure nothing is left
%% on the worker.
-spec load(t(), stage(), pid(), fun(() -> ssl2_deadline:t())) -> ok | failure().
load(Config, Stage, Channel, NextDeadline) ->
    case load_parts(Config, Stage, Channel, NextDeadline) of
        {ok, _} -> ok;
        Failure -> Failure
    end.

load_parts(#config{id = Id, parts = Parts}, Stage, Channel, NextDeadline) ->
    Monitor = monitor(process, Channel),
    Send = fun(Part) -> request(Part, #{config_id => Id, in_service => Stage =:= in_service}, Channel) end,
    Result = load(Parts, Stage, Send, NextDeadline, [], #{}),
    _ = [drop(Id, Channel) || element(1, Result) =/= ok],
    case Result of
        {error, closed} ->
            receive
                {'DOWN', Monitor, process, _, Reason} -> {error, why_it_ended(Reason)}
            end;
        _ ->
            demonitor(Monitor, [flush]),
            Result
    end.

load([], _, _, _, [], Certificates) ->
    {ok, Certificates};
load([], _, _, _, Flawed, _) ->
    {flawed, Flawed};
load(Parts, Stage, Send, NextDeadline, Flawed, Certificates) ->
    {Now, Later} = take(?WINDOW, Parts, []),
    Requests = [{Host, Send(Part)} || {Host, _, _} = Part <- Now],
    Deadline = NextDeadline(),
    Results = [{Host, result(ssl2_channel:await(Request, Deadline))} || {Host, Request} <- Requests],
    Failed = [{Host, Reason} || {Host, {error, Reason}} <- Results],
    Found = maps:from_list([{Host, Its} || {Host, {ok, #{certificates := #{certificates := Its}}}} <- Results]),
    IsFlaw = fun({_, {options, _}}) -> Stage =:= in_service; (_) -> false end,
    case lists:partition(IsFlaw, Failed) of
        {_, [{_, Reason} | _]} -> {error, Reason};
        %% No host can be added to a server that failed.
        {[{<<>>, _} = Server | _], []} -> {flawed, [Server]};
        {Flaws, []} -> load(Later, Stage, Send, NextDeadline, Flaws ++ Flawed, maps:merge(Certificates, Found))
    end.

result({engine_error, #{kind := Kind, text := Text}}) when Kind =:= closed; Kind =:= draining ->
    {error, {engine, ssl2_error:text(Text)}};
result(Reply) ->
    ssl2_error:result(Reply).

take(Count, [Part | Parts], Taken) when Count > 0 -> take(Count - 1, Parts, [Part | Taken]);
take(_, Parts, Taken) -> {lists:reverse(Taken), Parts}.

request({Host, Secret, Parameters}, Common, Channel) ->
    {Roots, Config} = ssl2_secret:reveal(Secret),
    Load = Common#{config => Config, host => Host, parameters => Parameters},
    ssl2_channel:request(Channel, #{load_config => Load}, #{roots => Roots}).

why_it_ended({shutdown, worker_gone}) -> {engine, "a worker died while it compiled these TLS options"};
why_it_ended(_) -> draining.

-spec drop(pos_integer(), pid()) -> ok.
drop(Id, Channel) ->
    ssl2_channel:notify(Channel, #{drop_config => #{config_id => Id}}).
