#include "service/io/peer.h"

#include <google/protobuf/message_lite.h>

namespace ssl2::io {

Peer::Peer(Loop& loop, ipc::Fd socket, std::function<void(ipc::Frame)> on_frame, Callback on_end)
    : loop_(loop),
      link_(std::move(socket)),
      watch_(
          loop, link_.fd(), [this] { on_readable(); }, [this] { flush(); }),
      on_frame_(std::move(on_frame)),
      on_end_(std::move(on_end)) {
  watch_.await_readable();
}

void Peer::send(const google::protobuf::MessageLite& message, std::vector<ipc::Fd> fds) {
  if (dropped_) return;
  const std::string payload = message.SerializeAsString();
  // A reply may quote its request, and so outgrow a frame.
  if (link_.unsent_bytes() > kMaxUnsentBytes || payload.size() > ipc::kMaxFrameBytes) return drop();
  link_.queue(payload, std::move(fds));
  if (!blocked_) flush();
}

void Peer::flush() {
  blocked_ = !link_.flush();
  if (blocked_) watch_.await_writable();
}

void Peer::receive_now() {
  while (receive_once()) {
  }
}

void Peer::drop() {
  if (std::exchange(dropped_, true)) return;
  loop_.post([alive = std::weak_ptr(alive_), on_end = on_end_] {
    if (!alive.expired()) on_end();
  });
}

// One read per turn of the loop, so that a flood from one peer leaves time for the others.
void Peer::on_readable() {
  const std::weak_ptr alive(alive_);
  receive_once();
  if (!alive.expired() && !dropped_) watch_.await_readable();
}

// Returns true if bytes came and the Peer still exists.
bool Peer::receive_once() {
  const std::weak_ptr alive(alive_);
  const auto on_frame = on_frame_;
  const bool filled = !dropped_ && link_.fill();
  while (!dropped_) {
    std::optional<ipc::Frame> frame = link_.next();
    if (!frame) break;
    on_frame(std::move(*frame));
    if (alive.expired()) return false;
  }
  if (link_.ended()) drop();
  return filled;
}

}  // namespace ssl2::io
