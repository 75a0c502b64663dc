#include "service/supervisor/supervisor.h"

#include <csignal>

#include "schemas/release.h"
#include "service/log.h"
#include "service/supervisor/acceptor.h"
#include "service/supervisor/clients.h"
#include "service/supervisor/control_socket.h"
#include "service/supervisor/lifeline.h"
#include "service/supervisor/systemd.h"

namespace ssl2::supervisor {
namespace {

// Wires the parts together, and takes the engine through start, reload, upgrade and stop.
class Supervisor {
 public:
  explicit Supervisor(const Flags& flags);
  void run();

 private:
  [[nodiscard]] Program worker_program() const;
  WorkerPool::Events worker_events();
  void on_started(const std::string& error);
  void on_serving(Worker& worker);
  void on_stop_signal();
  void drain();

  Flags flags_;
  Settings settings_;
  std::filesystem::path program_path_ = Program::own_path();
  io::Loop loop_;
  std::unique_ptr<ControlSocket> socket_;
  WorkerPool workers_;
  Listeners listeners_;
  Clients clients_;
  std::optional<Acceptor> acceptor_;
  std::optional<Lifeline> lifeline_;
  io::Timer drain_deadline_;
};

Supervisor::Supervisor(const Flags& flags)
    : flags_(flags),
      settings_(load_settings(flags)),
      socket_(
          std::make_unique<ControlSocket>(flags.embedded ? ControlSocket::private_path() : settings_.config.socket)),
      workers_(loop_, settings_.workers, worker_events()),
      listeners_(workers_),
      clients_(loop_, workers_, listeners_, {[](Caller&, const proto::Request&, const Reply& reply) { reply.send(); }}),
      drain_deadline_(loop_) {}

void Supervisor::run() {
  log::set_level(settings_.config.log_level);
  socket_->open_to_others(!settings_.config.rules.empty());
  clients_.set_rules(settings_.config.rules);
  loop_.on_signal(SIGTERM, [this] { on_stop_signal(); });
  loop_.on_signal(SIGINT, [this] { on_stop_signal(); });
  if (flags_.embedded) lifeline_.emplace(loop_, [this] { drain(); });
  workers_.replace_all(worker_program(), [this](const std::string& error) { on_started(error); });
  loop_.run();
}

Program Supervisor::worker_program() const {
  std::vector<std::string> arguments{"--worker"};
  if (flags_.embedded) arguments.emplace_back("--embedded");
  if (const auto& user = settings_.config.worker_user) {
    arguments.insert(arguments.end(), {"--become", std::to_string(user->uid), std::to_string(user->gid)});
  }
  return {program_path_, arguments};
}

WorkerPool::Events Supervisor::worker_events() {
  return {.serving = [this](Worker& worker) { on_serving(worker); },
          .news = [](Worker&, const proto::Report&) {},
          .ended = [this](Worker& worker) { clients_.forget(worker); },
          .objection = [](const Worker&) { return std::string(); }};
}

void Supervisor::on_started(const std::string& error) {
  if (!socket_) return;
  if (!error.empty()) throw std::runtime_error(error);
  acceptor_.emplace(loop_, socket_->fd(), [this](ipc::Fd caller) { clients_.add(std::move(caller)); });
  log::info(std::string("ssl2d ") + kRelease + " is ready on " + socket_->path());
  flags_.embedded ? Lifeline::announce(socket_->path()) : notify_service_manager("READY=1");
}

void Supervisor::on_serving(Worker& worker) {
  proto::Order order;
  order.mutable_tuning();
  if (const auto spin = settings_.config.spin_microseconds) order.mutable_tuning()->set_spin_microseconds(*spin);
  worker.tell(order);
  clients_.offer_channels();
}

void Supervisor::on_stop_signal() {
  if (!socket_) return loop_.stop();
  log::info("stopping; open connections have " + std::to_string(settings_.config.drain.count()) + " s to finish");
  if (!flags_.embedded) notify_service_manager("STOPPING=1");
  drain_deadline_.start(settings_.config.drain, [this] {
    log::warning("connections are still open at the deadline; closing them");
    loop_.stop();
  });
  drain();
}

// The path and the ports are given up first, so that the next engine can start while this one finishes.
void Supervisor::drain() {
  if (!socket_) return;
  acceptor_.reset();
  socket_.reset();
  clients_.release_all();
  workers_.stop([this] { loop_.stop(); });
}

}  // namespace

void run(const Flags& flags) { Supervisor(flags).run(); }

}  // namespace ssl2::supervisor
