#include "service/supervisor/accounts.h"

namespace ssl2::supervisor {

void Accounts::set_quotas(uid_t uid, const config::Quotas& quotas, std::uint32_t workers) {
  ledgers_[uid].set_limits({quotas.connections, quotas.tls_configurations, quotas.memory_bytes, workers});
}

void Accounts::clear_row(std::uint32_t row) {
  for (auto& [uid, ledger] : ledgers_) ledger.clear_row(row);
}

}  // namespace ssl2::supervisor
