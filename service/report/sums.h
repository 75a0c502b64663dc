#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>

#include "schemas/admin.pb.h"
#include "schemas/tls.pb.h"

namespace ssl2::report {

// The longest handshake of each bucket of the histogram. One more bucket takes the rest.
inline constexpr std::array<std::uint64_t, 13> kBucketMicroseconds{1'000,     2'500,     5'000,     10'000,  25'000,
                                                                   50'000,    100'000,   250'000,   500'000, 1'000'000,
                                                                   2'500'000, 5'000'000, 10'000'000};

void add(proto::Counters& total, const proto::Counters& more);
void add(proto::Holdings& total, const proto::Holdings& more);
void add_failures(proto::Counters& total, const std::string& cause, std::uint64_t count);
void add_handshake(proto::Counters& total, const proto::Established& established, std::chrono::microseconds time);

}  // namespace ssl2::report
