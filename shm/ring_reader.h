#pragma once

#include <optional>
#include <span>

#include "shm/endpoint.h"

namespace ssl2::shm {

// The consumer's end of one byte ring. One thread at a time. Calls that read the producer's fields throw Violation.
// It queues notifications; the caller follows up with Endpoint::ready_out.wake_reader().
class RingReader {
 public:
  RingReader(Endpoint& endpoint, Slot slot) : endpoint_(endpoint), state_(endpoint.other.ring(slot)), slot_(slot) {}

  // What another process needs to go on reading.
  struct Cursors {
    Position consumed;
    Position released;
  };
  [[nodiscard]] Cursors cursors() const { return {consumed_, released_}; }
  void resume_at(Cursors cursors) {
    written_ = consumed_ = cursors.consumed;
    released_ = cursors.released;
  }

  std::size_t available();
  // The first contiguous run of what is available. The bytes stay in place until release(), but they are shared:
  // a faulty producer can change them at any time.
  std::span<const std::byte> peek();
  void consume(std::size_t bytes) { consumed_ += bytes; }
  // Copies from `skip` bytes ahead, without consuming.
  std::size_t copy(std::span<std::byte> into, std::size_t skip = 0);
  // Gives what was consumed back to the producer.
  void release();

  // Asks to be notified of more data. Returns false if there is some already: do not wait.
  [[nodiscard]] bool await_data();

  [[nodiscard]] Position position() const { return consumed_; }
  // See RingWriter::mark_end(). It may be any number.
  [[nodiscard]] std::optional<Position> marked_end() const {
    const Position mark = state_.end_mark;
    return mark == 0 ? std::nullopt : std::optional(mark - 1);
  }

 private:
  [[nodiscard]] std::span<const std::byte> run_at(Position position) const;

  Endpoint& endpoint_;
  RingState& state_;
  Slot slot_;
  std::span<const std::byte> block_;
  Position block_start_ = 0;
  Position written_ = 0;
  Position consumed_ = 0;
  Position released_ = 0;
};

}  // namespace ssl2::shm
