%% @private
%% How nodes find each other and connect, for both address families. The VM listens and connects as for plain
%% distribution, so the kernel's settings apply and the port outlasts an engine. The engine then takes the connection.
-module(ssl2_dist).

-export([childspecs/1, address/1, listen/3, close/1, accept/2, accept_connection/6, setup/6]).

-include_lib("kernel/include/dist_util.hrl").
-include_lib("kernel/include/net_address.hrl").

%% A link's owner ends only by an exit.
-dialyzer({no_return, [accept_connection/6, setup/6, spawn_link_owner/3]}).

-type driver() :: inet_tcp | inet6_tcp.

-define(PROTOCOL, tls).
%% The pause after a failed accept. Without it, a VM that is out of descriptors would spin at the highest priority.
-define(ACCEPT_PAUSE_MS, 100).

-spec childspecs(module()) -> {ok, [supervisor:child_spec()]}.
childspecs(Id) ->
    {ok, [#{id => Id, start => {ssl2_dist_boot, start, []}, restart => temporary}]}.

-spec address(driver()) -> #net_address{}.
address(Driver) ->
    (inet_tcp_dist:gen_address(Driver))#net_address{protocol = ?PROTOCOL}.

-spec listen(driver(), atom(), string()) -> {ok, {port(), #net_address{}, integer()}} | {error, term()}.
listen(Driver, Name, Host) ->
    case ssl2_dist_boot:start_server() of
        ok -> as_tls(inet_tcp_dist:gen_listen(Driver, Name, Host));
        {error, _} = Error -> Error
    end.

as_tls({ok, {Listener, Address, Creation}}) -> {ok, {Listener, Address#net_address{protocol = ?PROTOCOL}, Creation}};
as_tls(Error) -> Error.

%% Distribution is stopping, and the VM is about to kill its links.
-spec close(port()) -> ok.
close(Listener) ->
    ssl2_exit:finish_links(),
    gen_tcp:close(Listener).

-spec accept(driver(), port()) -> pid().
accept(Driver, Listener) ->
    Kernel = self(),
    spawn_opt(fun() -> accept_next(Driver, Listener, Kernel) end, [link, {priority, max}]).

%% Each connection does its handshake in a process of its own, so a silent client holds up no other.
accept_next(Driver, Listener, Kernel) ->
    case Driver:accept(Listener) of
        {ok, Tcp} ->
            Kernel ! {accept, self(), Tcp, Driver:family(), ?PROTOCOL},
            receive
                {Kernel, controller, Owner} ->
                    _ = gen_tcp:controlling_process(Tcp, Owner),
                    Owner ! {self(), controller}
            end,
            accept_next(Driver, Listener, Kernel);
        {error, closed} ->
            ok;
        {error, _} ->
            timer:sleep(?ACCEPT_PAUSE_MS),
            accept_next(Driver, Listener, Kernel)
    end.

-spec accept_connection(driver(), pid(), port(), node(), list(), timeout()) -> pid().
accept_connection(Driver, Acceptor, Tcp, Self, Allowed, SetupTime) ->
    spawn_link_owner(Self, SetupTime, fun(Handshake) ->
        receive {Acceptor, controller} -> accepted(Driver, Tcp, Allowed, Handshake) end
    end).

-spec setup(driver(), node(), normal | hidden, node(), longnames | shortnames, timeout()) -> pid().
setup(Driver, Node, Type, Self, Names, SetupTime) ->
    spawn_link_owner(Self, SetupTime, fun(Handshake) ->
        connect(Driver, Names, Handshake#hs_data{other_node = Node, request_type = Type})
    end).

%% Anyone can make this process run a handshake, so it gets the kernel's high priority only once TLS has let the peer
%% in.
spawn_link_owner(Self, SetupTime, Run) ->
    Handshake = #hs_data{kernel_pid = self(), this_node = Self, this_flags = 0},
    spawn_opt(fun() ->
        process_flag(priority, normal),
        Run(Handshake#hs_data{timer = dist_util:start_timer(SetupTime)})
    end, dist_util:net_ticker_spawn_options()).

-spec accepted(driver(), port(), list(), #hs_data{}) -> no_return().
accepted(Driver, Tcp, Allowed, Handshake) ->
    {Ip, _} = Peer = expect(inet:peername(Tcp), no_node),
    Who = ["from ", inet:ntoa(Ip)],
    ok = expect(ssl2_dist_peer:check_network(Driver, Ip), Who, no_node),
    Socket = expect(ssl2_dist_tls:server(Tcp, Ip, Allowed), Who, no_node),
    Named = expect(ssl2_dist_peer:allowed(Socket, Allowed), Who, no_node),
    run(fun dist_util:handshake_other_started/1, Driver, Socket, Peer, Handshake#hs_data{allowed = Named}).

-spec connect(driver(), longnames | shortnames, #hs_data{}) -> no_return().
connect(Driver, Names, #hs_data{other_node = Node, timer = Timer} = Handshake) ->
    Who = ["to ", atom_to_list(Node)],
    {Name, Host} = expect(split(Driver, Node, Names), Who, Node),
    {Ip, Port, Version} = expect(find(Driver, Name, Host), Node),
    dist_util:reset_timer(Timer),
    Options = application:get_env(kernel, inet_dist_connect_options, []),
    Tcp = expect(Driver:connect(Ip, Port, lists:keydelete(active, 1, Options) ++ [{active, false}]), Node),
    Socket = expect(ssl2_dist_tls:client(Tcp, Host, Port), Who, Node),
    run(fun dist_util:handshake_we_started/1, Driver, Socket, {Ip, Port}, Handshake#hs_data{other_version = Version}).

-spec run(fun((#hs_data{}) -> no_return()), driver(), ssl2:socket(), tuple(), #hs_data{}) -> no_return().
run(RunHandshake, Driver, Socket, Peer, #hs_data{timer = Timer} = Handshake) ->
    dist_util:reset_timer(Timer),
    process_flag(priority, max),
    Address = fun(_, Node) ->
        {node, _, Host} = dist_util:split_node(Node),
        #net_address{address = Peer, host = Host, protocol = ?PROTOCOL, family = Driver:family()}
    end,
    ssl2_dist_link:run(RunHandshake, Socket, Handshake#hs_data{f_address = Address}).

split(Driver, Node, Names) ->
    case dist_util:split_node(Node) of
        {node, Name, Host} ->
            case {Names, lists:member($., Host), Driver:parse_address(Host)} of
                {shortnames, true, _} -> {error, {refused, "this node has a short name, and that one a long name"}};
                {longnames, false, {error, _}} ->
                    {error, {refused, "this node has a long name, and that one a short name"}};
                _ -> {ok, {Name, Host}}
            end;
        _ ->
            {error, {refused, "that is not a node's name"}}
    end.

%% A module that stands in for epmd need not resolve names, and may give the port with the address.
find(Driver, Name, Host) ->
    Epmd = net_kernel:epmd_module(),
    Resolver = case erlang:function_exported(Epmd, address_please, 3) of true -> Epmd; false -> erl_epmd end,
    case Resolver:address_please(Name, Host, Driver:family()) of
        {ok, Ip, Port, Version} ->
            {ok, {Ip, Port, Version}};
        {ok, Ip} ->
            case Epmd:port_please(Name, Ip) of
                {port, Port, Version} -> {ok, {Ip, Port, Version}};
                Other -> {error, Other}
            end;
        Other ->
            {error, Other}
    end.

%% expect/2 ends the attempt without a report, and so does expect/3 for a peer that only disconnects or stalls. Nodes
%% that are down and probes of the port are too common to log.
expect({ok, Value}, _) -> Value;
expect({error, Reason}, Node) -> ?shutdown2(Node, {shutdown, Reason}).

expect(ok, _, _) ->
    ok;
expect({error, Reason}, Who, Node) when Reason =/= closed, Reason =/= econnreset, Reason =/= timeout ->
    _ = ssl2_reporter:admit({warning, ssl2, <<"in distribution">>, no_link}) andalso
        logger:warning("ssl2 makes no link ~ts: ~s",
                       [Who, ssl2_log_text:printable(ssl2_dist_options:format_error(Reason))]),
    ?shutdown2(Node, {shutdown, Reason});
expect(Result, _, Node) ->
    expect(Result, Node).
