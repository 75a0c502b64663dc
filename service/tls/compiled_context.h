// The inside of a Context, which only service/tls sees.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "service/tls/algorithms.h"
#include "service/tls/context.h"
#include "service/tls/credential.h"
#include "service/tls/ticket_sealer.h"
#include "service/tls/trust.h"

namespace ssl2::tls {

class Context {
 public:
  Context(const proto::TlsConfig& config, std::uint32_t uid, const Keyring& keyring,
          std::shared_ptr<const Roots> roots);

  [[nodiscard]] SSL_CTX* native() const { return native_.get(); }
  // Sets all that an SSL copies when it is made, and that SSL_set_SSL_CTX therefore does not switch.
  void configure(SSL* ssl) const;

  // The configuration without its keys, certificates and CRLs.
  [[nodiscard]] const proto::TlsConfig& settings() const { return settings_; }
  [[nodiscard]] const Algorithms& algorithms() const { return algorithms_; }
  [[nodiscard]] const Trust& trust() const { return trust_; }
  [[nodiscard]] const TicketSealer& ticket_sealer() const;
  // With identities as they are now. Throws Failure if one has been withdrawn.
  [[nodiscard]] Credentials credentials() const;
  [[nodiscard]] const Credentials& own_credentials() const { return own_credentials_; }

  // A digest of the user, the settings, the roots and the CRLs. File names play no part, so it is equal across hosts.
  [[nodiscard]] const std::string& policy() const { return policy_; }

 private:
  void set_up_native();

  std::uint32_t uid_;
  const Keyring& keyring_;
  proto::TlsConfig settings_;
  Algorithms algorithms_;
  Trust trust_;
  Credentials own_credentials_;
  std::vector<std::string> identities_;
  std::optional<TicketSealer> seeded_sealer_;
  std::string policy_;
  std::string alpn_;  // As on the wire.
  bssl::UniquePtr<SSL_CTX> native_;
};

}  // namespace ssl2::tls
