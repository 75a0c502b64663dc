// How state crosses from a process to its successor: one message, and the descriptors that it names.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "ipc/fd.h"
#include "service/handover/state.pb.h"

namespace ssl2::handover {

// See state.proto.
extern const char* const kFormat;

using Clock = std::chrono::steady_clock;

inline std::int64_t save_time(Clock::time_point time) { return time.time_since_epoch() / std::chrono::nanoseconds(1); }
inline Clock::time_point restore_time(std::int64_t saved) { return Clock::time_point(std::chrono::nanoseconds(saved)); }
// For a timer. It is never negative.
std::chrono::milliseconds time_until(Clock::time_point deadline);

// Descriptors that their owners must keep open until the state message has been sent.
class Outgoing {
 public:
  // Returns its number in the state message, which is 0 for -1.
  std::uint32_t add(int fd);
  [[nodiscard]] const std::vector<int>& all() const { return fds_; }

 private:
  std::vector<int> fds_;
};

class Incoming {
 public:
  explicit Incoming(std::vector<ipc::Fd> fds = {}) : fds_(std::move(fds)) {}

  // These throw std::runtime_error if there is no such descriptor, or it has been taken.
  ipc::Fd take(std::uint32_t number);
  std::vector<ipc::Fd> take(const google::protobuf::RepeatedField<std::uint32_t>& numbers);

 private:
  std::vector<ipc::Fd> fds_;
};

// A message of any size, in a memfd. These throw std::runtime_error. Writing is faster in a `file` from
// prefaulted_file().
ipc::Fd prefaulted_file(std::size_t size);
ipc::Fd write_file(const google::protobuf::MessageLite& message, ipc::Fd file = {});
void read_file(const ipc::Fd& file, google::protobuf::MessageLite& message);

// One end of a SOCK_SEQPACKET pair that carries state messages. Its calls block, since nothing else may happen to the
// state meanwhile. They throw std::runtime_error, whose text is for the old process to report.
class StateSocket {
 public:
  explicit StateSocket(ipc::Fd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int fd() const { return socket_.get(); }
  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }

  // If it throws, the other side has not got the whole state message.
  void send(const google::protobuf::MessageLite& message, const Outgoing& descriptors = {}, ipc::Fd file = {}) const;
  Incoming receive(google::protobuf::MessageLite& message) const;
  // One bare packet, so that the other side needs neither memory nor a descriptor to take it.
  void send_commit() const { send_packet(true, {}); }
  void await_commit() const;

 private:
  void send_packet(bool is_last, std::span<const int> fds) const;
  bool receive_packet(std::vector<ipc::Fd>& fds) const;
  void await(short events) const;

  ipc::Fd socket_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace ssl2::handover
