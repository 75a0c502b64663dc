#include "service/worker/meter.h"

#include <utility>

#include "service/net/address.h"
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

Meter::Meter(Account& account, ledger::Charge charge)
    : account_(account), tally_(account.tallies_.find(Account::kNoListener)), charge_(std::move(charge)) {
  ++tally_->second.connections;
  counters().set_connections_opened(counters().connections_opened() + 1);
}

void Meter::count_under(std::uint64_t listener) {
  Account::Tally& from = std::exchange(tally_, account_.tallies_.try_emplace(listener).first)->second;
  --from.connections;
  ++tally_->second.connections;
  from.counters.set_connections_opened(from.counters.connections_opened() - 1);
  counters().set_connections_opened(counters().connections_opened() + 1);
}

void Meter::count_handshake(const proto::Established& established) {
  version_ = established.version();
  cipher_ = established.cipher();
  server_name_ = established.server_name();
  alpn_ = established.alpn();
  const auto time = std::chrono::steady_clock::now() - handshake_started_;
  report::add_handshake(counters(), established, std::chrono::duration_cast<std::chrono::microseconds>(time));
}

void Meter::count_failed_handshake(const proto::Error& error) { report::add_failures(counters(), cause_of(error), 1); }

proto::ConnectionStatus Meter::describe(int socket) const {
  proto::ConnectionStatus status;
  *status.mutable_local() = net::local_address(socket);
  *status.mutable_peer() = net::peer_address(socket);
  const auto age = std::chrono::steady_clock::now() - opened_;
  status.set_age_seconds(static_cast<std::uint64_t>(age / std::chrono::seconds(1)));
  status.set_bytes_sent(bytes_sent_);
  status.set_bytes_received(bytes_received_);
  status.set_version(version_);
  status.set_cipher(tls::cipher_name(cipher_));
  status.set_server_name(server_name_);
  status.set_alpn(alpn_);
  return status;
}

}  // namespace ssl2::worker
