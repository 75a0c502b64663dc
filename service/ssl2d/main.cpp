#include <cstdio>
#include <exception>

#include "service/log.h"
#include "service/printable.h"
#include "service/ssl2d/command_line.h"
#include "service/ssl2d/process.h"
#include "service/supervisor/program.h"
#include "service/supervisor/supervisor.h"
#include "service/worker/worker.h"

namespace ssl2::ssl2d {
namespace {

// A warning does not fail the check, since the engine would start in spite of it.
int check(const supervisor::Flags& flags) {
  std::string text;
  for (const std::string& warning : supervisor::expiry_warnings(supervisor::load_settings(flags).identities)) {
    text += "warning: " + printable(warning) + "\n";
  }
  text += text.empty() ? "the configuration is valid" : "the engine would start, with these warnings";
  return std::puts(text.c_str()) < 0 ? 1 : 0;
}

int run(const CommandLine& command) {
  if (command.exit_status) return *command.exit_status;
  if (command.worker) {
    prepare_worker(!command.flags.embedded, command.become);
    return worker::run(ipc::Fd(supervisor::kWorkerLinkFd));
  }
  if (command.check) return check(command.flags);
  prepare_supervisor(!command.flags.embedded);
  supervisor::Supervisor engine(command.flags);
  if (command.trial) engine.answer_trial(ipc::Fd(supervisor::kWorkerLinkFd));
  engine.run();
  return 0;
}

}  // namespace
}  // namespace ssl2::ssl2d

int main(int argc, char** argv) {
  try {
    return ssl2::ssl2d::run(ssl2::ssl2d::parse_command_line(argc, argv));
  } catch (const std::exception& error) {
    ssl2::log::error(error.what());
    return 1;
  }
}
