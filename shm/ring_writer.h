#pragma once

#include <optional>
#include <span>

#include "shm/endpoint.h"

namespace ssl2::shm {

// The producer's end of one byte ring. One thread at a time. Calls that read the consumer's cursor throw Violation.
// It queues notifications; the caller follows up with Endpoint::ready_out.wake_reader().
class RingWriter {
 public:
  RingWriter(Endpoint& endpoint, Slot slot) : endpoint_(endpoint), state_(endpoint.own.ring(slot)), slot_(slot) {}
  RingWriter(const RingWriter&) = delete;
  RingWriter& operator=(const RingWriter&) = delete;
  // Without reclaim(), the storage stays leased for as long as the segment lives: the consumer may still be reading it.
  ~RingWriter() = default;

  // What another process needs to go on writing. The block's lease is part of the pool's state.
  struct Cursors {
    std::optional<BlockId> block;
    bool outgrown;
    Position block_start;
    Position written;
    Position published;
    Position consumed;
  };
  [[nodiscard]] Cursors cursors() const;
  void resume_at(const Cursors& cursors);

  // Contiguous free bytes; none if the caller must await_room(). `wanted` chooses the storage if the ring is empty.
  std::span<std::byte> reserve(std::size_t wanted);
  void commit(std::size_t bytes) { written_ += bytes; }
  // Copies and commits what fits. `following` bytes are about to be written too.
  std::size_t write(std::span<const std::byte> bytes, std::size_t following = 0);
  // Shows the consumer what was committed.
  void publish();

  // Asks to be notified when there is room, after publish(). Returns false if there is already: do not wait.
  [[nodiscard]] bool await_room();
  // The same for an empty ring.
  [[nodiscard]] bool await_drained() { return await_consumed(written_); }
  // Says that the stream ends in order at `position`, which it may not have reached yet.
  void mark_end(Position position) { state_.end_mark = position + 1; }

  // About how much could be written now.
  std::size_t room();
  [[nodiscard]] bool drained();
  [[nodiscard]] Position position() const { return written_; }

  // Returns the storage if the ring is empty and nothing was written since the last sweep.
  void sweep();
  // Returns the storage, whatever it holds. Only for when the consumer has said that it reads no more.
  void reclaim() { return_storage(); }

 private:
  bool await_consumed(Position target);
  std::size_t unconsumed();
  void restart(std::size_t wanted);
  void return_storage(bool idle = false);

  Endpoint& endpoint_;
  RingState& state_;
  Slot slot_;
  BlockId block_id_{};
  bool outgrown_ = false;  // It filled a block that is not the largest, and drains so that it can be swapped.
  std::span<std::byte> block_;
  Position block_start_ = 0;
  Position written_ = 0;
  Position published_ = 0;
  Position consumed_ = 0;
  Position written_at_sweep_ = 0;
};

}  // namespace ssl2::shm
