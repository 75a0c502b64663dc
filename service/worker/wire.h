#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "service/worker/transport.h"

namespace ssl2::saved {
class Wire;
}

namespace ssl2::worker {

// The most that one turn, and so one system call, sends and receives. What the kernel does not take of a batch is
// buffered, whereas reads ask for little more than the ring can take. A batch's records fit two of the kernel's
// largest segments, which hold 61 to 64 KiB by the MTU. A third segment would also cost a timer if TCP is paced.
inline constexpr std::size_t kBatchBytes = std::size_t{120} * 1024;
inline constexpr std::size_t kReadBytes = std::size_t{256} * 1024;

// The buffers through which all of a worker's connections batch their system calls, one turn at a time.
struct BatchBuffers {
  std::vector<std::byte> input = std::vector<std::byte>(kReadBytes);
  std::vector<std::byte> output;  // It only grows, so that no byte is cleared before it is written.
  std::size_t output_bytes = 0;
};

// A connection's ciphertext between its session and its transport. It owns memory only for what a turn leaves over.
// Every use that fills or appends must be followed by end_turn(), before another wire uses the buffers.
class Wire {
 public:
  Wire(BatchBuffers& buffers, std::shared_ptr<Transport> transport)
      : buffers_(buffers), transport_(std::move(transport)) {}

  [[nodiscard]] Transport& transport() const { return *transport_; }

  // Reads up to `limit` bytes from the transport, unless some are waiting. Returns false if there are none.
  bool fill(std::size_t limit);
  // Puts bytes in front of those that are waiting.
  void unread(std::string_view bytes);
  // Whoever takes bytes advances it.
  [[nodiscard]] std::span<std::byte>& waiting() { return input_; }
  void discard_waiting() { input_ = {}; }
  // Why no more input will come: 0 for the end of the stream, or an errno.
  [[nodiscard]] std::optional<int> input_end() const { return input_end_; }

  // Adds bytes to the output, for the caller to fill.
  std::span<std::byte> append(std::size_t size);
  // Writes what was appended, and buffers what the transport does not take. Returns true if all was written.
  bool flush();
  [[nodiscard]] bool flushed() const { return unsent_.empty(); }
  [[nodiscard]] int output_error() const { return output_error_; }
  [[nodiscard]] std::uint64_t bytes_written() const { return bytes_written_; }

  void end_turn();
  // For a turn that an exception cut short: what it left in the shared buffers is lost, so the wire fails.
  void abandon_turn() noexcept;

  // Between turns.
  void save(saved::Wire& into) const;
  void restore(const saved::Wire& from);

 private:
  std::size_t write(std::span<const std::byte> bytes);

  BatchBuffers& buffers_;
  std::shared_ptr<Transport> transport_;
  std::span<std::byte> input_;  // In the shared buffer during a turn, or else in `leftover_input_`.
  std::vector<std::byte> leftover_input_;
  std::vector<std::byte> unsent_;
  std::uint64_t bytes_written_ = 0;
  std::optional<int> input_end_;
  int output_error_ = 0;
};

}  // namespace ssl2::worker
