%% @private
%% The requests that a dispatcher has sent on its channel's control socket, and the TLS configurations that they name.
-module(ssl2_requests).

-export([new/1, send/4, notify/2, take/2, service/1, expire_configs/1]).

-record(requests, {
    link :: ssl2_link:t(),
    next_id = 1 :: pos_integer(),
    pending = #{} :: #{pos_integer() => {Purpose :: term(), #{config_id | roots_id => ssl2_config_cache:id()}}},
    configs = ssl2_config_cache:new() :: ssl2_config_cache:t(),
    expiring = false :: boolean()
}).

-opaque t() :: #requests{}.
-export_type([t/0]).

%% A configuration that is not used for this long leaves the worker, with its keys, within twice the time.
-define(CONFIG_IDLE_MS, 30000).

-spec new(ssl2_link:t()) -> t().
new(Link) ->
    #requests{link = Link}.

%% Body is an encoded Request without its id. take/2 gives Purpose back with the reply.
-spec send(binary(), ssl2_channel:extra(), term(), t()) ->
    {ok | {error, atom()}, t()}.
send(Body, Extra, Purpose, #requests{link = Link, next_id = Id} = Before) ->
    {Fields, #requests{pending = Pending} = Requests} = name_config(Extra, Before),
    Used = maps:with([config_id, roots_id], Fields),
    %% Two encoded messages, joined, decode as one.
    Head = ssl2_protobuf:encode(request, Fields#{id => Id}),
    case ssl2_link:send_encoded(Link, iolist_to_binary([Head, Body]), maps:get(fds, Extra, [])) of
        ok -> {ok, trim_configs(Used, Requests#requests{next_id = Id + 1, pending = Pending#{Id => {Purpose, Used}}})};
        {error, _} = Error -> {Error, forget_configs(Used, Requests)}
    end.

%% Sends a request that gets no reply.
-spec notify(map(), t()) -> ok.
notify(Request, #requests{link = Link}) ->
    _ = ssl2_link:send(Link, Request, []),
    ok.

%% Fails on a reply to nothing: the engine has broken the protocol.
-spec take(map(), t()) -> {term(), t()}.
take(#{id := Id} = Reply, #requests{pending = Pending} = Requests) ->
    {{Purpose, Used}, Rest} = maps:take(Id, Pending),
    {Purpose, review_configs(Reply, Used, Requests#requests{pending = Rest})}.

-spec service(t()) -> {open | closed, [{map(), [ssl2_nif:fd()]}]}.
service(#requests{link = Link}) ->
    ssl2_link:service(Link).

%% Call this on the message `expire_configs'.
-spec expire_configs(t()) -> t().
expire_configs(#requests{configs = Configs} = Requests) ->
    plan_expiry(drop_configs(ssl2_config_cache:expire(Configs), Requests#requests{expiring = false})).

name_config(#{config := Config}, #requests{configs = Configs} = Requests) ->
    {Fields, Next} = ssl2_config_cache:use_config(Config, Configs),
    {Fields, Requests#requests{configs = Next}};
name_config(#{roots := Roots}, #requests{configs = Configs} = Requests) ->
    {Fields, Next} = ssl2_config_cache:use_roots(Roots, Configs),
    {Fields, Requests#requests{configs = Next}};
name_config(_, Requests) ->
    {#{}, Requests}.

trim_configs(Used, Requests) when map_size(Used) =:= 0 -> Requests;
trim_configs(_, #requests{configs = Configs} = Requests) ->
    plan_expiry(drop_configs(ssl2_config_cache:trim(Configs), Requests)).

%% Forgets a configuration that the worker refused, so that it is sent again next time, when it may compile. If it only
%% exceeded the quota, the worker still has its roots.
review_configs(#{error := #{kind := quota, option := <<"tls_configurations">>}}, Used, Requests) ->
    forget_configs(maps:with([config_id], Used), Requests);
review_configs(#{error := #{kind := Kind}}, Used, Requests)
  when Kind =:= option; Kind =:= quota; Kind =:= denied; Kind =:= internal ->
    forget_configs(Used, Requests);
review_configs(_, _, Requests) ->
    Requests.

forget_configs(Used, Requests) when map_size(Used) =:= 0 -> Requests;
forget_configs(Used, #requests{configs = Configs} = Requests) ->
    drop_configs(ssl2_config_cache:forget(maps:values(Used), Configs), Requests).

drop_configs({Ids, Configs}, Requests) ->
    lists:foreach(fun(Id) -> notify(#{drop_config => #{config_id => Id}}, Requests) end, Ids),
    Requests#requests{configs = Configs}.

plan_expiry(#requests{expiring = Expiring, configs = Configs} = Requests) ->
    case Expiring orelse ssl2_config_cache:is_empty(Configs) of
        true ->
            Requests;
        false ->
            _ = erlang:send_after(?CONFIG_IDLE_MS, self(), expire_configs),
            Requests#requests{expiring = true}
    end.
