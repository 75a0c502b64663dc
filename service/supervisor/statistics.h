#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "service/supervisor/certificate_register.h"
#include "service/supervisor/clients.h"
#include "service/supervisor/secrets.h"

namespace ssl2::supervisor {

// Adds up what the workers report. They report differences, so the totals survive any worker.
// Nothing is collected until someone asks: an idle engine stays asleep.
class Statistics {
 public:
  Statistics(io::Loop& loop, WorkerPool& workers, const Clients& clients, const Listeners& listeners,
             const Accounts& accounts, const Secrets& secrets);

  // Calls `done` once every worker has reported on the time up to now, or has been given up on.
  // Throws Failure if too many calls from this `requester` are waiting.
  void refresh(std::uint64_t requester, io::Callback done);
  void record(const Worker& worker, const proto::WorkerUsage& usage);
  void forget_worker(std::uint64_t id);
  void forget_vm(std::uint64_t id);

  [[nodiscard]] proto::Status status() const;
  [[nodiscard]] proto::VmStatus share_of(const Caller& vm) const;
  [[nodiscard]] proto::CertificateList certificates() const;
  // Prometheus text. A VM's shows nothing that another VM has or does.
  [[nodiscard]] std::string metrics() const;
  [[nodiscard]] std::string metrics_of(const Caller& vm) const;

  [[nodiscard]] bool is_quiet() const { return !survey_end_.running(); }
  // After the workers, listeners, callers and users.
  void save(saved::Supervisor& into) const;
  void restore(const saved::Supervisor& from);

 private:
  struct WorkerRecord {
    proto::Counters counters;
    proto::WorkerUsage latest;
    bool owes_report = false;
    bool late = false;
    bool has_certificates = false;
  };
  static constexpr std::uint64_t kAllVms = 0;

  void start_survey();
  void ask(Worker& worker);
  void on_report(Worker& worker, const proto::Report& report);
  void end_survey();
  void forget_closed_listeners();
  [[nodiscard]] proto::Status engine_status() const;
  void add_listeners(std::uint64_t vm, proto::Status& into) const;
  [[nodiscard]] proto::Holdings holdings(
      const std::function<bool(std::uint64_t, const proto::ChannelUsage&)>& counts) const;
  [[nodiscard]] proto::WorkerStatus describe(const Worker& worker) const;
  [[nodiscard]] proto::UserStatus describe(uid_t uid, const ledger::Ledger& ledger) const;

  WorkerPool& workers_;
  const Clients& clients_;
  const Listeners& listeners_;
  const Accounts& accounts_;
  const Secrets& secrets_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::map<std::uint64_t, WorkerRecord> by_worker_;
  std::map<std::uint64_t, proto::Counters> by_vm_;
  std::map<uid_t, proto::Counters> by_user_;
  std::map<std::uint64_t, std::map<std::uint64_t, proto::Counters>> by_listener_;  // Then by VM, or for kAllVms.
  CertificateRegister certificates_;
  std::multimap<std::uint64_t, io::Callback> this_survey_;
  std::multimap<std::uint64_t, io::Callback> next_survey_;
  io::Timer survey_end_;
};

}  // namespace ssl2::supervisor
