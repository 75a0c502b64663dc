#pragma once

#include <span>
#include <string>
#include <vector>

#include "service/tls/context.h"
#include "service/tls/path_search.h"

namespace ssl2::tls {

// A parsed trust store. All configurations with the same one share it: see load_roots().
class Roots {
 public:
  // Throws Failure.
  explicit Roots(const proto::Source& source);

  [[nodiscard]] std::span<const Certificate> certificates() const { return certificates_; }
  [[nodiscard]] const TrustStore& store() const { return store_; }
  // Of the certificates, however they were written down.
  [[nodiscard]] const std::string& digest() const { return digest_; }
  // Their names for a certificate request. Empty, which means "any", if they would not fit in one.
  [[nodiscard]] bssl::UniquePtr<STACK_OF(CRYPTO_BUFFER)> authorities() const;

 private:
  std::vector<Certificate> certificates_;
  TrustStore store_;
  std::string digest_;
  std::vector<bssl::UniquePtr<CRYPTO_BUFFER>> names_;
};

}  // namespace ssl2::tls
