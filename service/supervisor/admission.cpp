#include "service/supervisor/admission.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fstream>

#include "ipc/fd.h"
#include "service/failure.h"

namespace ssl2::supervisor {
namespace {

constexpr config::PortRange kEveryPort{0, 65535};
constexpr std::uint32_t kDefaultOverflowId = 65534;

std::vector<gid_t> supplementary_groups(int socket) {
  socklen_t bytes = 0;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes) == 0 || errno != ERANGE) return {};
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) ipc::throw_errno("SO_PEERGROUPS");
  return groups;
}

// In a user namespace, the kernel reports every id that is not mapped as one id, which may be a real one too.
// `kind` is "uid" or "gid".
std::optional<std::uint32_t> ambiguous_id(const std::string& kind) {
  std::ifstream map("/proc/self/" + kind + "_map");
  std::uint64_t mapped = 0;
  for (std::uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) mapped += count;
  if (mapped >= UINT32_MAX) return std::nullopt;
  std::uint32_t id = 0;
  return std::ifstream("/proc/sys/kernel/overflow" + kind) >> id ? id : kDefaultOverflowId;
}

// Whether this process may signal the caller, for which the kernel compares the real ids, mapped or not. That holds for
// the engine's own user, and under root for the namespace.
bool may_signal(pid_t pid) { return pid > 0 && ::kill(pid, 0) == 0; }

}  // namespace

Credentials Credentials::of_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) ipc::throw_errno("SO_PEERCRED");
  static const auto ambiguous_uid = ambiguous_id("uid");
  static const auto ambiguous_gid = ambiguous_id("gid");
  if (peer.uid == ambiguous_uid && !may_signal(peer.pid)) return {peer.pid, config::kUnmappedUser, {}};
  Credentials credentials{peer.pid, peer.uid, supplementary_groups(socket)};
  credentials.groups.push_back(peer.gid);
  if (ambiguous_gid) std::erase(credentials.groups, *ambiguous_gid);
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
