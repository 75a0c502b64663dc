#include "bindings/cpp/blocking/accept_queue.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "bindings/cpp/blocking/addresses.h"
#include "bindings/cpp/blocking/errors.h"
#include "bindings/cpp/blocking/tls_config.h"

namespace ssl2::blocking {
namespace {

constexpr std::chrono::milliseconds kRetryPause{5};

void check_config(Attachment& attachment, const std::string& config, const Deadline& deadline) {
  proto::Request request;
  request.mutable_check_config();
  proto::Event event;
  do {
    const Reply reply;
    attachment.channel(deadline)->post(request, config, reply.handler());
    event = reply.wait(deadline, "checking the TLS options");
  } while (event.error().kind() == proto::Error::DRAINING);
  if (event.has_error()) throw to_error(event.error());
}

proto::Request listen_request(std::uint16_t port, const ListenOptions& options) {
  const std::optional<std::string> ip = parse_ip(options.ip);
  if (!ip) throw Error(Error::Code::option, "ip: " + options.ip + " is not an IP address");
  proto::Request request;
  proto::Listen& body = *request.mutable_listen();
  body.mutable_address()->set_ip(*ip);
  body.mutable_address()->set_port(port);
  body.set_backlog(options.backlog);
  body.set_shared(options.shared);
  *body.add_options() = enabled_option(SOL_SOCKET, SO_REUSEADDR);
  *body.add_options() = enabled_option(IPPROTO_TCP, TCP_NODELAY);
  return request;
}

proto::Request close_request(const proto::Listening& listening) {
  proto::Request request;
  request.mutable_close_listener()->set_listener(listening.listener());
  return request;
}

Error accept_timeout() { return {Error::Code::timeout, "timed out while accepting"}; }

void give_back(Channel& channel, const proto::Event& event) {
  if (!event.has_opened()) return;
  if (const auto unused = channel.stream(event.opened().handle())) channel.close(unused, proto::Close::GIVE_BACK);
}

}  // namespace

AcceptQueue::AcceptQueue(Attachment& attachment, std::uint16_t port, const ListenOptions& options,
                         const Deadline& deadline)
    : attachment_(attachment), role_{std::make_shared<const std::string>(server_config(options)), {}} {
  const proto::Request request = listen_request(port, options);
  check_config(attachment, *role_.config, deadline);
  const Reply reply([&attachment](const proto::Event& late) {
    if (late.has_listening()) attachment.post(close_request(late.listening()));
  });
  attachment.post(request, reply.handler());
  listening_ = reply.get(deadline, "opening a listener").listening();
}

std::shared_ptr<Socket> AcceptQueue::accept(const Deadline& deadline) {
  const Arrival arrival = await_arrival(deadline);
  if (!arrival.event.has_opened()) throw to_error(arrival.event.error());
  return std::make_shared<Socket>(arrival.channel, arrival.event.opened(), role_);
}

// Each caller makes sure of one request: its own, or one that a caller who timed out has left behind.
AcceptQueue::Arrival AcceptQueue::await_arrival(const Deadline& deadline) {
  Inbox& inbox = *inbox_;
  std::unique_lock lock(inbox.mutex);
  while (true) {
    if (inbox.closed) throw Error(Error::Code::closed, "the listener is closed");
    if (inbox.arrivals.size() + inbox.requested <= waiting_) {
      lock.unlock();
      const std::shared_ptr<Channel> channel = attachment_.channel(deadline);
      lock.lock();
      if (!inbox.closed && inbox.arrivals.size() + inbox.requested <= waiting_) request_one(channel, lock);
      continue;
    }
    ++waiting_;
    const bool woken = deadline.wait(inbox.changed, lock, [&] { return inbox.closed || !inbox.arrivals.empty(); });
    --waiting_;
    if (!woken) throw accept_timeout();
    if (inbox.closed) continue;
    Arrival arrival = std::move(inbox.arrivals.front());
    inbox.arrivals.pop_front();
    if (!arrival.is_void() && !arrival.is_early()) return arrival;
    if (!arrival.is_early() || !inbox.arrivals.empty()) continue;
    const std::chrono::milliseconds pause = std::min(kRetryPause, deadline.left().value_or(kRetryPause));
    if (pause.count() == 0) throw accept_timeout();
    inbox.changed.wait_for(lock, pause);
  }
}

void AcceptQueue::request_one(const std::shared_ptr<Channel>& channel, std::unique_lock<std::mutex>& lock) {
  ++inbox_->requested;
  lock.unlock();
  proto::Request request;
  request.mutable_accept()->set_listener(listening_.listener());
  channel->post(request, [inbox = inbox_, channel](const proto::Event& event) { inbox->deliver({channel, event}); });
  lock.lock();
}

void AcceptQueue::Inbox::deliver(Arrival arrival) {
  std::unique_lock lock(mutex);
  --requested;
  if (closed) {
    lock.unlock();
    give_back(*arrival.channel, arrival.event);
    return;
  }
  arrivals.push_back(std::move(arrival));
  changed.notify_one();
}

void AcceptQueue::close(const Deadline& deadline) {
  const Reply reply;
  if (start_closing(reply.handler())) static_cast<void>(reply.wait(deadline, "closing a listener"));
}

bool AcceptQueue::start_closing(ReplyHandler on_reply) {
  std::unique_lock lock(inbox_->mutex);
  if (std::exchange(inbox_->closed, true)) return false;
  const std::deque<Arrival> parked = std::exchange(inbox_->arrivals, {});
  inbox_->changed.notify_all();
  lock.unlock();
  for (const Arrival& arrival : parked) give_back(*arrival.channel, arrival.event);
  attachment_.post(close_request(listening_), std::move(on_reply));
  return true;
}

}  // namespace ssl2::blocking
