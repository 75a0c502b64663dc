#include "bindings/cpp/blocking/halves.h"

namespace ssl2::blocking {
namespace {

// Taking the mutex prevents a lost wake-up: a caller has then either not checked the ring yet, or is already waiting.
void wake_all(std::mutex& mutex, std::condition_variable& changed) {
  std::unique_lock(mutex).unlock();
  changed.notify_all();
}

// Throws a new exception, because copies share their text through a reference count that ThreadSanitizer cannot see.
[[noreturn]] void raise(const Error& error) { throw Error(error.code(), error.what(), error.number()); }

}  // namespace

void Sender::send(std::span<const std::byte> message, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  if (!deadline.wait(changed_, lock, [this] { return !in_message_ || error_; })) throw SendTimeout(0);
  if (error_) raise(*error_);
  in_message_ = true;
  const std::size_t sent = write(message, deadline, lock);
  in_message_ = false;
  changed_.notify_all();
  if (sent == message.size()) return;
  if (error_) raise(*error_);
  throw SendTimeout(sent);
}

std::size_t Sender::write(std::span<const std::byte> message, const Deadline& deadline,
                          std::unique_lock<std::mutex>& lock) {
  std::size_t sent = 0;
  do {
    sent += ring_->write(message.subspan(sent));
    ring_->flush();
    written_ = ring_->position();
  } while (sent < message.size() && deadline.wait(changed_, lock, [this] { return error_ || !ring_->await_room(); }) &&
           !error_);
  return sent;
}

shm::Position Sender::end(const Error& error) {
  const std::scoped_lock lock(mutex_);
  return end_locked(error);
}

shm::Position Sender::end_after_message(const Error& error) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !in_message_ || error_; });
  return end_locked(error);
}

shm::Position Sender::end_locked(const Error& error) {
  if (!error_) error_ = error;
  changed_.notify_all();
  return written_;
}

void Sender::wake() { wake_all(mutex_, changed_); }

void Sender::sweep() {
  const std::scoped_lock lock(mutex_);
  if (ring_) ring_->sweep();
}

void Sender::return_storage() {
  const std::scoped_lock lock(mutex_);
  if (ring_) ring_->reclaim();
  ring_.reset();
}

std::size_t Receiver::recv(std::span<std::byte> into, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  if (!deadline.wait(changed_, lock, [this] { return ended_ || ring_->available() > 0 || !ring_->await_data(); })) {
    throw Error(Error::Code::timeout, "timed out while receiving");
  }
  if (const std::size_t count = ring_ ? ring_->read(into) : 0; count > 0) {
    ring_->release();
    return count;
  }
  if (error_) raise(*error_);
  return 0;
}

void Receiver::end(std::optional<Error> error) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(ended_, true)) error_ = std::move(error);
  changed_.notify_all();
}

void Receiver::abandon(const Error& error) {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  error_ = error;
  ring_.reset();
  changed_.notify_all();
}

void Receiver::wake() { wake_all(mutex_, changed_); }

}  // namespace ssl2::blocking
