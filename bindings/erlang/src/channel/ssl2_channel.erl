%% @private
%% How other processes talk to a channel's dispatcher. No late reply is left in a caller's mailbox.
-module(ssl2_channel).

-export([call/3, request/3, await/2, open/4, claim/1, first_to_answer/2, notify/2, exit/2]).
-export([admit/1, admits/1, close_unadmitted/2]).

-compile({no_auto_import, [exit/2]}).

%% With `open', the reply is a socket of that API, owned by the caller. `listener', `shared_config' and `options' go
%% into its row.
-type extra() :: #{fds => [ssl2_nif:fd()], config => ssl2_tls_config:t(), roots => ssl2_tls_config:roots(),
                   open => ssl2_api:t(), listener => pid(), shared_config => ssl2_nif:shared_map(), options => map(),
                   claim => atomics:atomics_ref()}.
-type result() :: {ok, map() | ssl2_api:socket()} | {error, atom()} | {engine_error, map()}.
-export_type([extra/0, result/0]).

%% The request's `config', if it has one, is a ssl2_tls_config:t().
-spec call(pid(), map(), ssl2_deadline:t()) -> result().
call(Channel, Request, Deadline) ->
    await(request(Channel, Request, #{}), Deadline).

%% The answer is `{Ref, result()}', or a 'DOWN' message for Ref.
-spec request(pid(), map(), extra()) -> reference().
request(Channel, Request, Extra) ->
    Body = ssl2_protobuf:encode(request, maps:remove(config, Request)),
    Ref = monitor(process, Channel, [{alias, reply_demonitor}]),
    Channel ! {request, {self(), Ref}, Body, maps:merge(Extra, maps:with([config], Request))},
    Ref.

%% For a request that opens no socket.
-spec await(reference(), ssl2_deadline:t()) -> result().
await(Ref, Deadline) ->
    reply(Ref, #{}, Deadline).

%% Sends a request that opens a socket. If the socket opens after the deadline, the dispatcher closes it.
-spec open(pid(), map(), extra(), ssl2_deadline:t()) -> result().
open(Channel, Request, Extra, Deadline) ->
    Claimable = Extra#{claim => atomics:new(1, [])},
    reply(request(Channel, Request, Claimable), Claimable, Deadline).

%% Settles the race between a dispatcher that has a socket for the caller, and the caller's timeout. Only the first of
%% the two to call this gets true.
-spec claim(extra()) -> boolean().
claim(#{claim := Claim}) -> atomics:exchange(Claim, 1, 1) =:= 0;
claim(#{}) -> true.

reply(Ref, Extra, Deadline) ->
    receive
        {Ref, Result} -> Result;
        {'DOWN', Ref, process, _, _} -> {error, closed}
    after ssl2_deadline:left(Deadline) ->
        case claim(Extra) of
            true -> give_up(Ref);
            false -> reply(Ref, #{}, ssl2_deadline:new(infinity))
        end
    end.

give_up(Ref) ->
    demonitor(Ref, [flush]),
    receive
        {Ref, Result} -> Result
    after 0 -> {error, timeout}
    end.

-spec first_to_answer([pid()], ssl2_deadline:t()) -> {ok, pid()} | {error, closed | timeout}.
first_to_answer(Channels, Deadline) ->
    Pings = maps:from_list([{request(Channel, #{ping => #{}}, #{}), Channel} || Channel <- Channels]),
    Result = first_answer(Pings, Deadline),
    lists:foreach(fun give_up/1, maps:keys(Pings)),
    Result.

first_answer(Pings, _) when map_size(Pings) =:= 0 ->
    {error, closed};
first_answer(Pings, Deadline) ->
    receive
        {Ref, _} when is_map_key(Ref, Pings) -> {ok, map_get(Ref, Pings)};
        {'DOWN', Ref, process, _, _} when is_map_key(Ref, Pings) -> first_answer(maps:remove(Ref, Pings), Deadline)
    after ssl2_deadline:left(Deadline) -> {error, timeout}
    end.

%% Sends a request that needs no reply.
-spec notify(pid(), map()) -> ok.
notify(Channel, Request) ->
    Channel ! {notify, Request},
    ok.

%% Closes every socket of these channels, which then open no more. Call it again to see how delivery goes on.
%% A channel that has ended, or that does not answer, is left out.
-spec exit([pid()], ssl2_deadline:t()) -> [ssl2_delivery:t()].
exit(Channels, Deadline) ->
    ask_each(Channels, exit, Deadline).

%% Which sockets the channels open from now on. Erlang distribution keeps them running while the application is not.
-spec admit(all | distribution) -> ok.
admit(Which) ->
    persistent_term:put(?MODULE, Which).

%% Takes the options of a socket's row.
-spec admits(map()) -> boolean().
admits(Options) ->
    is_map_key(distribution, Options) orelse persistent_term:get(?MODULE, all) =:= all.

%% Closes the sockets that these channels would no longer open.
-spec close_unadmitted([pid()], ssl2_deadline:t()) -> ok.
close_unadmitted(Channels, Deadline) ->
    _ = ask_each(Channels, close_unadmitted, Deadline),
    ok.

ask_each(Channels, Question, Deadline) ->
    Requests = [gen_server:send_request(Channel, Question) || Channel <- Channels],
    [Answer || Request <- Requests,
               {reply, Answer} <- [gen_server:receive_response(Request, ssl2_deadline:left(Deadline))]].
