#include "service/worker/certificate_inventory.h"

#include <utility>

namespace ssl2::worker {
namespace {

// A long list must not hold up the worker's traffic.
constexpr int kChangesPerReport = 512;

}  // namespace

void CertificateInventory::add(std::uint64_t client, const tls::Context& context) {
  for (const proto::OwnCertificate* certificate : tls::own_certificates(context)) {
    Key key(client, certificate->fingerprint());
    Entry& entry = entries_[key];
    if (entry.uses++ > 0) continue;
    entry.certificate = *certificate;
    changed_.insert(std::move(key));
  }
}

void CertificateInventory::remove(std::uint64_t client, const tls::Context& context) {
  for (const proto::OwnCertificate* certificate : tls::own_certificates(context)) {
    const auto found = entries_.find({client, certificate->fingerprint()});
    if (found == entries_.end() || --found->second.uses > 0) continue;
    if (found->second.reported) {
      changed_.insert(found->first);
    } else {
      changed_.erase(found->first);
      entries_.erase(found);
    }
  }
}

proto::CertificateChanges CertificateInventory::take_changes(bool from_nothing) {
  proto::CertificateChanges report;
  if (!std::exchange(has_reported_, true) || from_nothing) {
    report.set_from_nothing(true);
    for (const auto& [key, entry] : entries_) changed_.insert(changed_.end(), key);
  }
  while (!changed_.empty() && report.changes_size() < kChangesPerReport) {
    const auto found = entries_.find(changed_.extract(changed_.begin()).value());
    proto::CertificateChanges::Change& change = *report.add_changes();
    change.set_client(found->first.first);
    change.set_fingerprint(found->first.second);
    if (found->second.uses == 0) {
      entries_.erase(found);
    } else {
      *change.mutable_certificate() = found->second.certificate;
      found->second.reported = true;
    }
  }
  report.set_more(!changed_.empty());
  return report;
}

}  // namespace ssl2::worker
