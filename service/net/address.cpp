#include "service/net/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <array>
#include <cstring>

#include "service/failure.h"

namespace ssl2::net {
namespace {

proto::Address query(int (*call)(int, sockaddr*, socklen_t*), int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  proto::Address address;
  if (call(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) return address;
  if (storage.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(storage);
    address.set_ip(&v4.sin_addr, sizeof v4.sin_addr);
    address.set_port(ntohs(v4.sin_port));
  } else if (storage.ss_family == AF_INET6) {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(storage);
    address.set_ip(&v6.sin6_addr, sizeof v6.sin6_addr);
    address.set_port(ntohs(v6.sin6_port));
  }
  return address;
}

}  // namespace

SocketAddress::SocketAddress(const proto::Address& address) {
  const std::string& ip = address.ip();
  if (address.port() > UINT16_MAX) throw Failure(proto::Error::BAD_REQUEST, "the port is above 65535");
  const std::uint16_t port = htons(static_cast<std::uint16_t>(address.port()));
  if (ip.size() == sizeof(in_addr)) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(storage_);
    v4.sin_family = AF_INET;
    v4.sin_port = port;
    std::memcpy(&v4.sin_addr, ip.data(), ip.size());
    size_ = sizeof v4;
  } else if (ip.size() == sizeof(in6_addr)) {
    auto& v6 = reinterpret_cast<sockaddr_in6&>(storage_);
    v6.sin6_family = AF_INET6;
    v6.sin6_port = port;
    std::memcpy(&v6.sin6_addr, ip.data(), ip.size());
    size_ = sizeof v6;
  } else {
    throw Failure(proto::Error::BAD_REQUEST, "an IP address has 4 or 16 bytes");
  }
}

proto::Address local_address(int socket) { return query(::getsockname, socket); }
proto::Address peer_address(int socket) { return query(::getpeername, socket); }

std::string to_string(const proto::Address& address) {
  const bool v6 = address.ip().size() == sizeof(in6_addr);
  if (!v6 && address.ip().size() != sizeof(in_addr)) return "-";
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(v6 ? AF_INET6 : AF_INET, address.ip().data(), text.data(), text.size());
  return (v6 ? "[" + std::string(text.data()) + "]" : text.data()) + ":" + std::to_string(address.port());
}

}  // namespace ssl2::net
