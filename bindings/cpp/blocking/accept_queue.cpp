#include "bindings/cpp/blocking/accept_queue.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "bindings/cpp/blocking/addresses.h"
#include "bindings/cpp/blocking/errors.h"
#include "bindings/cpp/blocking/tls_config.h"

namespace ssl2::blocking {
namespace {

// How long to wait before asking a worker again that refused an accept. The supervisor gives the listening socket again
// to a worker that had no room for it, but no event tells the client when.
constexpr std::chrono::milliseconds kRefusalPause{50};

// The configuration is tried on one worker only, since compiling it may be what kills that worker.
void check_config(Attachment& attachment, const std::string& config, const Deadline& deadline) {
  proto::Request request;
  request.mutable_ping();
  // The check goes to the first worker that answers a ping, so that a stalled worker cannot hold it up.
  const Reply first;
  const auto chosen = std::make_shared<std::atomic<Channel*>>(nullptr);
  std::vector<std::shared_ptr<Channel>> channels = attachment.workers().channels;
  if (channels.empty()) channels.push_back(attachment.channel(deadline));
  const auto left = std::make_shared<std::atomic<std::size_t>>(channels.size());
  for (const std::shared_ptr<Channel>& channel : channels) {
    channel->post(request, [chosen, left, self = channel.get(), done = first.handler()](const proto::Event& event) {
      Channel* none = nullptr;
      const bool is_last = --*left == 0;
      if ((is_last || !event.has_error()) && chosen->compare_exchange_strong(none, self)) done(event);
    });
  }
  if (first.wait(deadline, "checking the TLS options").has_error()) return check_config(attachment, config, deadline);
  const Reply reply;
  chosen->load()->post(request, config, reply.handler());
  reply.get(deadline, "checking the TLS options");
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

void give_back(Channel& channel, const proto::Opened& opened) {
  if (const auto unused = channel.stream(opened.handle())) channel.close(unused, proto::Close::GIVE_BACK);
}

}  // namespace

AcceptQueue::AcceptQueue(Attachment& attachment, std::uint16_t port, const ListenOptions& options,
                         const Deadline& deadline)
    : attachment_(attachment),
      role_{std::make_shared<const std::string>(server_config(options)), {}},
      request_(listen_request(port, options)),
      on_channel_(std::make_shared<std::function<void()>>([state = state_] { state->wake(); })) {
  check_config(attachment, *role_.config, deadline);
  state_->shared = options.shared;
  state_->engine = attachment.workers().engine;
  const Reply reply;
  listen(state_->engine, {}, reply.handler());
  try {
    address_ = reply.get(deadline, "opening a listener").listening().address();
    if (const std::scoped_lock lock(state_->mutex); !state_->socket) {
      throw system_failure(EMFILE, "the listening socket did not arrive");
    }
  } catch (const Error&) {
    start_closing({});
    throw;
  }
  attachment.watch(on_channel_);
}

void AcceptQueue::listen(std::uint64_t engine, std::vector<ipc::Fd> fds, ReplyHandler then) {
  const auto on_reply = [state = state_, engine, &attachment = attachment_,
                         then = std::move(then)](const proto::Event& event) {
    state->on_listening(event, event.has_listening() ? attachment.take_listening_socket() : ipc::Fd(), engine,
                        attachment);
    if (then) then(event);
  };
  attachment_.post(request_, on_reply, std::move(fds));
}

void AcceptQueue::State::on_listening(const proto::Event& event, ipc::Fd copy, std::uint64_t its_engine,
                                      Attachment& attachment) {
  std::unique_lock lock(mutex);
  if (closed) {
    lock.unlock();
    if (event.has_listening()) attachment.post(close_request(event.listening()));
    return;
  }
  if (its_engine != engine) return;
  if (!socket) socket = std::move(copy);
  if (event.has_listening()) listening = event.listening();
  if (event.has_error() && event.error().kind() != proto::Error::DRAINING) failure = event.error();
  lock.unlock();
  wake();
}

void AcceptQueue::State::wake() {
  const std::scoped_lock lock(mutex);
  ++changes;
  changed.notify_all();
}

std::shared_ptr<Socket> AcceptQueue::accept(const Deadline& deadline) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  ++state.waiting;
  const std::optional<Arrival> arrival = await_arrival(lock, deadline);
  const bool closed = state.closed;
  const std::optional<proto::Error> failure = arrival ? std::nullopt : std::exchange(state.failure, std::nullopt);
  if (failure && !state.listening) state.engine = 0;  // The next call asks again.
  if (--state.waiting == 0) go_idle(lock, !arrival);
  if (arrival) return std::make_shared<Socket>(arrival->channel, arrival->opened, role_);
  if (closed) throw Error(Error::Code::closed, "the listener is closed");
  throw failure ? to_error(*failure) : Error(Error::Code::timeout, "timed out while accepting");
}

std::optional<AcceptQueue::Arrival> AcceptQueue::await_arrival(std::unique_lock<std::mutex>& lock,
                                                               const Deadline& deadline) {
  State& state = *state_;
  while (!state.closed && !state.failure) {
    std::erase_if(state.arrivals, [](const Arrival& arrival) { return arrival.channel->ended(); });
    if (!state.arrivals.empty()) {
      Arrival first = std::move(state.arrivals.front());
      state.arrivals.pop_front();
      return first;
    }
    const auto has_changed = [&state, seen = state.changes] { return state.changes != seen; };
    ask_workers(lock);
    if (!state.refused_until.empty() && deadline.left().value_or(kRefusalPause) >= kRefusalPause) {
      state.changed.wait_for(lock, kRefusalPause, has_changed);
    } else if (!deadline.wait(state.changed, lock, has_changed)) {
      break;
    }
  }
  return std::nullopt;
}

// A handler may run inside post(), so nothing is posted under the lock.
void AcceptQueue::ask_workers(std::unique_lock<std::mutex>& lock) {
  State& state = *state_;
  lock.unlock();
  const Attachment::Workers workers = attachment_.workers();
  lock.lock();
  if (state.closed || workers.channels.empty()) return;
  if (workers.engine > state.engine) {
    std::vector<ipc::Fd> fds(1);
    fds.front() = ipc::Fd(::fcntl(state.socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!fds.front()) {
      state.failure.emplace().set_kind(proto::Error::POSIX);
      state.failure->set_posix(static_cast<std::uint32_t>(errno));
      ++state.changes;
      return;
    }
    state.engine = workers.engine;
    state.listening.reset();
    lock.unlock();
    listen(workers.engine, std::move(fds), {});
    return lock.lock();
  }
  if (!state.listening) return;
  std::erase_if(state.refused_until, [](const auto& refusal) { return refusal.second <= Deadline::Clock::now(); });
  const std::size_t each = (state.waiting + workers.channels.size() - 1) / workers.channels.size();
  std::vector<std::shared_ptr<Channel>> due;
  for (const std::shared_ptr<Channel>& channel : workers.channels) {
    if (state.refused_until.contains(channel.get())) continue;
    for (std::size_t& asked = state.asked[channel]; asked < each; ++asked) due.push_back(channel);
  }
  proto::Request request;
  request.mutable_accept()->set_listener(state.listening->listener());
  lock.unlock();
  for (const std::shared_ptr<Channel>& channel : due) {
    channel->post(request,
                  [shared = state_, channel](const proto::Event& event) { shared->on_accept(channel, event); });
  }
  lock.lock();
}

void AcceptQueue::State::on_accept(const std::shared_ptr<Channel>& channel, const proto::Event& event) {
  std::unique_lock lock(mutex);
  if (const auto found = asked.find(channel); found != asked.end() && --found->second == 0) asked.erase(found);
  const bool is_unwanted = closed || (shared && waiting == 0);
  if (event.has_opened() && !is_unwanted) arrivals.push_back({channel, event.opened()});
  if (event.error().kind() == proto::Error::POSIX) failure = event.error();
  if (event.has_error() && event.error().kind() != proto::Error::TIMEOUT) {
    refused_until[channel.get()] = Deadline::Clock::now() + kRefusalPause;
  }
  lock.unlock();
  if (event.has_opened() && is_unwanted) give_back(*channel, event.opened());
  wake();
}

// Runs when the last caller stops waiting. A shared listener gives its unclaimed connections back, for its other
// clients to accept. Releases the lock.
void AcceptQueue::go_idle(std::unique_lock<std::mutex>& lock, bool withdraw) {
  State& state = *state_;
  const auto unwanted = state.shared || state.closed ? std::exchange(state.arrivals, {}) : std::deque<Arrival>();
  const auto asked = withdraw && state.listening ? state.asked : decltype(state.asked)();
  proto::Request request;
  if (state.listening) request.mutable_withdraw_accepts()->set_listener(state.listening->listener());
  lock.unlock();
  for (const auto& [channel, count] : asked) channel->post(request);
  for (const Arrival& arrival : unwanted) give_back(*arrival.channel, arrival.opened);
}

void AcceptQueue::close(const Deadline& deadline) {
  const Reply reply;
  if (start_closing(reply.handler())) static_cast<void>(reply.wait(deadline, "closing a listener"));
}

// Returns true if `on_reply` will run.
bool AcceptQueue::start_closing(const ReplyHandler& on_reply) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (std::exchange(state.closed, true)) return false;
  state.socket = {};
  const std::optional<proto::Listening> listening = state.listening;
  go_idle(lock, false);
  state.wake();
  if (listening) attachment_.post(close_request(*listening), on_reply);
  return listening.has_value();
}

}  // namespace ssl2::blocking
