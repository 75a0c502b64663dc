// What the two ends say to each other, as ssl2_bench_wire.erl describes it. Failures are exceptions.
#pragma once

#include <vector>

#include "ssl2/client.h"

namespace ssl2::bench {

using Bytes = std::vector<std::byte>;

enum class Service : char { sink = 'S', echo = 'E' };

// TLS 1.3 with X25519, as for the other peers.
TlsOptions pinned_options();
Bytes make_payload(std::size_t size);

// The client's side.
void greet(Connection& connection, Service service, std::size_t size);
// Returns false if the stream ends before the first byte.
bool receive_all(Connection& connection, std::span<std::byte> into);
// Returns how many bytes the sink received.
std::uint64_t end_stream(Connection& connection);

// The server's side, to the end of the connection.
void serve(Connection& connection);

}  // namespace ssl2::bench
