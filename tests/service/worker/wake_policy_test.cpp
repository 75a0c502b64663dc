#include "service/worker/wake_policy.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include <thread>

namespace ssl2::worker {
namespace {

using namespace std::chrono_literals;

constexpr auto kBrief = 50us;
constexpr auto kMiddling = 400us;
constexpr auto kLong = 4ms;

int kernel_policy() { return ::sched_getscheduler(0); }

void set_kernel_policy(int policy) {
  const sched_param none{};
  ASSERT_EQ(::sched_setscheduler(0, policy, &none), 0);
}

// A policy and a nice value belong to a thread, so this leaves the other tests' alone.
void in_own_thread(void (*test)(WakePolicy&)) {
  std::thread([test] {
    set_kernel_policy(SCHED_OTHER);
    WakePolicy policy;
    test(policy);
  }).join();
}

void sleep(WakePolicy& policy, std::chrono::nanoseconds length, int times) {
  for (int done = 0; done < times; ++done) policy.woke_after(length);
}

// Returns the number of decisions that it took, or 0 if it never came to defer.
int come_to_defer(WakePolicy& policy) {
  for (int decisions = 1; decisions <= 1000; ++decisions) {
    sleep(policy, kMiddling, WakePolicy::kSleepsPerDecision);
    if (policy.defers()) return decisions;
  }
  return 0;
}

void expect_deferring(const WakePolicy& policy, bool expected) {
  EXPECT_EQ(policy.defers(), expected);
  EXPECT_EQ(kernel_policy(), expected ? SCHED_BATCH : SCHED_OTHER);
}

TEST(WakePolicy, DefersOnlyUnderSteadyBatchesOfSmallMessages) {
  in_own_thread([](WakePolicy& policy) {
    sleep(policy, kLong, 1000);
    sleep(policy, kBrief, 1000);
    expect_deferring(policy, false);
    for (int round = 0; round < WakePolicy::kSleepsPerDecision; ++round) {
      expect_deferring(policy, false);
      sleep(policy, kBrief, 10);
      sleep(policy, kMiddling, 1);
      policy.took_long_turn();
    }
    expect_deferring(policy, true);
  });
}

TEST(WakePolicy, StopsForALongSleepALoneExchangeAndBulkData) {
  in_own_thread([](WakePolicy& policy) {
    ASSERT_GT(come_to_defer(policy), 0);
    sleep(policy, kLong, 1);
    expect_deferring(policy, false);

    ASSERT_GT(come_to_defer(policy), 0);
    sleep(policy, kBrief, WakePolicy::kMostBriefSleepsInARow + 1);
    expect_deferring(policy, false);

    ASSERT_GT(come_to_defer(policy), 0);
    for (int turn = 0; turn <= WakePolicy::kMostLongTurnsPerWake; ++turn) policy.took_long_turn();
    expect_deferring(policy, false);
  });
}

TEST(WakePolicy, GoesOnAfterARareLongSleep) {
  in_own_thread([](WakePolicy& policy) {
    ASSERT_GT(come_to_defer(policy), 0);
    for (int round = 0; round < 3; ++round) {
      sleep(policy, kMiddling, WakePolicy::kFewestSleepsBetweenLongOnes);
      sleep(policy, kLong, 1);
      expect_deferring(policy, true);
    }
    sleep(policy, kMiddling, WakePolicy::kFewestSleepsBetweenLongOnes - 1);
    sleep(policy, kLong, 1);
    expect_deferring(policy, false);
  });
}

TEST(WakePolicy, BacksOffWhileItIsHeldUpAndRecovers) {
  in_own_thread([](WakePolicy& policy) {
    std::vector<int> decisions;
    for (int round = 0; round < 11; ++round) {
      decisions.push_back(come_to_defer(policy));
      sleep(policy, kLong, 2);
    }
    EXPECT_EQ(decisions, (std::vector{1, 1, 2, 3, 5, 9, 17, 33, 65, 129, 129}));
    come_to_defer(policy);
    sleep(policy, kMiddling, 8 * WakePolicy::kSleepsPerDecision);
    sleep(policy, kLong, 2);
    EXPECT_FALSE(policy.defers());
    EXPECT_EQ(come_to_defer(policy), 1);
  });
}

TEST(WakePolicy, KeepsAnOperatorsNiceValue) {
  in_own_thread([](WakePolicy& policy) {
    ASSERT_EQ(::setpriority(PRIO_PROCESS, 0, 19), 0);
    ASSERT_GT(come_to_defer(policy), 0);
    sleep(policy, kLong, 1);
    EXPECT_EQ(::getpriority(PRIO_PROCESS, 0), 19);
  });
}

TEST(WakePolicy, KeepsAnOperatorsPolicy) {
  in_own_thread([](WakePolicy& policy) {
    ASSERT_GT(come_to_defer(policy), 0);
    set_kernel_policy(SCHED_IDLE);
    sleep(policy, kLong, 1);
    EXPECT_EQ(kernel_policy(), SCHED_IDLE);
  });
  in_own_thread([](WakePolicy& policy) {
    set_kernel_policy(SCHED_BATCH);
    EXPECT_EQ(come_to_defer(policy), 0);
    sleep(policy, kLong, 1);
    EXPECT_EQ(kernel_policy(), SCHED_BATCH);
  });
}

}  // namespace
}  // namespace ssl2::worker
