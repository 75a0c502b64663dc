#include "service/supervisor/settings.h"

#include <sched.h>

#include <algorithm>

#include "ipc/unix_address.h"
#include "service/config/file.h"

namespace ssl2::supervisor {
namespace {

std::uint32_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::min(static_cast<std::uint32_t>(CPU_COUNT(&cores)), config::kMaxWorkers);
}

config::Config read_config(const Flags& flags) {
  config::Config config;
  if (flags.config_file) config = config::parse(config::read_file(*flags.config_file), *flags.config_file);
  if (flags.socket) config.socket = *flags.socket;
  if (flags.workers) config.workers = flags.workers;
  if (flags.spin_microseconds) config.spin_microseconds = flags.spin_microseconds;
  if (flags.embedded) config.log_level = log::Level::kWarning;
  config.socket = std::filesystem::absolute(config.socket);
  [[maybe_unused]] const ipc::UnixAddress fits(config.socket);
  return config;
}

}  // namespace

Settings load_settings(const Flags& flags) {
  Settings settings;
  settings.config = read_config(flags);
  settings.workers = settings.config.workers.value_or(usable_cores());
  return settings;
}

}  // namespace ssl2::supervisor
