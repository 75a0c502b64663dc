%% @private
%% This VM's connections and listeners, for `ssl2:sockets/0' and `ssl2:i/0'. It asks nothing of the engine.
-module(ssl2_inventory).

-export([sockets/0, print/0]).

-include("stream/ssl2_row.hrl").

-type socket() :: #{socket := ssl2_socket:t(),
                    owner := pid(),
                    local := term(),
                    peer := term(),
                    state := handshaking | established,
                    bytes_sent := non_neg_integer(),
                    bytes_received := non_neg_integer(),
                    distribution := boolean(),
                    role => client | server,
                    protocol => atom(),
                    server_name => string()}.
-export_type([socket/0]).

-define(HEADINGS, ["State", "Role", "Local", "Peer", "Owner", "Sent", "Received", "Protocol", "Server name"]).

-spec sockets() -> [socket()].
sockets() ->
    ssl2_socket_table:fold(fun(Row, Sockets) -> describe(Row) ++ Sockets end, []).

-spec print() -> ok.
print() ->
    Lines = [?HEADINGS | lists:sort(lists:map(fun listener_line/1, ssl2_listener:all()))] ++
        lists:sort(lists:map(fun socket_line/1, sockets())),
    Widen = fun(Cells, Widths) -> lists:zipwith(fun max/2, lists:map(fun length/1, Cells), Widths) end,
    Widths = lists:foldl(Widen, [0 || _ <- ?HEADINGS], Lines),
    io:put_chars([pad(Cells, Widths) || Cells <- Lines]).

%% A ciphertext half belongs to a connection that has a row of its own.
describe(#row{state = State}) when State =:= closing; is_record(State, ciphertext) ->
    [];
describe(#row{stream = Stream, api = Api, state = State, local = Local, peer = Peer, options = Options}) ->
    {{Received, _, _}, {Sent, _, _}, _} = ssl2_nif:traffic(Stream),
    [(negotiated(State))#{socket => ssl2_api:wrap(Api, Stream), owner => Owner, local => Local, peer => Peer,
                          bytes_sent => Sent, bytes_received => Received,
                          distribution => is_map_key(distribution, Options)}
     || {ok, Owner} <- [ssl2_nif:owner(Stream)]].

negotiated(#established{role = Role, session = Session}) ->
    (ssl2_session:summary(Session))#{state => established, role => Role};
negotiated(_) ->
    #{state => handshaking}.

listener_line(#{address := Address, owner := Owner}) ->
    ["listening", "server", ssl2_log_text:address(Address), "-", owner(Owner), "-", "-", "-", "-"].

socket_line(#{local := Local, peer := Peer, owner := Owner} = Socket) ->
    Cell = fun(Key) -> ssl2_log_text:printable(lists:concat([maps:get(Key, Socket, "-")])) end,
    Role = Cell(role) ++ [Char || map_get(distribution, Socket), Char <- " (distribution)"],
    [Cell(state), Role, ssl2_log_text:address(Local), ssl2_log_text:address(Peer), owner(Owner)
     | lists:map(Cell, [bytes_sent, bytes_received, protocol, server_name])].

owner(Pid) ->
    case process_info(Pid, registered_name) of
        {registered_name, Name} -> ssl2_log_text:printable(atom_to_list(Name));
        _ -> pid_to_list(Pid)
    end.

pad([Last], _) -> [Last, $\n];
pad([Cell | Cells], [Width | Widths]) -> [Cell, lists:duplicate(Width + 2 - length(Cell), $\s) | pad(Cells, Widths)].
