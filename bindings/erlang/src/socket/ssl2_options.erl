%% @private
%% Checks stream and socket options once, and sorts them by who acts on them. The last of a repeated option wins.
-module(ssl2_options).

-export([parse/2, between/3, parse_changes/1, sort/1, change/3, known/1, read/3]).
-export([open_listener/2, change_listener/5, merge/2]).

-type t() :: #{
    api => ssl2_api:t(),
    %% The options that the NIF acts on.
    stream := [{atom(), term()}],
    %% The options that are only stored, in the socket's row.
    stored := #{atom() => term()},
    %% The options for setsockopt(2).
    socket := [ssl2_inet:option()],
    %% The options that only listen and connect take.
    bind := #{atom() => term()},
    %% All the others, in order, for the TLS layer to accept or refuse.
    tls := [term()],
    %% A listener's TLS options, already prepared.
    server_tls => ssl2_tls:t()
}.
-type error() :: {error, {options, term()}}.
-export_type([t/0]).

-define(MAX_ACTIVE, 32767).
-define(STREAM_DEFAULTS, #{packet => 0, packet_size => 0, header => 0, exit_on_close => true}).
%% The stored options. `buffer' and those after it tune inet's driver; they can be set and read, but change nothing
%% here.
-define(STORED_DEFAULTS, #{
    send_timeout => infinity,
    send_timeout_close => false,
    linger => {false, 0},
    buffer => 262144,
    delay_send => false,
    deliver => term,
    high_watermark => 8192,
    low_watermark => 4096,
    high_msgq_watermark => 8192,
    low_msgq_watermark => 4096,
    read_ahead => true,
    show_econnreset => false
}).

-spec parse(ssl2_api:t(), term()) -> {ok, t()} | error().
parse(Api, Options) when length(Options) >= 0 ->
    case sort(ssl2_api:defaults(Api) ++ Options) of
        {ok, Sorted} -> {ok, Sorted#{api => Api}};
        {error, _} = Error -> Error
    end;
parse(_, Options) ->
    {error, {options, {not_a_list, ssl2_tls_options:shown(not_a_list, Options)}}}.

%% Puts the user's options between defaults and fixed ones; later options win. What is not a list is left for parse/2 to
%% refuse, because `++' would put any keys in it in a stack trace.
-spec between(list(), term(), list()) -> term().
between(Defaults, Options, Fixed) when length(Options) >= 0 -> Defaults ++ Options ++ Fixed;
between(_, NotAList, _) -> NotAList.

%% Checks the options of setopts, which takes neither TLS options nor those of listen and connect.
-spec parse_changes(term()) -> {ok, t()} | error().
parse_changes(Options) when length(Options) >= 0 ->
    case sort(Options) of
        {ok, #{tls := [Option | _]}} -> {error, {options, Option}};
        {ok, #{bind := Bind}} when map_size(Bind) > 0 -> {error, {options, hd(maps:to_list(Bind))}};
        Result -> Result
    end;
parse_changes(Options) ->
    {error, {options, {not_a_list, Options}}}.

%% Has Ask set the kernel's options, if there are any, and then Apply take the rest.
-spec change({ok, t()} | error(), fun(([ssl2_inet:option()]) -> {ok, map()} | {error, term()}), fun((t()) -> Result)) ->
    Result | {error, term()}.
change({ok, #{socket := []} = Changes}, _, Apply) ->
    Apply(Changes);
change({ok, #{socket := ForKernel} = Changes}, Ask, Apply) ->
    case Ask(ForKernel) of
        {ok, _} -> Apply(Changes);
        {error, _} = Error -> Error
    end;
change({error, _} = Error, _, _) ->
    Error.

%% Calls Open. As with a socket, `{active, N}' with N below 1 makes the listener passive and sends the passive message.
-spec open_listener(t(), fun((t()) -> {ok, ssl2_api:socket()} | {error, term()})) ->
    {ok, ssl2_api:socket()} | {error, term()}.
open_listener(#{api := Api, stream := [{active, N} | Others]} = Options, Open) when is_integer(N), N =< 0 ->
    Result = Open(Options#{stream := [{active, false} | Others]}),
    _ = [self() ! {ssl2_api:passive_tag(Api), Listener} || {ok, Listener} <- [Result]],
    Result;
open_listener(Options, Open) ->
    Open(Options).

%% As change/3. A count for `active' is added to the listener's, which Read gives.
-spec change_listener(ssl2_api:socket(), term(), fun(() -> {ok, t()} | {error, term()}),
                      fun(([ssl2_inet:option()]) -> {ok, map()} | {error, term()}),
                      fun((t()) -> ok | {error, term()})) -> ok | {error, term()}.
change_listener(Listener, Given, Read, Ask, Apply) ->
    case {parse_changes(Given), Read()} of
        {{ok, #{stream := [{active, N} | Others]} = Changes}, {ok, #{api := Api} = Old}} when is_integer(N) ->
            Set = fun(Active) -> change({ok, Changes#{stream := [{active, Active} | Others]}}, Ask, Apply) end,
            case N + lists:sum([Count || #{active := Count} <- [known(Old)], is_integer(Count)]) of
                Sum when Sum > ?MAX_ACTIVE -> {error, {options, {active, N}}};
                Sum when Sum > 0 -> Set(Sum);
                _ -> self() ! {ssl2_api:passive_tag(Api), Listener}, Set(false)
            end;
        {Parsed, _} ->
            change(Parsed, Ask, Apply)
    end.

%% Applies changes to the options that a listener keeps for its sockets.
-spec merge(t(), t()) -> t().
merge(#{stream := Stream, stored := Stored} = Options, #{stream := NewStream, stored := NewStored}) ->
    Options#{stream := lists:ukeymerge(1, NewStream, Stream), stored := maps:merge(Stored, NewStored)}.

%% The values of a listener's options, in the form that read/3 takes.
-spec known(t()) -> map().
known(#{stream := Stream, stored := Stored}) ->
    maps:merge(maps:merge(?STREAM_DEFAULTS, Stored), maps:from_list(Stream)).

%% For getopts: takes each option from Known, or has Ask read it from the kernel.
-spec read(term(), map(), fun(([ssl2_inet:option()]) -> {ok, map()} | {error, term()})) ->
    {ok, [tuple()]} | {error, term()}.
read(Names, Known, Ask) when length(Names) >= 0 ->
    Values = maps:merge(?STORED_DEFAULTS, maps:filter(fun(Name, _) -> is_readable(Name) end, Known)),
    Queries = [{Name, ssl2_inet:query(Name)} || Name <- Names, not is_map_key(Name, Values)],
    case [Name || {Name, Query} <- Queries, is_atom(Query)] of
        [] -> answer(Names, Values, ask([Query || {_, {ok, Query}} <- Queries], Ask));
        [Unknown | _] -> {error, {options, {socket_options, Unknown}}}
    end;
read(Names, _, _) ->
    {error, {options, {not_a_list, Names}}}.

is_readable(Name) ->
    is_map_key(Name, ?STORED_DEFAULTS) orelse
        lists:member(Name, [active, packet, packet_size, mode, header, exit_on_close]).

ask([], _) -> {ok, #{options => #{options => []}}};
ask(Queries, Ask) -> Ask(Queries).

answer(Names, Values, {ok, #{options := #{options := Answers}}}) ->
    Pick = fun
        (Name, Rest) when is_map_key(Name, Values) -> {{Name, map_get(Name, Values)}, Rest};
        (Name, [Answer | Rest]) -> {ssl2_inet:decode_option(Name, Answer), Rest}
    end,
    try
        {ok, element(1, lists:mapfoldl(Pick, Answers, Names))}
    catch
        error:function_clause -> {error, eproto}
    end;
answer(_, _, {ok, _}) ->
    {error, eproto};
answer(_, _, {error, _} = Error) ->
    Error.

%% Sorts the options by who acts on them, and adds no defaults.
-spec sort([term()]) -> {ok, t()} | error().
sort(Options) ->
    sort(ssl2_inet:flatten(Options), #{stream => #{}, stored => #{}, socket => #{}, bind => #{}}, []).

sort([], #{stream := Stream, socket := Socket} = Sorted, Tls) ->
    {ok, Sorted#{stream := lists:sort(maps:to_list(Stream)), socket := maps:values(Socket), tls => lists:reverse(Tls)}};
sort([Option | Options], Sorted, Tls) ->
    case classify(expand(Option)) of
        {Group, Key, Value} -> sort(Options, Sorted#{Group := (map_get(Group, Sorted))#{Key => Value}}, Tls);
        unknown -> sort(Options, Sorted, [Option | Tls]);
        invalid -> {error, {options, Option}}
    end.

expand(Mode) when Mode =:= binary; Mode =:= list -> {mode, Mode};
expand(Family) when Family =:= inet; Family =:= inet6 -> {family, Family};
expand({inet6, true}) -> {family, inet6};
expand({inet6, false}) -> {family, inet};
expand({ifaddr, Address}) -> {ip, Address};
expand({packet, raw}) -> {packet, 0};
expand({raw, Level, Name, Value}) -> {raw, {Level, Name, Value}};
expand(Option) -> Option.

classify({Name, Value}) when is_atom(Name) ->
    case check(Name, Value) of
        {Group, true} -> {Group, Name, Value};
        {_, false} -> invalid;
        unknown -> classify_for_kernel(ssl2_inet:encode_option(Name, Value))
    end;
classify(_) ->
    unknown.

classify_for_kernel({ok, #{level := Level, name := Name} = Option}) -> {socket, {Level, Name}, Option};
classify_for_kernel(Refusal) -> Refusal.

check(active, N) when is_integer(N) -> {stream, N >= -32768 andalso N =< ?MAX_ACTIVE};
check(active, Active) -> {stream, is_boolean(Active) orelse Active =:= once};
check(packet, Type) -> {stream, lists:member(Type, packet_types())};
check(packet_size, N) -> {stream, is_count(N)};
check(header, N) -> {stream, is_count(N) andalso N =< 8192};
check(mode, Mode) -> {stream, Mode =:= binary orelse Mode =:= list};
check(exit_on_close, Flag) -> {stream, is_boolean(Flag)};
check(send_timeout, Timeout) -> {stored, Timeout =:= infinity orelse is_count(Timeout)};
check(linger, {On, Seconds}) -> {stored, is_boolean(On) andalso is_count(Seconds)};
check(deliver, How) -> {stored, How =:= term};
check(ip, Ip) -> {bind, Ip =:= any orelse Ip =:= loopback orelse inet:is_ip_address(Ip)};
check(port, Port) -> {bind, is_count(Port) andalso Port =< 65535};
check(family, Family) -> {bind, Family =:= inet orelse Family =:= inet6};
check(backlog, N) -> {bind, is_count(N)};
check(shared, Flag) -> {bind, is_boolean(Flag)};
check(inet_backend, Backend) -> {bind, Backend =:= inet orelse Backend =:= socket};
check(Name, Value) -> check_like_default(maps:find(Name, ?STORED_DEFAULTS), Value).

check_like_default({ok, Default}, Value) when is_boolean(Default) -> {stored, is_boolean(Value)};
check_like_default({ok, Default}, Value) -> {stored, is_integer(Default) andalso is_count(Value)};
check_like_default(error, _) -> unknown.

packet_types() -> [0, 1, 2, 4, asn1, cdr, sunrm, fcgi, tpkt, line, http, httph, http_bin, httph_bin].

is_count(N) -> is_integer(N) andalso N >= 0 andalso N =< 16#ffffffff.
