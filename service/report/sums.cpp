#include "service/report/sums.h"

namespace ssl2::report {

void add(proto::Counters& total, const proto::Counters& more) {
  total.set_connections_opened(total.connections_opened() + more.connections_opened());
  total.set_handshakes(total.handshakes() + more.handshakes());
  total.set_resumed_handshakes(total.resumed_handshakes() + more.resumed_handshakes());
  total.set_bytes_sent(total.bytes_sent() + more.bytes_sent());
  total.set_bytes_received(total.bytes_received() + more.bytes_received());
  for (const auto& failures : more.handshake_failures()) add_failures(total, failures.cause(), failures.count());
}

void add(proto::Holdings& total, const proto::Holdings& more) {
  total.set_connections(total.connections() + more.connections());
  total.set_tls_configurations(total.tls_configurations() + more.tls_configurations());
  total.set_ring_bytes(total.ring_bytes() + more.ring_bytes());
}

void add_failures(proto::Counters& total, const std::string& cause, std::uint64_t count) {
  for (proto::HandshakeFailures& failures : *total.mutable_handshake_failures()) {
    if (failures.cause() == cause) return failures.set_count(failures.count() + count);
  }
  proto::HandshakeFailures& first = *total.add_handshake_failures();
  first.set_cause(cause);
  first.set_count(count);
}

}  // namespace ssl2::report
