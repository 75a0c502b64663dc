#include "service/supervisor/watchdog.h"

#include "service/log.h"

namespace ssl2::supervisor {
namespace {

// Silence is counted in rounds, not by the clock, so that a pause of the whole engine or host kills nothing.
constexpr int kRoundsPerLimit = 3;

}  // namespace

void Watchdog::set_limit(std::chrono::seconds limit) {
  if (std::exchange(limit_, limit) == limit) return;
  limit.count() == 0 ? next_round_.cancel() : plan_round();
}

void Watchdog::plan_round() {
  next_round_.start(std::chrono::milliseconds(limit_) / kRoundsPerLimit, [this] {
    for (Worker* worker : workers_.working()) check(*worker);
    for (Worker* worker : workers_.in_state(Worker::State::kStarting)) check(*worker);
    plan_round();
  });
}

void Watchdog::check(Worker& worker) const {
  const int silent_rounds = worker.silent_rounds++;
  if (silent_rounds == 0) worker.ask({}, [&worker](const proto::Report&) { worker.silent_rounds = 0; });
  if (silent_rounds != kRoundsPerLimit) return;
  // The worker may only be blocked on its successor. That has no connections yet, so it is killed first.
  if (const Worker* successor = workers_.living_successor(worker)) {
    log::warning("new " + successor->name() + " is holding up " + worker.name() + "; killing it");
    worker.silent_rounds = 1;
    return successor->kill();
  }
  log::warning("worker " + std::to_string(worker.pid()) + " has not answered for " + std::to_string(limit_.count()) +
               " s; killing it");
  worker.kill();
}

}  // namespace ssl2::supervisor
