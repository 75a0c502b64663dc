#pragma once

#include <chrono>

#include "shm/backoff.h"

namespace ssl2::shm {

// Decides whether an idle side polls on or sleeps. It polls only while work has lately come back quickly, so a quiet
// side never does. Polling in vain may have kept the other side off this very core, so it backs off.
class Spinner {
 public:
  using Clock = std::chrono::steady_clock;
  // It must cover a round trip through two VMs and two workers. Otherwise all four sleep, and the round trip then takes
  // too long for any of them to start polling again.
  static constexpr std::chrono::microseconds kDefaultLimit{100};

  void set_limit(std::chrono::microseconds limit) { limit_ = limit; }

  void found_work() {
    if (state_ == State::busy) return;
    if (state_ == State::polling) backoff_.succeed();
    state_ = State::busy;
    // A gap that was slept through also holds the time that waking up took.
    gap_was_short_ = Clock::now() - idle_since_ < 4 * limit_;
  }

  [[nodiscard]] bool should_poll_again() {
    polled_at_ = Clock::now();
    if (state_ == State::busy) {
      idle_since_ = polled_at_;
      state_ = backoff_.take_chance() && gap_was_short_ ? State::polling : State::sleeping;
    } else if (polled_at_ - idle_since_ >= limit_) {
      give_up();
    }
    return state_ == State::polling;
  }

  // Whether it is polling, and its last poll is so long ago that something else must have needed the core.
  [[nodiscard]] bool was_displaced() const {
    return state_ == State::polling && Clock::now() - polled_at_ >= limit_ / 4;
  }

  // Counts this gap's polling as in vain.
  void give_up() {
    if (state_ != State::polling) return;
    state_ = State::sleeping;
    backoff_.fail();
  }

 private:
  enum class State : unsigned char { busy, polling, sleeping };
  static constexpr int kLargestPenalty = 32;

  std::chrono::microseconds limit_ = kDefaultLimit;
  Clock::time_point idle_since_;
  Clock::time_point polled_at_;
  State state_ = State::busy;
  bool gap_was_short_ = false;
  Backoff backoff_{kLargestPenalty};
};

}  // namespace ssl2::shm
