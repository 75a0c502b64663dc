#pragma once

#include <vector>

#include "service/worker/stream_table.h"

namespace ssl2::worker {

// Tells a client that is exiting how far its connections are from having delivered everything. It uses the segment,
// since a VM that halts runs nothing that could read the control socket.
class ExitWatch {
 public:
  // Starts at once, with the streams that exist now. `guard` runs each later check, which may throw shm::Violation.
  ExitWatch(io::Loop& loop, const StreamTable& streams, shm::ExitState& state, Guard guard);

 private:
  void check();

  const StreamTable& streams_;
  shm::ExitState& state_;
  Guard guard_;
  std::vector<Handle> undelivered_;
  std::uint64_t bytes_ = 0;
  std::uint32_t progress_ = 0;
  io::Timer timer_;
};

}  // namespace ssl2::worker
