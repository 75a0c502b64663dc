// An upgrade: the workers move to the new program, and then the supervisor executes it in its own place.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "schemas/release.h"
#include "service/failure.h"
#include "service/log.h"
#include "service/supervisor/supervisor.h"

namespace ssl2::supervisor {
namespace {

// Callers wait meanwhile, so a stalled worker or a program that hangs gets no longer than this.
constexpr std::chrono::seconds kQuietTime{5};
constexpr std::chrono::seconds kTrialTime{5};

std::vector<std::string> plus(std::vector<std::string> arguments, std::string another) {
  arguments.push_back(std::move(another));
  return arguments;
}

// Executing a program cannot be undone, so a child runs it first, and says whether it could take the state.
void run_trial(const Program& program, const saved::Supervisor& state, const handover::Outgoing& descriptors) {
  auto [ours, theirs] = ipc::socket_pair(SOCK_SEQPACKET);
  handover::StateSocket trial(std::move(ours));
  trial.set_deadline(handover::Clock::now() + kTrialTime);
  const pid_t child = program.start(theirs);
  theirs.reset();
  const auto end = [](const pid_t* pid) {
    if (::kill(*pid, SIGKILL) == 0) ::waitpid(*pid, nullptr, 0);
  };
  const std::unique_ptr<const pid_t, decltype(end)> ends_child(&child, end);
  trial.send(state, descriptors);
  saved::Step answer;
  trial.receive(answer);
  if (!answer.has_acceptance()) throw std::runtime_error(answer.refusal());
}

}  // namespace

// No destructor may run, since those would kill the workers and remove the control socket.
void Supervisor::answer_trial(ipc::Fd link) noexcept {
  const handover::StateSocket supervisor(std::move(link));
  saved::Step answer;
  try {
    saved::Supervisor state;
    handover::Incoming descriptors = supervisor.receive(state);
    if (state.format() != handover::kFormat) throw std::runtime_error("the new program cannot take its state");
    restore(state, descriptors);
    answer.mutable_acceptance();
  } catch (const std::exception& error) {
    answer.set_refusal(error.what());
  }
  try {
    supervisor.send(answer);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the supervisor has ended or given up
  }
  std::_Exit(0);
}

void Supervisor::upgrade(const proto::AdminRequest& request, const Reply& reply) {
  if (!request.program().empty() && !flags_.embedded) {
    throw Failure(proto::Error::DENIED, "a shared engine upgrades only to the program at its own path");
  }
  const std::filesystem::path path = request.program().empty() ? workers_.program().path() : request.program();
  log::info("starting new workers from " + path.string());
  workers_.replace_all(Program(path, worker_arguments()), [this, reply](const std::string& error) {
    if (stopping()) return;
    if (!error.empty()) {
      log::error(error);
      return reply.fail(make_error(proto::Error::INTERNAL, error));
    }
    upgrade_reply_ = reply;
    clients_.pause();
    hold_signals(true);
    quiet_deadline_.start(kQuietTime, [this] { stay("a worker does not answer"); });
    await_quiet();
  });
}

// Waits until no order or request is unanswered. The round trip to the workers also lets the loop handle any signal
// that came before signals were blocked.
void Supervisor::await_quiet() {
  workers_.ask_all({}, [this] {
    quiet_check_.start(std::chrono::milliseconds(1), [this] {
      if (!upgrade_reply_ || stopping()) return;
      workers_.is_quiet() && clients_.is_quiet() && statistics_.is_quiet() ? execute_successor() : await_quiet();
    });
  });
}

void Supervisor::execute_successor() {
  try {
    saved::Supervisor state;
    handover::Outgoing descriptors;
    save(state, descriptors);
    run_trial(workers_.program().with(plus(flags_.arguments, "--trial")), state, descriptors);
    const ipc::Fd file = handover::write_file(state);
    descriptors.add(file.get());
    workers_.program()
        .with(plus(flags_.arguments, kResumeFlag + std::to_string(file.get())))
        .execute(descriptors.all());
  } catch (const std::exception& error) {
    stay(error.what());
  }
}

void Supervisor::stay(const std::string& why) {
  quiet_deadline_.cancel();
  hold_signals(false);
  clients_.resume();
  const std::string text = "partly upgraded; the workers have moved, but the old supervisor stays: " + why;
  log::error(text);
  std::exchange(upgrade_reply_, {})->fail(make_error(proto::Error::INTERNAL, text));
}

void Supervisor::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  into.set_format(handover::kFormat);
  into.set_requester(upgrade_reply_->caller_id());
  into.set_request(upgrade_reply_->request());
  into.set_config_text(settings_.config_text);
  into.set_control_socket(descriptors.add(socket_->fd()));
  into.set_control_path(socket_->path());
  if (metrics_) metrics_->save(into, descriptors);
  workers_.save(into, descriptors);
  listeners_.save(into, descriptors);
  accounts_.save(into, descriptors);
  clients_.save(into, descriptors);
  secrets_.save(into);
  statistics_.save(into);
  into.mutable_descriptors()->Add(descriptors.all().begin(), descriptors.all().end());
}

// The trial does this too, so it must do nothing that another process could notice until the loop runs.
void Supervisor::restore(const saved::Supervisor& state, handover::Incoming& descriptors) {
  settings_ = restore_settings(flags_, state);
  socket_ = std::make_unique<ControlSocket>(state.control_path(), descriptors.take(state.control_socket()));
  if (state.metrics_socket() != 0)
    metrics_ = std::make_unique<MetricsServer>(loop_, state, descriptors, metrics_source());
  workers_.restore(state, descriptors,
                   Program(descriptors.take(state.program()), state.program_path(), worker_arguments()));
  listeners_.restore(state, descriptors);
  accounts_.restore(state, descriptors);
  clients_.restore(state, descriptors);
  secrets_.restore(state, settings_);
  statistics_.restore(state);
  accept_callers();
}

void Supervisor::resume(const ipc::Fd& file) {
  saved::Supervisor state;
  handover::read_file(file, state);
  handover::Incoming descriptors(std::vector<ipc::Fd>(state.descriptors().begin(), state.descriptors().end()));
  restore(state, descriptors);
  // Older kernels name the process after the descriptor that was executed.
  ::prctl(PR_SET_NAME, std::filesystem::path(state.program_path()).filename().c_str());
  apply_settings();
  clients_.open_channels();
  log::info(std::string("upgraded to ssl2d ") + kRelease);
  admin_.send_status(state.requester(), clients_.reply_to(state.requester(), state.request()));
}

}  // namespace ssl2::supervisor
