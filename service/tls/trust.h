#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/loader.h"

namespace ssl2::tls {

// Roots, CRLs and the rules by which a peer's chain is judged.
class Trust {
 public:
  // Throws Failure.
  explicit Trust(const proto::TlsConfig& config);

  // If the parameters ask for a pause, gives the path and every flaw. Otherwise it may stop at the first flaw, so that
  // a stranger's chain costs no signature checks. Throws Failure if the chain cannot be examined at all.
  [[nodiscard]] proto::Verification examine(const STACK_OF(CRYPTO_BUFFER) * presented,
                                            const proto::HandshakeParameters& parameters) const;

  [[nodiscard]] std::span<const Certificate> roots() const { return roots_; }
  // The roots' names for a certificate request. Empty, which means "any", if they would not fit in one.
  [[nodiscard]] bssl::UniquePtr<STACK_OF(CRYPTO_BUFFER)> authorities() const;

 private:
  struct Examination;

  static int on_x509_result(int ok, X509_STORE_CTX* state);
  [[nodiscard]] bool is_root(const X509* certificate) const;
  [[nodiscard]] bool is_listed(X509* certificate) const;
  void check_strength(X509* certificate, std::size_t index, bool is_anchor, proto::Verification& verification) const;
  void check_path(STACK_OF(X509) * path, proto::Verification& verification) const;

  bool server_;
  std::size_t depth_;
  proto::TlsConfig::CrlCheck crl_check_;
  std::vector<std::uint32_t> signature_schemes_;
  std::vector<Certificate> roots_;
  std::vector<Crl> crls_;
  bssl::UniquePtr<X509_STORE> store_;
};

}  // namespace ssl2::tls
