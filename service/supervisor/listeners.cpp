#include "service/supervisor/listeners.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "service/failure.h"
#include "service/net/address.h"
#include "service/supervisor/random.h"

namespace ssl2::supervisor {
namespace {

// Without this limit, a VM could open and close listeners faster than a worker takes the orders.
constexpr std::size_t kMaxClosingPerUser = 1024;

int socket_option(const ipc::Fd& socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  if (::getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) != 0) ipc::throw_errno("taking over a listener");
  return value;
}

void check_earlier(const ipc::Fd& socket, const proto::Listen& listen) {
  const bool listens = socket_option(socket, SO_PROTOCOL) == IPPROTO_TCP && socket_option(socket, SO_ACCEPTCONN) != 0;
  const std::uint32_t port = listen.address().port();
  if (!listens || (port != 0 && net::local_address(socket.get()).port() != port)) {
    throw Failure(posix_error(EINVAL, "the descriptor is not a socket that listens on this TCP port"));
  }
  if (::fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0) ipc::throw_errno("taking over a listener");
}

ino_t inode_of(const ipc::Fd& socket) {
  struct stat status {};
  if (::fstat(socket.get(), &status) != 0) ipc::throw_errno("fstat");
  return status.st_ino;
}

}  // namespace

ipc::Fd open_listening_socket(const proto::Listen& listen, net::Requester requester) {
  const net::SocketAddress address(listen.address());
  const std::string what = "cannot listen on " + net::to_string(listen.address());
  ipc::Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) ipc::throw_errno(what.c_str());
  net::set_options(socket.get(), listen.options(), requester);
  const int backlog = listen.backlog() == 0 ? SOMAXCONN : static_cast<int>(std::min(listen.backlog(), 1U << 30U));
  if (::bind(socket.get(), address.get(), address.size()) != 0 || ::listen(socket.get(), backlog) != 0) {
    ipc::throw_errno(what.c_str());
  }
  return socket;
}

// Ids start at a random number, so that an id which a VM still has from an earlier engine names nothing in this one.
Listeners::Listeners(WorkerPool& workers) : workers_(workers), last_id_(random_number() >> 16U) {}

std::pair<proto::Listening, ipc::Fd> Listeners::open(std::uint64_t client, uid_t uid, const proto::Listen& listen,
                                                     ipc::Fd earlier) {
  if (closing_ports_.count(uid) >= kMaxClosingPerUser)
    throw Failure(posix_error(EAGAIN, "too many listeners are closing"));
  if (earlier) check_earlier(earlier, listen);
  std::uint64_t id = listen.shared() ? find_shared(client, uid, listen.address(), earlier) : 0;
  if (id == 0) id = create(uid, listen, std::move(earlier));
  listeners_.at(id).clients.insert(client);
  ipc::Fd copy;
  try {
    copy = ipc::duplicate(listeners_.at(id).socket.get());
    for (Worker* worker : workers_.in_state(Worker::State::kServing)) grant(client, id, *worker);
  } catch (...) {
    close(client, id, [] {});
    throw;
  }
  proto::Listening listening;
  listening.set_listener(id);
  *listening.mutable_address() = listeners_.at(id).address;
  return {listening, std::move(copy)};
}

void Listeners::close(std::uint64_t client, std::uint64_t listener, const io::Callback& on_dropped) {
  const auto found = listeners_.find(listener);
  if (found == listeners_.end() || found->second.clients.erase(client) == 0) {
    throw Failure(proto::Error::CLOSED, "no such listener");
  }
  const auto closing = closing_ports_.emplace(found->second.uid, found->second.address.port());
  if (found->second.clients.empty()) listeners_.erase(found);
  proto::Order order;
  order.mutable_revoke_listener()->set_listener(listener);
  order.mutable_revoke_listener()->set_client(client);
  workers_.ask_all(order, [this, closing, on_dropped] {
    closing_ports_.erase(closing);
    on_dropped();
  });
}

// Shuts the socket down, so that a stalled worker's copy takes no more connections. A shared socket is left listening,
// since VMs that have yet to attach may hold it.
void Listeners::close_port(std::uint64_t client, std::uint64_t listener, const io::Callback& on_dropped) {
  if (holds(client, listener) && !listeners_.at(listener).shared) {
    ::shutdown(listeners_.at(listener).socket.get(), SHUT_RD);
  }
  close(client, listener, on_dropped);
}

void Listeners::grant_all(std::uint64_t client, Worker& worker) const {
  for (const auto& [id, listener] : listeners_) {
    if (listener.clients.contains(client)) grant(client, id, worker);
  }
}

void Listeners::note_missed(const Worker& worker, const proto::GrantListener& order) {
  missed_.emplace(worker.id, order.client(), order.listener());
}

void Listeners::grant_missed() {
  const std::vector<Worker*> serving = workers_.in_state(Worker::State::kServing);
  for (; !missed_.empty(); missed_.erase(missed_.begin())) {
    const auto [worker_id, client, listener] = *missed_.begin();
    const auto worker = std::ranges::find(serving, worker_id, &Worker::id);
    if (worker != serving.end() && holds(client, listener)) grant(client, listener, **worker);
  }
}

void Listeners::close_all(std::uint64_t client) {
  for (auto next = listeners_.begin(); next != listeners_.end();) {
    const auto& [id, listener] = *next++;
    if (listener.clients.contains(client)) close(client, id, [] {});
  }
}

std::uint64_t Listeners::held_by(uid_t uid) const {
  std::uint64_t count = 0;
  for (const auto& [id, listener] : listeners_) count += listener.uid == uid ? listener.clients.size() : 0;
  return count;
}

bool Listeners::is_closing(std::uint32_t port) const {
  return std::ranges::any_of(closing_ports_, [&](const auto& entry) { return entry.second == port; });
}

bool Listeners::holds(std::uint64_t client, std::uint64_t listener) const {
  const auto found = listeners_.find(listener);
  return found != listeners_.end() && found->second.clients.contains(client);
}

std::uint64_t Listeners::find_shared(std::uint64_t client, uid_t uid, const proto::Address& address,
                                     const ipc::Fd& earlier) const {
  for (const auto& [id, listener] : listeners_) {
    const bool same = earlier ? inode_of(earlier) == inode_of(listener.socket)
                              : listener.address.ip() == address.ip() && listener.address.port() == address.port();
    if (same && listener.shared && listener.uid == uid && !listener.clients.contains(client)) return id;
  }
  return 0;
}

std::uint64_t Listeners::create(uid_t uid, const proto::Listen& listen, ipc::Fd earlier) {
  Listener listener;
  const net::Requester requester = uid == ::geteuid() ? net::Requester::kEnginesUser : net::Requester::kAnyUser;
  listener.socket = earlier ? std::move(earlier) : open_listening_socket(listen, requester);
  listener.address = net::local_address(listener.socket.get());
  listener.uid = uid;
  listener.shared = listen.shared();
  listener.given_back = ipc::socket_pair(SOCK_DGRAM | SOCK_NONBLOCK);
  listeners_.emplace(++last_id_, std::move(listener));
  return last_id_;
}

void Listeners::grant(std::uint64_t client, std::uint64_t listener, Worker& worker) const {
  const Listener& granted = listeners_.at(listener);
  std::vector<ipc::Fd> fds;
  fds.push_back(ipc::duplicate(granted.socket.get()));
  fds.push_back(ipc::duplicate(granted.given_back.first.get()));
  fds.push_back(ipc::duplicate(granted.given_back.second.get()));
  proto::Order order;
  order.mutable_grant_listener()->set_listener(listener);
  order.mutable_grant_listener()->set_client(client);
  worker.tell(order, std::move(fds));
}

}  // namespace ssl2::supervisor
