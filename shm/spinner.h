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
    if (state_ == State::busy) {
      idle_since_ = Clock::now();
      state_ = backoff_.take_chance() && gap_was_short_ ? State::polling : State::sleeping;
    } else if (state_ == State::polling && Clock::now() - idle_since_ >= limit_) {
      state_ = State::sleeping;
      backoff_.fail();
    }
    return state_ == State::polling;
  }

 private:
  enum class State : unsigned char { busy, polling, sleeping };
  static constexpr int kLargestPenalty = 32;

  std::chrono::microseconds limit_ = kDefaultLimit;
  Clock::time_point idle_since_;
  State state_ = State::busy;
  bool gap_was_short_ = false;
  Backoff backoff_{kLargestPenalty};
};

}  // namespace ssl2::shm
