#include "tests/forgery/forgery.h"

namespace ssl2::test {

void forge(const shm::Lane& lane, shm::Slot slot, Field field, std::uint64_t value) {
  shm::RingState& ring = lane.ring(slot);
  const auto low = static_cast<std::uint32_t>(value);
  switch (field) {
    case Field::written:
      return ring.written.store(value);
    case Field::block_start:
      return ring.block_start.store(value);
    case Field::block:
      return ring.block.store({static_cast<std::uint32_t>(value >> 32U), low});
    case Field::wants_data:
      return ring.wants_data.store(low);
    case Field::queued:
      return ring.queued.store(low);
    case Field::held:
      return ring.held.store(low);
    case Field::consumed:
      return ring.consumed.store(value);
    case Field::wants_consumed:
      return ring.wants_consumed.store(value);
    case Field::pushed:
      return lane.queue().pushed.store(low);
    case Field::defers:
      return lane.queue().defers.store(low);
    case Field::asleep:
      return lane.queue().asleep.store(low);
    case Field::entry:
      return lane.entry(index_of(slot)).store(low);
  }
}

}  // namespace ssl2::test
