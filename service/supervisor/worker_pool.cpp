#include "service/supervisor/worker_pool.h"

#include <algorithm>
#include <csignal>

#include "service/ledger/ledger.h"
#include "service/log.h"

namespace ssl2::supervisor {
namespace {

using State = Worker::State;
using std::chrono::milliseconds;

// The delay doubles with each worker that dies young, so that a crash loop leaves the host usable.
constexpr milliseconds kShortestDelay{25};
constexpr milliseconds kLongestDelay{3200};
constexpr std::chrono::seconds kYoung{5};

}  // namespace

void Worker::drain() {
  state = State::kDraining;
  proto::Order order;
  order.mutable_drain();
  tell(order);
}

void Worker::dismiss() {
  state = State::kDraining;
  is_ready = false;
  kill();
}

WorkerPool::WorkerPool(io::Loop& loop, std::uint32_t size, Events events)
    : loop_(loop),
      size_(size),
      events_(std::move(events)),
      replacement_deadline_(loop),
      back_off_(loop),
      reap_soon_(loop) {
  loop.on_signal(SIGCHLD, [this] { reap(); });
}

void WorkerPool::resize(std::uint32_t size) {
  size_ = size;
  if (!program_) return;
  std::vector<Worker*> active = in_state(State::kServing);
  std::ranges::copy(in_state(State::kStarting), std::back_inserter(active));
  for (; active.size() > size_; active.pop_back()) active.back()->drain();
  top_up();
}

void WorkerPool::stop(io::Callback on_all_ended) {
  if (replacement_ && !replacement_->committed) abort_replacement("the engine is stopping");
  on_all_ended_ = std::move(on_all_ended);
  resize(0);
  if (workers_.empty()) on_all_ended_();
}

std::vector<Worker*> WorkerPool::in_state(State state) {
  std::vector<Worker*> found;
  for (Worker& worker : workers_) {
    if (worker.state == state) found.push_back(&worker);
  }
  return found;
}

std::vector<Worker*> WorkerPool::working() {
  std::vector<Worker*> found = in_state(State::kServing);
  std::ranges::copy_if(in_state(State::kDraining), std::back_inserter(found),
                       [](const Worker* worker) { return worker->is_ready; });
  return found;
}

void WorkerPool::ask_all(const proto::Order& order, const io::Callback& done) {
  const std::vector<Worker*> asked = working();
  if (asked.empty()) return done();
  const auto missing = std::make_shared<std::size_t>(asked.size());
  for (Worker* worker : asked) {
    worker->ask(order, [missing, done](const proto::Report&) {
      if (--*missing == 0) done();
    });
  }
}

bool WorkerPool::is_quiet() const { return std::ranges::none_of(workers_, &Worker::owes_replies); }

WorkerProcess::OnNotification WorkerPool::notification_handler() {
  return
      [this](WorkerProcess& from, const proto::Report& report) { on_notification(static_cast<Worker&>(from), report); };
}

void WorkerPool::start(const Program& program, State state) {
  const std::uint32_t row = free_ledger_row();
  Worker& worker = workers_.emplace_back(loop_, program, notification_handler());
  worker.id = ++last_id_;
  worker.state = state;
  worker.ledger_row = row;
}

std::uint32_t WorkerPool::free_ledger_row() const {
  for (std::uint32_t row = 0; row < ledger::kRows; ++row) {
    if (std::ranges::count(workers_, row, &Worker::ledger_row) == 0) return row;
  }
  throw std::runtime_error("too many workers are still draining");
}

void WorkerPool::on_notification(Worker& worker, const proto::Report& report) {
  if (report.has_moved()) return on_moved(worker);
  if (report.has_not_moved()) return on_not_moved(worker, report.not_moved());
  if (report.has_paused_milliseconds()) {
    return log::info(worker.name() + " serves after a pause of " + std::to_string(report.paused_milliseconds()) +
                     " ms");
  }
  if (!report.has_ready()) return events_.notification(worker, report);
  if (worker.state == State::kDraining) return;
  worker.is_ready = true;
  worker.ready = report.ready();
  if (worker.state == State::kStarting) serve(worker);
  if (worker.state == State::kCandidate) on_candidate_ready(worker);
}

void WorkerPool::serve(Worker& worker) {
  worker.state = State::kServing;
  log::info(worker.name() + " is serving");
  events_.serving(worker);
}

void WorkerPool::reap() {
  std::ranges::for_each(workers_, &Worker::reap);
  end_orphaned_moves();
  for (auto next = workers_.begin(); next != workers_.end();) {
    const auto worker = next++;
    const std::optional<int> status = worker->status();
    if (!status || is_moving(*worker)) continue;
    worker->reap();  // A move may have given it this status since the first call.
    std::list<Worker> ended;
    ended.splice(ended.end(), workers_, worker);
    if (replacement_) on_exit_in_replacement(ended.front(), *status);
    on_exit(ended.front(), *status);
    ended.front().abandon_orders();
    events_.ended(ended.front());
  }
  advance_replacement();
  if (on_all_ended_ && workers_.empty()) on_all_ended_();
}

void WorkerPool::on_exit(const Worker& worker, int wait_status) {
  const std::string what = worker.name() + " " + describe_exit(wait_status);
  if (worker.state == State::kCandidate) return abort_replacement("new " + what);
  if (worker.state == State::kDraining) {
    if (wait_status != 0 && worker.is_ready) ++deaths_;
    return wait_status == 0 ? log::info(what) : log::warning(what);
  }
  ++deaths_;
  if (worker.age() >= kYoung) delay_ = {};
  top_up_later();
  log::warning(what + "; replacing it in " + std::to_string(delay_.count()) + " ms");
}

void WorkerPool::top_up() {
  if (!program_) return;
  try {
    std::size_t count = in_state(State::kServing).size() + in_state(State::kStarting).size();
    for (; count < size_; ++count) start(*program_, State::kStarting);
  } catch (const std::exception& error) {
    log::error(std::string("cannot start a worker: ") + error.what());
    top_up_later();
  }
}

void WorkerPool::top_up_later() {
  if (back_off_.running()) return;
  delay_ = std::clamp(2 * delay_, kShortestDelay, kLongestDelay);
  back_off_.start(delay_, [this] { top_up(); });
}

}  // namespace ssl2::supervisor
