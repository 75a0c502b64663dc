// A client's end of the data path. The NIF and the blocking C++ client are both built on it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace ssl2::client {

// Maps what ChannelReady carried. Throws shm::Violation if the engine sent something unsafe.
std::shared_ptr<shm::Endpoint> map_channel(shm::Geometry geometry, const ipc::Fd& memfd, ipc::Fd doorbell);

// Throws shm::Violation if the handle names no slot of the channel.
shm::Slot slot_of(const shm::Endpoint& channel, std::uint64_t handle);

// The two halves of a connection. Each takes one thread at a time, never blocks, and may throw shm::Violation.
// When an await returns true, the slot will appear in the channel's ready queue.

// The slot is not reused while it lives, so it is safe to use even if the answer to Close is already on its way.
class Outgoing {
 public:
  Outgoing(std::shared_ptr<shm::Endpoint> channel, shm::Slot slot);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;
  ~Outgoing();

  // Takes what fits. The engine sees it after flush(). `following` bytes are about to be written too.
  std::size_t write(std::span<const std::byte> bytes, std::size_t following = 0) {
    return ring_.write(bytes, following);
  }
  void flush();
  [[nodiscard]] bool await_room() { return ring_.await_room(); }
  [[nodiscard]] bool await_drained() { return ring_.await_drained(); }
  // With this, the peer gets close_notify even if the process ends before it has sent Shutdown or Close.
  void mark_end(shm::Position position) { ring_.mark_end(position); }

  [[nodiscard]] shm::Position position() const { return ring_.position(); }
  void sweep() { ring_.sweep(); }  // See shm::Pool.
  // Frees the storage for other connections. Only the engine's answer to Close allows it.
  void reclaim() { ring_.reclaim(); }

 private:
  std::shared_ptr<shm::Endpoint> channel_;
  shm::Slot slot_;
  shm::RingWriter ring_;
};

// Destroy it before sending Close: the engine then reuses its storage, and never before.
class Incoming {
 public:
  Incoming(std::shared_ptr<shm::Endpoint> channel, shm::Slot slot)
      : channel_(std::move(channel)), ring_(*channel_, slot) {}

  [[nodiscard]] std::size_t available() { return ring_.available(); }
  // Copies from `skip` bytes ahead, and leaves the bytes in the ring.
  std::size_t peek(std::span<std::byte> into, std::size_t skip = 0) { return ring_.copy(into, skip); }
  // At most what is available. The engine gets the room back after release().
  void skip(std::size_t bytes) { ring_.consume(bytes); }
  std::size_t read(std::span<std::byte> into);
  void release();
  [[nodiscard]] bool await_data() { return ring_.await_data(); }

  [[nodiscard]] shm::Position position() const { return ring_.position(); }

 private:
  std::shared_ptr<shm::Endpoint> channel_;
  shm::RingReader ring_;
};

}  // namespace ssl2::client
