#include "service/net/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "service/failure.h"

namespace ssl2::net {
namespace {

constexpr std::size_t kMaxValueBytes = 512;

// The engine may have privileges that its client lacks, so only options that need none are passed on.
constexpr auto kAllowed = std::to_array<std::pair<int, int>>({
    {SOL_SOCKET, SO_REUSEADDR},  {SOL_SOCKET, SO_KEEPALIVE},      {SOL_SOCKET, SO_RCVBUF},
    {SOL_SOCKET, SO_SNDBUF},     {SOL_SOCKET, SO_DONTROUTE},      {IPPROTO_IP, IP_TOS},
    {IPPROTO_IP, IP_TTL},        {IPPROTO_IPV6, IPV6_V6ONLY},     {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_TCP, TCP_NODELAY},  {IPPROTO_TCP, TCP_MAXSEG},       {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_KEEPIDLE}, {IPPROTO_TCP, TCP_KEEPINTVL},    {IPPROTO_TCP, TCP_KEEPCNT},
    {IPPROTO_TCP, TCP_SYNCNT},   {IPPROTO_TCP, TCP_DEFER_ACCEPT}, {IPPROTO_TCP, TCP_INFO},
    {IPPROTO_TCP, TCP_QUICKACK}, {IPPROTO_TCP, TCP_USER_TIMEOUT}, {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
});

std::string describe(const proto::SocketOption& option) {
  return "socket option " + std::to_string(option.name()) + " at level " + std::to_string(option.level());
}

void check(const proto::SocketOption& option, bool may_reuse_port) {
  const std::pair key(option.level(), option.name());
  if (key == std::pair(SOL_SOCKET, SO_REUSEPORT) ? !may_reuse_port : std::ranges::count(kAllowed, key) == 0) {
    throw Failure(posix_error(ENOPROTOOPT, describe(option)));
  }
  if (option.value().size() > kMaxValueBytes) throw Failure(posix_error(EINVAL, describe(option)));
}

[[noreturn]] void throw_refused(const proto::SocketOption& option) {
  const int number = errno;
  throw Failure(posix_error(number, describe(option)));
}

}  // namespace

void set_options(int socket, const SocketOptionList& options, Requester requester) {
  for (const proto::SocketOption& option : options) check(option, requester == Requester::kEnginesUser);
  for (const proto::SocketOption& option : options) {
    const auto size = static_cast<socklen_t>(option.value().size());
    if (::setsockopt(socket, option.level(), option.name(), option.value().data(), size) != 0) throw_refused(option);
  }
}

proto::SocketOptions get_options(int socket, const SocketOptionList& options) {
  proto::SocketOptions result;
  for (const proto::SocketOption& option : options) {
    check(option, true);
    std::string& value = *(*result.add_options() = option).mutable_value();
    auto size = static_cast<socklen_t>(value.size());
    if (::getsockopt(socket, option.level(), option.name(), value.data(), &size) != 0) throw_refused(option);
    value.resize(std::min<std::size_t>(size, value.size()));
  }
  return result;
}

}  // namespace ssl2::net
