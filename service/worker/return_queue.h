#pragma once

#include <deque>
#include <memory>
#include <set>

#include "ipc/fd.h"
#include "service/io/loop.h"

namespace ssl2::worker {

// Where a listener's unused connections go back to all workers. It outlives this worker's copy of the listener, since
// the client that takes them may be known only to newer workers.
class ReturnQueue : public std::enable_shared_from_this<ReturnQueue> {
 public:
  // The kernel's queue holds a few hundred. While more wait here, this set keeps the queue, and the worker, alive.
  using Overflowing = std::set<std::shared_ptr<ReturnQueue>>;

  ReturnQueue(io::Loop& loop, Overflowing& overflowing, ipc::Fd writing_end);

  // Queues a copy of the socket. Returns false if it could not.
  bool put(int socket);

  [[nodiscard]] int fd() const { return writing_end_.get(); }
  [[nodiscard]] const std::deque<ipc::Fd>& waiting() const { return waiting_; }

 private:
  void pass_on();

  Overflowing& overflowing_;
  ipc::Fd writing_end_;
  io::Watch room_;
  io::Timer retry_;
  std::deque<ipc::Fd> waiting_;
};

}  // namespace ssl2::worker
