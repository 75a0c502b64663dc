#pragma once

#include "service/worker/heap_trimmer.h"
#include "service/worker/stream_table.h"

namespace ssl2::worker {

// Returns the memory of a channel's idle rings to the kernel, once a second while the pool has any. shm::Pool describes
// the steps of a sweep.
class Sweeper {
 public:
  Sweeper(io::Loop& loop, shm::Pool& pool, const StreamTable& streams, Guard guard)
      : pool_(pool), streams_(streams), guard_(std::move(guard)), timer_(loop) {}

  // Call it when Pool::claim_sweeps() has returned true.
  void start();

 private:
  void sweep();
  void punch();

  shm::Pool& pool_;
  const StreamTable& streams_;
  Guard guard_;
  HeapTrimmer heap_;
  io::Timer timer_;
};

}  // namespace ssl2::worker
