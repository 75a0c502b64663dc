#pragma once

#include <chrono>

#include "service/supervisor/worker_pool.h"

namespace ssl2::supervisor {

// Kills a worker that has stopped answering, so that it is replaced and the accepts that wait on it go elsewhere.
class Watchdog {
 public:
  Watchdog(io::Loop& loop, WorkerPool& workers) : workers_(workers), next_round_(loop) {}

  // 0 turns it off.
  void set_limit(std::chrono::seconds limit);

 private:
  void plan_round();
  void check(Worker& worker) const;

  WorkerPool& workers_;
  std::chrono::seconds limit_{0};
  io::Timer next_round_;
};

}  // namespace ssl2::supervisor
