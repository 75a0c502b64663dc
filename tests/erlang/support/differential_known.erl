%% Every deliberate difference between `ssl2_compat' and `ssl' that the differential scenarios meet.
%% docs/migrating.md gives them to users.
-module(differential_known).

-export([all/0, find/1]).

%% {Scenario, the OTP releases that differ, what ssl2_compat gives, why}
all() ->
    [{active_counter_lowered, all, [ok, {ok, [{active, 3}]}, []],
      "A negative count is added to the counter, as inet documents. ssl goes passive on any negative count."},
     {renegotiation, all, {error, notsup}, "BoringSSL does not renegotiate."},
     {downgrade, all, refused, "The engine does not give a descriptor back."},
     {server_name_on_a_client, all, {ok, [{sni_hostname, "localhost"}]}, "ssl reports the name only on a server."},
     {server_has_another_name, {before, 26}, {error, {tls_alert, bad_certificate}}, "The alert is OTP 29's."},
     {option_given_twice, {before, 26}, [{ok, <<"last">>}, {ok, [{packet, 2}]}],
      "The last always wins. On OTP 25 it depends on where `versions' stands."},
     {datagrams, all, {error, {options, {protocol, dtls}}}, "There is no DTLS."},
     {legacy_algorithms, all, [false, false, false, true], "The lists name only what the engine can do."},
     {unknown_option, all, {error, {options, {no_such, 1}}}, "An error that names the option, where ssl exits."},
     {upgrade_of_a_closed_socket, all, {error, closed}, "ssl crashes, or blames DTLS."},
     {client_gives_no_options, {before, 26},
      {error, {options, incompatible, [{verify, verify_peer}, {cacerts, undefined}]}},
      "A client verifies by default, as from OTP 26 on."}].

find(Scenario) ->
    case [Ours || {Name, Releases, Ours, _} <- all(), Name =:= Scenario, applies(Releases)] of
        [Ours] -> {ok, Ours};
        [] -> none
    end.

applies(all) -> true;
applies({before, Release}) -> list_to_integer(erlang:system_info(otp_release)) < Release.
