// Everything that lies in a channel's shared segment. It holds no lock, pointer or allocator state, and the other side
// may write anything to it at any time: read each field once, check the copy, and use only the copy.
//
// The segment is two lanes of equal size, the client's and then the engine's. A lane is what one side produces:
//   QueueState | ExitState | ready queue entries | RingState per slot | blocks of class 0 | ... | of the last class
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace ssl2::shm {

enum class Side : std::uint8_t { client, engine };
constexpr Side opposite(Side side) { return side == Side::client ? Side::engine : Side::client; }

// A connection's place in the segment: one ring each way.
enum class Slot : std::uint32_t {};
constexpr std::uint32_t index_of(Slot slot) { return static_cast<std::uint32_t>(slot); }

// Bytes since the start of a stream.
using Position = std::uint64_t;

inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::size_t kKiB = 1024;
inline constexpr std::array<std::size_t, 4> kBlockBytes{4 * kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB};
inline constexpr std::uint32_t kLargestClass = kBlockBytes.size() - 1;

// The other side has written something impossible. The channel must be detached.
class Violation : public std::runtime_error {
  using runtime_error::runtime_error;
};

struct alignas(std::uint64_t) BlockId {
  std::uint32_t size_class;
  std::uint32_t index;
};

struct RingState {
  // Written by the producer. It changes `block` and `block_start` only while the ring is empty.
  alignas(kCacheLine) std::atomic<Position> written;
  std::atomic<Position> block_start;  // A position that maps to the block's first byte.
  std::atomic<BlockId> block;
  // Raised by the consumer before it waits; lowered by the producer that notifies it.
  std::atomic<std::uint32_t> wants_data;
  // Raised by this lane's side while the slot is in its ready queue; lowered by the side that takes it out.
  std::atomic<std::uint32_t> queued;
  // Raised by a client for as long as it may touch this ring. The engine does not reuse the slot meanwhile.
  std::atomic<std::uint32_t> held;
  // Set by a client that ends the stream in order, to its length plus one. It stands in for a Close that never comes.
  std::atomic<Position> end_mark;

  // Written by the consumer.
  alignas(kCacheLine) std::atomic<Position> consumed;
  // Set by the producer before it waits, to the `consumed` that it waits for; zeroed by the consumer that notifies it.
  std::atomic<Position> wants_consumed;
};

struct QueueState {
  alignas(kCacheLine) std::atomic<std::uint32_t> pushed;  // Entries ever pushed, modulo 2^32.
  std::atomic<std::uint32_t> defers;  // Raised by the writer while it is too slow to answer to be worth polling for.
  alignas(kCacheLine) std::atomic<std::uint32_t> asleep;  // Raised by the reader; lowered by who rings its doorbell.
};

// How far an exiting client's connections are from having delivered everything.
struct alignas(std::uint64_t) Delivery {
  // NOLINTNEXTLINE(performance-enum-size): no padding, since it is stored atomically
  enum class Stage : std::uint32_t { unknown, unsent, unacknowledged, delivered };

  Stage stage;             // `unacknowledged` means that the kernel has all that is left.
  std::uint32_t progress;  // Changes whenever bytes have moved.
};

// Only the client's lane uses it.
struct alignas(kCacheLine) ExitState {
  std::atomic<std::uint32_t> exiting;  // Raised by the client, after it has marked the end of each stream.
  std::atomic<Delivery> delivery;      // Written by the engine from then on.
};

static_assert(sizeof(RingState) == 128 && sizeof(QueueState) == 128 && sizeof(ExitState) == 64 && sizeof(BlockId) == 8);
static_assert(std::atomic<Delivery>::is_always_lock_free);
static_assert(std::atomic<Position>::is_always_lock_free && std::atomic<BlockId>::is_always_lock_free);

struct Geometry {
  static constexpr std::uint32_t kMaxSlots = 1U << 20U;
  static constexpr std::uint32_t kFewestUsefulSlots = 1U << 10U;
  static constexpr std::uint64_t kMaxBudgetBytes = std::uint64_t{1} << 34U;

  std::uint32_t slots;         // A power of two.
  std::uint64_t budget_bytes;  // What one lane may lease in blocks above class 0.

  [[nodiscard]] constexpr bool valid() const {
    return slots > 0 && (slots & (slots - 1)) == 0 && slots <= kMaxSlots && budget_bytes <= kMaxBudgetBytes;
  }

  // Class 0 has a block for every slot, so that no connection can be starved by the others.
  [[nodiscard]] constexpr std::uint32_t blocks(std::uint32_t size_class) const {
    return size_class == 0 ? slots : static_cast<std::uint32_t>(budget_bytes / kBlockBytes.at(size_class));
  }

  // Offsets within a lane.
  static constexpr std::size_t entries_offset() { return sizeof(QueueState) + sizeof(ExitState); }
  [[nodiscard]] constexpr std::size_t rings_offset() const {
    return aligned(entries_offset() + slots * sizeof(std::uint32_t));
  }
  [[nodiscard]] constexpr std::size_t blocks_offset(std::uint32_t size_class) const {
    std::size_t offset = aligned(rings_offset() + slots * sizeof(RingState));
    for (std::uint32_t lower = 0; lower < size_class; ++lower) offset += aligned(blocks(lower) * kBlockBytes.at(lower));
    return offset;
  }
  [[nodiscard]] constexpr std::size_t lane_bytes() const { return blocks_offset(kLargestClass + 1); }
  [[nodiscard]] constexpr std::size_t segment_bytes() const { return 2 * lane_bytes(); }

  // Halved until its segment has at most this many bytes, or is as small as is useful.
  [[nodiscard]] constexpr Geometry within(std::uint64_t bytes) const {
    Geometry smaller = *this;
    while (smaller.segment_bytes() > bytes && smaller.slots > kFewestUsefulSlots) {
      smaller = {smaller.slots / 2, smaller.budget_bytes / 2};
    }
    return smaller;
  }

 private:
  static constexpr std::size_t aligned(std::size_t bytes) {
    constexpr std::size_t kLargestPage = 64 * kKiB;
    return (bytes + kLargestPage - 1) / kLargestPage * kLargestPage;
  }
};

}  // namespace ssl2::shm
