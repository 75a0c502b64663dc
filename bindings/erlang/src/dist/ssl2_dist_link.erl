%% @private
%% One link to another node, on an established socket. It has three linked processes: OTP's own, which does
%% distribution's handshake and then watches the ticks, a writer, and a reader. Each packet has a length of four bytes
%% before it, and an empty one is a tick. None of the three waits in ssl2's code, so a purge of old code spares them.
-module(ssl2_dist_link).

-export([run/3]).
-export([tick/1, counts/1, setopts/2, getopts/2]).

-include_lib("kernel/include/dist_util.hrl").

-type link() :: {ssl2:socket(), Writer :: pid()}.

%% RunHandshake is one of dist_util's two handshakes, which go on to watch the link until it ends.
-spec run(fun((#hs_data{}) -> no_return()), ssl2:socket(), #hs_data{}) -> no_return().
run(RunHandshake, Socket, Handshake) ->
    Writer = ssl2_dist_writer:start_link(Socket),
    RunHandshake(Handshake#hs_data{
        socket = {Socket, Writer},
        f_send = fun(_, Packet) -> ssl2:send(Socket, Packet) end,
        f_recv = fun(_, Length, Timeout) -> as_list(ssl2:recv(Socket, Length, Timeout)) end,
        f_setopts_pre_nodeup = fun(_) -> ssl2:setopts(Socket, [{packet, raw}, {packet_size, 0}]) end,
        f_setopts_post_nodeup = fun(_) -> ok end,
        f_getll = fun(_) -> {ok, Writer} end,
        f_handshake_complete = fun(_, _, Handle) -> ssl2_dist_writer:begin_traffic(Writer, Handle) end,
        mf_tick = fun ?MODULE:tick/1,
        mf_getstat = fun ?MODULE:counts/1,
        mf_setopts = fun ?MODULE:setopts/2,
        mf_getopts = fun ?MODULE:getopts/2
    }).

as_list({ok, Packet}) -> {ok, binary_to_list(Packet)};
as_list(Error) -> Error.

-spec tick(link()) -> ok.
tick({_, Writer}) ->
    ssl2_dist_writer:tick(Writer).

%% Reads the NIF's counters, which outlast a close. This call must not fail, because it is the reader that reports a
%% closed link.
-spec counts(link()) -> {ok, Reads :: non_neg_integer(), Writes :: non_neg_integer(), Queued :: non_neg_integer()}.
counts({Socket, _}) ->
    {{_, Reads, _}, {_, Writes, _}, Queued} = ssl2_nif:traffic(ssl2_api:unwrap(Socket)),
    {ok, Reads, Writes, Queued}.

-spec setopts(link(), list()) -> ok | {error, term()}.
setopts({Socket, _}, Options) ->
    Own = [active, deliver, packet, packet_size, mode, header, send_timeout],
    case [Option || Option <- Options, Option =:= list orelse lists:member(hd(proplists:get_keys([Option])), Own)] of
        [] -> ssl2:setopts(Socket, Options);
        Refused -> {error, {badopts, Refused}}
    end.

-spec getopts(link(), list()) -> {ok, list()} | {error, term()}.
getopts({Socket, _}, Names) ->
    ssl2:getopts(Socket, Names).
