#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "ssl2/client.h"

namespace ssl2::blocking {

class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(Timeout timeout) {
    if (timeout && *timeout < kLongest) time_ = Clock::now() + std::max(*timeout, std::chrono::milliseconds(0));
  }

  // Returns false if the time is up and `done` still is not true.
  template <typename Predicate>
  [[nodiscard]] bool wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Predicate done) const {
    if (time_) return changed.wait_until(lock, *time_, done);
    changed.wait(lock, done);
    return true;
  }

  [[nodiscard]] Timeout left() const {
    if (!time_) return {};
    return std::max(std::chrono::ceil<std::chrono::milliseconds>(*time_ - Clock::now()), std::chrono::milliseconds(0));
  }

 private:
  // Anything longer means no limit, since adding it to the clock could overflow.
  static constexpr std::chrono::years kLongest{100};

  std::optional<Clock::time_point> time_;
};

}  // namespace ssl2::blocking
