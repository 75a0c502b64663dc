#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "ipc/fd.h"
#include "service/io/loop.h"
#include "service/worker/stream.h"

namespace ssl2::worker {

using ClientId = std::uint64_t;
using ListenerId = std::uint64_t;

// Whoever waits in an accept.
class Acceptor {
 public:
  // Throws Failure if it cannot take a connection now; the connection then stays in the kernel's backlog.
  virtual void check_admission() = 0;
  virtual void accepted(RequestId id, ListenerId listener, ipc::Fd socket) = 0;
  virtual void accept_failed(RequestId id, const proto::Error& error) = 0;

 protected:
  ~Acceptor() = default;
};

// A worker's copy of a listening socket. It accepts only while a request waits, so the backlog is the back-pressure.
class Listener {
 public:
  // `fds` are those of GrantListener.
  Listener(io::Loop& loop, ListenerId id, std::vector<ipc::Fd> fds);

  void grant(ClientId client) { grants_.insert(client); }
  void revoke(ClientId client, const proto::Error& error);
  void fail_accepts(ClientId client, const proto::Error& error);
  [[nodiscard]] const std::set<ClientId>& grants() const { return grants_; }

  // The acceptor's accepts must be failed before it is destroyed.
  void accept(ClientId client, Acceptor& acceptor, RequestId id);
  // Offers a connection to every worker again. Returns false if the listener is not shared.
  bool give_back(int socket);

 private:
  struct Waiter {
    ClientId client;
    Acceptor* acceptor;
    RequestId id;
  };

  void serve();
  bool serve_first();
  ipc::Fd next_connection();

  ListenerId id_;
  ipc::Fd socket_;
  ipc::Fd returns_out_;
  ipc::Fd returns_in_;
  io::Watch watch_;
  std::optional<io::Watch> returns_watch_;
  std::deque<ipc::Fd> unreturned_;
  std::set<ClientId> grants_;
  std::deque<Waiter> waiters_;
};

}  // namespace ssl2::worker
