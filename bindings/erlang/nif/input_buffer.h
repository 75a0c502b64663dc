#pragma once

#include <list>
#include <optional>

#include "bindings/cpp/stream.h"
#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// The bytes that a socket has received and not yet handed out: first those in private chunks, then those in the ring.
// A packet that is incomplete moves out of the ring, or one larger than the ring could never arrive.
class InputBuffer {
 public:
  enum class Gathered { done, out_of_budget, incomplete };

  InputBuffer(const std::shared_ptr<shm::Endpoint>& channel, shm::Slot slot) : ring_(std::in_place, channel, slot) {}

  std::size_t size() { return private_bytes_ + (ring_ ? ring_->available() : 0); }
  // How much can be taken without joining pieces.
  std::size_t first_run();
  // Copies the first bytes, of which there must be enough.
  void peek(std::span<std::byte> into);

  // Works towards having the first `total` bytes in one piece. Throws std::bad_alloc.
  Gathered gather(std::size_t total, Budget& budget);
  // After gather(): `length` bytes from `offset`, as a binary.
  Term binary(Env env, std::size_t offset, std::size_t length, Budget& budget);
  // After gather(): consumes bytes.
  void skip(std::size_t bytes);

  // Gives the engine its room back.
  void release();
  // Returns false if bytes are in the ring: do not wait.
  bool await_data() { return !ring_ || ring_->await_data(); }
  // Throws shm::Violation unless the stream has reached exactly this position.
  void check_end(shm::Position position);
  // Moves what the ring holds to private memory, and reads no more from it.
  void leave_ring();
  void discard();

 private:
  // A binary that is being filled, or, once sealed, a term of which parts are handed out without copying.
  class Chunk {
   public:
    explicit Chunk(std::size_t capacity);
    Chunk(const Chunk&) = delete;
    Chunk& operator=(const Chunk&) = delete;
    ~Chunk();

    [[nodiscard]] Bytes bytes() const { return storage_.subspan(begin_, end_ - begin_); }
    [[nodiscard]] std::span<std::byte> spare() const { return storage_.subspan(sealed_ ? storage_.size() : end_); }
    void grow(std::size_t count) { end_ += count; }
    void skip(std::size_t count) { begin_ += count; }
    Term share(Env env, std::size_t offset, std::size_t length);

   private:
    ErlNifBinary binary_{};
    std::span<std::byte> storage_;
    OwnEnv sealed_;
    Term term_ = 0;
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
  };

  void fill_first(std::size_t total, Budget& budget);
  void empty_ring(Budget& budget);
  void read_ring(Chunk& chunk, std::size_t limit, Budget& budget);

  std::optional<client::Incoming> ring_;
  std::list<Chunk> chunks_;
  std::size_t private_bytes_ = 0;
};

}  // namespace ssl2::nif
