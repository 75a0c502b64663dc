#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "schemas/worker.pb.h"
#include "service/handover/state_transfer.h"
#include "service/io/peer.h"
#include "service/supervisor/program.h"

namespace ssl2::supervisor {

// One child process and the link to it. Destroying it kills the child, if that still runs.
class WorkerProcess {
 public:
  // Gets an empty report if the worker ends first.
  using OnReply = std::function<void(const proto::Report&)>;
  using OnNotification = std::function<void(WorkerProcess&, const proto::Report&)>;

  WorkerProcess(io::Loop& loop, const Program& program, OnNotification on_notification);
  // For a child from before the supervisor's upgrade.
  WorkerProcess(io::Loop& loop, const saved::Supervisor::Worker& from, handover::Incoming& descriptors,
                OnNotification on_notification);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::chrono::seconds age() const;
  [[nodiscard]] std::string name() const { return "worker " + std::to_string(pid_); }

  void tell(const proto::Order& order, std::vector<ipc::Fd> fds = {});
  void ask(proto::Order order, OnReply on_reply);
  [[nodiscard]] bool owes_replies() const { return !unanswered_.empty(); }

  // If the child has ended, handles its last reports.
  void reap();
  // The wait status, once reap() has found one.
  [[nodiscard]] std::optional<int> status() const { return status_; }
  // Answers what the ended child left unanswered.
  void abandon_orders();
  void kill() const;

  // For two children that have exchanged their links.
  void exchange_process(WorkerProcess& other);
  void save(saved::Supervisor::Worker& into, handover::Outgoing& descriptors) const;

 private:
  WorkerProcess(io::Loop& loop, const Program& program, OnNotification on_notification,
                std::pair<ipc::Fd, ipc::Fd> link);
  void on_frame(const ipc::Frame& frame);
  void on_link_end();

  OnNotification on_notification_;
  io::Peer peer_;
  io::Timer exit_deadline_;
  pid_t pid_;
  std::optional<int> status_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::uint64_t last_order_ = 0;
  std::map<std::uint64_t, OnReply> unanswered_;
};

}  // namespace ssl2::supervisor
