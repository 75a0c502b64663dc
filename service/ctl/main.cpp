#include <CLI/CLI.hpp>

#include <functional>
#include <iostream>

#include "schemas/release.h"
#include "service/config/config.h"
#include "service/ctl/commands.h"
#include "service/printable.h"

namespace ssl2::ctl {
namespace {

constexpr int kUsageError = 2;

int run(int argc, char** argv) {
  std::string socket = config::kDefaultSocket;
  Format format = Format::kTables;
  std::function<std::string(Engine&)> chosen;
  CLI::App app("Shows and commands a running ssl2 engine.", "ssl2ctl");
  app.add_option("--socket", socket, "The engine's control socket")->type_name("PATH")->capture_default_str();
  app.set_version_flag("--version", std::string("ssl2ctl ") + kRelease);
  app.require_subcommand(1)->fallthrough();

  const auto command = [&](const char* name, const char* help, const decltype(chosen)& action) {
    return app.add_subcommand(name, help)->callback([&chosen, action] { chosen = action; });
  };
  const auto view = [&](const char* name, const char* help, std::string (*show)(Engine&, Format)) {
    command(name, help, [&format, show](Engine& engine) { return show(engine, format); })
        ->add_flag_callback(
            "--json", [&] { format = Format::kJson; }, "Print JSON instead of tables");
  };
  view("status", "Workers, users, VMs, listeners, rates, memory and handshake failures", status);
  view("connections", "Every open connection", connections);
  command("metrics", "Prometheus text", metrics);
  command("reload", "Read the configuration, identities and ticket keys again", reload);
  command("upgrade", "Move the engine and its connections to the binary now on disk", upgrade);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  Engine engine(socket);
  return std::cout << chosen(engine) << std::flush ? 0 : 1;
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
