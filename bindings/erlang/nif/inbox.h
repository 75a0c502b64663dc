#pragma once

#include <mutex>
#include <vector>

#include "bindings/erlang/nif/api.h"
#include "bindings/erlang/nif/messenger.h"
#include "bindings/erlang/nif/outbox.h"
#include "bindings/erlang/nif/packet_reader.h"
#include "bindings/erlang/nif/pooled_reference.h"

namespace ssl2::nif {

// A socket's receiving half: who gets its packets, and when. Its mutex makes all of the VM's schedulers one consumer,
// and messages are sent under it.
class Inbox {
 public:
  struct Outcome {
    Term result = atoms.ok;
    bool needs_service = false;  // Active delivery has more to do than this call could.
    bool finished = false;       // The end has been reported, and the socket is to close.
  };

  Inbox(const std::shared_ptr<shm::Endpoint>& channel, shm::Slot slot, void* socket, Outbox& outbox, const Api& api)
      : reader_(channel, slot), socket_(socket), outbox_(outbox), api_(api) {}

  // `options` is a list of pairs. Also gives the length of the header that sent packets need.
  Term configure(Env env, Term options, unsigned& header_bytes);
  Term settings(Env env);
  Term traffic(Env env);
  std::size_t unread_bytes();
  void open();

  // Returns false if the socket is closed. Sets `alive` to whether the new owner is.
  bool set_owner(Env env, const ErlNifPid& owner, bool& alive);
  bool is_owner(const ErlNifPid& pid);
  // {ok, Pid}, or {error, closed} if it has none.
  Term owner(Env env);

  // The result is {ok, Packet}, {error, Reason}, undecoded bytes, `more' (call again), or `wait' for the message
  // {Reference, more} or {Reference, {ok, Packet}}.
  Outcome receive(Env env, std::size_t length, Term reference, Budget& budget);
  void stop_waiting(Term reference);
  // Wakes waiting callers, or sends active messages. The result is undecoded bytes only if `can_decode`. It is a
  // `sync_first' request if another process sent the last message, and a `sync' request if the dispatcher would have to
  // get one.
  Outcome deliver(Env env, bool can_decode, const ErlNifPid& dispatcher, Budget& budget);
  void synced(std::uint64_t mark);
  // `verdict` is {ok, Consumed, InHeaders, Packet}, {more, Bytes} or {error, Reason}. Returns `ok' or `stale'.
  Term commit(Env env, std::uint64_t mark, bool as_message, Term verdict);

  // The engine says that nothing follows `position`.
  void end_at(shm::Position position, Term reason);
  // Ends the stream here, and lets go of the ring. What is in it stays readable only with Unread::keep.
  enum class Unread : std::uint8_t { keep, discard };
  void stop(Unread unread);
  // The channel has ended. The ring stays readable, since the engine does not free it without a Close.
  void orphan();
  // Returns false if it was closed already.
  bool close(Env env);

 private:
  enum class State : std::uint8_t { before_handshake, open, end_reported, closed };
  static constexpr int kAlways = -1;
  static constexpr int kOnce = -2;
  struct Waiter {
    ErlNifPid pid;
    PooledReference reference;
    std::size_t length;
  };

  bool set_active(Env env, Term value);
  bool has_message();
  PacketReader::Next next(Env env, std::size_t length, Budget& budget);
  Outcome send_messages(Env env, bool can_decode, Budget& budget);
  void send_packet(Env env, Term packet);
  void send_end(Env env, Term reason);
  bool report_end(Env env);
  void record_end(Term reason);
  [[nodiscard]] bool can_receive(std::size_t length) const;
  void send_to_lone_waiter(Env env, Budget& budget);
  void wake_waiters(Env env);
  void close_locked(Env env);
  Term socket_term(Env env) const { return api_.wrap(env, enif_make_resource(env, socket_)); }

  std::mutex mutex_;
  PacketReader reader_;
  void* socket_;
  Outbox& outbox_;  // Its mutex is taken under ours, never the reverse.
  Api api_;
  Messenger messenger_;
  std::optional<ErlNifMonitor> monitor_;
  std::vector<Waiter> waiters_;
  OwnEnv end_env_;
  std::optional<Term> end_;        // The reason, once no more bytes will come.
  int active_ = 0;                 // A count, or one of the two constants.
  unsigned passive_messages_ = 0;  // Passive messages that setopts has caused, and that are not sent yet.
  State state_ = State::before_handshake;
  bool exit_on_close_ = true;
};

}  // namespace ssl2::nif
