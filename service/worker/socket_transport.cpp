#include "service/worker/socket_transport.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace ssl2::worker {
namespace {

Transport::Result result_from(ssize_t result) {
  if (result >= 0) return {static_cast<std::size_t>(result), 0};
  return {0, errno == EINTR ? EAGAIN : errno};
}

}  // namespace

SocketTransport::SocketTransport(io::Loop& loop, ipc::Fd socket, bool sent_fin)
    : socket_(std::move(socket)),
      watch_(
          loop, socket_.get(), [this] { become_ready(readable_); }, [this] { become_ready(writable_); }),
      sent_fin_(sent_fin) {}

void SocketTransport::become_ready(bool& direction) {
  direction = true;
  wake_user();
}

Transport::Result SocketTransport::read(std::span<std::byte> into) {
  if (!readable_) return {0, EAGAIN};
  const Result result = result_from(::recv(socket(), into.data(), into.size(), MSG_DONTWAIT));
  // A short read has emptied the socket, so another would only return EAGAIN.
  if (result.must_wait() || (result.bytes > 0 && result.bytes < into.size())) {
    readable_ = false;
    watch_.await_more_input();
  }
  return result;
}

Transport::Result SocketTransport::write(std::span<const std::byte> bytes) {
  if (!writable_) return {0, EAGAIN};
  const Result result = result_from(::send(socket(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  if (result.must_wait() || (result.error == 0 && result.bytes < bytes.size())) {
    writable_ = false;
    watch_.await_writable();
  }
  return result;
}

void SocketTransport::shutdown_write() { sent_fin_ = ::shutdown(socket(), SHUT_WR) == 0; }

// The kernel counts a FIN as a byte. Its count stays as it was when a connection is reset or times out, but the socket
// then has no peer.
std::size_t SocketTransport::undelivered() const {
  int bytes = 0;
  if (::ioctl(socket(), SIOCOUTQ, &bytes) != 0 || bytes == 0) return 0;
  if (sent_fin_) --bytes;
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  return ::getpeername(socket(), reinterpret_cast<sockaddr*>(&peer), &size) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

// Also clears a linger time that a client may have set on its own copy, which would make close() block.
void SocketTransport::release(bool reset) {
  const linger option{reset ? 1 : 0, 0};
  ::setsockopt(socket(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

}  // namespace ssl2::worker
