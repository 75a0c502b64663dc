%% @private
%% Keeps OTP's `ssl' from silently ignoring an option. OTP notices an unknown option only when it passes that to
%% gen_tcp, which it does not do in an upgrade, in `sni_hosts', for the result of `sni_fun', or in the calls that add
%% options to a handshake.
-module(ssl2_otp_options).

-export([check/1, are_known/2, guard/1]).

-define(ADDITIONS, [chain, crlfile, crls, identity, rfc2818_verification_hostname, verify_type]).

%% Refuses the options that only ssl2 has. Any other fault is left for OTP to find.
-spec check(term()) -> ok | {error, {options, {atom(), term()}}}.
check(Options) ->
    case additions(Options) of
        [] -> ok;
        [{Name, Value} | _] -> {error, {options, {Name, ssl2_tls_options:shown(Name, Value)}}}
    end.

%% Whether the running OTP would act on each of them, or refuse it.
-spec are_known(new | upgrade, list()) -> boolean().
are_known(Kind, Options) ->
    Release = list_to_integer(erlang:system_info(otp_release)),
    OfOthers = [cert_policy_opts || Release < 26] ++ [if Release < 27 -> stapling; true -> ocsp_stapling end],
    not lists:any(fun(Name) -> lists:keymember(Name, 1, Options) end, OfOthers) andalso
        (Kind =:= new orelse lists:all(fun has_known_name/1, Options)).

%% The same options, but an `sni_fun' fails the handshake if check/1 refuses what it returns.
-spec guard(term()) -> term().
guard(Options) when length(Options) >= 0 -> lists:map(fun guard/1, Options);
guard({sni_fun, Fun}) when is_function(Fun, 1) -> {sni_fun, fun(Name) -> checked(Fun(Name)) end};
guard(Option) -> Option.

checked(Options) ->
    case check(Options) of
        ok -> Options;
        {error, Reason} -> error({sni_fun, {unknown_to_otp_ssl, Reason}})
    end.

additions(Options) when length(Options) >= 0 -> lists:flatmap(fun additions/1, Options);
additions({sni_hosts, Hosts}) when length(Hosts) >= 0 -> additions([Options || {_, Options} <- Hosts]);
additions({certs_keys, List}) when length(List) >= 0 -> additions([maps:to_list(Each) || #{} = Each <- List]);
additions({Name, _} = Option) -> [Option || lists:member(Name, ?ADDITIONS)];
additions(_) -> [].

has_known_name({Name, _} = Option) ->
    ssl2_tls_options:is_known(Name) orelse ssl2_inet:is_socket_option(Option);
has_known_name(Option) ->
    ssl2_inet:is_socket_option(Option).
