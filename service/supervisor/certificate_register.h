#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "schemas/worker.pb.h"
#include "service/supervisor/caller.h"
#include "service/supervisor/settings.h"

namespace ssl2::supervisor {

// The certificates that VMs have loaded on any worker. It is not saved for an upgrade: the workers report them again.
class CertificateRegister {
 public:
  void record(std::uint64_t worker, const proto::CertificateChanges& changes);
  void forget_worker(std::uint64_t worker);

  // Lists each certificate once for each user, however many of these VMs have it.
  void list(const std::vector<const Caller*>& vms, proto::CertificateList& into) const;

 private:
  struct Entry {
    proto::OwnCertificate certificate;
    std::set<std::uint64_t> workers;
  };

  std::map<std::pair<std::uint64_t, std::string>, Entry> entries_;  // By VM and fingerprint.
};

// The status of an identity's certificate, with `users` left empty.
proto::CertificateStatus certificate_of(const LoadedIdentity& loaded);

}  // namespace ssl2::supervisor
