%% @private
%% `-proto_dist inet6_ssl2': Erlang distribution over IPv6. These are the callbacks of `net_kernel'.
-module(inet6_ssl2_dist).

-export([childspecs/0, address/0, select/1, listen/2, accept/1, accept_connection/5, setup/5, close/1]).

-spec childspecs() -> {ok, [supervisor:child_spec()]}.
childspecs() -> ssl2_dist:childspecs(?MODULE).

-spec address() -> tuple().
address() -> ssl2_dist:address(inet6_tcp).

-spec select(node()) -> boolean().
select(Node) -> inet_tcp_dist:gen_select(inet6_tcp, Node).

-spec listen(atom(), string()) -> {ok, {port(), tuple(), integer()}} | {error, term()}.
listen(Name, Host) -> ssl2_dist:listen(inet6_tcp, Name, Host).

-spec accept(port()) -> pid().
accept(Listener) -> ssl2_dist:accept(inet6_tcp, Listener).

-spec accept_connection(pid(), port(), node(), list(), timeout()) -> pid().
accept_connection(Acceptor, Tcp, Self, Allowed, SetupTime) ->
    ssl2_dist:accept_connection(inet6_tcp, Acceptor, Tcp, Self, Allowed, SetupTime).

-spec setup(node(), normal | hidden, node(), longnames | shortnames, timeout()) -> pid().
setup(Node, Type, Self, Names, SetupTime) -> ssl2_dist:setup(inet6_tcp, Node, Type, Self, Names, SetupTime).

-spec close(port()) -> ok.
close(Listener) -> ssl2_dist:close(Listener).
