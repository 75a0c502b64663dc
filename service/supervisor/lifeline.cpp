#include "service/supervisor/lifeline.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

namespace ssl2::supervisor {

Lifeline::Lifeline(io::Loop& loop, io::Callback on_cut) : input_(loop, STDIN_FILENO, std::move(on_cut)) {
  // The log goes to the VM, which must not be able to stall the engine by not reading it.
  ::fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
  input_.await_readable();
}

void Lifeline::announce(const std::string& path) { ::dprintf(STDOUT_FILENO, "ready %s\n", path.c_str()); }

}  // namespace ssl2::supervisor
