#include "service/report/sums.h"

#include <algorithm>

namespace ssl2::report {
namespace {

void add_negotiated(google::protobuf::RepeatedPtrField<proto::Negotiated>& total, std::uint32_t number,
                    std::uint64_t count) {
  const auto found = std::ranges::find(total, number, &proto::Negotiated::number);
  proto::Negotiated& entry = found == total.end() ? *total.Add() : *found;
  entry.set_number(number);
  entry.set_count(entry.count() + count);
}

void add_to_bucket(proto::Counters& total, int bucket, std::uint64_t count) {
  if (total.handshakes_by_time_size() <= bucket) total.mutable_handshakes_by_time()->Resize(bucket + 1, 0);
  total.set_handshakes_by_time(bucket, total.handshakes_by_time(bucket) + count);
}

}  // namespace

void add(proto::Counters& total, const proto::Counters& more) {
  total.set_connections_opened(total.connections_opened() + more.connections_opened());
  total.set_handshakes(total.handshakes() + more.handshakes());
  total.set_resumed_handshakes(total.resumed_handshakes() + more.resumed_handshakes());
  total.set_bytes_sent(total.bytes_sent() + more.bytes_sent());
  total.set_bytes_received(total.bytes_received() + more.bytes_received());
  for (const auto& failures : more.handshake_failures()) add_failures(total, failures.cause(), failures.count());
  for (const auto& each : more.versions()) add_negotiated(*total.mutable_versions(), each.number(), each.count());
  for (const auto& each : more.groups()) add_negotiated(*total.mutable_groups(), each.number(), each.count());
  for (int i = 0; i < more.handshakes_by_time_size(); ++i) add_to_bucket(total, i, more.handshakes_by_time(i));
  total.set_handshake_microseconds(total.handshake_microseconds() + more.handshake_microseconds());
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

void add_handshake(proto::Counters& total, const proto::Established& established, std::chrono::microseconds time) {
  total.set_handshakes(total.handshakes() + 1);
  if (established.resumed()) total.set_resumed_handshakes(total.resumed_handshakes() + 1);
  add_negotiated(*total.mutable_versions(), established.version(), 1);
  add_negotiated(*total.mutable_groups(), established.group(), 1);
  const auto microseconds = static_cast<std::uint64_t>(time.count());
  const auto bucket = std::ranges::lower_bound(kBucketMicroseconds, microseconds) - kBucketMicroseconds.begin();
  add_to_bucket(total, static_cast<int>(bucket), 1);
  total.set_handshake_microseconds(total.handshake_microseconds() + microseconds);
}

}  // namespace ssl2::report
