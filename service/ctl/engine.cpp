#include "service/ctl/engine.h"

#include <poll.h>

#include <stdexcept>
#include <system_error>

#include "schemas/control.pb.h"

namespace ssl2::ctl {
namespace {

// Longer than the supervisor waits for new workers.
constexpr int kPatienceMs = 45'000;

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
  if (!event.ParseFromString(receive().payload)) throw std::runtime_error(path_ + " is not an engine's socket");
  if (event.has_error()) throw std::runtime_error(event.error().text());
  return event.admin();
}

ipc::Frame Engine::receive() {
  for (;;) {
    if (std::optional<ipc::Frame> frame = link_.next()) return std::move(*frame);
    if (link_.ended()) throw std::runtime_error("the engine at " + path_ + " closed the connection");
    pollfd readable{link_.fd(), POLLIN, 0};
    if (::poll(&readable, 1, kPatienceMs) == 0) throw std::runtime_error("the engine at " + path_ + " does not answer");
    link_.fill();
  }
}

}  // namespace ssl2::ctl
