%% @private
%% Which session a client offers, and where its new ones go. The cache's key only has to find a likely session: the
%% engine refuses to offer one that was made under another trust policy or for another name.
-module(ssl2_tls_resume).

-export([key/2, offer/2, ticket_sink/4, keep_ticket/2, keep_session/3]).

-type key() :: tuple().
-type sink() :: {cache, key()} | {send, pid(), ssl2 | ssl, string() | undefined}.
-export_type([key/0]).

%% TLS 1.3 tickets kept for each peer. Each is used once, so that an observer cannot link connections.
-define(SLOTS, 4).
-spec key(map(), ssl2_tls:t()) -> key().
key(Target, Tls) ->
    Names = maps:with([server_name_indication, rfc2818_verification_hostname], ssl2_tls:options(Tls)),
    {Target, Names, ssl2_tls_config:sample(ssl2_tls:config(Tls))}.

%% The session for the ClientHello to offer, or an empty binary.
-spec offer(key(), ssl2_tls_options:t()) -> binary().
offer(Key, Options) ->
    case tickets(Key, Options) of
        [Ticket] -> Ticket;
        [] -> iolist_to_binary(sessions(Key, Options))
    end.

%% Where new tickets go, as a list of one, or an empty list if they are not wanted. Under `manual' they are sent to
%% Caller.
-spec ticket_sink(key(), binary(), pid(), ssl2_tls:t()) -> [sink()].
ticket_sink(Key, ServerName, Caller, Tls) ->
    case ssl2_tls:options(Tls) of
        #{session_tickets := auto} -> [{cache, Key}];
        #{session_tickets := manual} when ServerName =:= <<>> -> [{send, Caller, ssl2_tls:api(Tls), undefined}];
        #{session_tickets := manual} -> [{send, Caller, ssl2_tls:api(Tls), binary_to_list(ServerName)}];
        _ -> []
    end.

-spec keep_ticket(sink(), binary()) -> ok.
keep_ticket({cache, Key}, Ticket) ->
    ssl2_tls_cache:put_session({Key, erlang:unique_integer([positive, monotonic]) rem ?SLOTS}, Ticket);
keep_ticket({send, Pid, Tag, Sni}, Ticket) ->
    Pid ! {Tag, session_ticket, #{sni => Sni, timestamp => os:system_time(millisecond), ticket => Ticket}},
    ok.

%% Takes an Established message.
-spec keep_session(key(), map(), ssl2_tls_options:t()) -> ok.
keep_session(_, #{session := <<>>}, _) ->
    ok;
keep_session(_, _, #{reuse_sessions := false}) ->
    ok;
keep_session(Key, #{session := Session, session_id := Id}, _) ->
    ssl2_tls_cache:put_session(Key, Session),
    ssl2_tls_cache:put_session({id, Id}, Session).

tickets(_, #{use_ticket := Ticket}) -> [ssl2_secret:reveal(Ticket)];
tickets(Key, #{session_tickets := auto}) -> take_ticket(Key, ?SLOTS - 1);
tickets(_, _) -> [].

take_ticket(Key, Slot) ->
    case ssl2_tls_cache:take_session({Key, Slot}) of
        [] when Slot > 0 -> take_ticket(Key, Slot - 1);
        Found -> Found
    end.

sessions(_, #{reuse_session := {data, Session}}) -> [ssl2_secret:reveal(Session)];
sessions(_, #{reuse_session := {id, _} = Id}) -> ssl2_tls_cache:get_session(Id);
sessions(_, #{reuse_sessions := Mode}) when Mode =/= true -> [];
sessions(Key, _) -> ssl2_tls_cache:get_session(Key).
