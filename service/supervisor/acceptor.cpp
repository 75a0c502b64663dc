#include "service/supervisor/acceptor.h"

#include <sys/socket.h>

#include <cerrno>
#include <exception>

#include "service/log.h"

namespace ssl2::supervisor {
namespace {

constexpr std::chrono::milliseconds kPause{100};

}  // namespace

Acceptor::Acceptor(io::Loop& loop, int socket, std::function<void(ipc::Fd)> on_connection)
    : socket_(socket),
      on_connection_(std::move(on_connection)),
      watch_(loop, socket, [this] { accept(); }),
      pause_(loop) {
  watch_.await_readable();
}

void Acceptor::accept() {
  try {
    ipc::Fd connection(::accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) {
      on_connection_(std::move(connection));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      ipc::throw_errno("accept");
    }
    failing_ = false;
    watch_.await_readable();
  } catch (const std::exception& error) {
    if (!std::exchange(failing_, true)) log::warning(std::string("callers must wait: ") + error.what());
    pause_.start(kPause, [this] { accept(); });
  }
}

}  // namespace ssl2::supervisor
