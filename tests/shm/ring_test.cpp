// One thread plays both sides, so that each step of the ring, lease and wake-up protocols can be looked at.

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/stat.h>

#include <list>

#include "tests/shm/ends.h"

namespace ssl2::shm {
namespace {

constexpr Slot kSlot{3};
constexpr std::size_t kSmallest = kBlockBytes.front();
constexpr std::size_t kLargest = kBlockBytes.back();

class Ring : public testing::Test {
 protected:
  std::size_t put(std::size_t count) {
    const std::size_t written = writer.write(pattern(kSlot, writer.position(), count));
    writer.publish();
    client.ready_out.wake_reader();
    return written;
  }

  void take(std::size_t count) {
    std::vector<std::byte> bytes(count);
    ASSERT_EQ(reader.copy(bytes), count);
    ASSERT_TRUE(bytes == pattern(kSlot, reader.position(), count));
    reader.consume(count);
    reader.release();
    engine.ready_out.wake_reader();
  }

  void sweep() {
    writer.sweep();
    while (client.pool.punch_some()) {
    }
    still_sweeping = client.pool.end_sweep();
  }

  [[nodiscard]] std::size_t bytes_in_memory() const {
    struct stat status {};
    ::fstat(wiring.memfd.get(), &status);
    return static_cast<std::size_t>(status.st_blocks) * 512;
  }

  static bool has_rung(const Endpoint& end) {
    pollfd readable{end.doorbell.fd(), POLLIN, 0};
    return ::poll(&readable, 1, 0) == 1 && end.doorbell.drain();
  }

  RingState& state() { return client.own.ring(kSlot); }

  Wiring wiring{{.slots = 8, .budget_bytes = 2 * kLargest}};
  Endpoint client = wiring.map(Side::client);
  Endpoint engine = wiring.map(Side::engine);
  RingWriter writer{client, kSlot};
  RingReader reader{engine, kSlot};
  bool still_sweeping = false;
};

TEST_F(Ring, ShowsNothingUntilPublished) {
  writer.write(pattern(kSlot, 0, 10));
  EXPECT_EQ(reader.available(), 0);
  writer.publish();
  EXPECT_EQ(reader.available(), 10);
}

TEST_F(Ring, WrapsAround) {
  put(1);
  for (int round = 0; round < 10; ++round) {
    ASSERT_EQ(put(3000), 3000);
    take(3000);
  }
  EXPECT_EQ(client.pool.resident_bytes(), kSmallest);
}

TEST_F(Ring, StartsAgainFromItsFirstByteWhenEmpty) {
  put(100);
  const std::byte* first = reader.peek().data();
  take(100);
  put(100);
  EXPECT_EQ(reader.peek().data(), first);
}

TEST_F(Ring, GrowsOnlyAfterItHasDrained) {
  put(1);
  ASSERT_EQ(put(kSmallest), kSmallest - 1);
  take(kSmallest - 1);
  EXPECT_EQ(put(1), 0);
  take(1);
  put(1);
  EXPECT_EQ(writer.room(), kBlockBytes[1] - 1);
}

TEST_F(Ring, StalledRingsLeaveEveryOtherItsSmallestBlock) {
  std::list<RingWriter> stalled;
  std::vector<std::size_t> taken;
  for (const std::uint32_t index : {0, 1, 2, 4, 5, 6, 7}) {
    taken.push_back(stalled.emplace_back(client, Slot{index}).write(std::vector<std::byte>(2 * kLargest)));
  }
  EXPECT_EQ(taken, (std::vector{kLargest, kLargest, kSmallest, kSmallest, kSmallest, kSmallest, kSmallest}));
  ASSERT_EQ(put(kLargest), kSmallest);
  take(kSmallest);
  stalled.front().reclaim();
  EXPECT_EQ(put(kLargest), kLargest);
}

TEST_F(Ring, UnreadBytesOutliveTheirWriter) {
  const Slot other{5};
  RingReader late(engine, other);
  {
    RingWriter gone(client, other);
    gone.write(pattern(other, 0, kLargest));
    gone.publish();
  }
  put(kLargest);
  for (int round = 0; round < 3; ++round) sweep();
  std::vector<std::byte> bytes(kLargest);
  ASSERT_EQ(late.copy(bytes), kLargest);
  EXPECT_TRUE(bytes == pattern(other, 0, kLargest));
}

TEST_F(Ring, IdleStorageGoesBackToTheKernel) {
  put(kLargest);
  EXPECT_TRUE(client.pool.claim_sweeps());
  EXPECT_FALSE(client.pool.claim_sweeps());
  take(kLargest);
  const std::size_t before = bytes_in_memory();
  for (int round = 0; round < 2; ++round) sweep();
  EXPECT_FALSE(still_sweeping);
  EXPECT_EQ(before - bytes_in_memory(), kLargest);
  put(5);
  EXPECT_TRUE(client.pool.claim_sweeps());
  take(5);
}

TEST_F(Ring, SweepsKeepUnreadBytes) {
  put(1000);
  for (int round = 0; round < 5; ++round) sweep();
  EXPECT_TRUE(still_sweeping);
  take(1000);
}

TEST_F(Ring, NotifiesOnlyAReaderThatWaitsAndRingsOnlyOneThatSleeps) {
  put(1);
  EXPECT_TRUE(engine.ready_in.empty());
  EXPECT_FALSE(reader.await_data());
  take(1);

  put(1);
  EXPECT_FALSE(has_rung(engine));
  EXPECT_FALSE(engine.ready_in.prepare_to_sleep());
  EXPECT_EQ(engine.ready_in.pop(), kSlot);
  take(1);

  EXPECT_TRUE(reader.await_data());
  EXPECT_TRUE(engine.ready_in.prepare_to_sleep());
  put(1);
  EXPECT_TRUE(has_rung(engine));
}

TEST_F(Ring, QueuesASlotAtMostOnce) {
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(reader.await_data());
    put(1);
    take(1);
  }
  EXPECT_EQ(engine.ready_in.pop(), kSlot);
  EXPECT_EQ(engine.ready_in.pop(), std::nullopt);
}

TEST_F(Ring, WakesAWriterWhenHalfIsFree) {
  put(kLargest);
  ASSERT_TRUE(writer.await_room());
  take(kLargest / 2 - 1);
  EXPECT_TRUE(client.ready_in.empty());
  take(1);
  EXPECT_EQ(client.ready_in.pop(), kSlot);
}

TEST_F(Ring, RefusesAWriteCursorBeyondItsBlock) {
  put(10);
  state().written = kSmallest + 1;
  EXPECT_THROW(reader.available(), Violation);
}

TEST_F(Ring, RefusesAWriteCursorThatGoesBack) {
  put(10);
  reader.available();
  state().written = 9;
  EXPECT_THROW(reader.available(), Violation);
}

TEST_F(Ring, RefusesABlockThatDoesNotExist) {
  put(10);
  for (const BlockId block : {BlockId{kLargestClass + 1, 0}, BlockId{0, 8}, BlockId{kLargestClass, 0xffffffff}}) {
    state().block = block;
    EXPECT_THROW(reader.available(), Violation);
  }
}

TEST_F(Ring, RefusesAReadCursorOutOfRange) {
  put(10);
  take(5);
  writer.room();
  for (const Position position : {4, 11}) {
    state().consumed = position;
    EXPECT_THROW(writer.room(), Violation);
  }
}

TEST_F(Ring, RefusesAnImpossibleReadyQueue) {
  client.own.queue().pushed = 9;
  EXPECT_THROW(engine.ready_in.pop(), Violation);
  client.own.queue().pushed = 1;
  client.own.entry(0) = 8;
  EXPECT_THROW(engine.ready_in.pop(), Violation);
}

TEST_F(Ring, ADoorbellThatNobodyAnswersNeverBlocks) {
  for (int count = 0; count < 10000; ++count) client.doorbell.ring();
  EXPECT_TRUE(has_rung(engine));
}

}  // namespace
}  // namespace ssl2::shm
