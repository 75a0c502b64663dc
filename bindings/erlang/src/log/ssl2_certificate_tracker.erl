%% @private
%% Tracks the certificates that this VM has in use, and decides when each is to be reported. The module is pure: callers
%% pass the time. A certificate is remembered for a day after its last use, or a client's would be reported as newly
%% loaded for each connection.
-module(ssl2_certificate_tracker).

-export([new/0, hold/4, release/3, review/2, next_review/1]).

-record(entry, {
    certificate :: ssl2_certificate:t(),
    uses = 0 :: non_neg_integer(),
    last_used :: integer(),
    warned = none :: none | {ssl2_certificate:validity(), At :: integer()}
}).

-record(tracker, {
    holders = #{} :: #{pid() => #{Id :: term() => #{fingerprint() => ssl2_certificate:t()}}},
    entries = #{} :: #{fingerprint() => #entry{}},
    %% What each file held when it was last loaded.
    files = #{} :: #{binary() => fingerprint()},
    next_review = never :: integer() | never,
    forget_at_size = 0 :: non_neg_integer()
}).

-type fingerprint() :: binary().
-type event() :: {loaded | renewed | expiring, ssl2_certificate:t()}.
-opaque t() :: #tracker{}.
-export_type([t/0, event/0]).

-define(DAY, 86400).
%% About this many certificates are remembered after their last use.
-define(MOST_REMEMBERED, 20000).

-spec new() -> t().
new() ->
    #tracker{forget_at_size = ?MOST_REMEMBERED}.

%% Replaces the certificates that a process holds under this id.
-spec hold({pid(), term()}, [ssl2_certificate:t()], integer(), t()) -> {[event()], t()}.
hold({Pid, Id}, Certificates, Now, #tracker{holders = Holders} = Tracker) ->
    Held = maps:get(Pid, Holders, #{}),
    Old = maps:get(Id, Held, #{}),
    New = maps:from_list([{Fingerprint, Each} || #{fingerprint := Fingerprint} = Each <- Certificates]),
    StillHeld = if New =:= #{} -> maps:remove(Id, Held); true -> Held#{Id => New} end,
    Removed = maps:without(maps:keys(New), Old),
    Released = remove_uses(Removed, Now, Tracker#tracker{holders = Holders#{Pid => StillHeld}}),
    Added = maps:values(maps:without(maps:keys(Old), New)),
    {Events, Next} = lists:mapfoldl(fun(Each, Acc) -> add_use(Each, Now, Acc) end, Released, Added),
    {lists:append(Events), limit(Next)}.

-spec release(pid(), integer(), t()) -> t().
release(Pid, Now, #tracker{holders = Holders} = Tracker) ->
    maps:fold(fun(_, Certificates, Acc) -> remove_uses(Certificates, Now, Acc) end,
              Tracker#tracker{holders = maps:remove(Pid, Holders)}, maps:get(Pid, Holders, #{})).

%% Gives the warnings that are due.
-spec review(integer(), t()) -> {[event()], t()}.
review(Now, Tracker) ->
    #tracker{entries = Entries} = Remaining = forget(fun(LastUsed) -> Now >= LastUsed + ?DAY end, Tracker),
    Start = Remaining#tracker{next_review = if Entries =:= #{} -> never; true -> Now + ?DAY end},
    InUse = [Entry || #entry{uses = Uses} = Entry <- maps:values(Entries), Uses > 0],
    {Events, Next} = lists:mapfoldl(fun(Entry, Acc) -> remind(Entry, Now, Acc) end, Start, InUse),
    {lists:append(Events), Next}.

-spec next_review(t()) -> integer() | never.
next_review(#tracker{next_review = Time}) ->
    Time.

add_use(#{fingerprint := Fingerprint, file := File} = Certificate, Now, #tracker{entries = Entries} = Tracker) ->
    #tracker{files = Files} = Tracker,
    IsRenewal = File =/= <<>> andalso maps:get(File, Files, Fingerprint) =/= Fingerprint,
    Events = [{renewed, Certificate} || IsRenewal] ++
        [{loaded, Certificate} || not IsRenewal, not is_map_key(Fingerprint, Entries)],
    #entry{uses = Uses} = Entry = maps:get(Fingerprint, Entries, #entry{certificate = Certificate, last_used = Now}),
    {Warnings, Next} = remind(Entry#entry{certificate = Certificate, uses = Uses + 1}, Now,
                              Tracker#tracker{files = Files#{File => Fingerprint}}),
    {Events ++ Warnings, Next}.

remove_uses(Certificates, Now, #tracker{entries = Entries} = Tracker) ->
    Drop = fun(#entry{uses = Uses} = Entry) -> Entry#entry{uses = Uses - 1, last_used = Now} end,
    Updated = maps:fold(fun(Key, _, Acc) -> maps:update_with(Key, Drop, Acc) end, Entries, Certificates),
    Tracker#tracker{entries = Updated}.

%% Warns whenever a certificate's validity changes to anything but `valid', and then once a day.
remind(#entry{certificate = Certificate, warned = Warned} = Entry, Now, Tracker) ->
    case {ssl2_certificate:validity(Certificate, Now), Warned} of
        {valid, _} -> {[], store(Entry, Now + ?DAY, Now, Tracker)};
        {Same, {Same, At}} when Now < At + ?DAY -> {[], store(Entry, At + ?DAY, Now, Tracker)};
        {Validity, _} ->
            {[{expiring, Certificate}], store(Entry#entry{warned = {Validity, Now}}, Now + ?DAY, Now, Tracker)}
    end.

store(#entry{certificate = #{fingerprint := Fingerprint} = Certificate} = Entry, Due, Now, Tracker) ->
    #tracker{entries = Entries, next_review = Next} = Tracker,
    Tracker#tracker{entries = Entries#{Fingerprint => Entry},
              next_review = lists:min([Next, Due, ssl2_certificate:next_change(Certificate, Now)])}.

limit(#tracker{entries = Entries, files = Files, forget_at_size = Limit} = Tracker)
  when map_size(Entries) > Limit; map_size(Files) > Limit ->
    #tracker{entries = InUse} = Remaining = forget(fun(_) -> true end, Tracker),
    Remaining#tracker{forget_at_size = map_size(InUse) + ?MOST_REMEMBERED};
limit(Tracker) ->
    Tracker.

forget(IsOld, #tracker{entries = Entries} = Tracker) ->
    Stays = fun(_, #entry{uses = Uses, last_used = Last}) -> Uses > 0 orelse not IsOld(Last) end,
    Remaining = maps:filter(Stays, Entries),
    IsCurrent = fun(File, Fingerprint) ->
        case Remaining of
            #{Fingerprint := #entry{certificate = #{file := File}}} -> true;
            _ -> false
        end
    end,
    Tracker#tracker{entries = Remaining, files = maps:filter(IsCurrent, Tracker#tracker.files)}.
