#pragma once

#include "ipc/fd.h"

namespace ssl2::shm {

// One end of a socket pair, through which each side wakes the other. It is not an eventfd because O_NONBLOCK is shared
// between copies of a descriptor: the other side could make a write block. MSG_DONTWAIT is ours alone.
class Doorbell {
 public:
  explicit Doorbell(ipc::Fd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int fd() const { return socket_.get(); }  // Readable when the other side has rung.

  void ring() const;
  // Reads and discards the pending wake-ups. Returns false if the other side has closed its end.
  [[nodiscard]] bool drain() const;
  // Whether the other side has closed its end. It discards nothing.
  [[nodiscard]] bool is_closed() const;
  // Sleeps until the other side rings or closes, or for `timeout_ms` if that is not negative.
  void wait(int timeout_ms) const;

 private:
  ipc::Fd socket_;
};

}  // namespace ssl2::shm
