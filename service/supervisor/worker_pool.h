#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "service/supervisor/worker_process.h"

namespace ssl2::supervisor {

// A worker keeps its id, its clients and its ledger row when an upgrade moves it to another process.
struct Worker : WorkerProcess {
  enum class State {
    kCandidate,  // Part of a set that serves only if all of it starts.
    kSuccessor,  // Is taking over from another.
    kStarting,   // Takes the place of one that died.
    kServing,
    kDraining,
  };

  using WorkerProcess::WorkerProcess;

  void drain();
  // Kills a worker that has no clients.
  void dismiss();

  std::uint64_t id = 0;
  State state = State::kStarting;
  bool is_ready = false;
  proto::WorkerReady ready;
  std::uint32_t ledger_row = 0;
  int silent_rounds = 0;  // The watchdog's count.
};

// Keeps the wanted number of workers serving, and moves them all for an upgrade, which is in replacement.cpp.
class WorkerPool {
 public:
  struct Events {
    std::function<void(Worker&)> serving;
    std::function<void(Worker&, const proto::Report&)> notification;
    std::function<void(Worker&)> ended;
    // Why a candidate cannot serve, or nothing.
    std::function<std::string(const Worker&)> objection;
  };
  // Gets an empty string on success.
  using Done = std::function<void(const std::string& error)>;

  WorkerPool(io::Loop& loop, std::uint32_t size, Events events);

  // Starts a full set from `program`; if one fails to start, nothing changes. Then each takes over from an old worker,
  // and `done` follows when those have exited. If `program` cannot take their state, it serves and they drain.
  void replace_all(Program program, Done done);
  // The one that is taking over from it just now, or null.
  [[nodiscard]] const Worker* living_successor(const Worker& worker) const;
  void resize(std::uint32_t size);
  // Drains every worker and starts no more.
  void stop(io::Callback on_all_ended);

  [[nodiscard]] std::vector<Worker*> in_state(Worker::State state);
  // Those that serve or drain, and so may have clients.
  [[nodiscard]] std::vector<Worker*> working();
  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::uint64_t deaths() const { return deaths_; }

  // Calls `done` once each working worker has answered or ended.
  void ask_all(const proto::Order& order, const io::Callback& done);
  [[nodiscard]] bool is_quiet() const;

  // What new workers run. There is none before the first replace_all() has succeeded.
  [[nodiscard]] const Program& program() const { return program_.value(); }
  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Supervisor& from, handover::Incoming& descriptors, Program program);

 private:
  struct Move {
    [[nodiscard]] bool has(const Worker& one) const { return &one == worker || &one == successor; }

    Worker* worker;
    Worker* successor;
    bool started = false;
  };
  struct Replacement {
    Replacement(Program next, Done when_done) : program(std::move(next)), done(std::move(when_done)) {}

    Program program;
    Done done;
    std::optional<Program> previous;
    std::vector<Move> moves;           // Those whose outcome is open.
    std::set<const Worker*> moved;     // These run the new program.
    std::set<const Worker*> unproven;  // Of those, the ones that have yet to answer from it.
    std::set<const Worker*> leaving;   // It is done when they have exited.
    std::string error;
    bool committed = false;    // The whole set has started.
    bool has_changed = false;  // Some clients are on the new program.
  };

  void start(const Program& program, Worker::State state);
  [[nodiscard]] std::uint32_t free_ledger_row() const;
  void on_notification(Worker& worker, const proto::Report& report);
  WorkerProcess::OnNotification notification_handler();
  void serve(Worker& worker);
  void reap();
  void on_exit(const Worker& worker, int wait_status);
  void top_up();
  void top_up_later();

  // replacement.cpp
  void gather_candidates();
  void on_candidate_ready(const Worker& worker);
  void abort_replacement(const std::string& error);
  void commit_replacement();
  void start_moves();
  std::optional<Move> end_move(const Worker& either);
  [[nodiscard]] bool is_moving(const Worker& worker) const;
  void on_moved(const Worker& either);
  void on_not_moved(const Worker& worker, const std::string& why);
  void on_exit_in_replacement(const Worker& worker, int wait_status);
  void end_orphaned_moves();
  void on_move_deadline();
  void dismiss_and_await(Worker& worker);
  void advance_replacement();

  io::Loop& loop_;
  std::uint32_t size_;
  Events events_;
  std::optional<Program> program_;
  std::unique_ptr<Replacement> replacement_;
  io::Timer replacement_deadline_;
  io::Timer back_off_;
  io::Timer reap_soon_;
  std::chrono::milliseconds delay_{0};
  std::uint64_t last_id_ = 0;
  std::uint64_t deaths_ = 0;
  io::Callback on_all_ended_;
  std::list<Worker> workers_;
};

}  // namespace ssl2::supervisor
