#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ipc/fd.h"

namespace ssl2::ipc {

// The most that a frame's 24-bit length can say. It bounds what a peer can make the other side buffer.
inline constexpr std::size_t kMaxFrameBytes = (1U << 24U) - 1;
// The largest event that a VM takes on a link. Without it one NIF call could copy for milliseconds.
inline constexpr std::size_t kMaxEventBytes = std::size_t{2} << 20U;

struct Frame {
  std::string payload;
  std::vector<Fd> fds;  // Fewer than were sent if this process is out of descriptors, or too many are in transit.
};

// Frames over a Unix stream socket. A frame is one byte that counts its descriptors, a 24-bit big-endian length and the
// payload; the descriptors travel with its first byte. No call blocks. One thread at a time.
class Link {
 public:
  struct Batch {
    std::string bytes;
    std::size_t sent = 0;
    std::vector<Fd> fds;
  };
  struct Arrival {
    std::size_t read_end;  // Offset in `incoming` of the end of the read that brought the descriptors.
    std::vector<Fd> fds;
  };
  // What is on its way in each direction.
  struct Transit {
    std::deque<Batch> outgoing;
    std::string incoming;
    std::size_t taken = 0;
    std::deque<Arrival> arrivals;
    bool ended = false;
  };

  explicit Link(Fd socket, std::size_t max_incoming_bytes = kMaxFrameBytes);
  // Goes on where another Link on this socket has stopped.
  Link(Fd socket, Transit transit);

  // Throws std::system_error.
  static Fd connect(const std::string& path);

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Adds a frame to what flush() sends. Throws std::length_error if it is too large.
  void queue(std::string_view payload, std::vector<Fd> fds = {});
  // Returns false if bytes remain: call again when the socket is writable. A dead peer's frames are dropped.
  bool flush();
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }

  // Reads once from the socket. Returns false if nothing came.
  bool fill();
  // The next whole frame that fill() has read.
  std::optional<Frame> next();
  // The peer has closed or has broken the framing. Frames before that point can still be taken.
  [[nodiscard]] bool ended() const { return transit_.ended; }

  [[nodiscard]] const Transit& transit() const { return transit_; }

 private:
  void discard_taken_bytes();
  std::vector<Fd> take_descriptors(std::size_t frame_start, std::size_t frame_end, std::size_t count);

  Fd socket_;
  std::size_t max_incoming_bytes_;
  Transit transit_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace ssl2::ipc
