#include "service/supervisor/settings.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "ipc/link.h"
#include "ipc/unix_address.h"
#include "service/config/file.h"
#include "service/config/ticket_key_file.h"
#include "service/handover/state.pb.h"
#include "service/report/expiry.h"
#include "service/supervisor/cpu_limit.h"
#include "service/tls/keyring.h"

namespace ssl2::supervisor {
namespace {

config::Config parse_config(const Flags& flags, const std::string& text) {
  config::Config config;
  if (flags.config_file) config = config::parse(text, *flags.config_file);
  if (flags.socket) config.socket = *flags.socket;
  if (flags.workers) config.workers = flags.workers;
  if (flags.spin_microseconds) config.spin_microseconds = flags.spin_microseconds;
  if (flags.close_stall_seconds) config.close_stall = std::chrono::seconds(*flags.close_stall_seconds);
  if (flags.embedded) config.log_level = log::Level::kWarning;
  config.socket = std::filesystem::absolute(config.socket);
  [[maybe_unused]] const ipc::UnixAddress fits(config.socket);
  return config;
}

std::string read_secret(const std::filesystem::path& path) {
  std::string text = config::read_file(path);
  using std::filesystem::perms;
  if ((std::filesystem::status(path).permissions() & perms::others_read) != perms::none) {
    log::warning(path.string() + " holds a secret, and its mode lets every user read it");
  }
  return text;
}

void fill_source(proto::Source& source, const char* option, const std::filesystem::path& path, std::string text) {
  source.set_option(option);
  source.set_file(path);
  source.add_parts(std::move(text));
}

// All identities go to a worker in one message, which also needs room for the users that come in through groups.
std::vector<LoadedIdentity> load_identities(const std::vector<config::Identity>& named) {
  std::vector<LoadedIdentity> identities;
  std::size_t bytes = 0;
  for (const config::Identity& each : named)
    bytes += identities.emplace_back(load_identity(each)).identity.ByteSizeLong();
  if (bytes > ipc::kMaxFrameBytes / 2) throw std::runtime_error("the identities' files add up to more than 8 MiB");
  return identities;
}

std::uint32_t count_workers(const Flags& flags, const config::Config& config) {
  if (config.workers) return *config.workers;
  const std::uint64_t wanted = flags.default_workers.value_or(usable_cores());
  return static_cast<std::uint32_t>(std::min(wanted, cgroup_cpu_limit().value_or(wanted)));
}

}  // namespace

std::uint32_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::min(static_cast<std::uint32_t>(CPU_COUNT(&cores)), config::kMaxWorkers);
}

std::string describe(const LoadedIdentity& loaded) {
  return "identity '" + loaded.named.name + "' has " + report::describe(loaded.certificate, std::time(nullptr));
}

std::vector<std::string> expiry_warnings(const std::vector<LoadedIdentity>& identities) {
  std::vector<std::string> warnings;
  for (const LoadedIdentity& loaded : identities) {
    const report::Validity validity = report::validity_of(loaded.certificate, std::time(nullptr));
    if (validity != report::Validity::kValid) warnings.push_back(describe(loaded));
  }
  return warnings;
}

LoadedIdentity load_identity(const config::Identity& named) {
  proto::Identity identity;
  identity.set_name(named.name);
  for (const uid_t uid : named.users) identity.add_uids(uid);
  if (named.users.empty() && named.groups.empty()) identity.add_uids(::geteuid());
  try {
    proto::Credential& credential = *identity.mutable_credential();
    fill_source(*credential.add_certificates(), "certfile", named.certfile, config::read_file(named.certfile));
    fill_source(*credential.mutable_key(), "keyfile", named.keyfile, read_secret(named.keyfile));
    return {identity, named, tls::validate_identity(identity)};
  } catch (const std::exception& error) {
    throw std::runtime_error("identity '" + named.name + "': " + error.what());
  }
}

Settings load_settings(const Flags& flags) {
  Settings settings;
  if (flags.config_file) settings.config_text = config::read_file(*flags.config_file);
  settings.config = parse_config(flags, settings.config_text);
  settings.workers = count_workers(flags, settings.config);
  settings.identities = load_identities(settings.config.identities);
  if (const auto& file = settings.config.ticket_key_file) {
    settings.ticket_keys = config::parse_ticket_keys(read_secret(*file), *file);
  }
  return settings;
}

Settings restore_settings(const Flags& flags, const saved::Supervisor& from) {
  Settings settings;
  settings.config_text = from.config_text();
  settings.config = parse_config(flags, settings.config_text);
  settings.workers = count_workers(flags, settings.config);
  for (const proto::Identity& identity : from.identities()) {
    const auto named = std::ranges::find(settings.config.identities, identity.name(), &config::Identity::name);
    if (named == settings.config.identities.end()) throw std::runtime_error("no identity is named " + identity.name());
    settings.identities.push_back({identity, *named, tls::validate_identity(identity)});
  }
  if (from.has_keys_from_file()) settings.ticket_keys = from.keys_from_file();
  return settings;
}

void check_reloadable(const Settings& running, const Settings& fresh) {
  if (fresh.config.socket != running.config.socket) throw std::runtime_error("a new 'socket' needs a restart");
  if (fresh.config.worker_user != running.config.worker_user) {
    throw std::runtime_error("a new 'worker_user' needs a restart");
  }
}

}  // namespace ssl2::supervisor
