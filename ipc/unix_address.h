#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

namespace ssl2::ipc {

// The address of a Unix socket. A path that starts with '@' is a name in the abstract namespace.
class UnixAddress {
 public:
  // Throws std::system_error if the path is too long.
  explicit UnixAddress(const std::string& path);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{};
  socklen_t size_;
};

}  // namespace ssl2::ipc
