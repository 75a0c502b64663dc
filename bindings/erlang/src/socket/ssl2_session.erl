%% @private
%% What can be asked of an established connection. Only secrets need a round trip to the engine; the rest came with the
%% handshake.
-module(ssl2_session).

-export([peercert/1, certificate_chain/1, negotiated_protocol/1, connection_information/1, connection_information/2]).
-export([export_key_materials/4, export_key_materials/5, update_keys/2]).
-export([new/1, summary/1, keylog/1]).

-include("stream/ssl2_row.hrl").

-record(session, {
    version :: pos_integer(),
    cipher :: pos_integer(),
    group :: non_neg_integer(),
    resumed :: boolean(),
    alpn :: binary(),
    server_name :: binary(),
    id :: binary(),
    peer_chain :: [binary()]
}).

-opaque t() :: #session{}.
-export_type([t/0]).

-type result(Value) :: {ok, Value} | {error, term()}.

-define(TLS13, 16#0304).
%% These calls take no timeout, yet must not hang on a stopped engine.
-define(COMMAND_TIMEOUT, 30000).

-spec peercert(tuple()) -> result(binary()).
peercert(Socket) ->
    case certificate_chain(Socket) of
        {ok, [Leaf | _]} -> {ok, Leaf};
        {error, _} = Error -> Error
    end.

-spec certificate_chain(tuple()) -> result([binary(), ...]).
certificate_chain(Socket) ->
    with_session(Socket, fun
        (#session{peer_chain = []}, _) -> {error, no_peercert};
        (#session{peer_chain = Chain}, _) -> {ok, Chain}
    end).

-spec negotiated_protocol(tuple()) -> result(binary()).
negotiated_protocol(Socket) ->
    with_session(Socket, fun
        (#session{alpn = <<>>}, _) -> {error, protocol_not_negotiated};
        (#session{alpn = Protocol}, _) -> {ok, Protocol}
    end).

-spec connection_information(tuple()) -> result([{atom(), term()}]).
connection_information(Socket) ->
    with_session(Socket, fun(Session, _) -> {ok, public_items(Session)} end).

-spec connection_information(tuple(), [atom()]) -> result([{atom(), term()}]).
connection_information(Socket, Names) when is_list(Names) ->
    with_session(Socket, fun(Session, Row) ->
        Keylog = [{keylog, Lines} || [_ | _] = Lines <- [keylog(Row)]],
        case secret_items(Socket, Names) of
            {ok, Secrets} ->
                Items = public_items(Session) ++ Secrets ++ Keylog,
                {ok, [Item || Name <- Names, {_, _} = Item <- [lists:keyfind(Name, 1, Items)]]};
            {error, _} = Error ->
                Error
        end
    end).

-spec export_key_materials(tuple(), [binary()], [binary() | no_context], [non_neg_integer()]) -> result([binary()]).
export_key_materials(Socket, Labels, Contexts, Sizes) ->
    export_key_materials(Socket, Labels, Contexts, Sizes, true).

-spec export_key_materials(tuple(), [binary()], [binary() | no_context], [non_neg_integer()], boolean()) ->
    result([binary()]).
export_key_materials(Socket, Labels, Contexts, Sizes, Consume) ->
    with_session(Socket, fun
        (_, #row{state = #established{exporter = consumed}}) ->
            {error, exporter_master_secret_already_consumed};
        (#session{version = Version}, #row{stream = Stream, state = State}) ->
            Result = export(Socket, Labels, Contexts, Sizes, []),
            IsLast = Consume andalso Version >= ?TLS13 andalso element(1, Result) =:= ok,
            _ = IsLast andalso ssl2_socket_table:set_state(Stream, State#established{exporter = consumed}),
            Result
    end).

-spec update_keys(tuple(), write | read_write | term()) -> ok | {error, term()}.
update_keys(Socket, Direction) when Direction =:= write; Direction =:= read_write ->
    with_session(Socket, fun
        (#session{version = Version}, _) when Version < ?TLS13 ->
            {error, not_supported};
        (_, _) ->
            case command(Socket, #{update_keys => Direction =:= read_write}) of
                {ok, _} -> ok;
                {error, _} = Error -> Error
            end
    end);
update_keys(_, Other) ->
    {error, {illegal_parameter, Other}}.

%% Takes an Established message.
-spec new(map()) -> t().
new(#{version := Version, cipher := Cipher, group := Group, resumed := Resumed, alpn := Alpn,
      server_name := Name, session_id := Id, peer_chain := Chain}) ->
    #session{version = Version, cipher = Cipher, group = Group, resumed = Resumed, alpn = Alpn, server_name = Name,
             id = Id, peer_chain = Chain}.

-spec summary(t()) -> #{protocol := atom(), server_name => string()}.
summary(#session{version = Version, server_name = Name}) ->
    maps:from_list([{protocol, ssl2_tls_names:name(version, Version)}
                    | [{server_name, binary_to_list(Name)} || Name =/= <<>>]]).

%% The key log lines in a socket's row.
-spec keylog(ssl2_socket_table:row()) -> [string()].
keylog(#row{keylog = Lines}) ->
    [binary_to_list(ssl2_secret:reveal(Line)) || Line <- Lines].

with_session(Socket, Fun) ->
    case ssl2_socket:row(Socket) of
        {ok, #row{state = #established{session = Session}} = Row} -> Fun(Session, Row);
        {ok, _} -> {error, enotconn};
        {error, _} = Error -> Error
    end.

public_items(#session{version = Version, cipher = Cipher, resumed = Resumed, server_name = Name, id = Id} = Session) ->
    Group = ssl2_tls_names:name(group, Session#session.group),
    [
        {protocol, ssl2_tls_names:name(version, Version)},
        {session_id, Id},
        {session_resumption, Resumed},
        {selected_cipher_suite, ssl2_tls_names:suite(Cipher)},
        {selected_group, Group}
    ] ++ [{sni_hostname, binary_to_list(Name)} || Name =/= <<>>] ++ [{ecc, {named_curve, Group}} || Version < ?TLS13].

secret_items(Socket, Names) ->
    Fields = #{client_random => client_random, server_random => server_random, master_secret => master_secret,
               session_data => session},
    case maps:to_list(maps:with(Names, Fields)) of
        [] -> {ok, []};
        Wanted -> pick(Wanted, command(Socket, #{get_secrets => true}))
    end.

pick(Wanted, {ok, Result}) ->
    {ok, [{Name, Value} || {Name, Field} <- Wanted, #{Field := Value} <- [Result], Value =/= <<>>]};
pick(_, {error, _} = Error) ->
    Error.

export(_, [], [], [], Keys) ->
    {ok, lists:reverse(Keys)};
export(Socket, [Label | Labels], [Context | Contexts], [Size | Sizes], Keys) when
    is_binary(Label), is_binary(Context) orelse Context =:= no_context, is_integer(Size), Size >= 0, Size < 1 bsl 16
->
    Request = maps:from_list([{label, Label}, {size, Size}] ++ [{context, Context} || is_binary(Context)]),
    case command(Socket, #{export_key => Request}) of
        {ok, #{key := Key}} -> export(Socket, Labels, Contexts, Sizes, [Key | Keys]);
        {error, einval} -> {error, bad_input};
        {error, _} = Error -> Error
    end;
export(_, _, _, _, _) ->
    {error, bad_input}.

command(Socket, Command) ->
    case ssl2_socket:ask(Socket, {command, #{command => Command}}, ssl2_deadline:new(?COMMAND_TIMEOUT)) of
        {ok, #{result := Result}} -> {ok, Result};
        {ok, _} -> {error, eproto};
        {error, _} = Error -> Error
    end.
