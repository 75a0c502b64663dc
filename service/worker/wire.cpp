#include "service/worker/wire.h"

#include <algorithm>
#include <utility>

namespace ssl2::worker {
namespace {

// Data adds at most one batch. Without this limit, alerts and key updates for a peer that never reads could pile up.
constexpr std::size_t kMaxUnsentBytes = std::size_t{4} << 20U;

}  // namespace

bool Wire::fill(std::size_t limit) {
  if (!input_.empty()) return true;
  if (input_end_) return false;
  leftover_input_ = std::vector<std::byte>();
  const std::span<std::byte> buffer = std::span(buffers_.input).first(std::min(limit, buffers_.input.size()));
  const Transport::Result result = transport_->read(buffer);
  if (result.bytes == 0 && !result.must_wait()) input_end_ = result.error;
  input_ = buffer.first(result.bytes);
  return !input_.empty();
}

void Wire::unread(std::string_view bytes) {
  const std::span<const std::byte> front = std::as_bytes(std::span(bytes));
  std::vector<std::byte> joined(front.begin(), front.end());
  joined.insert(joined.end(), input_.begin(), input_.end());
  leftover_input_ = std::move(joined);
  input_ = leftover_input_;
}

std::span<std::byte> Wire::append(std::size_t size) {
  const std::size_t end = buffers_.output_bytes + size;
  if (buffers_.output.size() < end) buffers_.output.resize(end);
  return std::span(buffers_.output).subspan(std::exchange(buffers_.output_bytes, end), size);
}

bool Wire::flush() {
  if (!unsent_.empty()) {
    unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(write(unsent_)));
    if (unsent_.empty()) unsent_.shrink_to_fit();
  }
  std::span<const std::byte> fresh = std::span(buffers_.output).first(buffers_.output_bytes);
  if (unsent_.empty() && !fresh.empty()) fresh = fresh.subspan(write(fresh));
  unsent_.insert(unsent_.end(), fresh.begin(), fresh.end());
  buffers_.output_bytes = 0;
  if (unsent_.size() > kMaxUnsentBytes) {
    output_error_ = ENOBUFS;
    unsent_ = std::vector<std::byte>();
  }
  return unsent_.empty();
}

// Returns how many bytes are dealt with: after an error, all of them.
std::size_t Wire::write(std::span<const std::byte> bytes) {
  if (output_error_ != 0) return bytes.size();
  const Transport::Result result = transport_->write(bytes);
  bytes_written_ += result.bytes;
  if (result.error == 0 || result.must_wait()) return result.bytes;
  output_error_ = result.error;
  return bytes.size();
}

void Wire::end_turn() {
  if (input_.empty()) {
    leftover_input_ = std::vector<std::byte>();
  } else if (leftover_input_.empty()) {
    leftover_input_.assign(input_.begin(), input_.end());
    input_ = leftover_input_;
  }
  if (buffers_.output_bytes > 0) flush();
}

void Wire::abandon_turn() noexcept {
  if (std::exchange(buffers_.output_bytes, 0) > 0) output_error_ = ECONNABORTED;
  if (input_.empty() || !leftover_input_.empty()) return;
  input_ = {};
  input_end_ = ECONNABORTED;
}

}  // namespace ssl2::worker
