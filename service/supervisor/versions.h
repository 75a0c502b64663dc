#pragma once

#include <cstdint>
#include <string>

#include "schemas/control.pb.h"

namespace ssl2::supervisor {

struct Versions {
  std::string release;
  std::uint32_t oldest_protocol;
  std::uint32_t newest_protocol;

  static Versions own();
};

// Why the two cannot talk, naming the versions of both. Empty if they can.
std::string version_conflict(const proto::Attach& client, const Versions& engine);

}  // namespace ssl2::supervisor
