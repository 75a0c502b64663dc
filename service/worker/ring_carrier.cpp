#include "service/worker/ring_carrier.h"

#include <algorithm>

#include "service/failure.h"

namespace ssl2::worker {

RingCarrier::RingCarrier(StreamHost& host, Handle handle)
    : host_(host),
      handle_(handle),
      input_(std::in_place, host.endpoint(), slot_of(handle)),
      output_(std::in_place, host.endpoint(), slot_of(handle)) {}

Carrier::Transfer RingCarrier::read(std::span<std::byte> into) {
  if (!input_) return read_leftover(into);
  if (input_->available() == 0 && !input_ended_ && input_->await_data()) {
    may_have_input_ = false;
    return {0, EAGAIN};
  }
  const std::size_t count = input_->copy(into);
  input_->consume(count);
  input_->release();
  return {count, 0};
}

Carrier::Transfer RingCarrier::read_leftover(std::span<std::byte> into) {
  const auto count = static_cast<std::ptrdiff_t>(std::min(into.size(), leftover_.size()));
  std::copy_n(leftover_.begin(), count, into.begin());
  leftover_.erase(leftover_.begin(), leftover_.begin() + count);
  return {static_cast<std::size_t>(count), 0};
}

Carrier::Transfer RingCarrier::write(std::span<const std::byte> bytes) {
  if (!output_ || output_ended_) return {0, EPIPE};
  const std::size_t count = output_->write(bytes);
  output_->publish();
  if (count < bytes.size() && !output_->await_room()) wake_user();
  return {count, count == 0 ? EAGAIN : 0};
}

void RingCarrier::shutdown_write() {
  if (!output_ || std::exchange(output_ended_, true)) return;
  host_.send(read_ended(handle_, output_->position(), std::nullopt));
}

void RingCarrier::release(bool /*reset*/) {
  shutdown_write();
  if (input_) host_.send(write_failed(handle_, make_error(proto::Error::CLOSED, "the TLS session is closed")));
}

void RingCarrier::take_turn() {
  may_have_input_ = true;
  wake_user();
}

void RingCarrier::sweep() {
  if (output_) output_->sweep();
}

// The client published its last byte before it sent this request, so the ring's own end is the position.
void RingCarrier::shutdown(shm::Position /*position*/) {
  input_ended_ = true;
  take_turn();
}

void RingCarrier::close(const Closing& closing) {
  if (input_ && !closing.reset) {
    leftover_.resize(input_->available());
    input_->copy(leftover_);
  }
  input_.reset();
  output_.reset();
  take_turn();
  host_.reply(closing.request);
  host_.remove(handle_);
}

}  // namespace ssl2::worker
