%% @private
%% Each role's TLS configuration, and the handshake that makes a TCP connection a link's socket. The files are read
%% again for each link. The old ones stay in use while the renewed ones are unusable, as when a certificate has been
%% written but its key has not. They also stay while a new certificate is not valid and the old one is.
-module(ssl2_dist_tls).

-export([load/1, current/1, client/3, server/3]).

-type result() :: {ok, ssl2:socket()} | {error, term()}.

%% The longest packet of distribution's own handshake.
-define(MAX_HANDSHAKE_BYTES, 65535).

%% Reads the options, and has the engine check them. Load the client's first.
-spec load(client | server) -> ok | {error, term()}.
load(Role) ->
    case ssl2_dist_options:read(Role) of
        {ok, Given} ->
            case prepare(Role, Given) of
                ok -> ok;
                {error, Reason} -> {error, {Role, Reason}}
            end;
        {error, _} = Error ->
            Error
    end.

%% The role's TLS options, with the files as the last link read them.
-spec current(client | server) -> ssl2_tls:t().
current(Role) ->
    element(2, persistent_term:get({?MODULE, Role})).

%% Names are checked by the rules of `ssl', as inet_tls checks them.
prepare(Role, Given) ->
    Nodelay = {nodelay, application:get_env(kernel, dist_nodelay, true) =/= false},
    Stream = [binary, {active, false}, {header, 0}, {packet, 4}, {packet_size, ?MAX_HANDSHAKE_BYTES}],
    case ssl2_options:parse(ssl2, [Nodelay | Given] ++ Stream) of
        {ok, #{tls := TlsOptions, stored := Stored} = Options} ->
            ForLinks = Options#{tls := [], stored := (maps:without([send_timeout], Stored))#{distribution => true}},
            case ssl2_tls:prepare(Role, ssl, TlsOptions) of
                {ok, Tls} -> store(lacks(Role, ssl2_tls:options(Tls)), Role, ForLinks, Tls);
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end.

store([Lack | _], _, _, _) ->
    {error, {refused, Lack}};
store([], Role, Options, Tls) ->
    case ssl2_server_config:check(Tls) of
        ok -> persistent_term:put({?MODULE, Role}, {Options, Tls});
        {error, _} = Error -> Error
    end.

lacks(client, Options) ->
    missing_code(Options);
lacks(server, Options) ->
    {_, Client} = persistent_term:get({?MODULE, client}),
    CanAnswer = ssl2_tls_policy:has_credential(ssl2_tls:options(Client)),
    ["there is no certificate. Give certfile, certs_keys or identity" || not ssl2_tls_policy:has_credential(Options)] ++
        ["they ask other nodes for a certificate, but this node has none in its client options"
         || #{fail_if_no_peer_cert := true} <- [Options], not CanAnswer] ++
        missing_code(Options).

%% A release may have been built without the modules that the funs need.
missing_code(Options) ->
    Funs = ssl2_tls_options:verification_funs(Options),
    Modules = [public_key || Funs =/= []] ++
        [Module || {verify_fun, {Fun, _}} <- Funs, {module, Module} <- [erlang:fun_info(Fun, module)]],
    [io_lib:format("verification needs the module ~w, which is not in this release", [Module])
     || Module <- Modules, code:ensure_loaded(Module) =/= {module, Module}].

%% Host is the part of the node's name that its certificate must hold.
-spec client(port(), string(), inet:port_number()) -> result().
client(Tcp, Host, Port) ->
    secure(client, Tcp, fun(Socket, Tls, Deadline) ->
        {ok, ForPeer} = ssl2_tls:extend(Tls, ssl2_dist_peer:client_options(ssl2_tls:options(Tls), Host)),
        ssl2_handshake:client(Socket, ForPeer, #{host => Host, port => Port}, Deadline)
    end).

-spec server(port(), inet:ip_address(), list()) -> result().
server(Tcp, Ip, Allowed) ->
    secure(server, Tcp, fun(Socket, Tls, Deadline) ->
        {ok, ForPeer} = ssl2_tls:extend(Tls, ssl2_dist_peer:server_options(ssl2_tls:options(Tls), Ip, Allowed)),
        _ = ssl2_socket_table:set_options(ssl2_api:unwrap(Socket), #{}, ForPeer),
        ssl2_handshake:server(Socket, Deadline)
    end).

secure(Role, Tcp, RunHandshake) ->
    Deadline = ssl2_deadline:new(net_kernel:connecttime()),
    {Options, Tls} = persistent_term:get({?MODULE, Role}),
    Adopted = case ssl2_core:start() of ok -> adopt(Tcp, Options, Deadline); Failure -> Failure end,
    ok = gen_tcp:close(Tcp),
    case Adopted of
        {ok, Socket} ->
            case RunHandshake(Socket, renew(Role, Options, Tls), Deadline) of
                ok -> {ok, Socket};
                {paused, _} -> {error, {options, {handshake, hello}}};
                {error, _} = Error -> Error
            end;
        {error, _} = Error ->
            Error
    end.

%% Nothing has been read or written yet, so another worker can take the connection if the first has just left.
adopt(Tcp, #{socket := ForKernel} = Options, Deadline) ->
    case copy_descriptor(Tcp) of
        {ok, Fd} ->
            case ssl2_socket:open(#{adopt => #{options => ForKernel}}, Options#{fds => [Fd]}, Deadline) of
                {error, closed} -> timer:sleep(1), adopt(Tcp, Options, Deadline);
                Result -> Result
            end;
        {error, _} = Error ->
            Error
    end.

copy_descriptor(Tcp) ->
    case inet:getfd(Tcp) of
        {ok, Number} -> ssl2_nif:dup(Number);
        {error, _} = Error -> Error
    end.

renew(Role, Options, Old) ->
    Known = ssl2_tls:files(Old),
    case ssl2_tls_files:reread(ssl2_tls:options(Old), Known) of
        {_, [Unreadable | _]} -> keep(Old, Unreadable);
        {Known, []} -> Old;
        {Files, []} -> replace(ssl2_tls:with_files(Old, Files), Role, Options, Old)
    end.

replace({ok, New}, Role, Options, Old) ->
    case ssl2_server_config:check_renewal(Old, New) of
        ok -> persistent_term:put({?MODULE, Role}, {Options, New}), New;
        {error, Reason} -> keep(Old, Reason)
    end;
replace({error, Reason}, _, _, Old) ->
    keep(Old, Reason).

keep(Old, Reason) ->
    logger:warning("ssl2 keeps distribution's old certificates: ~ts", [ssl2_error_text:format(Reason)]),
    Old.
