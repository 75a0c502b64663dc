#include "service/tls/session.h"

#include "service/failure.h"
#include "service/tls/established.h"
#include "service/tls/handshake.h"
#include "service/tls/hosted_ssl.h"

namespace ssl2::tls {

struct Session::Handshaking {
  Handshaking(std::shared_ptr<const Context> context, const proto::HandshakeParameters& parameters, SessionHost& host)
      : hosted(context->native(), host), handshake(hosted, std::move(context), parameters) {}

  HostedSsl hosted;
  Handshake handshake;
};

Session::Session(std::shared_ptr<const Context> context, const proto::HandshakeParameters& parameters,
                 SessionHost& host)
    : handshaking_(std::make_unique<Handshaking>(std::move(context), parameters, host)) {}

Session::Session(const saved::Session& session, SessionHost& host)
    : established_(std::make_unique<Established>(session, host)) {}

Session::Session(Session&& handshaking, SessionHost& host) : handshaking_(std::move(handshaking.handshaking_)) {
  handshaking_->hosted.set_host(host);
}

Session::~Session() = default;

void Session::save(saved::Session& into) const { established_->save(into); }

void Session::trace() { handshaking_->hosted.trace(); }

Session::Step Session::handshake(proto::HandshakeProgress& progress) {
  if (established_) return Step::established;
  const Step step = handshaking_->handshake.advance(progress);
  if (step != Step::established) return step;
  established_ = std::make_unique<Established>(handshaking_->hosted, handshaking_->handshake.context().settings());
  handshaking_.reset();
  return step;
}

void Session::answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context) {
  if (established_) throw Failure(proto::Error::BAD_REQUEST, "the handshake has finished");
  handshaking_->handshake.answer(answer, std::move(context));
}

Session::Read Session::read(std::span<std::byte> into) {
  return established_ ? established_->read(into) : Read{ReadStatus::failed, 0};
}

bool Session::write(std::span<const std::byte> plaintext) { return established_ && established_->write(plaintext); }

void Session::send_close_notify() {
  if (established_) established_->send_close_notify();
}

proto::TlsResult Session::run(const proto::TlsCommand& command) {
  if (!established_) throw Failure(proto::Error::BAD_REQUEST, "the handshake has not finished");
  return established_->run(command);
}

std::string_view Session::server_name() const { return handshaking_ ? handshaking_->hosted.server_name() : ""; }

proto::Error Session::error() const { return established_ ? established_->error() : handshaking_->hosted.error(); }

std::size_t Session::held_bytes() const { return established_ ? established_->held_bytes() : 0; }

}  // namespace ssl2::tls
