#include <cstdio>
#include <exception>

#include "service/log.h"
#include "service/ssl2d/command_line.h"
#include "service/ssl2d/process.h"
#include "service/supervisor/program.h"
#include "service/supervisor/supervisor.h"
#include "service/worker/worker.h"

namespace ssl2::ssl2d {
namespace {

int run(const CommandLine& line) {
  if (line.exit_status) return *line.exit_status;
  if (line.worker) {
    prepare_worker(!line.flags.embedded, line.become);
    return worker::run(ipc::Fd(supervisor::kWorkerLinkFd));
  }
  if (line.check) {
    supervisor::load_settings(line.flags);
    return std::puts("the configuration is valid") < 0 ? 1 : 0;
  }
  prepare_supervisor(!line.flags.embedded);
  supervisor::Supervisor engine(line.flags);
  if (line.trial) engine.answer_trial(ipc::Fd(supervisor::kWorkerLinkFd));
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
