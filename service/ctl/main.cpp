#include <CLI/CLI.hpp>

#include <functional>
#include <iostream>
#include <optional>

#include "schemas/release.h"
#include "service/config/config.h"
#include "service/ctl/commands.h"
#include "service/printable.h"

namespace ssl2::ctl {
namespace {

constexpr int kUsageError = 2;

int print(const std::string& text) { return std::cout << text << std::flush ? 0 : 1; }

int run(int argc, char** argv) {
  std::string socket = config::kDefaultSocket;
  std::optional<pid_t> vm;
  Format format = Format::kTables;
  std::function<std::string(Engine&)> chosen;
  CLI::App app("Shows and commands a running ssl2 engine.", "ssl2ctl");
  CLI::Option* const path = app.add_option("--socket", socket, "The engine's control socket");
  path->type_name("PATH")->capture_default_str();
  app.add_option("--vm", vm, "Use the embedded engine of the VM with this OS process id")
      ->type_name("PID")
      ->excludes(path);
  app.set_version_flag("--version", std::string("ssl2ctl ") + kRelease);
  app.require_subcommand(1)->fallthrough();

  const auto command = [&](const char* name, const char* help, const decltype(chosen)& action) {
    return app.add_subcommand(name, help)->callback([&chosen, action] { chosen = action; });
  };
  const auto with_json = [&](CLI::App* subcommand) {
    subcommand->add_flag_callback(
        "--json", [&] { format = Format::kJson; }, "Print JSON instead of tables");
    return subcommand;
  };
  const auto view = [&](const char* name, const char* help, std::string (*show)(Engine&, Format)) {
    with_json(command(name, help, [&format, show](Engine& engine) { return show(engine, format); }));
  };
  view("status", "Workers, users, VMs, listeners, rates, memory and handshake failures", status);
  view("connections", "Every open connection", connections);
  view("certificates", "The certificates that are loaded, for whom, and until when", certificates);
  const CLI::App* engines = with_json(app.add_subcommand("engines", "The VMs that have an embedded engine"));
  command("metrics", "Prometheus text", metrics);
  command("reload", "Read the configuration, identities and ticket keys again", reload);
  command("upgrade", "Move the engine and its connections to the binary now on disk", upgrade);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (engines->parsed()) return print(show_engines(find_embedded_engines(), format));
  Engine engine = vm ? Engine::embedded_in(*vm) : Engine(socket);
  return print(chosen(engine));
}

}  // namespace
}  // namespace ssl2::ctl

int main(int argc, char** argv) {
  try {
    return ssl2::ctl::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "ssl2ctl: " << ssl2::printable(error.what()) << '\n';
    return 1;
  }
}
