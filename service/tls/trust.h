#pragma once

#include <span>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/loader.h"
#include "service/tls/path_check.h"
#include "service/tls/path_search.h"

namespace ssl2::tls {

// Roots, CRLs and the rules by which a peer's chain is judged.
class Trust {
 public:
  // Throws Failure.
  explicit Trust(const proto::TlsConfig& config);

  // Searches for a path without flaws. Only if the parameters ask for a pause does it give the other paths
  // that it tried, and every flaw of each. Throws Failure if the chain cannot be examined at all.
  [[nodiscard]] proto::Verification examine(const STACK_OF(CRYPTO_BUFFER) * presented,
                                            const proto::HandshakeParameters& parameters) const;

  [[nodiscard]] std::span<const Certificate> roots() const { return roots_; }
  // The roots' names for a certificate request. Empty, which means "any", if they would not fit in one.
  [[nodiscard]] bssl::UniquePtr<STACK_OF(CRYPTO_BUFFER)> authorities() const;

 private:
  std::vector<Certificate> roots_;
  TrustStore store_;
  PathRules rules_;
};

// Whether the handshake pauses for the caller's verdict. Only then does a Verification hold the certificates.
bool is_left_to_caller(const proto::Verification& verification, const proto::HandshakeParameters& parameters);

}  // namespace ssl2::tls
