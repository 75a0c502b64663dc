// Two sides stream to each other on many slots at once, in random sizes, and check every byte. They sleep on their
// doorbells and look at a slot only when it is named, so a lost wake-up stops the run.

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <future>
#include <random>
#include <thread>

#include "tests/shm/ends.h"

namespace ssl2::shm {
namespace {

// Too small a budget for all the slots, so that blocks keep changing hands.
constexpr Geometry kStressGeometry{.slots = 8, .budget_bytes = 640 * kKiB};
constexpr int kTimeoutMs = 30000;
#ifdef SSL2_SANITIZED
constexpr Position kUnit = 32;
#else
constexpr Position kUnit = kKiB;
#endif

struct Load {
  std::uint32_t slots;
  Position bytes_each;
  unsigned largest_chunk_log2;
};

class Streamer {
 public:
  Streamer(Endpoint& end, Load load, unsigned seed) : end_(end), load_(load), random_(seed) {
    for (std::uint32_t index = 0; index < load.slots; ++index) {
      writers_.emplace_back(end, Slot{index});
      readers_.emplace_back(end, Slot{index});
      runnable_.push_back(Slot{index});
    }
  }

  // Returns what went wrong, or nothing.
  std::string run() try {
    while (remaining_ > 0) {
      while (const std::optional<Slot> slot = end_.ready_in.pop()) wake(*slot);
      runnable_.empty() ? sleep() : serve_next();
    }
    // The other side is still reading from this side's storage.
    for (RingWriter& writer : writers_) {
      while (!writer.drained()) std::this_thread::yield();
    }
    return {};
  } catch (const std::exception& exception) {
    return exception.what();
  }

 private:
  void wake(Slot slot) {
    if (std::ranges::find(runnable_, slot) == runnable_.end()) runnable_.push_back(slot);
  }

  void serve_next() {
    const Slot slot = runnable_.front();
    runnable_.pop_front();
    const bool more_to_write = write_some(slot);
    if (read_some(slot) || more_to_write) wake(slot);
    end_.ready_out.wake_reader();
    if (random_() % 16 == 0) sweep();
  }

  bool write_some(Slot slot) {
    RingWriter& writer = writers_[index_of(slot)];
    const std::size_t wanted = std::min<Position>(chunk(), load_.bytes_each - writer.position());
    const std::size_t written = writer.write(pattern(slot, writer.position(), std::min(wanted, writer.room() + 1)));
    writer.publish();
    remaining_ -= written;
    return wanted > 0 && (written > 0 || !writer.await_room());
  }

  bool read_some(Slot slot) {
    RingReader& reader = readers_[index_of(slot)];
    std::span<const std::byte> bytes = reader.peek();
    if (bytes.empty()) return !reader.await_data();
    bytes = bytes.first(std::min(bytes.size(), chunk()));
    Position position = reader.position();
    for (const std::byte byte : bytes) {
      if (byte != pattern(slot, position++)) throw std::runtime_error("wrong byte at " + std::to_string(position - 1));
    }
    reader.consume(bytes.size());
    reader.release();
    remaining_ -= bytes.size();
    return true;
  }

  void sleep() {
    pollfd rung{end_.doorbell.fd(), POLLIN, 0};
    if (end_.ready_in.prepare_to_sleep()) {
      if (::poll(&rung, 1, kTimeoutMs) != 1) throw std::runtime_error("a wake-up was lost");
      if (!end_.doorbell.drain()) throw std::runtime_error("the other side has gone");
    }
    end_.ready_in.cancel_sleep();
  }

  void sweep() {
    for (RingWriter& writer : writers_) writer.sweep();
    while (end_.pool.punch_some()) {
    }
    end_.pool.end_sweep();
  }

  std::size_t chunk() { return 1 + random_() % (std::size_t{1} << (random_() % (load_.largest_chunk_log2 + 1))); }

  Endpoint& end_;
  Load load_;
  std::minstd_rand random_;
  std::deque<RingWriter> writers_;
  std::deque<RingReader> readers_;
  std::deque<Slot> runnable_;
  Position remaining_ = 2 * load_.slots * load_.bytes_each;
};

class Stress : public testing::TestWithParam<Load> {};

TEST_P(Stress, BetweenTwoProcesses) {
  Wiring wiring(kStressGeometry);
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  Endpoint end = wiring.map(child == 0 ? Side::engine : Side::client);
  const std::string fault = Streamer(end, GetParam(), child == 0 ? 1 : 2).run();
  EXPECT_EQ(fault, "");
  if (child == 0) ::_exit(fault.empty() ? 0 : 1);
  if (!fault.empty()) ::kill(child, SIGKILL);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// ThreadSanitizer follows addresses, so here the two sides must use one mapping.
TEST_P(Stress, BetweenTwoThreads) {
  Wiring wiring(kStressGeometry);
  Endpoint client = wiring.map(Side::client);
  Endpoint engine(Side::engine, client.segment, std::move(wiring.doorbell.second));
  auto other = std::async(std::launch::async, [&] { return Streamer(engine, GetParam(), 3).run(); });
  EXPECT_EQ(Streamer(client, GetParam(), 4).run(), "");
  EXPECT_EQ(other.get(), "");
}

INSTANTIATE_TEST_SUITE_P(Rings, Stress,
                         testing::Values(Load{8, 16000 * kUnit, 19}, Load{1, 64000 * kUnit, 14},
                                         Load{2, 2000 * kUnit, 4}),
                         [](const auto& named) { return std::to_string(named.param.slots) + "_slots"; });

}  // namespace
}  // namespace ssl2::shm
