#include "service/worker/ring_transport.h"

#include "service/failure.h"

namespace ssl2::worker {

RingTransport::RingTransport(StreamHost& host, Handle handle)
    : host_(host),
      handle_(handle),
      input_(std::in_place, host.endpoint(), slot_of(handle)),
      output_(std::in_place, host.endpoint(), slot_of(handle)) {}

Transport::Result RingTransport::read(std::span<std::byte> into) {
  if (!input_ || (input_end_ && input_->position() >= *input_end_)) return {};
  if (input_->available() == 0 && input_->await_data()) {
    may_have_input_ = false;
    return {0, EAGAIN};
  }
  const std::size_t count = input_->copy(into);
  input_->consume(count);
  input_->release();
  leave_if_done();
  return {count, 0};
}

Transport::Result RingTransport::write(std::span<const std::byte> bytes) {
  if (!output_ || output_ended_) return {0, EPIPE};
  const std::size_t count = output_->write(bytes);
  output_->publish();
  if (count < bytes.size() && !output_->await_room()) wake_user();
  return {count, count == 0 ? EAGAIN : 0};
}

void RingTransport::shutdown_write() {
  if (!output_ || std::exchange(output_ended_, true)) return;
  host_.send(read_ended(handle_, output_->position(), std::nullopt));
}

void RingTransport::release(bool /*reset*/) {
  shutdown_write();
  if (output_) host_.send(write_failed(handle_, make_error(proto::Error::CLOSED, "the TLS session is closed")));
  released_ = true;
  leave_if_done();
}

void RingTransport::take_turn() {
  may_have_input_ = true;
  wake_user();
}

void RingTransport::sweep() {
  if (output_) output_->sweep();
}

void RingTransport::shutdown(shm::Position position) {
  if (!input_end_) input_end_ = position;
  take_turn();
}

void RingTransport::close(const CloseRequest& request) {
  if (!output_) throw Failure(proto::Error::CLOSED, "the stream is closed");
  output_->reclaim();
  output_.reset();
  close_request_ = request.id;
  if (request.reset) input_end_ = 0;
  shutdown(request.position);
  leave_if_done();
}

void RingTransport::abandon(bool /*reset*/) {
  output_.reset();
  input_end_ = 0;
  take_turn();
  leave_if_done();
}

// After the client's close, the session may still need the rest of the input.
void RingTransport::leave_if_done() {
  if (output_ || !input_ || (!released_ && input_->position() < input_end_)) return;
  input_.reset();
  host_.reply(close_request_);
  host_.remove(handle_);
}

}  // namespace ssl2::worker
