#pragma once

#include <memory>

#include "schemas/tls.pb.h"
#include "service/tls/path_check.h"
#include "service/tls/roots.h"

namespace ssl2::tls {

// Roots, CRLs and the rules by which a peer's chain is judged.
class Trust {
 public:
  // Throws Failure.
  Trust(const proto::TlsConfig& config, std::shared_ptr<const Roots> roots)
      : roots_(std::move(roots)), rules_(config) {}

  // Searches for a path without flaws. Only if the parameters ask for a pause does it give the other paths
  // that it tried, and every flaw of each. Throws Failure if the chain cannot be examined at all.
  [[nodiscard]] proto::Verification examine(const STACK_OF(CRYPTO_BUFFER) * presented,
                                            const proto::HandshakeParameters& parameters) const;

  [[nodiscard]] const Roots& roots() const { return *roots_; }

 private:
  std::shared_ptr<const Roots> roots_;
  PathRules rules_;
};

// Whether the handshake pauses for the caller's verdict. Only then, or if the peer is refused, does a
// Verification hold the certificates.
bool is_left_to_caller(const proto::Verification& verification, const proto::HandshakeParameters& parameters);

}  // namespace ssl2::tls
