// How a WorkerPool changes to another program.

#include <sys/socket.h>

#include <algorithm>

#include "service/log.h"
#include "service/supervisor/settings.h"
#include "service/supervisor/worker_pool.h"

namespace ssl2::supervisor {
namespace {

constexpr std::chrono::seconds kStartTime{30};
// A successor compiles all of a worker's configurations in this time, while the worker serves.
constexpr std::chrono::seconds kMoveTime{60};
// An old worker ends by itself within the 120 s that a handshake may take.
constexpr std::chrono::seconds kLeaveTime{130};

void tell_with(Worker& worker, const proto::Order& order, ipc::Fd fd) {
  std::vector<ipc::Fd> fds;
  fds.push_back(std::move(fd));
  worker.tell(order, std::move(fds));
}

}  // namespace

void WorkerPool::replace_all(Program program, Done done) {
  if (replacement_) return done("not upgraded; another upgrade is under way");
  replacement_ = std::make_unique<Replacement>(std::move(program), std::move(done));
  replacement_deadline_.start(kStartTime,
                              [this] { abort_replacement("the new workers did not become ready in time"); });
  gather_candidates();
}

// Every worker needs a successor, also one that drains, and a reload may add more meanwhile.
void WorkerPool::gather_candidates() {
  const std::size_t wanted = size_ + working().size() - in_state(Worker::State::kServing).size();
  try {
    while (in_state(Worker::State::kCandidate).size() < wanted) start(replacement_->program, Worker::State::kCandidate);
  } catch (const std::exception& error) {
    return abort_replacement(error.what());
  }
  if (std::ranges::all_of(in_state(Worker::State::kCandidate), &Worker::is_ready)) commit_replacement();
}

void WorkerPool::on_candidate_ready(const Worker& worker) {
  const std::string objection = events_.objection(worker);
  objection.empty() ? gather_candidates() : abort_replacement(objection);
}

void WorkerPool::abort_replacement(const std::string& error) {
  const auto replacement = std::move(replacement_);
  replacement_deadline_.cancel();
  for (Worker* worker : in_state(Worker::State::kCandidate)) worker->dismiss();
  replacement->done(program_ ? "not upgraded; the old workers stay: " + error : error);
}

// Where workers cannot move, new channels are opened before the old ones drain, so that a VM is never left without a
// channel.
void WorkerPool::commit_replacement() {
  replacement_->committed = true;
  replacement_->previous = std::exchange(program_, replacement_->program);
  for (Worker* worker : in_state(Worker::State::kStarting)) dismiss_and_await(*worker);
  std::vector<Worker*> candidates = in_state(Worker::State::kCandidate);
  std::vector<Worker*> staying;
  std::size_t serving = 0;
  for (Worker* worker : working()) {
    if (candidates.back()->ready.handover_format() != worker->ready.handover_format()) {
      staying.push_back(worker);
      continue;
    }
    serving += worker->state == Worker::State::kServing ? 1 : 0;
    candidates.back()->state = Worker::State::kSuccessor;
    replacement_->moves.push_back({worker, candidates.back()});
    candidates.pop_back();
  }
  for (Worker* worker : candidates) serving++ < size_ ? serve(*worker) : worker->drain();
  for (Worker* worker : staying) {
    if (worker->state == Worker::State::kServing) worker->drain();
    replacement_->has_changed = true;
    replacement_->error =
        "the new program cannot take the state of the old one. New workers take new connections, and the old ones "
        "drain. Only a restart replaces the supervisor";
  }
  resize(size_);
  replacement_deadline_.start(kMoveTime, [this] { on_move_deadline(); });
  advance_replacement();
}

// A move keeps two processes busy, and its connections wait for longer if those have to share a core with another's.
// The next waits until the new program has shown that it survives a worker's connections.
void WorkerPool::start_moves() {
  std::size_t at_once = std::max(usable_cores() / 2, 1U);
  at_once -= std::min(at_once, replacement_->unproven.size());
  std::vector<Move>& moves = replacement_->moves;
  for (Move& move : std::span(moves).first(std::min(at_once, moves.size()))) {
    if (std::exchange(move.started, true)) continue;
    try {
      auto [one_end, other_end] = ipc::socket_pair(SOCK_SEQPACKET);
      proto::Order order;
      order.mutable_take_over();
      tell_with(*move.successor, order, std::move(one_end));
      order.mutable_hand_over();
      tell_with(*move.worker, order, std::move(other_end));
    } catch (const std::system_error& error) {
      return on_not_moved(*move.worker, error.what());
    }
  }
}

std::optional<WorkerPool::Move> WorkerPool::end_move(const Worker& either) {
  if (!is_moving(either)) return std::nullopt;
  const auto found = std::ranges::find_if(replacement_->moves, [&](const Move& move) { return move.has(either); });
  const Move move = *found;
  replacement_->moves.erase(found);
  // Either process may have exited meanwhile. Reaping also starts the next move.
  reap_soon_.start({}, [this] { reap(); });
  return move;
}

bool WorkerPool::is_moving(const Worker& worker) const {
  return replacement_ && std::ranges::any_of(replacement_->moves, [&](const Move& move) { return move.has(worker); });
}

const Worker* WorkerPool::living_successor(const Worker& worker) const {
  if (!replacement_) return nullptr;
  const auto move = std::ranges::find(replacement_->moves, &worker, &Move::worker);
  return move != replacement_->moves.end() && move->started && !move->successor->status() ? move->successor : nullptr;
}

// The links have changed processes. The Worker that has the clients follows its link, and the other one is the old
// process from now on.
void WorkerPool::on_moved(const Worker& either) {
  const std::optional<Move> move = end_move(either);
  if (!move) return;
  log::info(move->successor->name() + " has taken over from " + move->worker->name());
  move->worker->exchange_process(*move->successor);
  std::swap(move->worker->ready, move->successor->ready);
  move->successor->state = Worker::State::kDraining;
  replacement_->leaving.insert(move->successor);
  replacement_->has_changed = true;
  replacement_->moved.insert(move->worker);
  replacement_->unproven.insert(move->worker);
  move->worker->ask({}, [this, worker = move->worker](const proto::Report&) {
    if (replacement_) replacement_->unproven.erase(worker);
    reap_soon_.start({}, [this] { reap(); });
  });
}

void WorkerPool::on_not_moved(const Worker& worker, const std::string& why) {
  const std::optional<Move> move = end_move(worker);
  if (!move) return;
  dismiss_and_await(*move->successor);
  if (replacement_->error.empty()) replacement_->error = worker.name() + " carries on with its connections: " + why;
}

// If the new program dies after taking one worker's connections, no more workers move to it, and the previous program
// replaces the dead worker.
void WorkerPool::on_exit_in_replacement(const Worker& worker, int wait_status) {
  replacement_->leaving.erase(&worker);
  if (replacement_->moved.erase(&worker) == 0 || wait_status == 0) return;
  replacement_->error = "new " + worker.name() + " " + describe_exit(wait_status) +
                        " after it had taken over, and its connections are lost. No further worker was moved";
  program_ = replacement_->previous;
  for (const Move move : std::vector(replacement_->moves)) {
    if (!move.started) on_not_moved(*move.worker, {});
  }
}

// Ends the moves whose processes have both exited. While either lives, it can still report whether the move happened.
void WorkerPool::end_orphaned_moves() {
  if (!replacement_) return;
  for (const Move move : std::vector(replacement_->moves)) {
    if (!move.worker->status() || (move.started && !move.successor->status())) continue;
    end_move(*move.worker);
    dismiss_and_await(*move.successor);
  }
}

void WorkerPool::on_move_deadline() {
  while (!replacement_->moves.empty()) on_not_moved(*replacement_->moves.front().worker, "the move took too long");
  replacement_->unproven.clear();
  replacement_deadline_.start(kLeaveTime, [this] { std::ranges::for_each(replacement_->leaving, &Worker::kill); });
}

void WorkerPool::dismiss_and_await(Worker& worker) {
  worker.dismiss();
  replacement_->leaving.insert(&worker);
}

void WorkerPool::advance_replacement() {
  if (!replacement_ || !replacement_->committed) return;
  start_moves();
  if (!replacement_->moves.empty() || !replacement_->unproven.empty() || !replacement_->leaving.empty()) return;
  const auto replacement = std::move(replacement_);
  replacement_deadline_.cancel();
  if (replacement->error.empty()) return replacement->done({});
  if (!replacement->has_changed) program_ = replacement->previous;
  replacement->done((replacement->has_changed ? "partly upgraded; " : "not upgraded; ") + replacement->error);
}

}  // namespace ssl2::supervisor
