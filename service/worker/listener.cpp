#include "service/worker/listener.h"

#include <sys/socket.h>

#include <array>

#include "ipc/descriptor_passing.h"
#include "service/failure.h"

namespace ssl2::worker {
namespace {

constexpr int kAcceptsPerTurn = 16;

// Linux passes a new connection's own network errors on through accept; the listener is still good.
bool is_fatal_to_accept(int number) {
  return number == EMFILE || number == ENFILE || number == ENOBUFS || number == ENOMEM || number == EINVAL;
}

}  // namespace

Listener::Listener(io::Loop& loop, ReturnQueue::Backlogged& backlogged, std::vector<ipc::Fd> fds)
    : socket_(std::move(fds.at(0))), watch_(loop, socket_.get(), [this] { serve(); }) {
  if (fds.size() < 3) return;
  returns_out_ = std::move(fds[1]);
  returns_in_ = std::make_shared<ReturnQueue>(loop, backlogged, std::move(fds[2]));
  returns_watch_.emplace(loop, returns_out_.get(), [this] { serve(); });
}

void Listener::revoke(ClientId client, const proto::Error& error) {
  grants_.erase(client);
  fail_accepts(client, error);
}

void Listener::fail_accepts(ClientId client, const proto::Error& error) {
  for (const Waiter& waiter : std::exchange(waiters_, {})) {
    if (waiter.client == client) {
      waiter.acceptor->accept_failed(waiter.id, error);
    } else {
      waiters_.push_back(waiter);
    }
  }
}

void Listener::accept(ClientId client, Acceptor& acceptor, RequestId id) {
  waiters_.push_back({client, &acceptor, id});
  if (waiters_.size() == 1) serve();
}

void Listener::serve() {
  for (int count = 0; count < kAcceptsPerTurn && !waiters_.empty() && serve_first(); ++count) {
  }
  if (waiters_.empty()) return;
  watch_.await_readable();
  if (returns_watch_) returns_watch_->await_readable();
}

// Returns false if the first waiter has to wait on.
bool Listener::serve_first() {
  const Waiter waiter = waiters_.front();
  try {
    ledger::Charge charge = waiter.acceptor->admit();
    ipc::Fd socket = next_connection();
    if (!socket) return false;
    waiter.acceptor->accepted(waiter.id, std::move(charge), std::move(socket), returns_in_);
  } catch (const std::exception& exception) {
    waiter.acceptor->accept_failed(waiter.id, error_from(exception));
  }
  waiters_.pop_front();
  return true;
}

ipc::Fd Listener::next_connection() {
  if (returns_out_) {
    std::array<char, 1> byte{};
    std::vector<ipc::Fd> returned;
    ipc::receive_with_descriptors(returns_out_.get(), byte, returned);
    if (!returned.empty()) return std::move(returned.front());
  }
  ipc::Fd socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && is_fatal_to_accept(errno)) ipc::throw_errno("accept");
  return socket;
}

}  // namespace ssl2::worker
