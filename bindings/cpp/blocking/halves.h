// The two directions of a connection, with blocking calls. Both are thread-safe, and may throw shm::Violation.
#pragma once

#include "bindings/cpp/blocking/deadline.h"
#include "bindings/cpp/stream.h"

namespace ssl2::blocking {

class Sender {
 public:
  Sender(std::shared_ptr<shm::Endpoint> endpoint, shm::Slot slot) : ring_(std::in_place, std::move(endpoint), slot) {}

  void send(std::span<const std::byte> message, const Deadline& deadline);
  // Waiting and later sends throw the first such error. Returns how much was written.
  shm::Position end(const Error& error);
  // As end(), once no message is half written.
  shm::Position end_after_message(const Error& error);
  void wake();
  void sweep();
  // After end(), once the engine has finished with the ring.
  void return_storage();

 private:
  std::size_t write(std::span<const std::byte> message, const Deadline& deadline, std::unique_lock<std::mutex>& lock);
  shm::Position end_locked(const Error& error);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<client::Outgoing> ring_;
  shm::Position written_ = 0;
  bool in_message_ = false;
  std::optional<Error> error_;
};

class Receiver {
 public:
  Receiver(std::shared_ptr<shm::Endpoint> endpoint, shm::Slot slot) : ring_(std::in_place, std::move(endpoint), slot) {}

  std::size_t recv(std::span<std::byte> into, const Deadline& deadline);
  // The engine writes no more. What is in the ring can still be read; then comes the error, or else a clean end.
  void end(std::optional<Error> error);
  // Lets go of the ring. Waiting and later calls throw.
  void abandon(const Error& error);
  void wake();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<client::Incoming> ring_;
  bool ended_ = false;
  std::optional<Error> error_;
};

}  // namespace ssl2::blocking
