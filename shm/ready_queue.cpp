#include "shm/ready_queue.h"

#include "shm/fence.h"

namespace ssl2::shm {

void ReadyWriter::push(Slot slot) {
  // Pairs with the exchange in pop(): either that one comes later and sees our progress, or we queue the slot again.
  if (lane_.ring(slot).queued.exchange(1) != 0) return;
  const std::scoped_lock lock(mutex_);
  lane_.entry(pushed_).store(index_of(slot), std::memory_order_relaxed);
  lane_.queue().pushed.store(++pushed_, std::memory_order_release);
  unannounced_.store(true, std::memory_order_release);
}

void ReadyWriter::announce() {
  if (!unannounced_.exchange(false)) return;
  store_load_fence();  // `pushed` before `asleep`. Its partner is in prepare_to_sleep().
  std::atomic<std::uint32_t>& asleep = lane_.queue().asleep;
  if (asleep.load(std::memory_order_relaxed) != 0 && asleep.exchange(0) != 0) doorbell_.ring();
}

std::optional<Slot> ReadyReader::pop() {
  const std::uint32_t waiting = lane_.queue().pushed.load(std::memory_order_acquire) - popped_;
  if (waiting == 0) return std::nullopt;
  if (waiting > lane_.geometry().slots) throw Violation("the ready queue holds more entries than there are slots");
  const std::uint32_t index = lane_.entry(popped_++).load(std::memory_order_relaxed);
  if (index >= lane_.geometry().slots) throw Violation("the ready queue names a slot that does not exist");
  lane_.ring(Slot{index}).queued.exchange(0);
  return Slot{index};
}

bool ReadyReader::prepare_to_sleep() {
  lane_.queue().asleep.store(1, std::memory_order_relaxed);
  store_load_fence();  // `asleep` before `pushed`. Its partner is in announce().
  return empty();
}

void ReadyReader::cancel_sleep() { lane_.queue().asleep.store(0, std::memory_order_relaxed); }

}  // namespace ssl2::shm
