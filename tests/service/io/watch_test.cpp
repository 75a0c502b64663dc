#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <optional>
#include <tuple>

#include "ipc/fd.h"
#include "service/io/loop.h"

namespace ssl2::io {
namespace {

class Watches : public testing::Test {
 protected:
  Watches() {
    std::tie(ours, theirs) = ipc::socket_pair(SOCK_STREAM);
    watch.emplace(loop, ours.get(), [this] { ++calls; });
  }

  void send() const { ASSERT_EQ(::send(theirs.get(), "a", 1, 0), 1); }

  [[nodiscard]] ssize_t read() const {
    std::array<char, 16> buffer{};
    return ::recv(ours.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  }

  int calls_after_poll() {
    loop.poll();
    return calls;
  }

  Loop loop;
  ipc::Fd ours;
  ipc::Fd theirs;
  std::optional<Watch> watch;
  int calls = 0;
};

TEST_F(Watches, ReportInputThatCameBeforeTheWaitOnce) {
  send();
  EXPECT_EQ(calls_after_poll(), 0);
  watch->await_readable();
  EXPECT_EQ(calls_after_poll(), 1);
  send();
  EXPECT_EQ(calls_after_poll(), 1);
}

TEST_F(Watches, WakeASleepingLoopForMoreInput) {
  for (int round = 1; round <= 3; ++round) {
    watch->await_more_input();
    EXPECT_EQ(calls_after_poll(), round - 1);
    send();
    while (calls < round) loop.wait_one();
    EXPECT_EQ(read(), 1);
  }
}

// One edge announces both, and the read that takes the bytes does not show the end.
TEST_F(Watches, ReportAnEndThatCameWithTheLastBytes) {
  watch->await_more_input();
  send();
  ::shutdown(theirs.get(), SHUT_WR);
  EXPECT_EQ(calls_after_poll(), 1);
  EXPECT_EQ(read(), 1);
  watch->await_more_input();
  EXPECT_EQ(calls_after_poll(), 2);
  EXPECT_EQ(read(), 0);
}

TEST_F(Watches, MayBeDestroyedWhileTheirEventWaits) {
  std::array<std::optional<Watch>, 2> pair;
  watch.reset();
  const auto destroy_both = [this, &pair] {
    ++calls;
    for (std::optional<Watch>& each : pair) each.reset();
  };
  pair[0].emplace(loop, ours.get(), Callback(), destroy_both).await_writable();
  pair[1].emplace(loop, theirs.get(), Callback(), destroy_both).await_writable();
  EXPECT_EQ(calls_after_poll(), 1);
}

}  // namespace
}  // namespace ssl2::io
