#include "service/worker/listener.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "ipc/descriptor_passing.h"
#include "service/failure.h"

namespace ssl2::worker {
namespace {

// Every worker sees each connection. A worker with more than its share waits this long, so that another can accept
// first. If connections are still there, the others are held up, so it takes several.
constexpr std::chrono::milliseconds kHeadStart{1};
constexpr int kAcceptsAfterHeadStart = 16;
// A full listener retries at this interval, since no event says that another worker has freed a part of the quota.
constexpr std::chrono::milliseconds kWaitForRoom{20};

bool is_shortage(int number) { return number == EMFILE || number == ENFILE || number == ENOBUFS || number == ENOMEM; }

// A client has a copy of the socket. It may have shut that down, or have made it block until the interrupter's signal.
bool is_broken(int number) { return number == EINVAL || number == EINTR; }

}  // namespace

Listener::Listener(io::Loop& loop, ReturnQueue::Overflowing& overflowing, std::vector<ipc::Fd> fds)
    : socket_(std::move(fds.at(0))),
      returns_out_(std::move(fds.at(1))),
      returns_in_(std::make_shared<ReturnQueue>(loop, overflowing, std::move(fds.at(2)))),
      watch_(loop, socket_.get(), [this] { on_connection(); }),
      returns_watch_(loop, returns_out_.get(), [this] { on_returned(); }),
      pause_(loop) {}

void Listener::revoke(ClientId client, const proto::Error& error) {
  grants_.erase(client);
  fail_accepts(client, error);
}

void Listener::fail_accepts(ClientId client, const proto::Error& error) {
  for (const Waiter& waiter : std::exchange(waiters_, {})) {
    if (waiter.client == client) {
      waiter.handler->accept_failed(waiter.request.id, error);
    } else {
      waiters_.push_back(waiter);
    }
  }
}

void Listener::accept(ClientId client, AcceptHandler& handler, AcceptRequest request) {
  waiters_.push_back({client, &handler, std::move(request)});
  await_connection();
}

std::vector<int> Listener::descriptors() const { return {socket_.get(), returns_out_.get(), returns_in_->fd()}; }

std::vector<AcceptRequest> Listener::requests_of(const AcceptHandler& handler) const {
  std::vector<AcceptRequest> requests;
  for (const Waiter& waiter : waiters_) {
    if (waiter.handler == &handler) requests.push_back(waiter.request);
  }
  return requests;
}

void Listener::await_connection() {
  if (waiters_.empty() || pause_.running()) return;
  watch_.await_readable();
  returns_watch_.await_readable();
}

void Listener::on_returned() {
  may_have_returns_ = true;
  on_connection();
}

void Listener::on_connection() {
  if (waiters_.empty() || pause_.running()) return;
  if (!waiters_.front().handler->is_busier_than_others()) return serve(1);
  pause_.start(kHeadStart, [this] { serve(kAcceptsAfterHeadStart); });
}

void Listener::serve(int most) {
  Outcome outcome = Outcome::answered;
  for (int count = 0; count < most && !waiters_.empty() && outcome == Outcome::answered; ++count) {
    outcome = serve_first();
  }
  if (outcome == Outcome::no_room) pause_.start(kWaitForRoom, [this] { await_connection(); });
  await_connection();
}

Listener::Outcome Listener::serve_first() {
  const Waiter waiter = waiters_.front();
  try {
    ledger::Charge charge = waiter.handler->admit();
    ipc::Fd socket = next_connection();
    if (!socket) return Outcome::no_connection;
    waiter.handler->accepted(waiter.request, std::move(charge), std::move(socket), returns_in_);
  } catch (const std::exception& exception) {
    const proto::Error error = error_from(exception);
    waiters_.pop_front();
    if (is_broken(static_cast<int>(error.posix()))) {
      waiter.handler->accept_failed(waiter.request.id, posix_error(EINVAL, "the listening socket has been broken"));
      return Outcome::no_room;
    }
    // The request goes to the back of the queue, since another client may have room.
    waiters_.push_back(waiter);
    if (has_connection()) waiter.handler->accept_delayed(error);
    return Outcome::no_room;
  }
  waiters_.pop_front();
  return Outcome::answered;
}

bool Listener::has_connection() const {
  std::array<pollfd, 2> sources{{{socket_.get(), POLLIN, 0}, {returns_out_.get(), POLLIN, 0}}};
  return ::poll(sources.data(), sources.size(), 0) > 0;
}

ipc::Fd Listener::next_connection() {
  if (may_have_returns_) {
    std::array<char, 1> byte{};
    std::vector<ipc::Fd> returned;
    ipc::receive_with_descriptors(returns_out_.get(), byte, returned);
    if (!returned.empty()) return std::move(returned.front());
    may_have_returns_ = false;
  }
  ipc::Fd socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  // Linux also passes a new connection's own network errors on through accept; the listener is still good then.
  if (!socket && (is_shortage(errno) || is_broken(errno))) ipc::throw_errno("accept");
  return socket;
}

}  // namespace ssl2::worker
