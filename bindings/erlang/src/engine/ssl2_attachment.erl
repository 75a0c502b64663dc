%% @private
%% One link to the engine's supervisor, from the attach request until it closes: the requests that await a reply, and
%% the listeners opened through it. It runs in the `ssl2_engine' process.
-module(ssl2_attachment).

-export([open/1, close/1, socket/1, service/1, request/3, listen/5, close_listener/3, owner_down/2]).

-record(attachment, {
    link :: term(),
    last_id = 0 :: non_neg_integer(),
    pending = #{} :: #{pos_integer() => purpose()},
    listeners = #{} :: #{pos_integer() => {pid(), reference()}}
}).

-type purpose() :: attach | {call, gen_server:from()} | {parts, gen_server:from(), SoFar :: binary()} |
                   {listen, gen_server:from(), ssl2_deadline:t()}.
-type notification() :: {attached, ChannelsToCome :: non_neg_integer()} | {new_channel, Fd :: term()} |
                        {refused, term()} | closed.
-opaque t() :: #attachment{}.
-export_type([t/0, notification/0]).

-define(OLDEST_PROTOCOL, 2).
-define(NEWEST_PROTOCOL, 2).
%% No working engine sends an answer this large. The limit keeps a faulty one from filling the VM's memory.
-define(MAX_ANSWER_BYTES, 32 * 1024 * 1024).

-spec open(string()) -> {ok, t()} | {error, atom()}.
open(Path) ->
    case ssl2_link:connect(unicode:characters_to_binary(Path)) of
        {ok, Link} -> {ok, send(#{attach => introduction()}, [], attach, #attachment{link = Link})};
        {error, _} = Error -> Error
    end.

%% Fails what is pending, and tells the listeners' owners.
-spec close(t()) -> ok.
close(#attachment{link = Link, pending = Pending, listeners = Listeners}) ->
    _ = ssl2_link:close(Link),
    maps:foreach(fun(_, Purpose) -> answer(Purpose, {error, closed}) end, Pending),
    maps:foreach(fun(_, {Owner, Monitor}) -> demonitor(Monitor, [flush]), Owner ! {ssl2_engine, lost} end, Listeners).

-spec socket(t()) -> term().
socket(#attachment{link = Link}) ->
    Link.

%% Answers the replies that have arrived, and returns what else has happened.
-spec service(t()) -> {[notification()], t()}.
service(#attachment{link = Link} = Attachment) ->
    {Status, Events} = ssl2_link:service(Link),
    {Notifications, Next} = lists:mapfoldl(fun event/2, Attachment, Events),
    {lists:append(Notifications) ++ [closed || Status =:= closed], Next}.

-spec request(map(), gen_server:from(), t()) -> t().
request(#{admin := #{verb := own_metrics}} = Request, From, Attachment) ->
    send(Request, [], {parts, From, <<>>}, Attachment);
request(Request, From, Attachment) ->
    send(Request, [], {call, From}, Attachment).

%% First closes the listeners whose processes have died. One of them may hold the port, with its 'DOWN' message still on
%% the way.
-spec listen(map(), [ssl2_nif:fd()], gen_server:from(), ssl2_deadline:t(), t()) -> t().
listen(Listen, Fds, From, Deadline, #attachment{listeners = Listeners} = Attachment) ->
    Dead = [Id || {Id, {Owner, _}} <- maps:to_list(Listeners), not is_process_alive(Owner)],
    send(#{listen => Listen}, Fds, {listen, From, Deadline}, lists:foldl(fun close_listener/2, Attachment, Dead)).

-spec close_listener(pid(), gen_server:from(), t()) -> t().
close_listener(Listener, From, #attachment{listeners = Listeners} = Attachment) ->
    case [Id || {Id, {Owner, _}} <- maps:to_list(Listeners), Owner =:= Listener] of
        [Id | _] ->
            request(#{close_listener => #{listener => Id}}, From, forget_listener(Id, Attachment));
        [] ->
            gen_server:reply(From, {error, closed}),
            Attachment
    end.

-spec owner_down(reference(), t()) -> t().
owner_down(Monitor, #attachment{listeners = Listeners} = Attachment) ->
    Orphans = [Id || {Id, {_, Watched}} <- maps:to_list(Listeners), Watched =:= Monitor],
    lists:foldl(fun close_listener/2, Attachment, Orphans).

introduction() ->
    #{oldest_protocol => ?OLDEST_PROTOCOL, newest_protocol => ?NEWEST_PROTOCOL, release => release(),
      name => name(node()), spare_address_space => ssl2_nif:spare_address_space()}.

%% A node whose distribution needs the engine attaches before it has its name.
name(nonode@nohost) ->
    case {init:get_argument(sname), init:get_argument(name)} of
        {{ok, [[Name] | _]}, _} -> with_host(Name, hd(string:split(net_adm:localhost(), ".")));
        {_, {ok, [[Name] | _]}} -> with_host(Name, net_adm:localhost());
        _ -> <<"nonode@nohost">>
    end;
name(Node) ->
    atom_to_binary(Node).

with_host(Name, Host) ->
    unicode:characters_to_binary([Name | [[$@, Host] || not lists:member($@, Name)]]).

%% Distribution outlasts the application, which may have been unloaded.
release() ->
    case application:get_key(ssl2, vsn) of
        {ok, Release} -> list_to_binary(Release);
        undefined -> <<"unknown">>
    end.

send(Request, Fds, Purpose, #attachment{link = Link, last_id = Last, pending = Pending} = Attachment) ->
    Id = Last + 1,
    case ssl2_link:send(Link, Request#{id => Id}, Fds) of
        ok ->
            Attachment#attachment{last_id = Id, pending = Pending#{Id => Purpose}};
        {error, _} = Error ->
            answer(Purpose, Error),
            Attachment
    end.

event({#{id := 0, channel_offer := _}, [Fd]}, Attachment) ->
    {[{new_channel, Fd}], Attachment};
event({#{id := Id} = Event, Fds}, #attachment{pending = Pending} = Attachment) ->
    case maps:take(Id, Pending) of
        {attach, Rest} -> {[attach_result(Event)], Attachment#attachment{pending = Rest}};
        {Purpose, Rest} -> {[], reply(Purpose, Event, Fds, Attachment#attachment{pending = Rest})};
        error -> {[], Attachment}
    end.

attach_result(#{attached := #{protocol := Protocol, workers := Workers}})
  when Protocol >= ?OLDEST_PROTOCOL, Protocol =< ?NEWEST_PROTOCOL ->
    {attached, Workers};
attach_result(#{attached := #{protocol := Protocol, release := Release}}) ->
    Text = io_lib:format("the client (ssl2 ~s) speaks protocol ~b, but the engine (ssl2 ~s) chose protocol ~b",
                         [release(), ?NEWEST_PROTOCOL, Release, Protocol]),
    {refused, {version, lists:flatten(Text)}};
attach_result(#{error := Error}) ->
    {refused, ssl2_error:from_engine(Error)};
attach_result(_) ->
    {refused, eproto}.

reply(Purpose, #{error := Error}, _, Attachment) ->
    answer(Purpose, {engine_error, Error}),
    Attachment;
reply({listen, {Owner, _}, Deadline} = Purpose, #{listening := #{listener := Id} = Listening}, Fds, Attachment) ->
    case ssl2_deadline:left(Deadline) =/= 0 andalso is_process_alive(Owner) of
        false ->
            lists:foreach(fun ssl2_nif:fd_close/1, Fds),
            answer(Purpose, {error, timeout}),
            close_listener(Id, Attachment);
        true ->
            answer(Purpose, {ok, {Listening, Fds}}),
            %% This heap still refers to the descriptors. If the listener died now, they would keep the port open until
            %% the next garbage collection.
            self() ! collect_garbage,
            Listeners = Attachment#attachment.listeners,
            Attachment#attachment{listeners = Listeners#{Id => {Owner, monitor(process, Owner)}}}
    end;
reply({listen, _, _} = Purpose, _, _, Attachment) ->
    answer(Purpose, {error, eproto}),
    Attachment;
reply({parts, From, SoFar}, #{id := Id, admin := #{part := Part, more := true}}, _, Attachment)
  when byte_size(SoFar) < ?MAX_ANSWER_BYTES ->
    #attachment{pending = Pending} = Attachment,
    Attachment#attachment{pending = Pending#{Id => {parts, From, <<SoFar/binary, Part/binary>>}}};
reply({parts, _, SoFar} = Purpose, #{admin := #{part := Last, more := false}}, _, Attachment) ->
    answer(Purpose, {ok, {parts, <<SoFar/binary, Last/binary>>}}),
    Attachment;
reply(Purpose, Event, _, Attachment) ->
    answer(Purpose, {ok, Event}),
    Attachment.

answer(attach, _) -> ok;
answer({call, From}, Result) -> gen_server:reply(From, Result);
answer({parts, From, _}, Result) -> gen_server:reply(From, Result);
answer({listen, From, _}, Result) -> gen_server:reply(From, Result).

close_listener(Id, #attachment{link = Link} = Attachment) ->
    ok = ssl2_link:send(Link, #{close_listener => #{listener => Id}}, []),
    forget_listener(Id, Attachment).

forget_listener(Id, #attachment{listeners = Listeners} = Attachment) ->
    case maps:take(Id, Listeners) of
        {{_, Monitor}, Rest} ->
            demonitor(Monitor, [flush]),
            Attachment#attachment{listeners = Rest};
        error ->
            Attachment
    end.
