// Frames and their descriptors cross a real socket pair whole and in order, and broken framing ends the link.

#include "ipc/link.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "ipc/descriptor_passing.h"

namespace ssl2::ipc {
namespace {

using namespace std::string_view_literals;

std::vector<Fd> fresh_descriptors(std::size_t count) {
  std::vector<Fd> fds(count);
  for (Fd& fd : fds) fd = socket_pair(SOCK_STREAM).first;
  return fds;
}

std::vector<ino_t> inodes(const std::vector<Fd>& fds) {
  std::vector<ino_t> numbers;
  for (const Fd& fd : fds) {
    struct stat status {};
    ::fstat(fd.get(), &status);
    numbers.push_back(status.st_ino);
  }
  return numbers;
}

std::ptrdiff_t open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

class Links : public testing::Test {
 protected:
  std::vector<Frame> deliver() {
    std::vector<Frame> frames;
    for (bool more = true; more;) {
      more = !sender.flush();
      more = receiver.fill() || more;
      while (std::optional<Frame> frame = receiver.next()) frames.push_back(std::move(*frame));
      more = more && !receiver.ended();
    }
    return frames;
  }

  void send_raw(std::string_view bytes, std::size_t descriptors = 0) {
    ASSERT_EQ(send_with_descriptors(sender.fd(), bytes, fresh_descriptors(descriptors)), bytes.size());
  }

  static constexpr std::size_t kLimit = 3'000'000;
  std::pair<Fd, Fd> sockets = socket_pair(SOCK_STREAM);
  Link sender{std::move(sockets.first)};
  Link receiver{std::move(sockets.second), kLimit};
};

TEST_F(Links, EachFrameKeepsItsOwnBytesAndDescriptors) {
  std::vector<std::pair<std::string, std::vector<ino_t>>> sent;
  for (const std::size_t size : {0, 1, 32764, 5, 3'000'000, 0, 70000, 2}) {
    for (const std::size_t count : {0, 2, 1, 0}) {
      std::vector<Fd> fds = fresh_descriptors(count);
      sent.emplace_back(std::string(size, static_cast<char>('a' + sent.size())), inodes(fds));
      sender.queue(sent.back().first, std::move(fds));
    }
  }
  const std::vector<Frame> frames = deliver();
  ASSERT_EQ(frames.size(), sent.size());
  for (std::size_t i = 0; i < frames.size(); ++i) {
    EXPECT_TRUE(frames[i].payload == sent[i].first) << i;
    EXPECT_EQ(inodes(frames[i].fds), sent[i].second) << i;
    for (const Fd& fd : frames[i].fds) EXPECT_EQ(::fcntl(fd.get(), F_GETFD), FD_CLOEXEC);
  }
  EXPECT_EQ(sender.unsent_bytes(), 0);
}

TEST_F(Links, AFrameMayComeByteByByte) {
  for (const char byte : "\0\0\0\2h"sv) {
    send_raw({&byte, 1});
    ASSERT_TRUE(deliver().empty());
  }
  send_raw("i");
  EXPECT_EQ(deliver().at(0).payload, "hi");
}

TEST_F(Links, FramesBeforeAnOversizedOneAreDelivered) {
  sender.queue("first");
  sender.queue(std::string(kLimit + 1, 'x'));
  EXPECT_EQ(deliver().size(), 1);
  EXPECT_TRUE(receiver.ended());
}

TEST_F(Links, AFrameTooLargeForItsHeaderIsRefused) {
  EXPECT_THROW(sender.queue(std::string(kMaxFrameBytes + 1, 'x')), std::length_error);
  EXPECT_EQ(sender.unsent_bytes(), 0);
}

TEST_F(Links, UnannouncedDescriptorsAreClosed) {
  const std::ptrdiff_t before = open_descriptors();
  send_raw("\0\0\0\1x"sv, 3);
  const std::vector<Frame> frames = deliver();
  EXPECT_TRUE(frames.at(0).fds.empty());
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(Links, DescriptorsCannotPileUpBehindAnUnfinishedFrame) {
  send_raw("\0\0\1\0"sv);
  for (int count = 0; count < 10; ++count) send_raw("x", 4);
  EXPECT_TRUE(deliver().empty());
  EXPECT_TRUE(receiver.ended());
}

// The kernel lets a user other than root have only as many descriptors in transit as a process may have open.
TEST_F(Links, TooManyDescriptorsInTransitCostNoFrame) {
  const auto flood = [this] {
    const rlimit few{64, 64};
    if (::setrlimit(RLIMIT_NOFILE, &few) != 0 || (::geteuid() == 0 && ::setuid(54323) != 0)) return 2;
    for (int count = 0; count < 40; ++count) {
      sender.queue("x", fresh_descriptors(4));
      sender.flush();
    }
    const std::vector<Frame> frames = deliver();
    return frames.size() == 40 && !receiver.ended() ? 0 : 1;
  };
  EXPECT_EXIT(::_exit(flood()), testing::ExitedWithCode(0), "");
}

TEST_F(Links, FramesForADeadPeerAreDropped) {
  receiver = Link(Fd());
  sender.queue("lost");
  EXPECT_TRUE(sender.flush());
  EXPECT_FALSE(sender.fill());
  EXPECT_TRUE(sender.ended());
}

}  // namespace
}  // namespace ssl2::ipc
