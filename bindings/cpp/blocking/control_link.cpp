#include "bindings/cpp/blocking/control_link.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "bindings/cpp/blocking/errors.h"

namespace ssl2::blocking {

struct Reply::State {
  ReplyHandler on_late;
  std::mutex mutex;
  std::condition_variable arrived;
  std::optional<proto::Event> event;
  bool abandoned = false;
};

Reply::Reply(ReplyHandler on_late) : state_(std::make_shared<State>()) { state_->on_late = std::move(on_late); }

ReplyHandler Reply::handler() const {
  return [state = state_](const proto::Event& event) {
    std::unique_lock lock(state->mutex);
    state->event = event;
    const bool late = state->abandoned;
    lock.unlock();
    state->arrived.notify_one();
    if (late && state->on_late) state->on_late(event);
  };
}

proto::Event Reply::wait(const Deadline& deadline, const char* activity) const {
  std::unique_lock lock(state_->mutex);
  if (deadline.wait(state_->arrived, lock, [this] { return state_->event.has_value(); })) return *state_->event;
  state_->abandoned = true;
  throw Error(Error::Code::timeout, std::string("timed out while ") + activity);
}

proto::Event Reply::get(const Deadline& deadline, const char* activity) const {
  proto::Event event = wait(deadline, activity);
  if (event.has_error()) throw to_error(event.error());
  return event;
}

ControlLink::ControlLink(ipc::Fd socket) : wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), link_(std::move(socket)) {
  if (!wake_) throw system_failure(errno, "eventfd");
}

void ControlLink::post(proto::Request request, ReplyHandler on_reply, std::vector<ipc::Fd> fds) {
  std::unique_lock lock(mutex_);
  if (!link_) {
    lock.unlock();
    if (on_reply) on_reply(final_error_);
    return;
  }
  if (on_reply) request.set_id(++last_id_);
  link_->queue(request.SerializeAsString(), std::move(fds));
  if (on_reply) handlers_.emplace(last_id_, std::move(on_reply));
  if (!link_->flush()) wake();
}

void ControlLink::wake() { ::eventfd_write(wake_.get(), 1); }

bool ControlLink::serve(int also, int timeout_ms, const Observer& observer) {
  if (!await_activity(also, timeout_ms)) return true;
  for (ipc::Frame& frame : exchange()) {
    proto::Event event;
    if (!event.ParseFromString(frame.payload)) throw Error(Error::Code::internal, "the engine sent a garbled message");
    observer(event, frame.fds);
    if (const ReplyHandler handler = take_handler(event.id())) handler(event);
  }
  const std::scoped_lock lock(mutex_);
  return !link_->ended();
}

void ControlLink::end(const std::string& reason) {
  std::unique_lock lock(mutex_);
  final_error_.mutable_error()->set_kind(proto::Error::DRAINING);
  final_error_.mutable_error()->set_text(reason);
  link_->flush();
  link_.reset();
  const auto handlers = std::exchange(handlers_, {});
  lock.unlock();
  for (const auto& [id, handler] : handlers) handler(final_error_);
}

bool ControlLink::await_activity(int also, int timeout_ms) {
  std::unique_lock lock(mutex_);
  const auto wanted = static_cast<short>(link_->unsent_bytes() > 0 ? POLLIN | POLLOUT : POLLIN);
  std::array<pollfd, 3> fds{{{link_->fd(), wanted, 0}, {wake_.get(), POLLIN, 0}, {also, POLLIN, 0}}};
  lock.unlock();
  ::poll(fds.data(), fds.size(), timeout_ms);
  if (eventfd_t count = 0; fds[1].revents != 0) ::eventfd_read(wake_.get(), &count);
  return fds[0].revents != 0;
}

std::vector<ipc::Frame> ControlLink::exchange() {
  const std::scoped_lock lock(mutex_);
  link_->flush();
  link_->fill();
  std::vector<ipc::Frame> frames;
  while (std::optional<ipc::Frame> frame = link_->next()) frames.push_back(std::move(*frame));
  return frames;
}

ReplyHandler ControlLink::take_handler(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  auto node = handlers_.extract(id);
  return node ? std::move(node.mapped()) : ReplyHandler();
}

}  // namespace ssl2::blocking
