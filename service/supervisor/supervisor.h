#pragma once

#include "service/supervisor/admin.h"
#include "service/supervisor/control_socket.h"
#include "service/supervisor/lifeline.h"
#include "service/supervisor/metrics_server.h"
#include "service/supervisor/secrets.h"
#include "service/supervisor/watchdog.h"

namespace ssl2::supervisor {

// Connects the supervisor's parts, and takes the engine through start, reload, upgrade and stop.
class Supervisor {
 public:
  explicit Supervisor(Flags flags) : flags_(std::move(flags)) {}
  // Until it is told to stop. Throws std::runtime_error if it cannot start.
  void run();
  // In place of run(): tells the supervisor at the end of `link` whether this program could go on from its state.
  [[noreturn]] void answer_trial(ipc::Fd link) noexcept;

 private:
  WorkerPool::Events worker_events();
  Clients::Events client_events();
  [[nodiscard]] std::vector<std::string> worker_arguments() const;
  [[nodiscard]] bool stopping() const { return !socket_; }

  void start();
  void on_started(const std::string& error);
  void accept_callers();
  void on_serving(Worker& worker);
  void on_notification(Worker& worker, const proto::Report& report);
  void on_ended(const Worker& worker);

  // These return the warnings about certificates.
  std::vector<std::string> reload();
  std::vector<std::string> apply_settings();
  void tune(Worker& worker) const;
  void serve_metrics(const std::optional<proto::Address>& address);
  MetricsServer::Source metrics_source();

  // Blocks or unblocks the signals. A blocked signal stays pending, also across an exec.
  static void hold_signals(bool held);
  void on_reload_signal();
  void on_stop_signal();
  void drain();

  // upgrade.cpp
  void upgrade(const proto::AdminRequest& request, const Reply& reply);
  void await_quiet();
  void execute_successor();
  void stay(const std::string& why);
  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Supervisor& state, handover::Incoming& descriptors);
  void resume(const ipc::Fd& file);

  Flags flags_;
  Settings settings_;
  io::Loop loop_;
  std::unique_ptr<ControlSocket> socket_;
  WorkerPool workers_{loop_, 0, worker_events()};
  Watchdog watchdog_{loop_, workers_};
  Listeners listeners_{workers_};
  Accounts accounts_;
  Secrets secrets_{loop_, workers_};
  Clients clients_{loop_, workers_, listeners_, accounts_, client_events()};
  Statistics statistics_{loop_, workers_, clients_, listeners_, accounts_, secrets_};
  Admin admin_{workers_, statistics_, {[this] { return reload(); }, std::bind_front(&Supervisor::upgrade, this)}};
  std::unique_ptr<MetricsServer> metrics_;
  std::optional<Acceptor> acceptor_;
  std::optional<Lifeline> lifeline_;
  io::Timer drain_deadline_{loop_};
  std::optional<Reply> upgrade_reply_;  // From when the workers have moved.
  io::Timer quiet_check_{loop_};
  io::Timer quiet_deadline_{loop_};
};

}  // namespace ssl2::supervisor
