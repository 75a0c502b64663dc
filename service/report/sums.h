#pragma once

#include <cstdint>
#include <string>

#include "schemas/admin.pb.h"

namespace ssl2::report {

void add(proto::Counters& total, const proto::Counters& more);
void add(proto::Holdings& total, const proto::Holdings& more);
void add_failures(proto::Counters& total, const std::string& cause, std::uint64_t count);

}  // namespace ssl2::report
