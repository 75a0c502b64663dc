%% @private
%% How other processes talk to a channel's dispatcher. No late reply is left in a caller's mailbox.
-module(ssl2_channel).

-export([start_link/2, call/3, request/3, await/3, notify/2, flush/2]).

%% `open' makes the reply a socket of that face, owned by the caller, whose row starts as `info'.
-type extra() :: #{fds => [ssl2_nif:fd()], open => ssl2_face:t(), info => map()}.
-type result() :: {ok, map() | ssl2_face:handle()} | {error, atom()} | {engine_error, map()}.
-export_type([extra/0, result/0]).

-define(FLUSH_POLL_MS, 5).

-spec start_link(pid(), ssl2_nif:fd()) -> {ok, pid()} | ignore | {error, term()}.
start_link(Parent, Fd) ->
    gen_server:start_link(ssl2_dispatcher, {Parent, Fd}, []).

%% The request's `config', if it has one, is an encoded TlsConfig.
-spec call(pid(), map(), ssl2_deadline:t()) -> result().
call(Channel, Request, Deadline) ->
    reply(request(Channel, Request, #{}), Deadline).

%% The answer is `{Ref, result()}', or a 'DOWN' message for Ref.
-spec request(pid(), map(), extra()) -> reference().
request(Channel, Request, Extra) ->
    Body = ssl2_protobuf:encode(request, maps:remove(config, Request)),
    Ref = monitor(process, Channel, [{alias, reply_demonitor}]),
    Channel ! {request, {self(), Ref}, Body, maps:merge(Extra, maps:with([config], Request))},
    Ref.

%% For a request that opens a socket. Giving up may cost the dispatcher a search of all its sockets.
-spec await(pid(), reference(), ssl2_deadline:t()) -> result().
await(Channel, Ref, Deadline) ->
    Result = reply(Ref, Deadline),
    _ = [Channel ! {abandon, Ref} || Result =:= {error, timeout}],
    Result.

reply(Ref, Deadline) ->
    receive
        {Ref, Result} -> Result;
        {'DOWN', Ref, process, _, _} -> {error, closed}
    after ssl2_deadline:left(Deadline) ->
        demonitor(Ref, [flush]),
        receive
            {Ref, Result} -> Result
        after 0 -> {error, timeout}
        end
    end.

%% Sends a request that needs no reply.
-spec notify(pid(), map()) -> ok.
notify(Channel, Request) ->
    Channel ! {notify, Request},
    ok.

%% Waits until every accepted message has entered its ring.
-spec flush(pid(), ssl2_deadline:t()) -> ok | {error, timeout}.
flush(Channel, Deadline) ->
    try gen_server:call(Channel, streams, ssl2_deadline:left(Deadline)) of
        Streams -> await_written(Streams, Deadline)
    catch
        exit:{timeout, _} -> {error, timeout};
        exit:_ -> ok
    end.

await_written(Streams, Deadline) ->
    case {[Stream || Stream <- Streams, element(3, ssl2_nif:traffic(Stream)) > 0], ssl2_deadline:left(Deadline)} of
        {[], _} ->
            ok;
        {_, 0} ->
            {error, timeout};
        {Busy, _} ->
            timer:sleep(?FLUSH_POLL_MS),
            await_written(Busy, Deadline)
    end.
