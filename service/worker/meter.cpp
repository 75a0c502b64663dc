#include "service/worker/meter.h"

#include "service/report/sums.h"
#include "service/tls/names.h"

namespace ssl2::worker {
namespace {

// Causes become metric labels, so a peer must not be able to invent one.
std::string cause_of(const proto::Error& error) {
  switch (error.kind()) {
    case proto::Error::TLS_ALERT:
      return tls::alert_name(error.alert());
    case proto::Error::CLOSED:
      return "closed";
    case proto::Error::TIMEOUT:
      return "timeout";
    case proto::Error::POSIX:
      return "socket_error";
    default:
      return "other";
  }
}

}  // namespace

Meter::Meter(Account& account) : counters_(account.counters()), charge_(account.charge_connection()) {
  counters_.set_connections_opened(counters_.connections_opened() + 1);
}

void Meter::count_bytes(std::size_t sent, std::size_t received) {
  bytes_sent_ += sent;
  bytes_received_ += received;
  counters_.set_bytes_sent(counters_.bytes_sent() + sent);
  counters_.set_bytes_received(counters_.bytes_received() + received);
}

void Meter::count_handshake(const proto::Established& established) {
  version_ = established.version();
  cipher_ = established.cipher();
  server_name_ = established.server_name();
  alpn_ = established.alpn();
  counters_.set_handshakes(counters_.handshakes() + 1);
  if (established.resumed()) counters_.set_resumed_handshakes(counters_.resumed_handshakes() + 1);
}

void Meter::count_failed_handshake(const proto::Error& error) { report::add_failures(counters_, cause_of(error), 1); }

void Meter::describe(proto::ConnectionStatus& status) const {
  const auto age = std::chrono::steady_clock::now() - opened_;
  status.set_age_seconds(static_cast<std::uint64_t>(age / std::chrono::seconds(1)));
  status.set_bytes_sent(bytes_sent_);
  status.set_bytes_received(bytes_received_);
  status.set_version(version_);
  status.set_cipher(tls::cipher_name(cipher_));
  status.set_server_name(server_name_);
  status.set_alpn(alpn_);
}

}  // namespace ssl2::worker
