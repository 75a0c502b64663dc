%% @private
%% A connected socket that TLS is to run on, with the module that works it and the tags of its messages.
%% A module named by `cb_info' need only export send/2, setopts/2, controlling_process/2 and close/1.
-module(ssl2_transport).

-export([callbacks/1, new/2, gen_tcp/0, socket/1, target/1, is_native/1, is_tls/1, call/3]).
-export([activate/1, event/2, take_messages/1]).
-export([stream_options/0, inherited/1, addresses/1, kernel_options/3, undelivered/1]).

%% Linux's TCP_INFO, up to the last field that is needed.
-define(IPPROTO_TCP, 6).
-define(TCP_INFO, 11).
-define(TCP_INFO_BYTES, 148).
-define(TCP_CLOSE, 7).

%% As many as `ssl' asks for.
-define(ACTIVE_MESSAGES, 100).

-record(transport, {target :: ssl2_socket:transport(), tags :: tags()}).

%% A transport without a passive tag is asked for one message at a time.
-type tags() :: {Data :: atom(), Closed :: atom(), Error :: atom(), Passive :: atom() | none}.
%% `native' stands for no `cb_info', or one that names OTP's own TCP modules.
-type callbacks() :: native | {module(), tags()}.
-opaque t() :: #transport{}.
-export_type([t/0, callbacks/0]).

%% Takes `cb_info' out of the options.
-spec callbacks(term()) -> {ok, callbacks(), [term()]} | {error, {options, term()}}.
callbacks(Options) when length(Options) >= 0 ->
    {Given, Rest} = lists:partition(fun({cb_info, _}) -> true; (_) -> false end, ssl2_inet:flatten(Options)),
    {cb_info, Info} = Option = lists:last([{cb_info, {gen_tcp, tcp, tcp_closed, tcp_error}} | Given]),
    Fields = [Field || is_tuple(Info), Field <- tuple_to_list(Info)],
    case lists:all(fun is_atom/1, Fields) andalso length(Fields) =< 5 andalso Fields of
        [Module, _, _, _ | _] when Module =:= gen_tcp; Module =:= tls_socket_tcp -> {ok, native, Rest};
        [Module, Data, Closed, Error, Passive] -> {ok, {Module, {Data, Closed, Error, Passive}}, Rest};
        [Module, Data, Closed, Error] ->
            {ok, {Module, {Data, Closed, Error, list_to_atom(atom_to_list(Data) ++ "_passive")}}, Rest};
        _ -> {error, {options, Option}}
    end;
callbacks(Options) ->
    {error, {options, {not_a_list, ssl2_tls_options:shown(not_a_list, Options)}}}.

-spec new(callbacks(), term()) -> {ok, t()} | {error, enotsock}.
new({ssl, _}, Socket) when element(1, Socket) =:= sslsocket ->
    over_ssl(Socket);
new({Module, Tags}, Socket) ->
    {ok, #transport{target = {foreign, Module, Socket}, tags = Tags}};
new(native, {ssl2_socket, Stream} = Socket) when is_reference(Stream) ->
    {ok, #transport{target = {own, Socket}, tags = {ssl2, ssl2_closed, ssl2_error, none}}};
new(native, Socket) when element(1, Socket) =:= sslsocket ->
    case ssl2_api:is_ours(Socket) andalso not is_own_connection(Socket) of
        true -> {error, enotsock};
        false -> over_ssl(Socket)
    end;
new(native, Socket) when is_port(Socket); element(1, Socket) =:= '$inet' -> new(gen_tcp(), Socket);
new(native, {'$socket', _} = Socket) -> new({socket, {'$socket', '$socket', '$socket', none}}, Socket);
new(native, _) -> {error, enotsock}.

over_ssl(Socket) ->
    Target =
        case is_own_connection(Socket) of
            true -> {own, Socket};
            false -> {foreign, ssl, Socket}
        end,
    {ok, #transport{target = Target, tags = {ssl, ssl_closed, ssl_error, none}}}.

is_own_connection(Socket) ->
    ssl2_api:is_ours(Socket) andalso is_reference(ssl2_api:unwrap(Socket)).

-spec gen_tcp() -> callbacks().
gen_tcp() -> {gen_tcp, {tcp, tcp_closed, tcp_error, none}}.

-spec socket(t()) -> term().
socket(#transport{target = {own, Socket}}) -> Socket;
socket(#transport{target = {foreign, _, Socket}}) -> Socket.

-spec target(t()) -> ssl2_socket:transport().
target(#transport{target = Target}) -> Target.

%% Whether the engine can take over the transport's descriptor, and would find the stream's own bytes on it.
-spec is_native(t()) -> boolean().
is_native(#transport{target = {foreign, gen_tcp, {'$inet', gen_tcp_socket, {_, {'$socket', _}}}}}) ->
    %% On OTP 25, reading what such a socket has buffered hangs if it was ever active.
    erlang:system_info(otp_release) >= "29";
is_native(#transport{target = {foreign, Module, Socket}}) ->
    Module =:= socket orelse (Module =:= gen_tcp andalso is_port(Socket));
is_native(#transport{target = {own, _}}) ->
    false.

-spec is_tls(t()) -> boolean().
is_tls(#transport{target = {own, _}}) -> true;
is_tls(#transport{target = {foreign, Module, _}}) when Module =:= ssl; Module =:= ssl2; Module =:= ssl2_compat -> true;
is_tls(_) -> false.

%% Calls a function of the gen_tcp kind on the transport's socket. One that the transport lacks gives `enotsup'.
-spec call(t(), atom(), [term()]) -> term().
call(#transport{target = {own, Socket}}, Function, Args) -> call_own(Function, Socket, Args);
call(#transport{target = Foreign}, Function, Args) -> ssl2_foreign_socket:call(Foreign, Function, Args).

call_own(send, Socket, [Data]) -> ssl2_stream:send(ssl2_api:unwrap(Socket), Data);
call_own(setopts, Socket, [Options]) -> ssl2_socket:setopts(Socket, Options);
call_own(getopts, Socket, [Names]) -> ssl2_socket:getopts(Socket, Names);
call_own(getstat, Socket, [Names]) -> ssl2_socket:getstat(Socket, Names);
call_own(controlling_process, Socket, [Owner]) -> ssl2_socket:controlling_process(Socket, Owner);
call_own(sockname, Socket, []) -> ssl2_socket:address(Socket, local);
call_own(peername, Socket, []) -> ssl2_socket:address(Socket, peer);
call_own(shutdown, Socket, [How]) -> ssl2_socket:shutdown(Socket, How);
call_own(close, Socket, []) -> ssl2_socket:close(Socket).

%% Asks for messages. A module of `cb_info' may take several of its own for one that it passes on, as while it holds
%% back half a frame, so one at a time would stall it.
-spec activate(t()) -> ok | {error, term()}.
activate(#transport{tags = {_, _, _, none}} = Transport) -> call(Transport, setopts, [[{active, once}]]);
activate(Transport) -> call(Transport, setopts, [[{active, ?ACTIVE_MESSAGES}]]).

%% What a message to the socket's owner means. After `last_data' and `passive', no more come until activate/1.
-spec event(term(), t()) -> {data | last_data, iodata()} | passive | ended | other.
event({Data, _, Bytes}, #transport{tags = {Data, _, _, none}}) -> {last_data, Bytes};
event({Data, _, Bytes}, #transport{tags = {Data, _, _, _}}) -> {data, Bytes};
event({Closed, _}, #transport{tags = {_, Closed, _, _}}) -> ended;
event({Error, _, _}, #transport{tags = {_, _, Error, _}}) -> ended;
event({Passive, _}, #transport{tags = {_, _, _, Passive}}) -> passive;
event(_, _) -> other.

%% The bytes that an active socket has put in the caller's mailbox.
-spec take_messages(t()) -> iodata().
take_messages(#transport{tags = {Data, _, _, _}} = Transport) ->
    Socket = socket(Transport),
    receive
        {Data, Socket, Bytes} -> [Bytes | take_messages(Transport)]
    after 0 -> []
    end.

%% The options that the TLS socket takes over. The kernel's stay with the descriptor.
-spec stream_options() -> [atom(), ...].
stream_options() ->
    [mode, packet, packet_size, header, active, exit_on_close, send_timeout, send_timeout_close, linger].

-spec inherited(t()) -> [{atom(), term()}].
inherited(Transport) ->
    [Option || Name <- stream_options(), {ok, [Option]} <- [call(Transport, getopts, [[Name]])],
               {ok, _} <- [ssl2_options:parse_changes([Option])]].

%% The transport's addresses, for the TLS socket's row.
-spec addresses(t()) -> #{local | peer => term()}.
addresses(Transport) ->
    maps:from_list([{End, Address} || {End, Function} <- [{local, sockname}, {peer, peername}],
                                      {ok, Address} <- [call(Transport, Function, [])]]).

%% What the transport has accepted and the peer has not acknowledged, as far as it can tell: bytes in the VM, and bytes
%% and segments in the kernel.
-spec undelivered(t()) -> {Queued :: non_neg_integer(), InKernel :: non_neg_integer()}.
undelivered(Transport) ->
    Queued = [Bytes || {ok, [{send_pend, Bytes}]} <- [call(Transport, getstat, [[send_pend]])]],
    InKernel = [Unacked + Unsent
                || {ok, [{raw, _, _, <<State, _:23/binary, Unacked:32/native, _:116/binary, Unsent:32/native>>}]}
                       <- [call(Transport, getopts, [[{raw, ?IPPROTO_TCP, ?TCP_INFO, ?TCP_INFO_BYTES}]])],
                   State =/= ?TCP_CLOSE],
    {lists:sum(Queued), lists:sum(InKernel)}.

%% Sets or reads options of the kernel's socket that lies under the transport.
-spec kernel_options(t(), set_options | get_options, [ssl2_inet:option()]) -> {ok, map()} | {error, term()}.
kernel_options(_, set_options, []) -> {ok, #{}};
kernel_options(#transport{target = Target}, Verb, Options) -> ssl2_socket:kernel_options(Target, Verb, Options).
