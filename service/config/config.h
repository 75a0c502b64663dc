// The engine's configuration. docs/operations.md describes the file.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schemas/socket.pb.h"
#include "service/config/users.h"
#include "service/log.h"

namespace ssl2::config {

inline constexpr const char* kDefaultSocket = "/run/ssl2/engine.sock";
// An embedded engine's abstract socket goes on with its supervisor's pid, a dash and a random number.
inline constexpr const char* kEmbeddedSocketPrefix = "@ssl2d-";
inline constexpr std::uint32_t kMaxWorkers = 256;
inline constexpr std::uint32_t kMaxSpinMicroseconds = 100'000;
inline constexpr std::uint32_t kMaxCloseStallSeconds = 900;  // About as long as TCP retransmits.
inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// What all the VMs of one user may hold together.
struct Quotas {
  std::uint64_t vms = kUnlimited;
  std::uint64_t connections = kUnlimited;
  std::uint64_t listeners = kUnlimited;
  std::uint64_t tls_configurations = kUnlimited;
  std::uint64_t memory_bytes = kUnlimited;
};

struct PortRange {
  std::uint32_t first;
  std::uint32_t last;
};

// Admits one user, or each member of one group.
struct Rule {
  std::optional<uid_t> user;
  std::optional<gid_t> group;
  std::vector<PortRange> ports;
  Quotas quotas;
};

struct Identity {
  std::string name;
  std::filesystem::path certfile;
  std::filesystem::path keyfile;
  std::vector<uid_t> users;
  std::vector<gid_t> groups;
};

struct Config {
  std::string socket = kDefaultSocket;
  std::optional<std::uint32_t> workers;
  std::optional<User> worker_user;
  std::optional<std::uint32_t> spin_microseconds;
  std::chrono::seconds drain{30};
  std::chrono::seconds close_stall{kMaxCloseStallSeconds};
  std::chrono::seconds watchdog{15};
  log::Level log_level = log::Level::kInfo;
  std::optional<proto::Address> metrics_address;
  std::optional<std::filesystem::path> ticket_key_file;
  std::chrono::seconds ticket_rotation{std::chrono::hours(6)};
  std::vector<Rule> rules;
  std::vector<Identity> identities;
};

// `source` names the text in errors, and relative paths start from its folder. Opens no file that the text names.
// Throws std::runtime_error, with the line and the cause.
Config parse(std::string_view text, const std::filesystem::path& source);

}  // namespace ssl2::config
