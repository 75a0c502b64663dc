#pragma once

#include <atomic>

#include "bindings/erlang/nif/inbox.h"
#include "bindings/erlang/nif/outbox.h"

namespace ssl2::nif {

// A connection as the VM holds it. Callers work on it in their own process. What they cannot finish in one call goes
// to the channel's dispatcher, in messages of the form {Tag, Socket}. Any call may throw shm::Violation.
class Socket {
 public:
  Socket(const std::shared_ptr<shm::Endpoint>& channel, shm::Slot slot, const ErlNifPid& dispatcher, const Api& api)
      : outbox(channel, slot), inbox(channel, slot, this, outbox, api), dispatcher_(dispatcher) {}

  Term send(Env env, Term data, std::optional<Term> reference);
  Term receive(Env env, std::size_t length, Term reference);
  Term configure(Env env, Term options);
  Term set_owner(Env env, const ErlNifPid& owner);

  // Delivers what it can. Returns `more' if the dispatcher is gone and the caller must go on with serve(), or a sync
  // request.
  Term kick(Env env);
  // One turn of sending and delivering, for the dispatcher. The result is `ok' or `more', or with `can_decode` also
  // undecoded bytes or a sync request.
  Term serve(Env env, bool can_decode, Budget& budget);
  void ask_for_service(Env env);

  // The engine has answered Close.
  void release(Env env);
  // The channel has ended. What has been received can still be read.
  void orphan(Env env);
  // The same for a dispatcher that was killed, and so cannot tell an active owner.
  void abandon(Env env);
  // Its shared memory cannot be trusted.
  void report_violation(Env env);
  void down(Env env, const ErlNifPid& pid);

  Outbox outbox;
  Inbox inbox;

 private:
  void follow_up(Env env, const Inbox::Outcome& outcome);
  void tell_dispatcher(Env env, Term tag);

  ErlNifPid dispatcher_;
  std::atomic<bool> service_asked_ = false;
  std::atomic<bool> orphaned_ = false;
};

}  // namespace ssl2::nif
