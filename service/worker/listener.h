#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "ipc/fd.h"
#include "service/io/loop.h"
#include "service/ledger/ledger.h"
#include "service/worker/config.h"
#include "service/worker/return_queue.h"
#include "service/worker/stream.h"

namespace ssl2::worker {

using ClientId = std::uint64_t;
using ListenerId = std::uint64_t;

// One request for a connection.
struct AcceptRequest {
  RequestId id;
  std::shared_ptr<const Config> config;  // May be null.
  ListenerId listener;
};

// What a Listener needs of the channel whose accept it serves.
class AcceptHandler {
 public:
  [[nodiscard]] virtual bool is_busier_than_others() const = 0;
  // Throws Failure if it cannot take a connection now; the connection then stays in the kernel's backlog.
  // The charge holds its place in the quota, so that no other worker takes that while this one accepts.
  virtual ledger::Charge admit() = 0;
  virtual void accepted(const AcceptRequest& request, ledger::Charge charge, ipc::Fd socket,
                        std::shared_ptr<ReturnQueue> return_queue) = 0;
  virtual void accept_failed(RequestId id, const proto::Error& error) = 0;
  // There is no room for a connection that waits. The request stays.
  virtual void accept_delayed(const proto::Error& error) = 0;

 protected:
  ~AcceptHandler() = default;
};

// A worker's copy of a listening socket. It accepts only while a request waits, so the backlog is the back-pressure.
class Listener {
 public:
  // `fds` are those of GrantListener.
  Listener(io::Loop& loop, ReturnQueue::Overflowing& overflowing, std::vector<ipc::Fd> fds);

  void grant(ClientId client) { grants_.insert(client); }
  void revoke(ClientId client, const proto::Error& error);
  void fail_accepts(ClientId client, const proto::Error& error);
  [[nodiscard]] const std::set<ClientId>& grants() const { return grants_; }

  // The handler's accepts must be failed before it is destroyed.
  void accept(ClientId client, AcceptHandler& handler, AcceptRequest request);

  // For the worker's successor.
  [[nodiscard]] std::vector<int> descriptors() const;
  [[nodiscard]] std::vector<AcceptRequest> requests_of(const AcceptHandler& handler) const;

 private:
  struct Waiter {
    ClientId client;
    AcceptHandler* handler;
    AcceptRequest request;
  };
  enum class Outcome : std::uint8_t { answered, no_connection, no_room };

  void await_connection();
  void on_returned();
  void on_connection();
  void serve(int most);
  Outcome serve_first();
  [[nodiscard]] bool has_connection() const;
  ipc::Fd next_connection();

  ipc::Fd socket_;
  ipc::Fd returns_out_;
  std::shared_ptr<ReturnQueue> returns_in_;
  io::Watch watch_;
  io::Watch returns_watch_;
  io::Timer pause_;
  std::set<ClientId> grants_;
  std::deque<Waiter> waiters_;
  bool may_have_returns_ = true;
};

}  // namespace ssl2::worker
