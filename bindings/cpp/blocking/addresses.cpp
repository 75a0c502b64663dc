#include "bindings/cpp/blocking/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <memory>

namespace ssl2::blocking {
namespace {

template <typename Ip>
std::string bytes_of(const Ip& ip) {
  return {reinterpret_cast<const char*>(&ip), sizeof(ip)};
}

std::string ip_of(const addrinfo& entry) {
  if (entry.ai_family == AF_INET) return bytes_of(reinterpret_cast<const sockaddr_in*>(entry.ai_addr)->sin_addr);
  return bytes_of(reinterpret_cast<const sockaddr_in6*>(entry.ai_addr)->sin6_addr);
}

}  // namespace

std::optional<std::string> parse_ip(const std::string& text) {
  if (in_addr ip{}; ::inet_pton(AF_INET, text.c_str(), &ip) == 1) return bytes_of(ip);
  if (in6_addr ip{}; ::inet_pton(AF_INET6, text.c_str(), &ip) == 1) return bytes_of(ip);
  return std::nullopt;
}

std::vector<proto::Address> resolve(const std::string& host, std::uint16_t port) {
  if (host.empty() || host.find('\0') != std::string::npos) {
    throw Error(Error::Code::resolve, "the host's name is empty or holds a zero byte");
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int status = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); status != 0) {
    throw Error(Error::Code::resolve, "cannot resolve " + host + ": " + ::gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);
  std::vector<proto::Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    proto::Address& address = addresses.emplace_back();
    address.set_ip(ip_of(*entry));
    address.set_port(port);
  }
  return addresses;
}

Address to_address(const proto::Address& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const std::string& ip = address.ip();
  if (ip.size() == sizeof(in_addr) || ip.size() == sizeof(in6_addr)) {
    ::inet_ntop(ip.size() == sizeof(in_addr) ? AF_INET : AF_INET6, ip.data(), text.data(), text.size());
  }
  return {text.data(), static_cast<std::uint16_t>(address.port())};
}

}  // namespace ssl2::blocking
