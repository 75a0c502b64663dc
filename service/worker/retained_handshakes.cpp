#include "service/worker/retained_handshakes.h"

#include "service/failure.h"
#include "service/worker/connection.h"

namespace ssl2::worker {

RetainedHandshakes::RetainedHandshakes(io::Loop& loop, ipc::Fd link, tls::Keyring& keyring, std::uint32_t uid)
    : keyring_(keyring),
      uid_(uid),
      peer_(
          std::in_place, loop, std::move(link), [this](const ipc::Frame& frame) { on_frame(frame); },
          [this] { peer_.reset(); }),
      deadline_(loop) {
  deadline_.start(Connection::kHandshakeLimit, [this] { peer_.reset(); });
}

void RetainedHandshakes::add(Handle handle, tls::Session&& session, std::shared_ptr<const Config> hosts,
                             std::string chosen) {
  handshakes_.try_emplace(handle, std::move(session), std::move(hosts), std::move(chosen));
}

void RetainedHandshakes::on_frame(const ipc::Frame& frame) {
  saved::HandshakeCall call;
  if (!call.ParseFromString(frame.payload) || !handshakes_.contains(Handle{call.handle()})) return peer_->drop();
  const saved::HandshakeResult result = handshakes_.at(Handle{call.handle()}).step(call, *this);
  if (result.has_session() || result.has_error()) handshakes_.erase(Handle{call.handle()});
  peer_->send(result);
}

std::shared_ptr<const tls::Context> RetainedHandshakes::context_for(const saved::HandshakeCall& call) const {
  if (!call.has_config()) return nullptr;
  auto roots = call.has_roots() ? tls::load_roots(parse_config(call.roots()).roots()) : nullptr;
  return tls::compile(parse_config(call.config()), uid_, keyring_, std::move(roots));
}

RetainedHandshakes::Handshake::Handshake(tls::Session&& session, std::shared_ptr<const Config> hosts,
                                         std::string chosen)
    : session_(std::move(session), *this), hosts_(std::move(hosts)), chosen_(std::move(chosen)) {}

saved::HandshakeResult RetainedHandshakes::Handshake::step(saved::HandshakeCall& call,
                                                           const RetainedHandshakes& owner) {
  using Step = tls::Session::Step;
  input_ = std::as_writable_bytes(std::span(*call.mutable_input()));
  try {
    if (call.has_answer()) {
      chosen_.clear();
      session_.answer(call.answer(), owner.context_for(call));
    }
    proto::HandshakeProgress progress;
    const Step step = advance_handshake(session_, hosts_, chosen_, progress);
    if (step == Step::failed) *result_.mutable_error() = session_.error();
    if (step == Step::established) session_.save(*result_.mutable_session());
    if (step == Step::established || step == Step::paused) *result_.mutable_progress() = std::move(progress);
  } catch (const std::exception& exception) {
    *result_.mutable_error() = error_from(exception);
  }
  result_.set_handle(call.handle());
  result_.set_unused_input(input_.data(), input_.size());
  input_ = {};
  return std::exchange(result_, {});
}

std::span<std::byte> RetainedHandshakes::Handshake::append_ciphertext(std::size_t size) {
  std::string& output = *result_.mutable_output();
  output.resize(output.size() + size);
  return std::as_writable_bytes(std::span(output)).last(size);
}

}  // namespace ssl2::worker
