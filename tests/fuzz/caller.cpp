#include "tests/fuzz/caller.h"

#include <google/protobuf/io/coded_stream.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace ssl2::fuzz {
namespace {

using proto::Request;

std::string varint(std::uint64_t number) {
  std::array<std::uint8_t, 10> bytes{};
  return {bytes.data(), google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes.data())};
}

// An address that is malformed stays so.
void confine(proto::Address& address, std::uint32_t port) {
  if (address.ip().empty() || address.ip().size() == sizeof(in_addr) || address.ip().size() == sizeof(in6_addr)) {
    address.set_ip(refusing_address().ip());
  }
  if (address.port() <= UINT16_MAX) address.set_port(port);
}

void confine(Request& request) {
  if (request.has_listen()) confine(*request.mutable_listen()->mutable_address(), 0);
  if (!request.has_connect()) return;
  confine(*request.mutable_connect()->mutable_address(), refusing_address().port());
  if (request.connect().has_bind()) confine(*request.mutable_connect()->mutable_bind(), 0);
}

}  // namespace

void Caller::send(Request request, std::vector<ipc::Fd> fds) {
  confine(request);
  request.set_id(++last_id_);
  unanswered_.insert(last_id_);
  link_.queue(request.SerializeAsString(), std::move(fds));
  link_.flush();
}

void Caller::improvise(Input& input, std::uint64_t subject, const Request& base, std::vector<ipc::Fd> fds) {
  const auto kind = input.ConsumeIntegralInRange<std::uint64_t>(Request::kAttach - 1, Request::kClose + 4);
  std::string bytes = input.ConsumeBytesAsString(input.ConsumeIntegral<std::uint8_t>());
  if (kind >= Request::kAttach) {
    const std::string body = varint(1U << 3U) + varint(subject) + bytes;
    bytes = base.SerializeAsString() + varint(kind << 3U | 2U) + varint(body.size()) + body;
  }
  if (Request request; request.ParseFromString(bytes)) return send(std::move(request), std::move(fds));
  link_.queue(bytes, std::move(fds));
  link_.flush();
}

std::vector<Caller::Received> Caller::receive() {
  std::vector<Received> all;
  while (link_.fill()) {
    while (auto frame = link_.next()) {
      proto::Event event;
      require(event.ParseFromString(frame->payload), "an event parses");
      require(event.id() == 0 || unanswered_.erase(event.id()) == 1, "a reply answers a request, once");
      all.push_back({std::move(event), std::move(frame->fds)});
    }
  }
  return all;
}

const proto::Address& refusing_address() {
  static const ipc::Fd holder(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  static const proto::Address address = [] {
    sockaddr_in bound{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof bound;
    auto* generic = reinterpret_cast<sockaddr*>(&bound);
    require(::bind(holder.get(), generic, size) == 0 && ::getsockname(holder.get(), generic, &size) == 0,
            "a loopback port is free");
    proto::Address made;
    made.set_ip(&bound.sin_addr, sizeof bound.sin_addr);
    made.set_port(ntohs(bound.sin_port));
    return made;
  }();
  return address;
}

}  // namespace ssl2::fuzz
