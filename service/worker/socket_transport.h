#pragma once

#include "ipc/fd.h"
#include "service/io/loop.h"
#include "service/worker/transport.h"

namespace ssl2::worker {

// A connected stream socket. A client may hold another copy of it, so nothing relies on its flags or on close().
class SocketTransport final : public Transport {
 public:
  SocketTransport(io::Loop& loop, ipc::Fd socket, bool sent_fin = false);

  Result read(std::span<std::byte> into) override;
  [[nodiscard]] bool may_have_input() const override { return readable_; }
  Result write(std::span<const std::byte> bytes) override;
  void shutdown_write() override;
  [[nodiscard]] std::size_t undelivered() const override;
  void release(bool reset) override;
  [[nodiscard]] int socket() const override { return socket_.get(); }
  [[nodiscard]] bool sent_fin() const { return sent_fin_; }
  // It waits for input, and for nothing else.
  [[nodiscard]] bool idle() const { return !readable_ && writable_; }
  // For a new one, before the loop has run: the watch's first event tells whether there is input.
  void start_idle() {
    readable_ = false;
    watch_.await_more_input();
  }

 private:
  void become_ready(bool& direction);

  ipc::Fd socket_;
  io::Watch watch_;
  bool readable_ = true;
  bool writable_ = true;
  bool sent_fin_;
};

}  // namespace ssl2::worker
