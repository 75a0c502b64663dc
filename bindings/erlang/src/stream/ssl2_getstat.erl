%% @private
%% The NIF's counters under inet's names. They count plaintext, with packet headers, as it is sent and handed out.
-module(ssl2_getstat).

-export([select/2]).

-spec select(term(), tuple()) -> {ok, [{atom(), non_neg_integer()}]} | {error, einval}.
select(Names, {{InBytes, InCount, InMax}, {OutBytes, OutCount, OutMax}, Queued}) ->
    pick(Names, [
        {recv_oct, InBytes},
        {recv_cnt, InCount},
        {recv_max, InMax},
        {recv_avg, InBytes div max(InCount, 1)},
        {recv_dvi, 0},
        {send_oct, OutBytes},
        {send_cnt, OutCount},
        {send_max, OutMax},
        {send_avg, OutBytes div max(OutCount, 1)},
        {send_pend, Queued}
    ]).

pick(all, All) ->
    {ok, All};
pick(Names, All) when length(Names) >= 0 ->
    Picked = [lists:keyfind(Name, 1, All) || Name <- Names],
    case lists:member(false, Picked) of
        true -> {error, einval};
        false -> {ok, Picked}
    end;
pick(_, _) ->
    {error, einval}.
