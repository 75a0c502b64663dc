#include "service/supervisor/certificate_register.h"

namespace ssl2::supervisor {

void CertificateRegister::record(std::uint64_t worker, const proto::CertificateChanges& changes) {
  if (changes.from_nothing()) forget_worker(worker);
  for (const proto::CertificateChanges::Change& change : changes.changes()) {
    const auto found = entries_.try_emplace({change.client(), change.fingerprint()}).first;
    Entry& entry = found->second;
    if (change.has_certificate()) {
      entry.certificate = change.certificate();
      entry.workers.insert(worker);
    } else {
      entry.workers.erase(worker);
    }
    if (entry.workers.empty()) entries_.erase(found);
  }
}

void CertificateRegister::forget_worker(std::uint64_t worker) {
  for (auto& [key, entry] : entries_) entry.workers.erase(worker);
  std::erase_if(entries_, [](const auto& each) { return each.second.workers.empty(); });
}

void CertificateRegister::list(const std::vector<const Caller*>& vms, proto::CertificateList& into) const {
  std::map<std::pair<uid_t, std::string_view>, proto::CertificateStatus*> rows;
  for (const Caller* vm : vms) {
    const std::string user = config::user_name(vm->uid());
    const auto end = entries_.lower_bound({vm->id() + 1, {}});
    for (auto each = entries_.lower_bound({vm->id(), {}}); each != end; ++each) {
      proto::CertificateStatus*& row = rows[{vm->uid(), each->first.second}];
      if (row == nullptr) {
        row = into.add_certificates();
        *row->mutable_certificate() = each->second.certificate;
        row->add_users(user);
      }
      row->add_vms(vm->id());
    }
  }
}

proto::CertificateStatus certificate_of(const LoadedIdentity& loaded) {
  proto::CertificateStatus status;
  *status.mutable_certificate() = loaded.certificate;
  status.set_identity(loaded.named.name);
  return status;
}

}  // namespace ssl2::supervisor
