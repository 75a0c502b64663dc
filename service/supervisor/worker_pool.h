#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "service/supervisor/worker_process.h"

namespace ssl2::supervisor {

struct Worker : WorkerProcess {
  enum class State {
    kCandidate,  // Part of a set that serves only if all of it starts.
    kStarting,   // Takes the place of one that died.
    kServing,
    kDraining,
  };

  using WorkerProcess::WorkerProcess;

  State state = State::kStarting;
  bool is_ready = false;
  proto::WorkerReady ready;
  std::uint32_t ledger_row = 0;
  int silent_rounds = 0;  // The watchdog's count.
};

// Keeps the wanted number of workers serving, and swaps them all for an upgrade.
class WorkerPool {
 public:
  struct Events {
    std::function<void(Worker&)> serving;
    std::function<void(Worker&, const proto::Report&)> news;
    std::function<void(Worker&)> ended;
    // Why a candidate cannot serve, or nothing.
    std::function<std::string(const Worker&)> objection;
  };
  // Gets an empty string on success.
  using Done = std::function<void(const std::string& error)>;

  WorkerPool(io::Loop& loop, std::uint32_t size, Events events);

  // Starts a full set from `program`. Once all are ready they serve and the others drain; if one fails, nothing
  // changes.
  void replace_all(Program program, Done done);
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

 private:
  struct Replacement {
    Program program;
    Done done;
  };

  void start(const Program& program, Worker::State state);
  [[nodiscard]] std::uint32_t free_ledger_row() const;
  void on_news(Worker& worker, const proto::Report& report);
  void on_candidate_ready(const Worker& worker);
  void serve(Worker& worker);
  void commit_replacement();
  void abort_replacement(const std::string& error);
  void reap();
  void on_exit(const Worker& worker, int wait_status);
  void top_up();
  void top_up_later();

  io::Loop& loop_;
  std::uint32_t size_;
  Events events_;
  std::optional<Program> program_;
  std::unique_ptr<Replacement> replacement_;
  io::Timer replacement_deadline_;
  io::Timer back_off_;
  std::chrono::milliseconds delay_{0};
  std::uint64_t deaths_ = 0;
  io::Callback on_all_ended_;
  std::list<Worker> workers_;
};

}  // namespace ssl2::supervisor
