#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "service/config/config.h"
#include "service/handover/state_transfer.h"
#include "service/ledger/ledger.h"

namespace ssl2::supervisor {

// A ledger for each user that has attached. It stays, because a VM's connections outlive the VM while they drain.
class Accounts {
 public:
  // Opens the user's ledger if this is the first time. Throws std::system_error.
  void set_quotas(uid_t uid, const config::Quotas& quotas, std::uint32_t workers);
  void clear_row(std::uint32_t row);

  [[nodiscard]] const std::map<uid_t, ledger::Ledger>& ledgers() const { return ledgers_; }

  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Supervisor& from, handover::Incoming& descriptors);

 private:
  std::map<uid_t, ledger::Ledger> ledgers_;
};

}  // namespace ssl2::supervisor
