%% @private
%% The certificates that this VM has in use, and what is to be said about them when. It is a plain value, and is told
%% the time. A certificate is remembered for a day after its last use, since a client loads its own again and again.
-module(ssl2_certificate_roll).

-export([new/0, hold/4, release/3, review/2, next_review/1]).

-record(entry, {
    certificate :: ssl2_certificate:t(),
    uses = 0 :: non_neg_integer(),
    last_used :: integer(),
    warned = none :: none | {ssl2_certificate:validity(), At :: integer()}
}).

-record(roll, {
    holders = #{} :: #{pid() => #{Id :: term() => #{fingerprint() => ssl2_certificate:t()}}},
    entries = #{} :: #{fingerprint() => #entry{}},
    %% What each file held when it was last loaded.
    files = #{} :: #{binary() => fingerprint()},
    next_review = never :: integer() | never,
    forget_at_size = 0 :: non_neg_integer()
}).

-type fingerprint() :: binary().
-type news() :: {loaded | renewed | expiring, ssl2_certificate:t()}.
-opaque t() :: #roll{}.
-export_type([t/0, news/0]).

-define(DAY, 86400).
%% Of those that are no longer in use, about this many are remembered.
-define(MOST_REMEMBERED, 20000).

-spec new() -> t().
new() ->
    #roll{forget_at_size = ?MOST_REMEMBERED}.

%% These replace the certificates that a process has under this id.
-spec hold({pid(), term()}, [ssl2_certificate:t()], integer(), t()) -> {[news()], t()}.
hold({Pid, Id}, Certificates, Now, #roll{holders = Holders} = Roll) ->
    Held = maps:get(Pid, Holders, #{}),
    Old = maps:get(Id, Held, #{}),
    New = maps:from_list([{Fingerprint, Each} || #{fingerprint := Fingerprint} = Each <- Certificates]),
    StillHeld = if New =:= #{} -> maps:remove(Id, Held); true -> Held#{Id => New} end,
    Released = let_go(maps:without(maps:keys(New), Old), Now, Roll#roll{holders = Holders#{Pid => StillHeld}}),
    Added = maps:values(maps:without(maps:keys(Old), New)),
    {News, Next} = lists:mapfoldl(fun(Each, Acc) -> take_up(Each, Now, Acc) end, Released, Added),
    {lists:append(News), limit(Next)}.

-spec release(pid(), integer(), t()) -> t().
release(Pid, Now, #roll{holders = Holders} = Roll) ->
    maps:fold(fun(_, Certificates, Acc) -> let_go(Certificates, Now, Acc) end,
              Roll#roll{holders = maps:remove(Pid, Holders)}, maps:get(Pid, Holders, #{})).

%% Gives the warnings that are due.
-spec review(integer(), t()) -> {[news()], t()}.
review(Now, Roll) ->
    #roll{entries = Entries} = Kept = forget(fun(LastUsed) -> Now >= LastUsed + ?DAY end, Roll),
    Start = Kept#roll{next_review = if Entries =:= #{} -> never; true -> Now + ?DAY end},
    InUse = [Entry || #entry{uses = Uses} = Entry <- maps:values(Entries), Uses > 0],
    {News, Next} = lists:mapfoldl(fun(Entry, Acc) -> remind(Entry, Now, Acc) end, Start, InUse),
    {lists:append(News), Next}.

-spec next_review(t()) -> integer() | never.
next_review(#roll{next_review = Time}) ->
    Time.

take_up(#{fingerprint := Fingerprint, file := File} = Certificate, Now, #roll{entries = Entries} = Roll) ->
    #roll{files = Files} = Roll,
    IsRenewal = File =/= <<>> andalso maps:get(File, Files, Fingerprint) =/= Fingerprint,
    News = [{renewed, Certificate} || IsRenewal] ++
        [{loaded, Certificate} || not IsRenewal, not is_map_key(Fingerprint, Entries)],
    #entry{uses = Uses} = Entry = maps:get(Fingerprint, Entries, #entry{certificate = Certificate, last_used = Now}),
    {Warnings, Next} = remind(Entry#entry{certificate = Certificate, uses = Uses + 1}, Now,
                              Roll#roll{files = Files#{File => Fingerprint}}),
    {News ++ Warnings, Next}.

let_go(Certificates, Now, #roll{entries = Entries} = Roll) ->
    Drop = fun(#entry{uses = Uses} = Entry) -> Entry#entry{uses = Uses - 1, last_used = Now} end,
    Roll#roll{entries = maps:fold(fun(Key, _, Acc) -> maps:update_with(Key, Drop, Acc) end, Entries, Certificates)}.

%% A warning comes whenever the certificate gets worse, and then daily.
remind(#entry{certificate = Certificate, warned = Warned} = Entry, Now, Roll) ->
    case {ssl2_certificate:validity(Certificate, Now), Warned} of
        {valid, _} -> {[], store(Entry, Now + ?DAY, Now, Roll)};
        {Same, {Same, At}} when Now < At + ?DAY -> {[], store(Entry, At + ?DAY, Now, Roll)};
        {Validity, _} ->
            {[{expiring, Certificate}], store(Entry#entry{warned = {Validity, Now}}, Now + ?DAY, Now, Roll)}
    end.

store(#entry{certificate = #{fingerprint := Fingerprint} = Certificate} = Entry, Due, Now, Roll) ->
    #roll{entries = Entries, next_review = Next} = Roll,
    Roll#roll{entries = Entries#{Fingerprint => Entry},
              next_review = lists:min([Next, Due, ssl2_certificate:next_change(Certificate, Now)])}.

limit(#roll{entries = Entries, files = Files, forget_at_size = Limit} = Roll)
  when map_size(Entries) > Limit; map_size(Files) > Limit ->
    #roll{entries = InUse} = Kept = forget(fun(_) -> true end, Roll),
    Kept#roll{forget_at_size = map_size(InUse) + ?MOST_REMEMBERED};
limit(Roll) ->
    Roll.

forget(IsOld, #roll{entries = Entries} = Roll) ->
    Kept = maps:filter(fun(_, #entry{uses = Uses, last_used = Last}) -> Uses > 0 orelse not IsOld(Last) end, Entries),
    IsCurrent = fun(File, Fingerprint) ->
        case Kept of
            #{Fingerprint := #entry{certificate = #{file := File}}} -> true;
            _ -> false
        end
    end,
    Roll#roll{entries = Kept, files = maps:filter(IsCurrent, Roll#roll.files)}.
