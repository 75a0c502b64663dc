#pragma once

#include <chrono>

namespace ssl2::shm {

// Decides whether an idle side polls on or sleeps. It polls only while work has lately come back within the limit,
// so a quiet side never spins, and a busy one wastes at most one limit before it stops.
class Spinner {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kDefaultLimit{50};

  void set_limit(std::chrono::microseconds limit) { limit_ = limit; }

  void found_work() {
    if (!idle_) return;
    idle_ = false;
    // A gap that was slept through also holds the time that waking up took.
    worthwhile_ = Clock::now() - idle_since_ < 2 * limit_;
  }

  [[nodiscard]] bool should_poll_again() {
    const Clock::time_point now = Clock::now();
    if (!idle_) idle_since_ = now;
    idle_ = true;
    return worthwhile_ && now - idle_since_ < limit_;
  }

 private:
  std::chrono::microseconds limit_ = kDefaultLimit;
  Clock::time_point idle_since_;
  bool idle_ = false;
  bool worthwhile_ = false;
};

}  // namespace ssl2::shm
