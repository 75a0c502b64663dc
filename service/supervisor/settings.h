#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "schemas/admin.pb.h"
#include "schemas/tls.pb.h"
#include "service/config/config.h"

namespace ssl2::saved {
class Supervisor;
}

namespace ssl2::supervisor {

// Followed by the descriptor of the state that an upgraded supervisor goes on from.
inline constexpr const char* kResumeFlag = "--resume=";

// What the command line says. It overrides the configuration file.
struct Flags {
  std::optional<std::filesystem::path> config_file;
  std::optional<std::string> socket;
  std::optional<std::uint32_t> workers;
  std::optional<std::uint32_t> default_workers;  // In place of the number of cores.
  std::optional<std::uint32_t> spin_microseconds;
  std::optional<std::uint32_t> close_stall_seconds;
  bool embedded = false;  // Private to the VM that started it, and ends when its standard input does.
  std::optional<int> resume;
  std::vector<std::string> arguments;  // All but that one, to be passed on in an upgrade.
};

std::uint32_t usable_cores();

struct LoadedIdentity {
  proto::Identity identity;
  config::Identity named;  // The members of its groups may use it too.
  proto::OwnCertificate certificate;
};

// Such as "identity 'web' has the certificate for example.com in cert.pem, which expired at 2031-05-04T12:00:00Z".
std::string describe(const LoadedIdentity& loaded);
// That sentence for each one whose certificate is not valid, or not for much longer.
std::vector<std::string> expiry_warnings(const std::vector<LoadedIdentity>& identities);

// Throws std::runtime_error.
LoadedIdentity load_identity(const config::Identity& named);

// Everything that a start or a reload reads, checked before any of it is used.
struct Settings {
  std::string config_text;
  config::Config config;
  std::uint32_t workers = 0;
  std::vector<LoadedIdentity> identities;
  std::optional<proto::TicketKeys> ticket_keys;
};

// These throw std::runtime_error.
Settings load_settings(const Flags& flags);
// Reads no file: an upgrade keeps the settings that were in force.
Settings restore_settings(const Flags& flags, const saved::Supervisor& from);
void check_reloadable(const Settings& running, const Settings& fresh);

}  // namespace ssl2::supervisor
