%% @private
%% What `replace_ssl' loads under the name `ssl'. ssl2_hand_back chooses who opens a socket, and every
%% later call goes to the same: `ssl2_compat', or OTP's own module.
%% This module never calls itself by name, since it runs under another.
-module(ssl2_standin).

-include("ssl2_ssl_exports.hrl").

-export([ssl2_stand_in/0]).

%% Marks the loaded `ssl' as this module and not OTP's. It is a function because a stripped release keeps no attributes.
-spec ssl2_stand_in() -> true.
ssl2_stand_in() -> true.

-spec start() -> ok | {error, term()}.
start() -> start(temporary).

-spec start(permanent | transient | temporary) -> ok | {error, term()}.
start(Type) ->
    case ssl2_replace_state:otp_module() =/= undefined andalso application:ensure_all_started(ssl, Type) of
        {error, _} = Error -> Error;
        _ -> ok
    end.

-spec stop() -> ok | {error, term()}.
stop() -> application:stop(ssl).

-spec clear_pem_cache() -> ok.
clear_pem_cache() ->
    _ = whereis(ssl_pem_cache) =/= undefined andalso (otp()):clear_pem_cache(),
    ssl2_compat:clear_pem_cache().

%% New sockets

-spec connect(term(), list()) -> term().
connect(Socket, Options) -> connect(Socket, Options, infinity).

-spec connect(term(), term(), term()) -> term().
connect(Host, Port, Options) when is_integer(Port) ->
    connect(Host, Port, Options, infinity);
connect(Socket, Options, Timeout) ->
    ssl2_hand_back:upgrade(client, Socket, Options, Timeout).

-spec connect(term(), inet:port_number(), list(), timeout()) -> term().
connect(Host, Port, Options, Timeout) ->
    ssl2_hand_back:connect(Host, Port, Options, Timeout).

-spec listen(inet:port_number(), list()) -> term().
listen(_Port, []) ->
    {error, nooptions};
listen(Port, Options) ->
    ssl2_hand_back:listen(Port, Options).

-spec handshake(term()) -> term().
handshake(Socket) -> handshake(Socket, infinity).

-spec handshake(term(), list() | timeout()) -> term().
handshake(Socket, Timeout) when is_integer(Timeout); Timeout =:= infinity ->
    case module_for(Socket) of
        ssl2_compat -> ssl2_hand_back:explain(late_options, ssl2_compat:handshake(Socket, Timeout));
        Otp -> Otp:handshake(Socket, Timeout)
    end;
handshake(Socket, Options) ->
    handshake(Socket, Options, infinity).

-spec handshake(term(), list(), timeout()) -> term().
handshake(Socket, Options, Timeout) ->
    case ssl2_upgrade:is_upgrade(Socket, Options) of
        true -> ssl2_hand_back:upgrade(server, Socket, Options, Timeout);
        false -> extend(handshake, Socket, Options, Timeout)
    end.

%% Open sockets

-spec transport_accept(term()) -> term().
transport_accept(Listener) -> transport_accept(Listener, infinity).

-spec transport_accept(term(), term()) -> term().
transport_accept(Listener, Timeout) ->
    case module_for(Listener) of
        ssl2_compat -> ssl2_compat:transport_accept(Listener, Timeout);
        _ -> ssl2_hand_back:accept(Listener, Timeout)
    end.

-spec handshake_continue(term(), term()) -> term().
handshake_continue(Socket, Options) -> handshake_continue(Socket, Options, infinity).

-spec handshake_continue(term(), term(), term()) -> term().
handshake_continue(Socket, Options, Timeout) -> extend(handshake_continue, Socket, Options, Timeout).

-spec handshake_cancel(term()) -> term().
handshake_cancel(Socket) -> (module_for(Socket)):handshake_cancel(Socket).

-spec send(term(), term()) -> term().
send(Socket, Data) -> (module_for(Socket)):send(Socket, Data).

-spec recv(term(), term()) -> term().
recv(Socket, Length) -> (module_for(Socket)):recv(Socket, Length).

-spec recv(term(), term(), term()) -> term().
recv(Socket, Length, Timeout) -> (module_for(Socket)):recv(Socket, Length, Timeout).

-spec setopts(term(), term()) -> term().
setopts(Socket, Options) -> (module_for(Socket)):setopts(Socket, Options).

-spec getopts(term(), term()) -> term().
getopts(Socket, Names) -> (module_for(Socket)):getopts(Socket, Names).

-spec getstat(term()) -> term().
getstat(Socket) -> (module_for(Socket)):getstat(Socket).

-spec getstat(term(), term()) -> term().
getstat(Socket, Names) -> (module_for(Socket)):getstat(Socket, Names).

-spec controlling_process(term(), term()) -> term().
controlling_process(Socket, Pid) -> (module_for(Socket)):controlling_process(Socket, Pid).

-spec shutdown(term(), term()) -> term().
shutdown(Socket, How) -> (module_for(Socket)):shutdown(Socket, How).

-spec close(term()) -> term().
close(Socket) -> (module_for(Socket)):close(Socket).

-spec close(term(), term()) -> term().
close(Socket, How) -> ssl2_hand_back:explain(downgrade, (module_for(Socket)):close(Socket, How)).

-spec peername(term()) -> term().
peername(Socket) -> (module_for(Socket)):peername(Socket).

-spec sockname(term()) -> term().
sockname(Socket) -> (module_for(Socket)):sockname(Socket).

-spec peercert(term()) -> term().
peercert(Socket) -> (module_for(Socket)):peercert(Socket).

-spec negotiated_protocol(term()) -> term().
negotiated_protocol(Socket) -> (module_for(Socket)):negotiated_protocol(Socket).

-spec connection_information(term()) -> term().
connection_information(Socket) -> (module_for(Socket)):connection_information(Socket).

-spec connection_information(term(), term()) -> term().
connection_information(Socket, Items) -> (module_for(Socket)):connection_information(Socket, Items).

-spec renegotiate(term()) -> term().
renegotiate(Socket) -> ssl2_hand_back:explain(renegotiation, (module_for(Socket)):renegotiate(Socket)).

-spec update_keys(term(), term()) -> term().
update_keys(Socket, Type) -> (module_for(Socket)):update_keys(Socket, Type).

-spec export_key_materials(term(), term(), term(), term()) -> term().
export_key_materials(Socket, Labels, Contexts, Lengths) ->
    (module_for(Socket)):export_key_materials(Socket, Labels, Contexts, Lengths).

-spec export_key_materials(term(), term(), term(), term(), term()) -> term().
export_key_materials(Socket, Labels, Contexts, Lengths, Consume) ->
    (module_for(Socket)):export_key_materials(Socket, Labels, Contexts, Lengths, Consume).

-spec prf(term(), term(), term(), term(), term()) -> term().
prf(Socket, Secret, Label, Seed, Length) -> (module_for(Socket)):prf(Socket, Secret, Label, Seed, Length).

%% The lists of algorithms come from OTP's module. Programs make options of them that must also serve a connection that
%% is handed back, and OTP's own processes take their defaults from them.

-spec versions() -> term().
versions() -> (otp()):versions().

-spec cipher_suites(term(), term()) -> term().
cipher_suites(Which, Version) -> (otp()):cipher_suites(Which, Version).

-spec cipher_suites(term(), term(), term()) -> term().
cipher_suites(Which, Version, Format) -> (otp()):cipher_suites(Which, Version, Format).

-spec filter_cipher_suites(term(), term()) -> term().
filter_cipher_suites(Suites, Filters) -> (otp()):filter_cipher_suites(Suites, Filters).

-spec prepend_cipher_suites(term(), term()) -> term().
prepend_cipher_suites(Preferred, Suites) -> (otp()):prepend_cipher_suites(Preferred, Suites).

-spec append_cipher_suites(term(), term()) -> term().
append_cipher_suites(Deferred, Suites) -> (otp()):append_cipher_suites(Deferred, Suites).

-spec signature_algs(term(), term()) -> term().
signature_algs(Which, Version) -> (otp()):signature_algs(Which, Version).

-spec eccs() -> term().
eccs() -> (otp()):eccs().

-spec eccs(term()) -> term().
eccs(Version) -> (otp()):eccs(Version).

-spec groups() -> term().
groups() -> (otp()):groups().

-spec groups(term()) -> term().
groups(Which) -> (otp()):groups(Which).

-spec format_error(term()) -> term().
format_error(Reason) -> ssl2_hand_back:format_error(Reason).

-spec suite_to_str(term()) -> term().
suite_to_str(Suite) -> (otp()):suite_to_str(Suite).

-spec suite_to_openssl_str(term()) -> term().
suite_to_openssl_str(Suite) -> (otp()):suite_to_openssl_str(Suite).

-spec str_to_suite(term()) -> term().
str_to_suite(Name) -> (otp()):str_to_suite(Name).

%% The rest of OTP's application calls these.

-spec tls_version(term()) -> term().
tls_version(Version) -> (otp()):tls_version(Version).

-spec handle_options(term(), term()) -> term().
handle_options(Options, Role) -> (otp()):handle_options(Options, Role).

-spec handle_options(term(), term(), term()) -> term().
handle_options(Options, Role, Host) -> (otp()):handle_options(Options, Role, Host).

-spec update_options(term(), term(), term()) -> term().
update_options(Options, Role, Old) -> (otp()):update_options(Options, Role, Old).

-spec handle_trace(term(), term(), term()) -> term().
handle_trace(Profile, Event, Stack) -> (otp()):handle_trace(Profile, Event, Stack).

extend(Function, Socket, Options, Timeout) ->
    case module_for(Socket) of
        ssl2_compat -> ssl2_hand_back:explain(late_options, ssl2_compat:Function(Socket, Options, Timeout));
        _ -> ssl2_hand_back:extend(Function, Socket, Options, Timeout)
    end.

module_for(Socket) ->
    case ssl2_api:is_ours(Socket) of
        true -> ssl2_compat;
        false -> otp()
    end.

otp() ->
    case ssl2_replace_state:otp_module() of
        undefined -> ssl2_compat;
        Module -> Module
    end.
