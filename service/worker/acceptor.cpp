#include "service/worker/acceptor.h"

#include "service/failure.h"
#include "service/log.h"
#include "service/worker/config_saving.h"
#include "service/worker/connection.h"

namespace ssl2::worker {

void Acceptor::accept(AcceptRequest request) {
  const ListenerId listener = request.listener;
  const auto granted = [&] {
    const auto found = shared_.listeners.find(listener);
    return found != shared_.listeners.end() && found->second.grants().contains(account_.client());
  };
  // The supervisor sent the grant before the client heard of the listener, but on another socket, so it may be unread.
  if (!granted()) shared_.catch_up_with_supervisor();
  if (shared_.draining) throw Failure(proto::Error::DRAINING, "this worker is draining");
  if (!granted()) throw Failure(proto::Error::CLOSED, "the listener is closed");
  if (waiting_accepts_ >= host_.endpoint().own.geometry().slots) {
    throw Failure(proto::Error::QUOTA, "more accepts wait than the channel has slots", "connections");
  }
  ++waiting_accepts_;
  shared_.listeners.at(listener).accept(account_.client(), *this, std::move(request));
}

void Acceptor::withdraw(ListenerId listener) {
  if (const auto found = shared_.listeners.find(listener); found != shared_.listeners.end()) {
    found->second.fail_accepts(account_.client(), make_error(proto::Error::TIMEOUT, "the accept was withdrawn"));
  }
}

void Acceptor::leave_listeners() {
  for (auto& [id, listener] : shared_.listeners) {
    listener.fail_accepts(account_.client(), make_error(proto::Error::CLOSED, "the channel is closed"));
  }
}

bool Acceptor::give_back(Handle handle) {
  const auto return_queue = return_queues_.extract(handle);
  if (!return_queue) return false;
  const Connection& accepted = streams_.connection(number_of(handle));
  return accepted.untouched() && return_queue.mapped()->put(accepted.socket());
}

void Acceptor::accepted(const AcceptRequest& request, ledger::Charge charge, ipc::Fd socket,
                        std::shared_ptr<ReturnQueue> return_queue) {
  const Handle handle = opener_.open_socket(request.id, std::move(charge), std::move(socket));
  account_.add_listener(request.listener, [this](ListenerId id) { return shared_.listeners.contains(id); });
  streams_.connection(number_of(handle)).accepted_from(request.listener, request.config);
  return_queues_[handle] = std::move(return_queue);
  --waiting_accepts_;
}

void Acceptor::accept_failed(RequestId id, const proto::Error& error) {
  --waiting_accepts_;
  host_.refuse(id, error);
}

// An embedded engine logs nothing here: its log goes to its VM, which logs the event itself.
void Acceptor::accept_delayed(const proto::Error& error) {
  if (Clock::now() < next_delay_report_) return;
  next_delay_report_ = Clock::now() + std::chrono::minutes(1);
  if (!shared_.embedded)
    log::warning("new connections of client " + std::to_string(account_.client()) + " wait: " + error.text());
  proto::Event event;
  *event.mutable_accepts_wait() = error;
  host_.send(event);
}

void Acceptor::save(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const {
  for (const auto& [id, listener] : shared_.listeners) {
    for (const AcceptRequest& request : listener.requests_of(*this)) {
      saved::Channel::Accept& added = *into.add_accepts();
      added.set_listener(id);
      added.set_request(request.id);
      added.set_config(configs.add(request.config));
    }
  }
  std::map<const ReturnQueue*, saved::ReturnQueue*> queues;
  for (const auto& [handle, return_queue] : return_queues_) {
    if (!streams_.connection(number_of(handle)).untouched()) continue;
    saved::ReturnQueue*& queue = queues[return_queue.get()];
    if (queue == nullptr) (queue = into.add_return_queues())->set_writing_end(descriptors.add(return_queue->fd()));
    queue->add_handles(number_of(handle));
  }
}

void Acceptor::restore(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors) {
  for (const saved::Channel::Accept& each : from.accepts()) {
    ++waiting_accepts_;
    shared_.listeners.at(each.listener())
        .accept(account_.client(), *this, {each.request(), configs.config(each.config()), each.listener()});
  }
  for (const saved::ReturnQueue& each : from.return_queues()) {
    const auto queue =
        std::make_shared<ReturnQueue>(host_.loop(), shared_.overflowing, descriptors.take(each.writing_end()));
    for (const std::uint64_t handle : each.handles()) return_queues_[Handle{handle}] = queue;
  }
}

}  // namespace ssl2::worker
