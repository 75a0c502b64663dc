#include "service/worker/connector.h"

#include <sys/socket.h>

#include "service/failure.h"
#include "service/handover/state_transfer.h"
#include "service/net/address.h"
#include "service/net/socket_options.h"

namespace ssl2::worker {
namespace {

// The engine may be allowed to bind these ports when its client is not.
constexpr std::uint32_t kFirstUnprivilegedPort = 1024;

int int_option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  if (::getsockopt(socket, SOL_SOCKET, name, &value, &size) != 0) ipc::throw_errno("getsockopt");
  return value;
}

void bind_source(int socket, const proto::Address& source) {
  if (source.port() != 0 && source.port() < kFirstUnprivilegedPort) throw Failure(posix_error(EACCES, "bind"));
  const net::SocketAddress address(source);
  if (::bind(socket, address.get(), address.size()) != 0) ipc::throw_errno("bind");
}

ipc::Fd start_connecting(const proto::Connect& request) {
  const net::SocketAddress address(request.address());
  ipc::Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) ipc::throw_errno("socket");
  net::set_options(socket.get(), request.options());
  if (request.has_bind()) bind_source(socket.get(), request.bind());
  if (::connect(socket.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) ipc::throw_errno("connect");
  return socket;
}

}  // namespace

Connector::Attempt Connector::start(RequestId id, const proto::Connect& request) {
  Attempt attempt{id, start_connecting(request), std::nullopt};
  if (request.has_timeout_ms())
    attempt.deadline = handover::Clock::now() + std::chrono::milliseconds(request.timeout_ms());
  return attempt;
}

Connector::Connector(io::Loop& loop, Attempt attempt, Done done)
    : attempt_(std::move(attempt)), timer_(loop), done_(std::move(done)) {
  watch_.emplace(loop, attempt_.socket.get(), io::Callback(), [this] { on_writable(); }).await_writable();
  if (!attempt_.deadline) return;
  timer_.start(handover::time_until(*attempt_.deadline),
               [this] { finish({}, make_error(proto::Error::TIMEOUT, "connect timed out")); });
}

void Connector::on_writable() {
  // A reset that comes after the connection was made counts as success here, and the handshake reports it.
  const int error = int_option(attempt_.socket.get(), SO_ERROR);
  if (error != 0 && error != ECONNRESET && error != EPIPE) return finish({}, posix_error(error, "connect"));
  finish(std::move(attempt_.socket), {});
}

void Connector::finish(ipc::Fd socket, const proto::Error& error) {
  watch_.reset();
  timer_.cancel();
  std::exchange(done_, nullptr)(std::move(socket), error);
}

void check_adoptable(int socket) {
  const int family = int_option(socket, SO_DOMAIN);
  const bool known_family = family == AF_INET || family == AF_INET6 || family == AF_UNIX;
  if (!known_family || int_option(socket, SO_TYPE) != SOCK_STREAM || int_option(socket, SO_ACCEPTCONN) != 0) {
    throw Failure(posix_error(ENOTCONN, "the descriptor is not a connected stream socket"));
  }
}

}  // namespace ssl2::worker
