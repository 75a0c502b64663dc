#include "service/supervisor/supervisor.h"

#include <csignal>

#include "schemas/release.h"
#include "service/log.h"
#include "service/net/address.h"
#include "service/supervisor/systemd.h"

namespace ssl2::supervisor {
namespace {

std::string spell(const std::optional<proto::Address>& address) { return address ? net::to_string(*address) : ""; }

}  // namespace

void Supervisor::run() {
  if (flags_.embedded) {
    lifeline_.emplace(loop_, [this] { drain(); });
  } else {
    loop_.on_signal(SIGTERM, [this] { on_stop_signal(); });
    loop_.on_signal(SIGINT, [this] { on_stop_signal(); });
    loop_.on_signal(SIGHUP, [this] { on_reload_signal(); });
  }
  hold_signals(false);
  flags_.resume ? resume(ipc::Fd(*flags_.resume)) : start();
  loop_.run();
}

void Supervisor::start() {
  settings_ = load_settings(flags_);
  socket_ = std::make_unique<ControlSocket>(flags_.embedded ? ControlSocket::private_path() : settings_.config.socket,
                                            !settings_.config.rules.empty());
  apply_settings();
  serve_metrics(settings_.config.metrics_address);
  workers_.replace_all({Program::own_path(), worker_arguments()},
                       [this](const std::string& error) { on_started(error); });
}

WorkerPool::Events Supervisor::worker_events() {
  return {.serving = [this](Worker& worker) { on_serving(worker); },
          .notification = [this](Worker& worker, const proto::Report& report) { on_notification(worker, report); },
          .ended = [this](const Worker& worker) { on_ended(worker); },
          .objection = [this](const Worker& worker) { return clients_.objection_to(worker); }};
}

Clients::Events Supervisor::client_events() {
  return {.admin = std::bind_front(&Admin::answer, &admin_),
          .attached = [this](const Caller& vm) { secrets_.admit(vm.credentials()); },
          .detached = [this](const Caller& vm) { statistics_.forget_vm(vm.id()); }};
}

std::vector<std::string> Supervisor::worker_arguments() const {
  std::vector<std::string> arguments{"--worker"};
  if (flags_.embedded) arguments.emplace_back("--embedded");
  if (const auto& user = settings_.config.worker_user) {
    arguments.insert(arguments.end(), {"--become", std::to_string(user->uid), std::to_string(user->gid)});
  }
  return arguments;
}

void Supervisor::on_started(const std::string& error) {
  if (stopping()) return;
  if (!error.empty()) throw std::runtime_error(error);
  accept_callers();
  log::info(std::string("ssl2d ") + kRelease + " is ready on " + socket_->path());
  flags_.embedded ? Lifeline::announce(socket_->path()) : notify_service_manager("READY=1");
}

void Supervisor::accept_callers() {
  acceptor_.emplace(loop_, socket_->fd(), [this](ipc::Fd caller) { clients_.add(std::move(caller)); });
}

void Supervisor::on_serving(Worker& worker) {
  tune(worker);
  secrets_.give_to(worker);
  clients_.open_channels();
}

void Supervisor::on_notification(Worker& worker, const proto::Report& report) {
  statistics_.record(worker, report.usage());
  if (report.has_channel_ended()) clients_.on_channel_ended(report.channel_ended(), worker);
  if (report.has_grant_missed()) clients_.on_grant_missed(report.grant_missed(), worker);
}

void Supervisor::on_ended(const Worker& worker) {
  clients_.forget(worker);
  accounts_.clear_row(worker.ledger_row);
  statistics_.forget_worker(worker.id);
}

// Every step that can fail comes before the first change, so a failed reload leaves the old settings in force.
std::vector<std::string> Supervisor::reload() {
  try {
    Settings fresh = load_settings(flags_);
    check_reloadable(settings_, fresh);
    const auto& metrics = fresh.config.metrics_address;
    if (spell(metrics) != spell(settings_.config.metrics_address)) serve_metrics(metrics);
    settings_ = std::move(fresh);
  } catch (const std::exception& error) {
    const std::string text = std::string("not reloaded; the old settings stay: ") + error.what();
    log::error(text);
    throw std::runtime_error(text);
  }
  socket_->open_to_others(!settings_.config.rules.empty());
  std::vector<std::string> warnings = apply_settings();
  log::info("reloaded");
  return warnings;
}

std::vector<std::string> Supervisor::apply_settings() {
  log::set_level(settings_.config.log_level);
  workers_.resize(settings_.workers);
  watchdog_.set_limit(settings_.config.watchdog);
  clients_.set_rules(settings_.config.rules);
  std::vector<Credentials> attached;
  for (const Caller* vm : clients_.attached()) attached.push_back(vm->credentials());
  std::vector<std::string> warnings = secrets_.configure(settings_, attached);
  for (Worker* worker : workers_.working()) tune(*worker);
  return warnings;
}

void Supervisor::tune(Worker& worker) const {
  proto::Order order;
  proto::Tuning& tuning = *order.mutable_tuning();
  if (const auto spin = settings_.config.spin_microseconds) tuning.set_spin_microseconds(*spin);
  tuning.set_log_errors_only(settings_.config.log_level == log::Level::kError);
  tuning.set_close_stall_seconds(static_cast<std::uint32_t>(settings_.config.close_stall.count()));
  tuning.set_embedded(flags_.embedded);
  worker.tell(order);
}

void Supervisor::serve_metrics(const std::optional<proto::Address>& address) {
  if (!address) return metrics_.reset();
  metrics_ = std::make_unique<MetricsServer>(loop_, *address, metrics_source());
  log::info("metrics are at http://" + net::to_string(metrics_->address()) + "/metrics");
}

MetricsServer::Source Supervisor::metrics_source() {
  return [this](const auto& deliver) {
    constexpr std::uint64_t kNoCaller = 0;
    statistics_.refresh(kNoCaller, [this, deliver] { deliver(statistics_.metrics()); });
  };
}

void Supervisor::hold_signals(bool held) {
  sigset_t signals;
  ::sigemptyset(&signals);
  if (held) {
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, signal);
  }
  ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
}

void Supervisor::on_reload_signal() {
  try {
    if (!stopping()) reload();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): logged, and a signal takes no reply
  }
}

void Supervisor::on_stop_signal() {
  if (stopping()) return loop_.stop();
  log::info("stopping; open connections have " + std::to_string(settings_.config.drain.count()) + " s to finish");
  notify_service_manager("STOPPING=1");
  drain_deadline_.start(settings_.config.drain, [this] {
    log::warning("connections are still open at the deadline; closing them");
    loop_.stop();
  });
  drain();
}

// The path and the ports are given up first, so that the next engine can start while this one finishes.
void Supervisor::drain() {
  if (stopping()) return;
  if (upgrade_reply_) stay("the engine is stopping");
  acceptor_.reset();
  socket_.reset();
  metrics_.reset();
  clients_.release_all();
  workers_.stop([this] { loop_.stop(); });
}

}  // namespace ssl2::supervisor
