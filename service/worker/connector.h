#pragma once

#include <functional>
#include <optional>

#include "ipc/fd.h"
#include "schemas/control.pb.h"
#include "service/io/loop.h"

namespace ssl2::worker {

// One TCP connection attempt.
class Connector {
 public:
  // Gets the socket, or an error. It runs once, from the loop, and may destroy the Connector.
  using Done = std::function<void(ipc::Fd socket, const proto::Error& error)>;

  // Throws if the attempt cannot start.
  Connector(io::Loop& loop, const proto::Connect& request, Done done);

 private:
  void on_writable();
  void finish(ipc::Fd socket, const proto::Error& error);

  ipc::Fd socket_;
  std::optional<io::Watch> watch_;
  io::Timer timer_;
  Done done_;
};

// Checks that a descriptor from a client is a connected stream socket. Throws Failure.
void check_adoptable(int socket);

}  // namespace ssl2::worker
