#include "service/supervisor/admission.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ipc/fd.h"
#include "service/failure.h"

namespace ssl2::supervisor {
namespace {

constexpr config::PortRange kEveryPort{0, 65535};

std::vector<gid_t> supplementary_groups(int socket) {
  socklen_t bytes = 0;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes) == 0 || errno != ERANGE) return {};
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) ipc::throw_errno("SO_PEERGROUPS");
  return groups;
}

}  // namespace

Credentials Credentials::of_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) ipc::throw_errno("SO_PEERCRED");
  Credentials credentials{peer.pid, peer.uid, supplementary_groups(socket)};
  credentials.groups.push_back(peer.gid);
  return credentials;
}

bool Credentials::is_in(gid_t group) const { return std::ranges::count(groups, group) > 0; }

bool Credentials::is_operator() const { return uid == 0 || uid == ::geteuid(); }

std::optional<config::Rule> rule_for(const Credentials& caller, const std::vector<config::Rule>& rules) {
  for (const config::Rule& rule : rules) {
    if (rule.user == caller.uid) return rule;
  }
  if (caller.uid == ::geteuid()) return config::Rule{caller.uid, {}, {kEveryPort}, {}};
  for (const config::Rule& rule : rules) {
    if (rule.group && caller.is_in(*rule.group)) return rule;
  }
  return std::nullopt;
}

void check_port(const config::Rule& rule, uid_t uid, std::uint32_t port) {
  const auto covers = [&](const config::PortRange& range) { return range.first <= port && port <= range.last; };
  if (std::ranges::any_of(rule.ports, covers)) return;
  throw Failure(proto::Error::DENIED, "the engine's configuration does not let user " + config::user_name(uid) +
                                          " listen on port " + std::to_string(port));
}

}  // namespace ssl2::supervisor
