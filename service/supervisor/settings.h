#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/config/config.h"

namespace ssl2::supervisor {

// What the command line says. It overrides the configuration file.
struct Flags {
  std::optional<std::filesystem::path> config_file;
  std::optional<std::string> socket;
  std::optional<std::uint32_t> workers;
  std::optional<std::uint32_t> spin_microseconds;
  std::optional<std::uint32_t> close_stall_seconds;
  bool embedded = false;  // Private to the VM that started it, and ends when its standard input does.
};

struct LoadedIdentity {
  proto::Identity identity;
  config::Identity named;  // The members of its groups may use it too.
};

// Throws std::runtime_error.
LoadedIdentity load_identity(const config::Identity& named);

// Everything that a start or a reload reads, checked before any of it is used.
struct Settings {
  config::Config config;
  std::uint32_t workers = 0;
  std::vector<LoadedIdentity> identities;
  std::optional<proto::TicketKeys> ticket_keys;
};

// Both throw std::runtime_error.
Settings load_settings(const Flags& flags);
void check_reloadable(const Settings& running, const Settings& fresh);

}  // namespace ssl2::supervisor
