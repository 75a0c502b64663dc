#pragma once

#include <functional>
#include <optional>

#include "ipc/fd.h"
#include "schemas/control.pb.h"
#include "service/worker/stream.h"

namespace ssl2::worker {

// One TCP connection attempt.
class Connector {
 public:
  // Gets the socket, or an error. It runs once, from the loop, and may destroy the Connector.
  using Done = std::function<void(ipc::Fd socket, const proto::Error& error)>;

  struct Attempt {
    RequestId request;
    ipc::Fd socket;
    std::optional<std::chrono::steady_clock::time_point> deadline;
  };

  // Throws if the attempt cannot start.
  static Attempt start(RequestId id, const proto::Connect& request);
  Connector(io::Loop& loop, Attempt attempt, Done done);

  [[nodiscard]] const Attempt& attempt() const { return attempt_; }

 private:
  void on_writable();
  void finish(ipc::Fd socket, const proto::Error& error);

  Attempt attempt_;
  std::optional<io::Watch> watch_;
  io::Timer timer_;
  Done done_;
};

// Checks that a descriptor from a client is a connected stream socket. Throws Failure.
void check_adoptable(int socket);

}  // namespace ssl2::worker
