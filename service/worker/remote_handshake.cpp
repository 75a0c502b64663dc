#include "service/worker/remote_handshake.h"

#include "service/failure.h"

namespace ssl2::worker {

HandshakeLink::HandshakeLink(StreamHost& host, ipc::Fd socket)
    : host_(host),
      peer_(
          host.loop(), std::move(socket), [this](const ipc::Frame& frame) { on_frame(frame); }, [this] { on_end(); }) {}

void HandshakeLink::send_waiting() {
  for (; !waiting_.empty() && unanswered_ < kMaxUnanswered; waiting_.pop_front(), ++unanswered_) {
    peer_.send(waiting_.front());
  }
}

void HandshakeLink::on_frame(const ipc::Frame& frame) {
  saved::HandshakeResult result;
  if (!result.ParseFromString(frame.payload)) return peer_.drop();
  --unanswered_;
  send_waiting();
  if (const auto found = handshakes_.find(Handle{result.handle()}); found != handshakes_.end()) {
    found->second->result_ = std::move(result);
    host_.schedule(found->first);
  }
}

// The link has closed, which fails every handshake except those whose final result has already come.
void HandshakeLink::on_end() {
  for (const auto& [handle, handshake] : handshakes_) {
    if (handshake->result_ && handshake->result_->has_session()) continue;
    *handshake->result_.emplace().mutable_error() =
        make_error(proto::Error::CLOSED, "the worker that began the handshake has ended");
    host_.schedule(handle);
  }
}

RemoteHandshake::RemoteHandshake(std::shared_ptr<HandshakeLink> link, Handle handle)
    : link_(std::move(link)), handle_(handle) {
  link_->handshakes_.emplace(handle_, this);
}

void RemoteHandshake::answer(const proto::HandshakeAnswer& answer, const Config* config) {
  *next_.emplace().mutable_answer() = answer;
  if (config == nullptr) return;
  const Compiled& compiled = *config->base.compiled;
  next_->set_config(compiled.encoded);
  if (compiled.store) next_->set_roots(compiled.store->encoded);
}

void RemoteHandshake::call(std::span<std::byte>& input) {
  if (busy_ || (!next_ && input.empty())) return;
  saved::HandshakeCall& call = link_->waiting_.emplace_back(std::exchange(next_, {}).value_or(saved::HandshakeCall()));
  call.set_handle(number_of(handle_));
  call.set_input(input.data(), input.size());
  input = {};
  busy_ = true;
  link_->send_waiting();
}

std::optional<saved::HandshakeResult> RemoteHandshake::take_result() {
  if (result_) busy_ = false;
  return std::exchange(result_, {});
}

}  // namespace ssl2::worker
