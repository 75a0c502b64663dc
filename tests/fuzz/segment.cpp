// Both sides of a segment use it properly, between writes of any value to any field. Neither may be led outside the
// blocks of the right lane. Until the first such write, every byte must arrive and no violation be reported.

#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "shm/ring_reader.h"
#include "shm/ring_writer.h"
#include "tests/forgery/forgery.h"
#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {
namespace {

constexpr shm::Geometry kGeometry{.slots = 4, .budget_bytes = 320 * shm::kKiB};
constexpr std::size_t kPeriod = 251;

// What belongs at a position of any stream.
std::span<const std::byte> pattern(shm::Position position, std::size_t size) {
  static const std::vector<std::byte> bytes = [] {
    std::vector<std::byte> made(shm::kBlockBytes.back() + kPeriod);
    for (std::size_t i = 0; i < made.size(); ++i) made[i] = static_cast<std::byte>(i % kPeriod);
    return made;
  }();
  return std::span(bytes).subspan(position % kPeriod, size);
}

bool lies_in_blocks(const shm::Lane& lane, std::span<const std::byte> run) {
  const auto last = lane.block({shm::kLargestClass, kGeometry.blocks(shm::kLargestClass) - 1});
  return run.empty() || (run.data() >= lane.block({0, 0}).data() && &run.back() <= &last.back());
}

struct Side {
  Side(shm::Side side, const ipc::Fd& memfd, ipc::Fd doorbell) : endpoint(side, memfd, kGeometry, std::move(doorbell)) {
    for (std::uint32_t index = 0; index < kGeometry.slots; ++index) {
      readers.emplace_back(endpoint, shm::Slot{index});
      writers.emplace_back(endpoint, shm::Slot{index});
    }
  }

  shm::Endpoint endpoint;
  std::deque<shm::RingReader> readers;
  std::deque<shm::RingWriter> writers;
};

void write(Side& side, shm::RingWriter& ring, std::size_t wanted) {
  const std::span<std::byte> room = ring.reserve(wanted);
  require(lies_in_blocks(side.endpoint.own, room), "a writer stays in its own blocks");
  require(ring.write(pattern(ring.position(), wanted)) <= wanted, "a writer takes at most what it is given");
  ring.publish();
  static_cast<void>(ring.await_room());
}

void read(Side& side, shm::RingReader& ring, std::size_t wanted, bool forged) {
  require(ring.available() <= shm::kBlockBytes.back(), "a ring holds at most a block");
  require(lies_in_blocks(side.endpoint.other, ring.peek()), "a reader stays in the other side's blocks");
  static std::vector<std::byte> buffer(shm::kBlockBytes.back());
  const std::size_t count = ring.copy(std::span(buffer).first(wanted));
  require(forged || std::memcmp(buffer.data(), pattern(ring.position(), count).data(), count) == 0, "bytes arrive");
  ring.consume(count);
  ring.release();
  static_cast<void>(ring.await_data());
}

void sweep(Side& side) {
  for (const shm::Slot slot : side.endpoint.pool.holders()) side.writers.at(index_of(slot)).sweep();
  while (side.endpoint.pool.punch_some()) {
  }
  side.endpoint.pool.end_sweep();
}

void step(Input& input, Side& side, bool& forged) {
  const auto index = input.ConsumeIntegralInRange<std::uint32_t>(0, kGeometry.slots - 1);
  const auto size = [&] { return input.ConsumeIntegralInRange<std::size_t>(0, shm::kBlockBytes.back()); };
  switch (input.ConsumeIntegralInRange(0, 4)) {
    case 0:
      return write(side, side.writers[index], size() >> input.ConsumeIntegralInRange(0, 12));
    case 1:
      return read(side, side.readers[index], size(), forged);
    case 2:
      return sweep(side);
    case 3:
      return require(index_of(side.endpoint.ready_in.pop().value_or(shm::Slot{})) < kGeometry.slots, "a slot exists");
    default:
      forged = true;
      const auto field = input.ConsumeEnum<test::Field>();
      test::forge(side.endpoint.own, shm::Slot{index}, field, input.ConsumeIntegral<std::uint64_t>());
  }
}

void run(Input& input) {
  const ipc::Fd memfd = shm::Segment::create(kGeometry);
  auto doorbell = ipc::socket_pair(SOCK_STREAM);
  Side client(shm::Side::client, memfd, std::move(doorbell.first));
  Side engine(shm::Side::engine, memfd, std::move(doorbell.second));
  bool forged = false;
  while (input.remaining_bytes() > 0) {
    // In a VM, other sockets use the segment between a violation and the channel's end.
    try {
      step(input, input.ConsumeBool() ? client : engine, forged);
    } catch (const shm::Violation&) {
      require(forged, "proper use is no violation");
    }
  }
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ssl2::fuzz::Input input(data, size);
  ssl2::fuzz::run(input);
  return 0;
}
