#include "service/supervisor/worker_process.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "service/handover/link.h"

namespace ssl2::supervisor {
namespace {

// How long a worker may outlive its link.
constexpr std::chrono::seconds kExitTime{10};

}  // namespace

WorkerProcess::WorkerProcess(io::Loop& loop, const Program& program, OnNotification on_notification)
    : WorkerProcess(loop, program, std::move(on_notification), ipc::socket_pair(SOCK_STREAM)) {}

WorkerProcess::WorkerProcess(io::Loop& loop, const Program& program, OnNotification on_notification,
                             std::pair<ipc::Fd, ipc::Fd> link)
    : on_notification_(std::move(on_notification)),
      peer_(
          loop, std::move(link.first), [this](const ipc::Frame& frame) { on_frame(frame); }, [this] { on_link_end(); }),
      exit_deadline_(loop),
      pid_(program.start(link.second)) {}

WorkerProcess::WorkerProcess(io::Loop& loop, const saved::Supervisor::Worker& from, handover::Incoming& descriptors,
                             OnNotification on_notification)
    : on_notification_(std::move(on_notification)),
      peer_(
          loop, handover::restore(from.link(), descriptors), [this](const ipc::Frame& frame) { on_frame(frame); },
          [this] { on_link_end(); }),
      exit_deadline_(loop),
      pid_(from.pid()),
      started_(handover::restore_time(from.started())) {}

WorkerProcess::~WorkerProcess() {
  if (!status_ && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
}

std::chrono::seconds WorkerProcess::age() const {
  return std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - started_);
}

void WorkerProcess::tell(const proto::Order& order, std::vector<ipc::Fd> fds) { peer_.send(order, std::move(fds)); }

void WorkerProcess::ask(proto::Order order, OnReply on_reply) {
  order.set_id(++last_order_);
  unanswered_.emplace(order.id(), std::move(on_reply));
  tell(order);
}

void WorkerProcess::reap() {
  if (int status = 0; !status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  if (status_) peer_.receive_now();
}

void WorkerProcess::exchange_process(WorkerProcess& other) {
  std::swap(pid_, other.pid_);
  std::swap(status_, other.status_);
  std::swap(started_, other.started_);
}

void WorkerProcess::abandon_orders() {
  for (const auto& [id, on_reply] : std::exchange(unanswered_, {})) on_reply({});
}

void WorkerProcess::kill() const {
  if (!status_) ::kill(pid_, SIGKILL);
}

void WorkerProcess::on_frame(const ipc::Frame& frame) {
  proto::Report report;
  if (!report.ParseFromString(frame.payload)) return peer_.drop();
  if (report.id() == 0) return on_notification_(*this, report);
  if (const auto order = unanswered_.extract(report.id())) order.mapped()(report);
}

void WorkerProcess::on_link_end() {
  ::shutdown(peer_.fd(), SHUT_RDWR);
  exit_deadline_.start(kExitTime, [this] { kill(); });
}

}  // namespace ssl2::supervisor
