// A handshake that the worker's predecessor began, and still runs: see retained_handshakes.h.
#pragma once

#include <deque>
#include <map>

#include "service/handover/state.pb.h"
#include "service/io/peer.h"
#include "service/worker/config.h"
#include "service/worker/stream.h"

namespace ssl2::worker {

class RemoteHandshake;

// The link that a channel's remote handshakes share. It closes with the last of them, and the predecessor can exit.
class HandshakeLink {
 public:
  HandshakeLink(StreamHost& host, ipc::Fd socket);

 private:
  friend class RemoteHandshake;
  // Thousands of calls or results at once would make a Peer give up on the other side.
  static constexpr std::size_t kMaxUnanswered = 8;

  void send_waiting();
  void on_frame(const ipc::Frame& frame);
  void on_end();

  StreamHost& host_;
  io::Peer peer_;
  std::map<Handle, RemoteHandshake*> handshakes_;
  std::deque<saved::HandshakeCall> waiting_;
  std::size_t unanswered_ = 0;
};

class RemoteHandshake {
 public:
  RemoteHandshake(std::shared_ptr<HandshakeLink> link, Handle handle);
  RemoteHandshake(const RemoteHandshake&) = delete;
  RemoteHandshake& operator=(const RemoteHandshake&) = delete;
  ~RemoteHandshake() { link_->handshakes_.erase(handle_); }

  // It goes with the next call. `config` may be null.
  void answer(const proto::HandshakeAnswer& answer, const Config* config);
  // Takes the input, unless it is busy or has nothing to say. The connection gets a turn when the result has come.
  void call(std::span<std::byte>& input);
  [[nodiscard]] bool busy() const { return busy_; }
  // The predecessor has ended, or has given up on it.
  [[nodiscard]] bool failed() const { return result_ && result_->has_error(); }
  std::optional<saved::HandshakeResult> take_result();

 private:
  friend class HandshakeLink;

  std::shared_ptr<HandshakeLink> link_;
  Handle handle_;
  // The first call needs no input: a client may have yet to send its hello.
  std::optional<saved::HandshakeCall> next_{std::in_place};
  std::optional<saved::HandshakeResult> result_;
  bool busy_ = false;
};

}  // namespace ssl2::worker
