#pragma once

#include <map>
#include <string>
#include <vector>

#include "service/report/expiry.h"
#include "service/supervisor/admission.h"
#include "service/supervisor/settings.h"
#include "service/supervisor/worker_pool.h"

namespace ssl2::supervisor {

// Rotates the ticket keys, renews the identities and works out who may use each, and gives both to the workers.
class Secrets {
 public:
  Secrets(io::Loop& loop, WorkerPool& workers);

  // `attached` are those who may get an identity through a group. Returns the warnings about certificates.
  std::vector<std::string> configure(const Settings& settings, const std::vector<Credentials>& attached);
  // Must come before the caller's channels are opened.
  void admit(const Credentials& caller);
  void give_to(Worker& worker) const;
  [[nodiscard]] const std::vector<LoadedIdentity>& identities() const { return identities_; }

  void save(saved::Supervisor& into) const;
  // Follow with configure().
  void restore(const saved::Supervisor& from, const Settings& settings);

 private:
  struct Watch {
    std::string last_seen;                  // What the files held, or why they could not be read.
    std::optional<LoadedIdentity> waiting;  // From those files, for as long as it would be a step back.
    report::ExpiryReminder reminder;
  };

  std::vector<std::string> replace_identities(std::vector<LoadedIdentity> fresh);
  bool grant_by_group(const Credentials& caller);
  void rotate_at(handover::Clock::time_point time);
  void rotate();
  void watch_identities();
  bool renew(LoadedIdentity& loaded);
  void remind_of_expiry();
  void distribute() const;
  [[nodiscard]] proto::TicketKeys ticket_keys() const;

  WorkerPool& workers_;
  std::vector<LoadedIdentity> identities_;
  std::optional<proto::TicketKeys> keys_from_file_;
  // A key opens tickets for one period before it seals any, so no worker meets a ticket that it cannot open.
  std::string next_key_;
  std::string current_key_;
  std::string previous_key_;
  std::chrono::seconds rotation_period_{0};
  handover::Clock::time_point next_rotation_;
  io::Timer rotation_;
  io::Timer renewal_;
  std::map<std::string, Watch> watches_;  // By identity.
};

}  // namespace ssl2::supervisor
