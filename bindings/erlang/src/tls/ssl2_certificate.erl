%% @private
%% The validity of a certificate that this VM presents, and its description for the log. service/report/expiry.cpp has
%% the same rules for the engine's identities. Times are POSIX seconds.
-module(ssl2_certificate).

-export([validity/2, next_change/2, is_regression/3, describe/2]).

%% As the engine describes it: OwnCertificate in schemas/admin.proto.
-type t() :: #{fingerprint := binary(), names := [binary()], more_names := non_neg_integer(),
               not_before := integer(), not_after := integer(), file := binary()}.
%% A certificate is `expiring' in the last tenth of its life.
-type validity() :: not_yet_valid | valid | expiring | expired.
-export_type([t/0, validity/0]).

-spec validity(t(), integer()) -> validity().
validity(#{not_after := End}, Now) when Now > End -> expired;
validity(#{not_before := Start}, Now) when Now < Start -> not_yet_valid;
validity(Certificate, Now) ->
    case Now >= last_tenth(Certificate) of
        true -> expiring;
        false -> valid
    end.

%% The time at which the certificate's validity next changes.
-spec next_change(t(), integer()) -> integer() | never.
next_change(#{not_before := Start, not_after := End} = Certificate, Now) ->
    case validity(Certificate, Now) of
        not_yet_valid -> Start;
        valid -> last_tenth(Certificate);
        expiring -> End + 1;
        expired -> never
    end.

%% Whether peers would now refuse the new certificate for its dates, and accept the old one.
-spec is_regression(Old :: t(), New :: t(), integer()) -> boolean().
is_regression(Old, New, Now) ->
    is_usable(Old, Now) andalso not is_usable(New, Now).

%% Such as "the certificate for example.com in cert.pem, which is valid until 2031-05-04T12:00:00Z".
-spec describe(t(), integer()) -> binary().
describe(#{names := Names, more_names := More, file := File} = Certificate, Now) ->
    iolist_to_binary(["the certificate for ", lists:join(", ", Names),
                      [[" and ", integer_to_list(More), " more"] || More > 0], [[" in ", File] || File =/= <<>>],
                      ", which ", standing(validity(Certificate, Now), Certificate)]).

standing(not_yet_valid, #{not_before := Start}) -> ["is not valid before ", format_time(Start)];
standing(valid, #{not_after := End}) -> ["is valid until ", format_time(End)];
standing(expiring, #{not_after := End}) -> ["expires soon, at ", format_time(End)];
standing(expired, #{not_after := End}) -> ["expired at ", format_time(End)].

is_usable(#{not_before := Start, not_after := End}, Now) ->
    Start =< Now andalso Now =< End.

last_tenth(#{not_before := Start, not_after := End}) ->
    End - (End - Start) div 10.

%% RFC 3339 has only the years 0 to 9999, so the time is clamped to those.
format_time(Time) ->
    calendar:system_time_to_rfc3339(max(-62167219200, min(Time, 253402300799)), [{offset, "Z"}]).
