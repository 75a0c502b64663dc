#pragma once

#include <algorithm>

namespace ssl2::shm {

// Spaces out the tries of something that may not pay. Each failure in a row doubles the number of chances that are then
// passed up, and each success halves it.
class Backoff {
 public:
  explicit Backoff(int largest_penalty) : largest_penalty_(largest_penalty) {}

  // Counts one chance. Returns false if it is to be passed up.
  [[nodiscard]] bool take_chance() {
    if (to_pass_ == 0) return true;
    --to_pass_;
    return false;
  }

  void fail() {
    to_pass_ = penalty_;
    penalty_ = std::clamp(2 * penalty_, 1, largest_penalty_);
  }

  void succeed() { penalty_ /= 2; }

 private:
  int largest_penalty_;
  int penalty_ = 0;
  int to_pass_ = 0;
};

}  // namespace ssl2::shm
