#pragma once

#include <chrono>

#include "shm/backoff.h"

namespace ssl2::worker {

// Decides whether the worker defers to other threads: it then does not poll, and when it is woken and no core is free,
// it waits for a thread to pause. That pays while clients work through batches of small messages, where interrupting
// one costs more than the turn does. Such traffic shows as sleeps that are neither brief nor long.
class WakePolicy {
 public:
  // Many of these in a row are a lone exchange, which polling serves better.
  static constexpr std::chrono::microseconds kBriefSleep{200};
  static constexpr int kMostBriefSleepsInARow = 128;
  // Unless these are rare, they may mean that a thread that seldom pauses is holding the worker up.
  static constexpr std::chrono::microseconds kLongSleep{2000};
  static constexpr int kFewestSleepsBetweenLongOnes = 256;
  // More are bulk data or a rush of handshakes, for which a client is waiting.
  static constexpr int kMostLongTurnsPerWake = 4;
  static constexpr int kSleepsPerDecision = 32;

  void woke_after(std::chrono::nanoseconds sleep);
  // A heavy turn or a handshake step.
  void took_long_turn();

  [[nodiscard]] bool defers() const { return defers_; }

 private:
  static constexpr int kLargestPenalty = 128;

  void count_towards_stop(int& count, int most);
  void stop_deferring();

  shm::Backoff backoff_{kLargestPenalty};
  int brief_sleeps_ = 0;
  int middling_sleeps_ = 0;
  int sleeps_since_long_ = 0;
  int long_turns_ = 0;
  bool defers_ = false;
};

}  // namespace ssl2::worker
