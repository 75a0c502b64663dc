#include "shm/ring_writer.h"

#include <algorithm>

#include "shm/copy.h"
#include "shm/fence.h"

namespace ssl2::shm {
namespace {

std::uint32_t class_that_holds(std::size_t bytes) {
  std::uint32_t size_class = 0;
  while (size_class < kLargestClass && kBlockBytes[size_class] < bytes) ++size_class;
  return size_class;
}

}  // namespace

RingWriter::Cursors RingWriter::cursors() const {
  return {block_.empty() ? std::nullopt : std::optional(block_id_),
          outgrown_,
          block_start_,
          written_,
          published_,
          consumed_};
}

void RingWriter::resume_at(const Cursors& cursors) {
  if (cursors.block) {
    block_id_ = *cursors.block;
    block_ = endpoint_.own.block(block_id_);
  }
  outgrown_ = cursors.outgrown;
  block_start_ = cursors.block_start;
  written_ = cursors.written;
  published_ = cursors.published;
  consumed_ = cursors.consumed;
}

std::span<std::byte> RingWriter::reserve(std::size_t wanted) {
  const std::size_t used = unconsumed();
  if (used == 0) restart(wanted);
  if (used > 0 && used == block_.size()) outgrown_ = block_id_.size_class < kLargestClass;
  if (outgrown_) return {};
  const std::size_t offset = (written_ - block_start_) & (block_.size() - 1);
  return block_.subspan(offset, std::min(block_.size() - used, block_.size() - offset));
}

std::size_t RingWriter::write(std::span<const std::byte> bytes, std::size_t following) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const std::span<std::byte> free = reserve(bytes.size() - done + following);
    if (free.empty()) break;
    const std::size_t count = copy_prefetching(free, bytes.subspan(done));
    commit(count);
    done += count;
  }
  return done;
}

void RingWriter::publish() {
  if (published_ == written_) return;
  published_ = written_;
  state_.written.store(published_, std::memory_order_release);
  store_load_fence();  // `written` before `wants_data`. Its partner is in RingReader::await_data().
  if (state_.wants_data.load(std::memory_order_relaxed) != 0 && state_.wants_data.exchange(0) != 0) {
    endpoint_.ready_out.push(slot_);
  }
}

bool RingWriter::await_room() {
  // Waking for half a block at a time keeps both sides busy, and the batches large.
  return await_consumed(outgrown_ ? written_ : written_ - std::min<Position>(written_, block_.size() / 2));
}

bool RingWriter::await_consumed(Position target) {
  state_.wants_consumed.store(target, std::memory_order_relaxed);
  store_load_fence();  // `wants_consumed` before `consumed`. Its partner is in RingReader::release().
  unconsumed();
  return consumed_ < target;
}

std::size_t RingWriter::room() {
  const std::size_t used = unconsumed();
  if (used == 0) return std::max(block_.size(), kBlockBytes[endpoint_.pool.largest_affordable_class()]);
  return outgrown_ ? 0 : block_.size() - used;
}

bool RingWriter::drained() { return unconsumed() == 0; }

void RingWriter::sweep() {
  if (std::exchange(written_at_sweep_, written_) == written_ && drained()) return_storage(true);
}

std::size_t RingWriter::unconsumed() {
  const Position consumed = state_.consumed.load(std::memory_order_acquire);
  if (consumed < consumed_ || consumed > published_) throw Violation("a ring's read cursor is out of range");
  consumed_ = consumed;
  return written_ - consumed;
}

// An empty ring starts again from its first byte, so that light traffic touches one page.
// The consumer reads these fields only after publish() has shown it a byte.
void RingWriter::restart(std::size_t wanted) {
  const std::uint32_t size_class = class_that_holds(std::max(wanted, block_.size() + (outgrown_ ? 1 : 0)));
  outgrown_ = false;
  if (block_.empty() || std::min(size_class, endpoint_.pool.largest_affordable_class()) > block_id_.size_class) {
    return_storage();
    block_id_ = endpoint_.pool.lease(slot_, size_class);
    block_ = endpoint_.own.block(block_id_);
    state_.block.store(block_id_, std::memory_order_relaxed);
  }
  block_start_ = written_;
  state_.block_start.store(block_start_, std::memory_order_relaxed);
}

void RingWriter::return_storage(bool idle) {
  if (!block_.empty()) endpoint_.pool.give_back(slot_, block_id_, idle);
  block_ = {};
  outgrown_ = false;
}

}  // namespace ssl2::shm
