%% @private
%% Addresses and socket options between inet's terms and the kernel's, as the control protocol carries them.
-module(ssl2_inet).

-export([encode_ip/1, decode_ip/1, encode_address/2, decode_address/1, bind_address/2]).
-export([encode_option/2, query/1, name/1, decode_option/1, decode_option/2]).
-export([flatten/1, is_socket_option/1]).

-type option() :: #{level := integer(), name := integer(), value := binary()}.
-type name() :: atom() | {raw, integer(), integer(), non_neg_integer() | binary()}.
-export_type([option/0, name/0]).

-define(SOL_SOCKET, 1).
-define(IPPROTO_IP, 0).
-define(IPPROTO_TCP, 6).
-define(IPPROTO_IPV6, 41).

-spec encode_ip(inet:ip_address()) -> binary().
encode_ip({A, B, C, D}) -> <<A, B, C, D>>;
encode_ip(Ip) -> <<<<Part:16>> || Part <- tuple_to_list(Ip)>>.

-spec decode_ip(binary()) -> inet:ip_address().
decode_ip(<<A, B, C, D>>) -> {A, B, C, D};
decode_ip(<<_:128>> = Ip) -> list_to_tuple([Part || <<Part:16>> <= Ip]).

-spec encode_address(inet:ip_address(), inet:port_number()) -> #{ip := binary(), port := inet:port_number()}.
encode_address(Ip, Port) ->
    #{ip => encode_ip(Ip), port => Port}.

-spec decode_address(map()) -> {inet:ip_address(), inet:port_number()} | undefined.
decode_address(#{ip := Ip, port := Port}) when byte_size(Ip) =:= 4; byte_size(Ip) =:= 16 -> {decode_ip(Ip), Port};
decode_address(_) -> undefined.

%% The local address that the options `ip' and `port' ask for.
-spec bind_address(inet | inet6, map()) -> #{ip := binary(), port := inet:port_number()}.
bind_address(Family, Bind) ->
    encode_address(ip(Family, maps:get(ip, Bind, any)), maps:get(port, Bind, 0)).

ip(inet, any) -> {0, 0, 0, 0};
ip(inet, loopback) -> {127, 0, 0, 1};
ip(inet6, any) -> {0, 0, 0, 0, 0, 0, 0, 0};
ip(inet6, loopback) -> {0, 0, 0, 0, 0, 0, 0, 1};
ip(_, Ip) -> Ip.

-spec encode_option(atom(), term()) -> {ok, option()} | invalid | unknown.
encode_option(raw, {Level, Name, Value}) when
    Level band 16#ffff =:= Level, Name band 16#ffff =:= Name, is_binary(Value)
->
    {ok, #{level => Level, name => Name, value => Value}};
encode_option(raw, _) ->
    invalid;
encode_option(Option, Value) ->
    case {kernel_option(Option), Value} of
        {unknown, _} -> unknown;
        {{Level, Name, boolean}, true} -> encode_option(raw, {Level, Name, <<1:32/native>>});
        {{Level, Name, boolean}, false} -> encode_option(raw, {Level, Name, <<0:32/native>>});
        {{Level, Name, integer}, N} when N band 16#7fffffff =:= N -> encode_option(raw, {Level, Name, <<N:32/native>>});
        _ -> invalid
    end.

%% The option that a request must hold in order to read the named one from the kernel.
-spec query(term()) -> {ok, option()} | invalid | unknown.
query({raw, Level, Name, Size}) when Size band 16#ffff =:= Size ->
    encode_option(raw, {Level, Name, <<0:Size/unit:8>>});
query({raw, Level, Name, Buffer}) ->
    encode_option(raw, {Level, Name, Buffer});
query(Option) ->
    case kernel_option(Option) of
        {Level, Name, _} -> encode_option(raw, {Level, Name, <<0:32>>});
        unknown -> unknown
    end.

%% The name that inet has for a kernel option.
-spec name(option()) -> name().
name(#{level := Level, name := Name, value := Value}) ->
    case [Option || {Option, {L, N, _}} <- maps:to_list(kernel_options()), {L, N} =:= {Level, Name}] of
        [Option] when byte_size(Value) =:= 4 -> Option;
        _ -> {raw, Level, Name, Value}
    end.

-spec decode_option(option()) -> tuple().
decode_option(Option) ->
    decode_option(name(Option), Option).

-spec decode_option(name(), option()) -> tuple().
decode_option({raw, Level, Name, _}, #{value := Value}) ->
    {raw, Level, Name, Value};
decode_option(Option, #{value := <<N:32/signed-native>>}) ->
    case kernel_option(Option) of
        {_, _, boolean} -> {Option, N =/= 0};
        {_, _, integer} -> {Option, N}
    end.

%% Flattens nested lists of options, which `ssl' accepts. An improper list stays as it is, for the caller to refuse.
-spec flatten(list()) -> list().
flatten(Options) ->
    lists:flatmap(fun(Nested) when length(Nested) >= 0 -> flatten(Nested); (Option) -> [Option] end, Options).

%% Whether gen_tcp knows the option's name. The value is not checked.
-spec is_socket_option(term()) -> boolean().
is_socket_option(Option) when tuple_size(Option) > 1 ->
    is_map_key(element(1, Option), kernel_options()) orelse
        lists:member(element(1, Option), [
            active, backlog, bind_to_device, buffer, cb_info, debug, delay_send, deliver, exclusiveaddruse,
            exit_on_close, fd, header, high_msgq_watermark, high_watermark, ifaddr, inet6, inet_backend, ip,
            line_delimiter, linger, low_msgq_watermark, low_watermark, mode, netns, packet, packet_size, port, priority,
            raw, read_ahead, read_packets, recvtclass, recvtos, recvttl, send_timeout, send_timeout_close,
            show_econnreset, tcp_module
        ]);
is_socket_option(Option) ->
    lists:member(Option, [binary, list, inet, inet6, local]).

kernel_option(Option) ->
    maps:get(Option, kernel_options(), unknown).

kernel_options() ->
    #{
        reuseaddr => {?SOL_SOCKET, 2, boolean},
        dontroute => {?SOL_SOCKET, 5, boolean},
        sndbuf => {?SOL_SOCKET, 7, integer},
        recbuf => {?SOL_SOCKET, 8, integer},
        keepalive => {?SOL_SOCKET, 9, boolean},
        reuseport => {?SOL_SOCKET, 15, boolean},
        reuseport_lb => {?SOL_SOCKET, 15, boolean},
        tos => {?IPPROTO_IP, 1, integer},
        ttl => {?IPPROTO_IP, 2, integer},
        nodelay => {?IPPROTO_TCP, 1, boolean},
        nopush => {?IPPROTO_TCP, 3, boolean},
        keepidle => {?IPPROTO_TCP, 4, integer},
        keepintvl => {?IPPROTO_TCP, 5, integer},
        keepcnt => {?IPPROTO_TCP, 6, integer},
        user_timeout => {?IPPROTO_TCP, 18, integer},
        ipv6_v6only => {?IPPROTO_IPV6, 26, boolean},
        tclass => {?IPPROTO_IPV6, 67, integer}
    }.
