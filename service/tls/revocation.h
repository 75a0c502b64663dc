#pragma once

#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/loader.h"
#include "service/tls/path.h"

namespace ssl2::tls {

// The checks on CRLs and on certificate policies. BoringSSL makes both checks only inside X509_verify_cert, so that is
// run over a path that needs either, and its other findings are passed over.
class RevocationAndPolicies {
 public:
  // Throws Failure.
  explicit RevocationAndPolicies(const proto::TlsConfig& config);

  // Throws Budget::Exhausted.
  void check(Path path, Budget& budget, proto::Path& result) const;

 private:
  struct Run;

  static int on_result(int ok, X509_STORE_CTX* state);
  void run_library(Path path, bool has_policies, proto::Path& result) const;
  [[nodiscard]] bool checks_crls() const;
  [[nodiscard]] bool is_listed(X509* certificate) const;

  proto::TlsConfig::CrlCheck mode_;
  std::vector<Crl> crls_;
  bssl::UniquePtr<X509_STORE> store_;
};

}  // namespace ssl2::tls
