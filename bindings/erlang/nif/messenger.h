#pragma once

#include <optional>

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// Sends a socket's messages to its owner, in order.
//
// They come from the dispatcher, or from a caller of setopts that finds data waiting. The VM keeps order only among one
// sender's messages, and a busy `off_heap' mailbox does reorder the rest. So another process may send only after
// someone has made the owner's mailbox take in all that was sent: see ssl2_stream:sync_mailbox/3.
class Messenger {
 public:
  [[nodiscard]] const ErlNifPid& owner() const { return owner_; }
  void set_owner(const ErlNifPid& owner) { owner_ = owner; }

  // A resource callback may always send, since it has no process that could wait for the mailbox to be synced.
  [[nodiscard]] bool may_send(Env env) const {
    ErlNifPid caller{};
    return enif_self(env, &caller) == nullptr || is_free_for(caller);
  }

  [[nodiscard]] bool is_free_for(const ErlNifPid& pid) const {
    return !last_sender_ || enif_compare_pids(&pid, &*last_sender_) == 0;
  }

  void send(Env env, Term message) {
    if (ErlNifPid caller{}; enif_self(env, &caller) != nullptr) last_sender_ = caller;
    ++sent_;
    nif::send(env, owner_, message);
  }

  // {Tag, Owner, Mark}: sync the owner's mailbox, and give the mark to synced().
  [[nodiscard]] Term sync_request(Env env, Term tag) const {
    return enif_make_tuple3(env, tag, enif_make_pid(env, &owner_), enif_make_uint(env, sent_));
  }

  void synced(std::uint64_t mark) {
    if (mark == sent_) last_sender_.reset();
  }

 private:
  ErlNifPid owner_{};
  std::optional<ErlNifPid> last_sender_;  // None if every message has been taken in.
  std::uint32_t sent_ = 0;
};

}  // namespace ssl2::nif
