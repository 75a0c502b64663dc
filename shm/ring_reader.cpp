#include "shm/ring_reader.h"

#include <algorithm>

#include "shm/copy.h"
#include "shm/fence.h"

namespace ssl2::shm {

std::size_t RingReader::available() {
  const Position written = state_.written.load(std::memory_order_acquire);
  if (written == written_) return written_ - consumed_;
  // The ring is not empty, so a correct producer is not changing its storage.
  const std::span<const std::byte> block = endpoint_.other.block(state_.block.load(std::memory_order_relaxed));
  if (written < written_ || written - consumed_ > block.size())
    throw Violation("a ring's write cursor is out of range");
  block_ = block;
  block_start_ = state_.block_start.load(std::memory_order_relaxed);
  written_ = written;
  return written_ - consumed_;
}

std::span<const std::byte> RingReader::peek() {
  return available() == 0 ? std::span<const std::byte>() : run_at(consumed_);
}

std::size_t RingReader::copy(std::span<std::byte> into, std::size_t skip) {
  const std::size_t waiting = available();
  const std::size_t total = std::min(into.size(), waiting - std::min(waiting, skip));
  for (std::size_t done = 0; done < total;) {
    done += copy_prefetching(into.subspan(done, total - done), run_at(consumed_ + skip + done));
  }
  return total;
}

void RingReader::release() {
  if (released_ == consumed_) return;
  released_ = consumed_;
  state_.consumed.store(released_, std::memory_order_release);
  store_load_fence();  // `consumed` before `wants_consumed`. Its partner is in RingWriter::await_consumed().
  const Position wanted = state_.wants_consumed.load(std::memory_order_relaxed);
  // If the producer has just set a later target, this takes it and wakes it early; it then looks and waits again.
  if (wanted != 0 && wanted <= released_ && state_.wants_consumed.exchange(0) != 0) endpoint_.ready_out.push(slot_);
}

bool RingReader::await_data() {
  state_.wants_data.store(1, std::memory_order_relaxed);
  store_load_fence();  // `wants_data` before `written`. Its partner is in RingWriter::publish().
  return available() == 0;
}

std::span<const std::byte> RingReader::run_at(Position position) const {
  const std::size_t offset = (position - block_start_) & (block_.size() - 1);
  return block_.subspan(offset, std::min<std::size_t>(written_ - position, block_.size() - offset));
}

}  // namespace ssl2::shm
