#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "ipc/link.h"
#include "service/io/loop.h"

namespace google::protobuf {
class MessageLite;
}

namespace ssl2::io {

// Another process at the end of a Link, served from the loop. Callbacks may destroy the Peer.
class Peer {
 public:
  // Replies that a peer may leave unread before it is dropped. Without this it could fill the engine's memory.
  static constexpr std::size_t kMaxUnsentBytes = std::size_t{32} << 20U;

  // `on_end` runs once: when the peer has closed, broken the framing or stopped reading, or after drop().
  Peer(Loop& loop, ipc::Fd socket, std::function<void(ipc::Frame)> on_frame, Callback on_end);
  // Goes on where the Peer of another process has stopped. It neither reads nor writes until the loop runs.
  struct Resumed {
    ipc::Link link;
    bool dropped;
  };
  Peer(Loop& loop, Resumed resumed, std::function<void(ipc::Frame)> on_frame, Callback on_end);

  [[nodiscard]] int fd() const { return link_.fd(); }
  [[nodiscard]] const ipc::Link& link() const { return link_; }
  [[nodiscard]] bool dropped() const { return dropped_; }

  void send(const google::protobuf::MessageLite& message, std::vector<ipc::Fd> fds = {});
  // The same in two steps, so that many messages take one system call.
  void queue(const google::protobuf::MessageLite& message, std::vector<ipc::Fd> fds = {});
  void send_queued();
  // The peer is far behind in its reading. Whatever can wait should, or the peer will be dropped.
  [[nodiscard]] bool congested() const { return link_.unsent_bytes() > kMaxUnsentBytes / 8; }
  // Handles every frame that has already been sent, without waiting for the loop.
  void receive_now();
  // Handles no more frames; `on_end` follows from the loop.
  void drop();
  // Leaves frames where they are until resume(). Sending goes on.
  void pause() { paused_ = true; }
  void resume();

 private:
  enum class Received { nothing, some, full_turn };
  // One read can bring thousands of requests.
  static constexpr std::size_t kFramesPerTurn = 64;

  Peer(Loop& loop, ipc::Link link, std::function<void(ipc::Frame)> on_frame, Callback on_end);

  Received receive_some();  // `nothing` also if the Peer no longer exists.
  void on_readable();
  void flush();

  Loop& loop_;
  ipc::Link link_;
  Watch watch_;
  std::function<void(ipc::Frame)> on_frame_;
  Callback on_end_;
  bool dropped_ = false;
  bool blocked_ = false;
  bool paused_ = false;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace ssl2::io
