%% @private
%% The NIF. No function holds a scheduler for longer than it takes to copy 512 KiB.
%%
%% A channel function raises `{violation, Text}' if the engine has written something impossible. A stream function
%% returns `{error, closed}' instead, and tells the dispatcher. The dispatcher is sent `{Tag, Stream}' with the tags
%% `service' (call serve/1), `sweep' (start sweeping), `finished' and `owner_down' (close it), and `violation'.
-module(ssl2_nif).

-export([posix/1, dup/1, fd_number/1, fd_option/5, fd_close/1]).
-export([shared_map_new/1, shared_map_find/2, halt_driver/0, spare_address_space/0]).
-export([link_connect/1, link_open/1, link_send/3, link_send_large/3, link_service/1, link_close/1]).
-export([channel_map/5, channel_open/3, channel_release/2, channel_poll/2, channel_sweep/1]).
-export([channel_exit/1, channel_end/1]).
-export([send/2, send/3, withdraw/2, accept_waiting/1, end_output/1, await_written/2, fail_output/2]).
-export([set_carrier/2, transit/1, passed_on/1]).
-export([recv/3, stop_waiting/2, commit/4, end_input/3, stop_input/2, close_input/1, synced/2, kick/1]).
-export([establish/1, serve/1, serve_later/1, configure/2, settings/1, owner/1, set_owner/2, traffic/1]).

-on_load(load/0).

-type fd() :: reference().
-type shared_map() :: reference().
-type link() :: reference().
-type channel() :: reference().
-type stream() :: reference().
-type error() :: {error, atom()}.
%% Input of a packet type that the NIF does not frame, for erlang:decode_packet/3. No byte is consumed until the verdict
%% is given to commit/4.
-type undecoded() :: {decode, Mark :: non_neg_integer(), InHeaders :: boolean(), Settings :: map(), binary()}.
-type verdict() ::
    {ok, Consumed :: non_neg_integer(), InHeaders :: boolean(), Packet :: term()}
    | {more, AtLeast :: pos_integer()}
    | {error, term()}.
%% Messages from two senders can overtake each other. So before the sender changes, to the caller (`sync_first') or to
%% the dispatcher (`sync'), the caller must flush what is on its way to the owner, and then give the mark to synced/2.
-type sync() :: {sync_first | sync, Owner :: pid(), Mark :: non_neg_integer()}.
%% `more': the dispatcher is gone, so the caller must deliver the rest with serve/1.
-type kicked() :: ok | more | sync() | error().
-type traffic() :: {Bytes :: non_neg_integer(), Messages :: non_neg_integer(), Largest :: non_neg_integer()}.
-export_type([fd/0, shared_map/0, link/0, channel/0, stream/0, undecoded/0, verdict/0, kicked/0]).

-define(NIF, erlang:nif_error(not_loaded)).

%% A release loads every module at boot, and would not boot if this failed for a build without the NIF.
load() ->
    case ssl2_build:is_native() of
        true -> erlang:load_nif(ssl2_build:nif(), 0);
        false -> ok
    end.

-spec posix(non_neg_integer()) -> atom().
posix(_Errno) -> ?NIF.

%% A copy of one of the VM's descriptors, which can be sent once.
-spec dup(non_neg_integer()) -> {ok, fd()} | error().
dup(_Number) -> ?NIF.

%% The descriptor's number. The resource still owns the descriptor.
-spec fd_number(fd()) -> integer().
fd_number(_Fd) -> ?NIF.

%% Sets or reads a socket option. To read, give a value that is as long as the answer may be.
-spec fd_option(fd(), set_options | get_options, integer(), integer(), binary()) -> {ok, binary()} | error().
fd_option(_Fd, _Verb, _Level, _Name, _Value) -> ?NIF.

-spec fd_close(fd()) -> ok.
fd_close(_Fd) -> ?NIF.

%% Copies a map into a resource, from which any process can read one value without copying the rest.
-spec shared_map_new(map()) -> shared_map().
shared_map_new(_Map) -> ?NIF.

-spec shared_map_find(shared_map(), term()) -> {ok, term()} | error.
shared_map_find(_SharedMap, _Key) -> ?NIF.

%% The name of the driver whose port holds a halt: see nif/halt.h.
-spec halt_driver() -> string().
halt_driver() -> ?NIF.

%% How many bytes the VM can spend on mapping segments.
-spec spare_address_space() -> non_neg_integer().
spare_address_space() -> ?NIF.

-spec link_connect(binary()) -> {ok, link()} | error().
link_connect(_Path) -> ?NIF.

-spec link_open(fd()) -> {ok, link()} | error().
link_open(_Fd) -> ?NIF.

-spec link_send(link(), binary(), [fd()]) -> ok | error().
link_send(_Link, _Payload, _Fds) -> ?NIF.

%% The same on a dirty scheduler.
-spec link_send_large(link(), binary(), [fd()]) -> ok | error().
link_send_large(_Link, _Payload, _Fds) -> ?NIF.

-spec link_service(link()) -> {open | closed, [{binary(), [fd()]}]}.
link_service(_Link) -> ?NIF.

-spec link_close(link()) -> ok.
link_close(_Link) -> ?NIF.

%% The caller becomes the dispatcher.
-spec channel_map(non_neg_integer(), non_neg_integer(), fd(), fd(), non_neg_integer() | default) ->
    {ok, channel()} | error().
channel_map(_Slots, _BudgetBytes, _Segment, _Doorbell, _SpinMicroseconds) -> ?NIF.

-spec channel_open(channel(), non_neg_integer(), tuple()) -> stream().
channel_open(_Channel, _Handle, _ApiDescription) -> ?NIF.

%% Gives the socket's storage to other sockets. Call it only after the engine has answered Close, since it may use the
%% rings until then.
-spec channel_release(channel(), non_neg_integer()) -> ok.
channel_release(_Channel, _Handle) -> ?NIF.

%% Ends every socket, and frees no storage, since the engine may still be reading it.
-spec channel_end(channel()) -> ok.
channel_end(_Channel) -> ?NIF.

%% Tells the engine that the VM is exiting. Call it once every socket has been closed, and again to see how far delivery
%% has got.
-spec channel_exit(channel()) -> ssl2_delivery:t().
channel_exit(_Channel) -> ?NIF.

%% After `wait', a select message comes when the doorbell rings.
-spec channel_poll(channel(), boolean()) -> more | yield | wait.
channel_poll(_Channel, _Rung) -> ?NIF.

%% After `wait', call again in a second.
-spec channel_sweep(channel()) -> more | wait | ok.
channel_sweep(_Channel) -> ?NIF.

-spec send(stream(), binary() | [binary()]) -> ok | busy | flatten | error().
send(_Stream, _Data) -> ?NIF.

%% After `wait', `{Ref, ok | error()}' comes.
-spec send(stream(), binary() | [binary()], reference()) -> ok | wait | flatten | error().
send(_Stream, _Data, _Ref) -> ?NIF.

%% Cancels a wait. Returns false if the answer to Ref has been sent already.
-spec withdraw(stream(), reference()) -> boolean().
withdraw(_Stream, _Ref) -> ?NIF.

%% Accepts every send that is waiting for room, so that a close delivers those too.
-spec accept_waiting(stream()) -> ok | error().
accept_waiting(_Stream) -> ?NIF.

%% Makes each later send wait until the carrier calls passed_on/1. The carrier gets the message `encrypted' when
%% transit/1 stops returning `encrypting'.
-spec set_carrier(stream(), pid()) -> ok | error().
set_carrier(_Stream, _Carrier) -> ?NIF.

%% How far the engine has got with the message that was last accepted. After `encrypted', all its ciphertext can be
%% read.
-spec transit(stream()) -> none | encrypting | encrypted | error().
transit(_Stream) -> ?NIF.

-spec passed_on(stream()) -> ok | error().
passed_on(_Stream) -> ?NIF.

%% Refuses further sends, and gives the position at which the stream ends.
-spec end_output(stream()) -> non_neg_integer().
end_output(_Stream) -> ?NIF.

%% After `wait', `{Ref, _}' comes when nothing is queued in the VM.
-spec await_written(stream(), reference()) -> ok | wait.
await_written(_Stream, _Ref) -> ?NIF.

-spec fail_output(stream(), atom()) -> ok.
fail_output(_Stream, _Reason) -> ?NIF.

%% After `wait', `{Ref, more}' comes, or `{Ref, {ok, Packet}}' with a small packet.
-spec recv(stream(), non_neg_integer(), reference()) -> {ok, term()} | {error, term()} | more | wait | undecoded().
recv(_Stream, _Length, _Ref) -> ?NIF.

-spec stop_waiting(stream(), reference()) -> ok.
stop_waiting(_Stream, _Ref) -> ?NIF.

-spec commit(stream(), non_neg_integer(), boolean(), verdict()) -> ok | stale | error().
commit(_Stream, _Mark, _AsMessage, _Verdict) -> ?NIF.

%% Ends the incoming stream at the position that the engine has reported.
-spec end_input(stream(), non_neg_integer(), term()) -> kicked().
end_input(_Stream, _Position, _Reason) -> ?NIF.

%% Ends the incoming stream here, and lets go of its ring.
-spec stop_input(stream(), Unread :: keep | discard) -> kicked().
stop_input(_Stream, _Unread) -> ?NIF.

-spec synced(stream(), non_neg_integer()) -> ok | error().
synced(_Stream, _Mark) -> ?NIF.

%% Delivers buffered input to the owner, if the socket is active.
-spec kick(stream()) -> kicked().
kick(_Stream) -> ?NIF.

-spec close_input(stream()) -> boolean().
close_input(_Stream) -> ?NIF.

-spec establish(stream()) -> kicked().
establish(_Stream) -> ?NIF.

%% One bounded turn of queued sends and active deliveries.
-spec serve(stream()) -> ok | more | undecoded() | sync() | error().
serve(_Stream) -> ?NIF.

-spec serve_later(stream()) -> ok.
serve_later(_Stream) -> ?NIF.

-spec configure(stream(), [{atom(), term()}]) -> kicked().
configure(_Stream, _CheckedOptions) -> ?NIF.

-spec settings(stream()) -> {ok, #{atom() => term()}} | error().
settings(_Stream) -> ?NIF.

-spec owner(stream()) -> {ok, pid()} | error().
owner(_Stream) -> ?NIF.

-spec set_owner(stream(), pid()) -> ok | error().
set_owner(_Stream, _Owner) -> ?NIF.

-spec traffic(stream()) -> {Received :: traffic(), Sent :: traffic(), QueuedBytes :: non_neg_integer()}.
traffic(_Stream) -> ?NIF.
