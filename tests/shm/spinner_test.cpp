// The limits here are an hour or nothing, so that no result depends on how fast the test runs.

#include "shm/spinner.h"

#include <gtest/gtest.h>

namespace ssl2::shm {
namespace {

using namespace std::chrono_literals;

// Goes through one gap, and says whether it was polled through.
bool polls(Spinner& spinner) {
  const bool answer = spinner.should_poll_again();
  spinner.found_work();
  return answer;
}

TEST(Spinner, PollsOnlyAfterAShortGap) {
  Spinner spinner;
  spinner.set_limit(1h);
  EXPECT_FALSE(polls(spinner));
  EXPECT_TRUE(polls(spinner));
  spinner.set_limit(0us);
  polls(spinner);
  EXPECT_FALSE(polls(spinner));
}

TEST(Spinner, BacksOffWhilePollingIsInVain) {
  Spinner spinner;
  spinner.set_limit(1h);
  polls(spinner);
  std::vector<int> slept;
  for (int round = 0; round < 9; ++round) {
    slept.push_back(0);
    for (; !spinner.should_poll_again(); spinner.found_work()) ++slept.back();
    spinner.set_limit(0us);
    ASSERT_FALSE(spinner.should_poll_again());
    spinner.set_limit(1h);
    spinner.found_work();
  }
  EXPECT_EQ(slept, (std::vector{0, 0, 1, 2, 4, 8, 16, 32, 32}));
}

TEST(Spinner, IsDisplacedOnlyByAPauseInItsPolling) {
  Spinner spinner;
  spinner.set_limit(1h);
  ASSERT_FALSE(spinner.should_poll_again());
  spinner.set_limit(0us);
  EXPECT_FALSE(spinner.was_displaced());
  spinner.set_limit(1h);
  spinner.found_work();
  ASSERT_TRUE(spinner.should_poll_again());
  EXPECT_FALSE(spinner.was_displaced());
  spinner.set_limit(0us);
  EXPECT_TRUE(spinner.was_displaced());
}

TEST(Spinner, BacksOffAfterGivingUpThoughWorkWasFound) {
  Spinner spinner;
  spinner.set_limit(1h);
  polls(spinner);
  std::vector<bool> polled;
  for (int gap = 0; gap < 8; ++gap) {
    polled.push_back(spinner.should_poll_again());
    spinner.give_up();
    spinner.found_work();
  }
  EXPECT_EQ(polled, (std::vector{true, true, false, true, false, false, true, false}));
}

}  // namespace
}  // namespace ssl2::shm
