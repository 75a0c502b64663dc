#pragma once

#include <cerrno>
#include <cstddef>
#include <functional>
#include <span>

namespace ssl2::worker {

// Moves a connection's ciphertext to and from its peer: a socket, or a pair of rings to the client. No call blocks.
class Transport {
 public:
  struct Result {
    std::size_t bytes = 0;
    int error = 0;  // An errno. After EAGAIN or a short write, the transport wakes its user when it can go on.

    [[nodiscard]] bool must_wait() const { return error == EAGAIN; }
  };

  virtual ~Transport() = default;

  void on_ready(std::function<void()> wake) { wake_ = std::move(wake); }

  // No bytes and no error is the end of the stream.
  virtual Result read(std::span<std::byte> into) = 0;
  // False if a read would have to wait, in which case the transport wakes its user later.
  [[nodiscard]] virtual bool may_have_input() const = 0;
  virtual Result write(std::span<const std::byte> bytes) = 0;
  virtual void shutdown_write() = 0;
  // Bytes that were written and that the other end has not yet taken.
  [[nodiscard]] virtual std::size_t undelivered() const = 0;
  // The user is finished with it. With `reset`, what is undelivered may be dropped.
  virtual void release(bool reset) = 0;
  // The descriptor, or -1 if the transport is not a socket.
  [[nodiscard]] virtual int socket() const = 0;

 protected:
  void wake_user() const {
    if (wake_) wake_();
  }

 private:
  std::function<void()> wake_;
};

}  // namespace ssl2::worker
