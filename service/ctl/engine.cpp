#include "service/ctl/engine.h"

#include <poll.h>
#include <sys/socket.h>

#include <stdexcept>
#include <system_error>

#include "schemas/control.pb.h"
#include "service/ctl/embedded.h"

namespace ssl2::ctl {
namespace {

constexpr int kTimeoutMs = 45'000;
// Longer than the supervisor waits for new workers to start and take over, and for the old ones' last handshakes.
constexpr int kUpgradeTimeoutMs = 240'000;

ipc::Fd connect(const std::string& path) {
  try {
    return ipc::Link::connect(path);
  } catch (const std::system_error& error) {
    throw std::runtime_error("cannot reach an engine at " + path + ": " + error.code().message());
  }
}

// Nothing if another process has bound that name.
ipc::Fd connect_to_supervisor(const EmbeddedEngine& engine) {
  try {
    ipc::Fd socket = ipc::Link::connect(engine.socket);
    ucred peer{};
    socklen_t size = sizeof peer;
    ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid == engine.supervisor ? std::move(socket) : ipc::Fd();
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace

Engine::Engine(const std::string& path) : Engine(path, connect(path)) {}

Engine Engine::embedded_in(pid_t vm) {
  for (const EmbeddedEngine& engine : find_embedded_engines()) {
    if (engine.vm != vm) continue;
    if (ipc::Fd socket = connect_to_supervisor(engine)) return {engine.socket, std::move(socket)};
  }
  throw std::runtime_error("process " + std::to_string(vm) +
                           " has no embedded engine; `ssl2ctl engines` lists those that do");
}

proto::AdminReply Engine::ask(proto::AdminRequest::Verb verb, const proto::ConnectionCursor& from) {
  proto::Request request;
  request.set_id(1);
  request.mutable_admin()->set_verb(verb);
  *request.mutable_admin()->mutable_from() = from;
  link_.queue(request.SerializeAsString());
  link_.flush();
  return next_reply(verb == proto::AdminRequest::UPGRADE ? kUpgradeTimeoutMs : kTimeoutMs);
}

std::string Engine::ask_long(proto::AdminRequest::Verb verb) {
  std::string whole;
  for (proto::AdminReply reply = ask(verb);; reply = next_reply(kTimeoutMs)) {
    whole += reply.part();
    if (!reply.more()) return whole;
  }
}

proto::AdminReply Engine::next_reply(int timeout_ms) {
  proto::Event event;
  if (!event.ParseFromString(receive(timeout_ms).payload))
    throw std::runtime_error(path_ + " is not an engine's socket");
  if (event.has_error()) throw std::runtime_error(event.error().text());
  return event.admin();
}

ipc::Frame Engine::receive(int timeout_ms) {
  for (;;) {
    if (std::optional<ipc::Frame> frame = link_.next()) return std::move(*frame);
    if (link_.ended()) throw std::runtime_error("the engine at " + path_ + " closed the connection");
    pollfd readable{link_.fd(), POLLIN, 0};
    if (::poll(&readable, 1, timeout_ms) == 0) throw std::runtime_error("the engine at " + path_ + " does not answer");
    link_.fill();
  }
}

}  // namespace ssl2::ctl
