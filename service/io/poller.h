#pragma once

#include <sys/epoll.h>

#include <array>
#include <span>

#include "ipc/fd.h"
#include "service/io/loop.h"

namespace ssl2::io {

// A loop's watches, in one edge-triggered epoll set. Asio's own would cost a system call for every wait, and does not
// report that a stream's end has come with its last bytes.
class Poller {
 public:
  Poller();

  // Readable while any watch has an event.
  [[nodiscard]] int fd() const { return epoll_.get(); }
  // Runs the callbacks of some watches that are ready. Returns false if it ran none.
  bool dispatch();

  // Throws std::system_error.
  void add(Watch& watch);
  // Makes the kernel report the watch's present state, as if it were new.
  void rearm(Watch& watch);
  void remove(Watch& watch);

 private:
  int control(int operation, Watch& watch);

  ipc::Fd epoll_;
  std::array<epoll_event, 128> events_{};
  std::span<epoll_event> batch_;  // Those being dispatched.
};

}  // namespace ssl2::io
