#include "service/ssl2d/command_line.h"

#include <CLI/CLI.hpp>

#include <span>

#include "schemas/release.h"
#include "service/tls/library.h"

namespace ssl2::ssl2d {
namespace {

constexpr int kUsageError = 2;

std::string version() {
  return std::string("ssl2d ") + kRelease + ", protocol " + std::to_string(kNewestProtocol) + "\n" +
         tls::describe_library();
}

void add_public_flags(CLI::App& app, CommandLine& command) {
  app.add_option("--socket", command.flags.socket,
                 std::string("Where VMs attach; by default ") + config::kDefaultSocket)
      ->type_name("PATH");
  app.add_option("--workers", command.flags.workers, "Worker processes; by default one per usable core")
      ->type_name("N")
      ->check(CLI::Range(1U, config::kMaxWorkers).description(""));
  app.add_option("--config", command.flags.config_file, "A TOML configuration; the flags above override it")
      ->type_name("FILE");
  app.add_flag("--check", command.check, "Check the configuration and the files that it names, then exit");
  app.set_version_flag("--version", version, "Print the release and the TLS library, then exit");
}

// How a VM starts its engine, and a supervisor its workers and its successor. An older supervisor may be the one that
// passes them.
void add_hidden_flags(CLI::App& app, CommandLine& command) {
  app.add_flag("--embedded", command.flags.embedded)->group("");
  app.add_option("--default-workers", command.flags.default_workers)
      ->check(CLI::Range(1U, config::kMaxWorkers))
      ->group("");
  app.add_option("--spin-microseconds", command.flags.spin_microseconds)
      ->check(CLI::Range(0U, config::kMaxSpinMicroseconds))
      ->group("");
  app.add_option("--close-stall-seconds", command.flags.close_stall_seconds)
      ->check(CLI::Range(1U, config::kMaxCloseStallSeconds))
      ->group("");
  app.add_flag("--worker", command.worker)->group("");
  app.add_flag("--trial", command.trial)->group("");
  app.add_option("--resume", command.flags.resume)->group("");
  const auto become = [&command](const std::pair<uid_t, gid_t>& ids) { command.become = {ids.first, ids.second}; };
  app.add_option_function<std::pair<uid_t, gid_t>>("--become", become)->group("");
}

}  // namespace

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine command;
  CLI::App app("The ssl2 TLS engine. It runs in the foreground and logs to standard error.", "ssl2d");
  app.footer("SIGHUP reloads the configuration. SIGTERM drains the connections, then exits.");
  add_public_flags(app, command);
  add_hidden_flags(app, command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    command.exit_status = app.exit(error) == 0 ? 0 : kUsageError;
  }
  for (const std::string_view argument : std::span(argv, argc).subspan(1)) {
    if (!argument.starts_with(supervisor::kResumeFlag)) command.flags.arguments.emplace_back(argument);
  }
  return command;
}

}  // namespace ssl2::ssl2d
