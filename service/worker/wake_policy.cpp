#include "service/worker/wake_policy.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

namespace ssl2::worker {
namespace {

// The kernel's sched_attr, which older C libraries lack.
struct Attributes {
  std::uint32_t size = 0;
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t slice_ns = 0;
  std::uint64_t deadline = 0;
  std::uint64_t period = 0;
};

// From Linux 6.12 on, this puts a worker that waits for a core first in line. It does not change the worker's share.
constexpr std::uint64_t kShortestSliceNs = 100'000;
constexpr std::uint64_t kUsualSlice = 0;

// An operator's nice value stays, and so does any other policy than `from`.
bool change_policy(std::uint32_t from, std::uint32_t to, std::uint64_t slice_ns) {
  Attributes attributes;
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return false;
  if (attributes.policy != from) return false;
  attributes.policy = to;
  attributes.slice_ns = slice_ns;
  return ::syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

}  // namespace

void WakePolicy::woke_after(std::chrono::nanoseconds sleep) {
  long_turns_ = 0;
  if (sleep >= kLongSleep) {
    if (std::exchange(sleeps_since_long_, 0) < kFewestSleepsBetweenLongOnes) stop_deferring();
    return;
  }
  if (sleeps_since_long_ < kFewestSleepsBetweenLongOnes) ++sleeps_since_long_;
  if (sleep < kBriefSleep) return count_towards_stop(brief_sleeps_, kMostBriefSleepsInARow);
  brief_sleeps_ = 0;
  if (++middling_sleeps_ < kSleepsPerDecision) return;
  middling_sleeps_ = 0;
  if (defers_) return backoff_.succeed();
  if (!backoff_.take_chance()) return;
  defers_ = change_policy(SCHED_OTHER, SCHED_BATCH, kShortestSliceNs);
  if (!defers_) backoff_.fail();
}

void WakePolicy::took_long_turn() { count_towards_stop(long_turns_, kMostLongTurnsPerWake); }

void WakePolicy::count_towards_stop(int& count, int most) {
  if (count == most) return stop_deferring();
  ++count;
}

void WakePolicy::stop_deferring() {
  middling_sleeps_ = 0;
  if (!defers_) return;
  defers_ = false;
  change_policy(SCHED_BATCH, SCHED_OTHER, kUsualSlice);
  backoff_.fail();
}

}  // namespace ssl2::worker
