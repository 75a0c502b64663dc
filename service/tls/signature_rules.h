#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/boringssl.h"

namespace ssl2::tls {

// The algorithms with which certificates may be signed. As with OTP's ssl, those for handshakes apply unless the
// certificates have a list of their own. Only that list can admit SHA-1.
class SignatureRules {
 public:
  explicit SignatureRules(const proto::TlsConfig& config);

  [[nodiscard]] bool allow(const X509* certificate) const;
  // Without the engine's own rule against weak digests.
  [[nodiscard]] bool options_allow(const X509* certificate) const;

 private:
  bool has_own_list_;
  std::vector<std::uint32_t> schemes_;
};

std::string signature_name_of(const X509* certificate);

// False if the engine lacks the algorithm, so that a signature which does not verify may yet be true.
bool can_check_signature(const X509* issuer, const X509* subject);

}  // namespace ssl2::tls
