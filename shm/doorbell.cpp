#include "shm/doorbell.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace ssl2::shm {

// If the socket is full, the other side has enough wake-ups pending already.
void Doorbell::ring() const { ::send(fd(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

bool Doorbell::drain() const {
  std::array<char, 64> rings{};
  const ssize_t received = ::recv(fd(), rings.data(), rings.size(), MSG_DONTWAIT);
  return received > 0 || (received < 0 && (errno == EAGAIN || errno == EINTR));
}

bool Doorbell::is_closed() const {
  pollfd hangup{fd(), POLLRDHUP, 0};
  return ::poll(&hangup, 1, 0) == 1;
}

void Doorbell::wait(int timeout_ms) const {
  pollfd readable{fd(), POLLIN, 0};
  ::poll(&readable, 1, timeout_ms);
}

}  // namespace ssl2::shm
