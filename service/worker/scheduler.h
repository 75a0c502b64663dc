#pragma once

#include <array>
#include <chrono>
#include <deque>

#include "service/worker/stream_table.h"

namespace ssl2::worker {

// Waking a client costs both sides more than a light turn does, and a VM's schedulers then spin for a while. So a busy
// worker batches its notifications for up to this long. A worker that runs out of work flushes them at once.
inline constexpr std::chrono::microseconds kLightDelay{100};
inline constexpr std::chrono::microseconds kEventDelay{500};
inline constexpr std::chrono::microseconds kHeavyDelay{2000};

// Decides which of a channel's streams runs next. It has one run queue for each weight, and a stream waits in at most
// one of them. Every call must be given the same table.
class Scheduler {
 public:
  struct Round {
    std::size_t turns = 0;
    std::chrono::microseconds notify_within = kHeavyDelay;  // How long the client may be left unaware of the turns.
  };

  // Does nothing if the slot is empty or already waits.
  void schedule(StreamTable& streams, shm::Slot slot);
  // Schedules the streams that the client has put in its ready queue. Throws shm::Violation.
  void collect(StreamTable& streams, shm::ReadyReader& ready);
  // Gives a turn to the first streams of one run queue. `round` is filled in even if a stream throws.
  void run(StreamTable& streams, Weight weight, Round& round);

 private:
  std::deque<shm::Slot>& queue(Weight weight) { return queues_.at(static_cast<std::size_t>(weight)); }
  Weight run_first(StreamTable& streams, Weight weight);

  std::array<std::deque<shm::Slot>, 3> queues_;
};

}  // namespace ssl2::worker
