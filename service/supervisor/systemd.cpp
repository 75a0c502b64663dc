#include "service/supervisor/systemd.h"

#include <cstdlib>
#include <system_error>

#include "ipc/fd.h"
#include "ipc/unix_address.h"
#include "service/log.h"

namespace ssl2::supervisor {

// One datagram is the whole protocol, and not worth linking libsystemd into every process that holds keys.
void notify_service_manager(std::string_view state) {
  const char* path = std::getenv("NOTIFY_SOCKET");  // NOLINT(concurrency-mt-unsafe): there is one thread
  if (path == nullptr) return;
  try {
    const ipc::UnixAddress address(path);
    const ipc::Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL, address.get(), address.size()) < 0) {
      ipc::throw_errno(path);
    }
  } catch (const std::system_error& error) {
    log::warning(std::string("cannot notify the service manager at ") + error.what());
  }
}

}  // namespace ssl2::supervisor
