#pragma once

#include <sys/socket.h>

#include <string>

#include "schemas/socket.pb.h"

namespace ssl2::net {

// An IPv4 or IPv6 address in the kernel's form.
class SocketAddress {
 public:
  // Throws Failure if the address is malformed.
  explicit SocketAddress(const proto::Address& address);

  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

// The ip is empty if the socket has no such IP address.
proto::Address local_address(int socket);
proto::Address peer_address(int socket);

// "192.0.2.1:443" or "[2001:db8::1]:443".
std::string to_string(const proto::Address& address);

}  // namespace ssl2::net
