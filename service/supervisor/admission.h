// Who is calling, and what the configuration lets them do.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "service/config/config.h"

namespace ssl2::supervisor {

// As the kernel recorded them when the caller connected.
struct Credentials {
  pid_t pid = 0;
  uid_t uid = 0;
  std::vector<gid_t> groups;

  // Throws std::system_error.
  static Credentials of_peer(int socket);

  [[nodiscard]] bool is_in(gid_t group) const;
  // The engine's own user and root may see and command the whole engine.
  [[nodiscard]] bool is_operator() const;
};

// A rule that names the user wins. Failing that the engine's own user has no limits, and others get the first rule
// that names one of their groups.
std::optional<config::Rule> rule_for(const Credentials& caller, const std::vector<config::Rule>& rules);

// Throws Failure.
void check_port(const config::Rule& rule, uid_t uid, std::uint32_t port);

}  // namespace ssl2::supervisor
