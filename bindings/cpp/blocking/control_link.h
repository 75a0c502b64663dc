#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "bindings/cpp/blocking/deadline.h"
#include "ipc/link.h"
#include "schemas/control.pb.h"

namespace ssl2::blocking {

using ReplyHandler = std::function<void(const proto::Event&)>;

// A reply that a caller waits for. One that comes after the caller has given up goes to `on_late`.
class Reply {
 public:
  explicit Reply(ReplyHandler on_late = {});

  [[nodiscard]] ReplyHandler handler() const;
  // Throws Error on a timeout, naming the activity.
  [[nodiscard]] proto::Event wait(const Deadline& deadline, const char* activity) const;
  // Also throws the reply's own error.
  proto::Event get(const Deadline& deadline, const char* activity) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Requests and events on one control socket. Any thread may post; one thread serves.
class ControlLink {
 public:
  using Observer = std::function<void(const proto::Event&, std::vector<ipc::Fd>&)>;

  explicit ControlLink(ipc::Fd socket);

  // The handler runs exactly once: on the serving thread, or here if the link has ended. Then it gets DRAINING.
  void post(proto::Request request, ReplyHandler on_reply = {}, std::vector<ipc::Fd> fds = {});
  // Makes the current or the next serve() return.
  void wake();

  // Waits for the socket, for `also` to be readable or for the timeout (unless these are negative), and handles what
  // came. The observer sees each event, replies too, before its handler does. Returns false at the end of the link.
  bool serve(int also, int timeout_ms, const Observer& observer);
  // Answers all waiting and later requests.
  void end(const std::string& reason);

 private:
  bool await_activity(int also, int timeout_ms);  // True if the socket needs attention.
  std::vector<ipc::Frame> exchange();
  ReplyHandler take_handler(std::uint64_t id);

  ipc::Fd wake_;
  std::mutex mutex_;
  std::optional<ipc::Link> link_;
  std::unordered_map<std::uint64_t, ReplyHandler> handlers_;
  std::uint64_t last_id_ = 0;
  proto::Event final_error_;
};

}  // namespace ssl2::blocking
