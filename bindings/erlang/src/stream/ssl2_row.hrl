%% A socket's row in ssl2_socket_table, which is the only module that writes one.
%%
%%   opened -> established
%%   opened -> paused -> handshaking -> established
%%
%% Any state can become `closing', and the dispatcher then removes the row.

%% The state of a socket from its opening until its handshake ends or pauses.
-record(opened, {
    %% Ciphertext that was read from the peer before the handshake.
    received = <<>> :: binary(),
    %% A server's TLS options are in one of these two: those that it shares with its listener, or its own.
    shared_config :: ssl2_nif:shared_map() | undefined,
    tls :: term(),
    listener :: pid() | undefined,
    %% The process that gets session tickets, if another one runs the handshake for it.
    caller :: pid() | undefined
}).

-record(paused, {handshake :: term()}).

-record(established, {
    role :: client | server,
    log_level :: term(),
    session :: term(),
    exporter = available :: available | consumed
}).

%% The state of a socket that gives the VM another socket's ciphertext. A codec stores its handshake's result here.
-record(ciphertext, {handshake = pending :: pending | ok | {paused, map()} | {error, term()}}).

%% The processes that carry a socket's ciphertext over a transport in the VM. Both halves of the socket have it.
-record(carrier, {
    reader :: pid(),
    writer :: pid(),
    plain :: ssl2_nif:stream(),
    %% Whether the transport is another socket of this application.
    is_inner :: boolean(),
    delivery :: ssl2_delivery:gauge(),
    %% The socket's kernel options are set and read through this, since the engine has no descriptor for it.
    transport :: {own, ssl2_api:socket()} | {foreign, module(), term()}
}).

-record(row, {
    stream :: ssl2_nif:stream(),
    %% An update succeeds only if the version is still the one that it read, so that concurrent updates are not lost.
    version = 0 :: integer(),
    state :: #opened{} | #paused{} | handshaking | #established{} | #ciphertext{} | closing,
    api :: ssl2_api:t(),
    channel :: pid(),
    handle :: non_neg_integer(),
    local :: term(),
    peer :: term(),
    %% Who moves the ciphertext: the engine, the user through this other socket, or a carrier.
    transport = engine :: engine | {ciphertext, ssl2_api:socket()} | #carrier{},
    %% The options that neither the NIF nor the kernel holds.
    options = #{} :: #{atom() => term()},
    ticket_sink :: term(),
    %% The engine's error, once a fatal alert has followed the handshake.
    alert :: map() | undefined,
    keylog = [] :: [ssl2_secret:t(binary())]
}).
