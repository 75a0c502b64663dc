// How a new worker takes all that its predecessor has: see handover.h.
#pragma once

#include "service/worker/channel.h"

namespace ssl2::worker {

struct Inheritance {
  std::vector<std::unique_ptr<Channel>> channels;
  io::Peer::Resumed supervisor;
  std::chrono::steady_clock::time_point paused_at;
};

// Blocks, and must be called outside any callback. The predecessor gets `own_link`, and `obey` its settings orders.
// Unless the predecessor commits, the process ends here: it may hold copies of keys that it must never use.
Inheritance take_over(Shared& shared, ipc::Fd predecessor, int own_link,
                      const std::function<void(const proto::Order&)>& obey) noexcept;

}  // namespace ssl2::worker
