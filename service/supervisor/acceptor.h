#pragma once

#include <functional>

#include "ipc/fd.h"
#include "service/io/loop.h"

namespace ssl2::supervisor {

// Accepts from a non-blocking listening socket that outlives it. Pauses while the process is out of descriptors.
class Acceptor {
 public:
  Acceptor(io::Loop& loop, int socket, std::function<void(ipc::Fd)> on_connection);

 private:
  void accept();

  int socket_;
  std::function<void(ipc::Fd)> on_connection_;
  io::Watch watch_;
  io::Timer pause_;
  bool failing_ = false;
};

}  // namespace ssl2::supervisor
