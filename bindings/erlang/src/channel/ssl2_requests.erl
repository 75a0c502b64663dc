%% @private
%% The requests that a dispatcher has sent on its channel's control socket, and the TLS configurations that they name.
-module(ssl2_requests).

-export([new/1, send/4, notify/2, take/2, service/1, expire_configs/1]).

-record(requests, {
    link :: ssl2_link:t(),
    next_id = 1 :: pos_integer(),
    pending = #{} :: #{pos_integer() => {Purpose :: term(), ssl2_config_cache:id() | none}},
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
-spec send(binary(), #{config => binary(), fds => [ssl2_nif:fd()], _ => _}, term(), t()) ->
    {ok | {error, atom()}, t()}.
send(Body, Extra, Purpose, #requests{link = Link, next_id = Id} = Before) ->
    {Fields, #requests{pending = Pending} = Requests} = name_config(Extra, Before),
    ConfigId = maps:get(config_id, Fields, none),
    %% Two encoded messages, joined, decode as one.
    Head = ssl2_protobuf:encode(request, Fields#{id => Id}),
    case ssl2_link:send_encoded(Link, iolist_to_binary([Head, Body]), maps:get(fds, Extra, [])) of
        ok -> {ok, Requests#requests{next_id = Id + 1, pending = Pending#{Id => {Purpose, ConfigId}}}};
        {error, _} = Error -> {Error, forget_config(ConfigId, Requests)}
    end.

%% Sends a request that gets no reply.
-spec notify(map(), t()) -> ok.
notify(Request, #requests{link = Link}) ->
    _ = ssl2_link:send(Link, Request, []),
    ok.

%% Fails on a reply to nothing: the engine has broken the protocol.
-spec take(map(), t()) -> {term(), t()}.
take(#{id := Id} = Reply, #requests{pending = Pending} = Requests) ->
    {{Purpose, ConfigId}, Rest} = maps:take(Id, Pending),
    {Purpose, review_config(Reply, ConfigId, Requests#requests{pending = Rest})}.

-spec service(t()) -> {open | closed, [{map(), [ssl2_nif:fd()]}]}.
service(#requests{link = Link}) ->
    ssl2_link:service(Link).

%% Call this on the message `expire_configs'.
-spec expire_configs(t()) -> t().
expire_configs(#requests{configs = Configs} = Requests) ->
    plan_expiry(drop_configs(ssl2_config_cache:expire(Configs), Requests#requests{expiring = false})).

name_config(#{config := Config}, #requests{configs = Configs} = Requests) ->
    {Fields, Dropped, Next} = ssl2_config_cache:use(Config, Configs),
    {Fields, plan_expiry(drop_configs({Dropped, Next}, Requests))};
name_config(_, Requests) ->
    {#{}, Requests}.

%% A configuration that was refused may compile later. One past the quota displaces no other.
review_config(_, none, Requests) ->
    Requests;
review_config(#{error := #{kind := Kind}}, Id, Requests)
  when Kind =:= option; Kind =:= quota; Kind =:= denied; Kind =:= internal ->
    forget_config(Id, Requests);
review_config(_, _, Requests) ->
    Requests.

forget_config(none, Requests) -> Requests;
forget_config(Id, #requests{configs = Configs} = Requests) ->
    drop_configs(ssl2_config_cache:forget(Id, Configs), Requests).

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
