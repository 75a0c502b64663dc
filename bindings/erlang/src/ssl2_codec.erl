%% @doc TLS for any transport: plaintext in and ciphertext out, and the reverse. The engine has no socket; the caller
%% moves the ciphertext.
%%
%% A codec has two halves, {@link plain/1} and {@link carrier/1}. Each is an `ssl2' socket, so active mode, packets and
%% questions such as `ssl2:peercert/1' work on them. The handshake runs by itself as the ciphertext is carried.
%% A push blocks while an earlier one waits for room, so a process that pushes must not be the only one to pull
%% unless it pulls in between. Both halves close when their owner exits.
-module(ssl2_codec).

-export([client/2, server/1, await_handshake/2, plain/1, carrier/1, controlling_process/2, close/1]).
-export([push_plaintext/2, pull_ciphertext/2, push_ciphertext/2, end_ciphertext/1, pull_plaintext/2]).

-include("stream/ssl2_row.hrl").

-record(codec, {plain :: ssl2:socket(), ciphertext :: ssl2:socket(), handshake :: pid()}).

-opaque t() :: #codec{}.
-export_type([t/0]).

%% @doc A client. `Host' is sent as SNI and verified, as by `ssl2:connect/4'. It takes that function's options but for
%% those of a TCP socket.
-spec client(ssl2:host() | undefined, [ssl2:option()]) -> {ok, t()} | {error, ssl2:reason()}.
client(Host, Options) ->
    start(client, Options, fun(Socket, Tls) ->
        ssl2_handshake:client(Socket, Tls, #{host => Host, port => 0}, ssl2_deadline:new(infinity))
    end).

%% @doc A server. It takes the options of `ssl2:listen/2' but for those of a TCP socket.
-spec server([ssl2:option()]) -> {ok, t()} | {error, ssl2:reason()}.
server(Options) ->
    start(server, Options, fun(Socket, Tls) ->
        _ = ssl2_socket_table:set_options(ssl2_api:unwrap(Socket), #{}, Tls),
        ssl2_handshake:server(Socket, ssl2_deadline:new(infinity))
    end).

%% @doc The handshake's result. After a timeout the handshake goes on; after a failure its alert can still be pulled.
%% Under `{handshake, hello}', go on with `ssl2:handshake_continue/3' on the plaintext half.
-spec await_handshake(t(), timeout()) -> ok | {paused, ssl2:hello()} | {error, ssl2:reason()}.
await_handshake(#codec{handshake = Pid, ciphertext = Ciphertext}, Timeout) ->
    Monitor = monitor(process, Pid),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    after Timeout -> demonitor(Monitor, [flush])
    end,
    case {is_process_alive(Pid), ssl2_socket:row(Ciphertext)} of
        {_, {ok, #row{state = #ciphertext{handshake = Result}}}} when Result =/= pending -> Result;
        {true, _} -> {error, timeout};
        {false, _} -> {error, closed}
    end.

%% @doc The plaintext half. `ssl2:shutdown(Plain, write)' on it puts close_notify in the ciphertext.
-spec plain(t()) -> ssl2:socket().
plain(#codec{plain = Plain}) -> Plain.

%% @doc The ciphertext half.
-spec carrier(t()) -> ssl2:socket().
carrier(#codec{ciphertext = Ciphertext}) -> Ciphertext.

%% @doc Encrypts data, once the handshake is done.
-spec push_plaintext(t(), iodata()) -> ok | {error, ssl2:reason()}.
push_plaintext(#codec{plain = Plain}, Data) -> ssl2:send(Plain, Data).

%% @doc Bytes to carry to the peer. `{error, closed}' follows the last.
-spec pull_ciphertext(t(), timeout()) -> {ok, binary()} | {error, ssl2:reason()}.
pull_ciphertext(#codec{ciphertext = Ciphertext}, Timeout) -> ssl2:recv(Ciphertext, 0, Timeout).

%% @doc Takes bytes from the peer, cut anywhere.
-spec push_ciphertext(t(), iodata()) -> ok | {error, ssl2:reason()}.
push_ciphertext(#codec{ciphertext = Ciphertext}, Data) -> ssl2:send(Ciphertext, Data).

%% @doc Says that no more bytes will come from the peer.
-spec end_ciphertext(t()) -> ok | {error, ssl2:reason()}.
end_ciphertext(#codec{ciphertext = Ciphertext}) -> ssl2:shutdown(Ciphertext, write).

%% @doc What has been decrypted, or the next packet.
-spec pull_plaintext(t(), timeout()) -> {ok, term()} | {error, ssl2:reason()}.
pull_plaintext(#codec{plain = Plain}, Timeout) -> ssl2:recv(Plain, 0, Timeout).

%% @doc Gives both halves a new owner.
-spec controlling_process(t(), pid()) -> ok | {error, ssl2:reason()}.
controlling_process(#codec{plain = Plain, ciphertext = Ciphertext}, Owner) ->
    case ssl2:controlling_process(Plain, Owner) of
        ok -> ssl2:controlling_process(Ciphertext, Owner);
        {error, _} = Error -> Error
    end.

%% @doc Closes both halves, and drops what has not been pulled.
-spec close(t()) -> ok.
close(#codec{plain = Plain, ciphertext = Ciphertext}) ->
    lists:foreach(fun ssl2_socket:abort/1, [Plain, Ciphertext]).

start(Role, Given, RunHandshake) ->
    case {ssl2_upgrade:prepare(Role, ssl2, Given), [Option || is_list(Given), Option <- Given, needs_socket(Option)]} of
        {{ok, Options, Tls}, []} ->
            case ssl2_server_config:check(Tls) of
                ok ->
                    Halves = ssl2_carrier:open_halves(Options, ssl2_deadline:control()),
                    run(Halves, fun(Plain) -> RunHandshake(Plain, Tls) end);
                {error, _} = Error ->
                    Error
            end;
        {{ok, _, _}, [Option | _]} -> {error, {options, Option}};
        {Error, _} -> Error
    end.

needs_socket(Option) ->
    case ssl2_options:sort([Option]) of
        {ok, #{socket := ForKernel, bind := Bind}} -> ForKernel =/= [] orelse map_size(Bind) > 0;
        {error, _} -> false
    end.

%% The handshake's result is stored in the row of the ciphertext half, because a failed handshake closes the plaintext
%% half.
run({ok, Plain, Ciphertext}, RunHandshake) ->
    _ = ssl2_socket_table:set_caller(ssl2_api:unwrap(Plain), self()),
    Pid = proc_lib:spawn(fun() ->
        ssl2_socket_table:set_state(ssl2_api:unwrap(Ciphertext), #ciphertext{handshake = RunHandshake(Plain)})
    end),
    {ok, #codec{plain = Plain, ciphertext = Ciphertext, handshake = Pid}};
run({error, _} = Error, _) ->
    Error.
