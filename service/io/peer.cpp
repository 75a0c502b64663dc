#include "service/io/peer.h"

#include <google/protobuf/message_lite.h>

namespace ssl2::io {

Peer::Peer(Loop& loop, ipc::Fd socket, std::function<void(ipc::Frame)> on_frame, Callback on_end)
    : Peer(loop, ipc::Link(std::move(socket)), std::move(on_frame), std::move(on_end)) {
  watch_.await_readable();
}

Peer::Peer(Loop& loop, Resumed resumed, std::function<void(ipc::Frame)> on_frame, Callback on_end)
    : Peer(loop, std::move(resumed.link), std::move(on_frame), std::move(on_end)) {
  resumed.dropped ? drop() : resume();
}

Peer::Peer(Loop& loop, ipc::Link link, std::function<void(ipc::Frame)> on_frame, Callback on_end)
    : loop_(loop),
      link_(std::move(link)),
      watch_(
          loop, link_.fd(), [this] { on_readable(); }, [this] { flush(); }),
      on_frame_(std::move(on_frame)),
      on_end_(std::move(on_end)) {}

// Whole frames may be waiting in the link, and no event announces those.
void Peer::resume() {
  paused_ = false;
  loop_.post([this, alive = std::weak_ptr(alive_)] {
    if (alive.expired()) return;
    send_queued();
    on_readable();
  });
}

void Peer::send(const google::protobuf::MessageLite& message, std::vector<ipc::Fd> fds) {
  queue(message, std::move(fds));
  send_queued();
}

void Peer::queue(const google::protobuf::MessageLite& message, std::vector<ipc::Fd> fds) {
  if (dropped_) return;
  const std::string payload = message.SerializeAsString();
  // A reply may quote its request, and so outgrow a frame.
  if (link_.unsent_bytes() > kMaxUnsentBytes || payload.size() > ipc::kMaxFrameBytes) return drop();
  link_.queue(payload, std::move(fds));
}

void Peer::send_queued() {
  if (!dropped_ && !blocked_) flush();
}

void Peer::flush() {
  blocked_ = !link_.flush();
  if (blocked_) watch_.await_writable();
}

void Peer::receive_now() {
  while (receive_some() != Received::nothing) {
  }
}

void Peer::drop() {
  if (std::exchange(dropped_, true)) return;
  loop_.post([alive = std::weak_ptr(alive_), on_end = on_end_] {
    if (!alive.expired()) on_end();
  });
}

// One read and a few frames per turn of the loop, so that a flood from one peer leaves time for the others.
void Peer::on_readable() {
  const std::weak_ptr alive(alive_);
  const Received received = receive_some();
  if (alive.expired() || dropped_ || paused_) return;
  if (received != Received::full_turn) return watch_.await_readable();
  loop_.post([this, alive] {
    if (!alive.expired()) on_readable();
  });
}

Peer::Received Peer::receive_some() {
  const std::weak_ptr alive(alive_);
  const auto on_frame = on_frame_;
  bool filled = false;
  for (std::size_t count = 0; !dropped_; ++count) {
    if (paused_) return Received::nothing;
    if (count == kFramesPerTurn) return Received::full_turn;
    std::optional<ipc::Frame> frame = link_.next();
    if (!frame && !filled && link_.fill()) {
      filled = true;
      frame = link_.next();
    }
    if (!frame) break;
    on_frame(std::move(*frame));
    if (alive.expired()) return Received::nothing;
  }
  if (link_.ended()) drop();
  return filled ? Received::some : Received::nothing;
}

}  // namespace ssl2::io
