#include "service/ctl/engine.h"

#include <poll.h>

#include <stdexcept>
#include <system_error>

#include "schemas/control.pb.h"

namespace ssl2::ctl {
namespace {

constexpr int kPatienceMs = 45'000;
// Longer than the supervisor waits for new workers to start and take over, and for the old ones' last handshakes.
constexpr int kUpgradePatienceMs = 240'000;

ipc::Fd connect(const std::string& path) {
  try {
    return ipc::Link::connect(path);
  } catch (const std::system_error& error) {
    throw std::runtime_error("cannot reach an engine at " + path + ": " + error.code().message());
  }
}

}  // namespace

Engine::Engine(const std::string& path) : path_(path), link_(connect(path)) {}

proto::AdminReply Engine::ask(proto::AdminRequest::Verb verb, const proto::ConnectionCursor& from) {
  proto::Request request;
  request.set_id(1);
  request.mutable_admin()->set_verb(verb);
  *request.mutable_admin()->mutable_from() = from;
  link_.queue(request.SerializeAsString());
  link_.flush();
  proto::Event event;
  const int patience_ms = verb == proto::AdminRequest::UPGRADE ? kUpgradePatienceMs : kPatienceMs;
  if (!event.ParseFromString(receive(patience_ms).payload))
    throw std::runtime_error(path_ + " is not an engine's socket");
  if (event.has_error()) throw std::runtime_error(event.error().text());
  return event.admin();
}

ipc::Frame Engine::receive(int patience_ms) {
  for (;;) {
    if (std::optional<ipc::Frame> frame = link_.next()) return std::move(*frame);
    if (link_.ended()) throw std::runtime_error("the engine at " + path_ + " closed the connection");
    pollfd readable{link_.fd(), POLLIN, 0};
    if (::poll(&readable, 1, patience_ms) == 0) throw std::runtime_error("the engine at " + path_ + " does not answer");
    link_.fill();
  }
}

}  // namespace ssl2::ctl
