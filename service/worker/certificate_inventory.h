#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "schemas/worker.pb.h"
#include "service/tls/context.h"

namespace ssl2::worker {

// The certificates in the configurations that clients have on this worker. The supervisor is told only what changes, so
// ten thousand of them cost nothing in the next report.
class CertificateInventory {
 public:
  // Each add() is undone by one remove().
  void add(std::uint64_t client, const tls::Context& context);
  void remove(std::uint64_t client, const tls::Context& context);

  // Returns at most as many changes as fit in one report.
  proto::CertificateChanges take_changes(bool from_nothing);

 private:
  using Key = std::pair<std::uint64_t, std::string>;  // The client and the fingerprint.
  struct Entry {
    proto::OwnCertificate certificate;
    std::size_t uses = 0;
    bool reported = false;
  };

  // An entry without uses stays only until its removal has been reported.
  std::map<Key, Entry> entries_;
  std::set<Key> changed_;
  bool has_reported_ = false;
};

}  // namespace ssl2::worker
