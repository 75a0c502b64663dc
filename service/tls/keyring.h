#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "schemas/admin.pb.h"
#include "schemas/tls.pb.h"

namespace ssl2::tls {

class Credential;
class TicketSealer;

// What all of a worker's sessions share: ticket keys and named identities. A change applies to the next handshake, also
// under contexts that are already compiled.
class Keyring {
 public:
  // Starts with no identities, and with a random ticket key that no other worker has.
  Keyring();

  // Each replaces the whole set, or throws Failure and changes nothing.
  void set_ticket_keys(const proto::TicketKeys& keys);
  void set_identities(const proto::Identities& identities);

  [[nodiscard]] const TicketSealer& ticket_sealer() const { return *ticket_sealer_; }
  // Throws Failure if there is no such identity for this user.
  [[nodiscard]] std::shared_ptr<const Credential> identity(const std::string& name, std::uint32_t uid) const;

 private:
  struct Entry {
    std::shared_ptr<const Credential> credential;
    std::vector<std::uint32_t> uids;
  };

  std::shared_ptr<const TicketSealer> ticket_sealer_;
  std::map<std::string, Entry> identities_;
};

// Returns its certificate. Throws Failure, naming the file and the cause, if a worker could not use it.
proto::OwnCertificate validate_identity(const proto::Identity& identity);

}  // namespace ssl2::tls
