#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "schemas/control.pb.h"
#include "service/io/loop.h"
#include "shm/endpoint.h"

namespace ssl2::worker {

using RequestId = std::uint64_t;

// Names a stream: its slot in the low 32 bits, and above them a generation, which tells it from earlier users of the
// slot.
enum class Handle : std::uint64_t {};
constexpr shm::Slot slot_of(Handle handle) { return shm::Slot{static_cast<std::uint32_t>(handle)}; }
constexpr std::uint64_t number_of(Handle handle) { return static_cast<std::uint64_t>(handle); }

// How much work a stream's next turn is likely to be. Each kind waits in its own run queue.
enum class Weight : std::uint8_t { light, heavy, handshake };

// How long a closed connection may deliver nothing before the rest is dropped.
struct StallLimit {
  std::chrono::seconds time;
  bool resets;  // Otherwise the kernel goes on with the part that it has.
};

// About how many bytes a stream has accepted that the peer does not have yet.
struct PendingBytes {
  std::uint64_t unsent = 0;
  std::uint64_t unacknowledged = 0;  // In the kernel.
};

// Runs work for a channel from a timer. If the work throws, the channel is detached and the worker goes on.
using Guard = std::function<void(const io::Callback&)>;

// What a stream, or another part of a channel, needs of that channel.
class StreamHost {
 public:
  virtual io::Loop& loop() = 0;
  virtual shm::Endpoint& endpoint() = 0;
  virtual void send(const proto::Event& event) = 0;
  // Gives the stream a turn soon.
  virtual void schedule(Handle handle) = 0;
  // Frees the slot. The stream is destroyed after the current call.
  virtual void remove(Handle handle) = 0;
  [[nodiscard]] virtual StallLimit stall_limit() const = 0;

  // These do nothing if the id is 0.
  void reply(RequestId id, proto::Event event = {});
  void refuse(RequestId id, const proto::Error& error);

 protected:
  ~StreamHost() = default;
};

// The occupant of a slot. Any call may throw shm::Violation; those that serve a request may throw Failure.
class Stream {
 public:
  struct CloseRequest {
    RequestId id = 0;
    shm::Position position = 0;
    bool reset = false;
  };

  virtual ~Stream() = default;

  [[nodiscard]] virtual Weight weight() const = 0;
  // Does a bounded amount of work.
  virtual void take_turn() = 0;
  virtual void sweep() = 0;
  virtual void shutdown(shm::Position position) = 0;
  // The client reads no more. The stream answers the request, and removes itself when it is finished.
  virtual void close(const CloseRequest& request) = 0;
  // The client has gone, whether it had closed the stream or not. What is in its ring is all there is.
  virtual void abandon(bool reset) = 0;
  // The client is exiting: it reads no more, and has marked where its stream ends.
  virtual void prepare_for_exit() {}
  [[nodiscard]] virtual PendingBytes pending_bytes() { return {}; }
};

// The events that end each direction of a stream.
proto::Event read_ended(Handle handle, shm::Position position, const std::optional<proto::Error>& error);
proto::Event write_failed(Handle handle, const proto::Error& error);

}  // namespace ssl2::worker
