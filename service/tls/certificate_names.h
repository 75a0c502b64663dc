// The names in a certificate: whether they are the ones expected, and whether an issuer may vouch for them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/path.h"

namespace ssl2::tls {

// Says why the certificate is not that of the host that the parameters expect.
std::optional<std::string> wrong_name_of(const X509* certificate, const proto::HandshakeParameters& parameters);

// An issuer's name constraints. BoringSSL checks every kind but those on IP addresses.
class NameConstraints {
 public:
  explicit NameConstraints(const X509* issuer);

  // Says why the constraints do not permit a certificate's names. Throws Budget::Exhausted.
  std::optional<const char*> violation_by(const X509* certificate, bool is_peer, Budget& budget) const;

 private:
  [[nodiscard]] bool permits_address(std::string_view address) const;

  bssl::UniquePtr<NAME_CONSTRAINTS> others_;
  // Each is an address followed by its mask.
  std::vector<std::string> permitted_networks_;
  std::vector<std::string> excluded_networks_;
  std::size_t count_ = 0;
};

}  // namespace ssl2::tls
