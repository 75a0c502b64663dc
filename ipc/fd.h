#pragma once

#include <utility>

namespace ssl2::ipc {

// Owns one file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset();

 private:
  int fd_ = -1;
};

// Throws std::system_error for the current errno.
[[noreturn]] void throw_errno(const char* what);

// These return close-on-exec descriptors, and throw std::system_error.
Fd duplicate(int fd);
std::pair<Fd, Fd> socket_pair(int type);

}  // namespace ssl2::ipc
