#include "service/supervisor/versions.h"

#include <algorithm>

#include "schemas/release.h"

namespace ssl2::supervisor {
namespace {

std::string describe(const Versions& side) {
  const std::string range = side.oldest_protocol == side.newest_protocol
                                ? std::to_string(side.newest_protocol)
                                : std::to_string(side.oldest_protocol) + " to " + std::to_string(side.newest_protocol);
  return "(ssl2 " + side.release + ") speaks protocol " + range;
}

}  // namespace

Versions Versions::own() { return {kRelease, kOldestProtocol, kNewestProtocol}; }

std::string version_conflict(const proto::Attach& client, const Versions& engine) {
  const std::uint32_t oldest = std::max(client.oldest_protocol(), engine.oldest_protocol);
  if (oldest <= std::min(client.newest_protocol(), engine.newest_protocol)) return {};
  return "the client " + describe({client.release(), client.oldest_protocol(), client.newest_protocol()}) +
         ", but the engine " + describe(engine);
}

}  // namespace ssl2::supervisor
