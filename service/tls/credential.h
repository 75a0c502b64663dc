#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "schemas/admin.pb.h"
#include "schemas/tls.pb.h"
#include "service/tls/algorithms.h"
#include "service/tls/loader.h"

namespace ssl2::tls {

// A key and the chain that is sent with it.
class Credential {
 public:
  // Finds the certificate that matches the key, orders the others behind it, and adds missing issuers from `trusted`.
  // Throws Failure.
  Credential(const proto::Credential& credential, std::span<const Certificate> trusted);

  [[nodiscard]] bool install(SSL* ssl) const;

  [[nodiscard]] const EVP_PKEY* key() const { return key_.get(); }
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] const proto::OwnCertificate& description() const { return description_; }
  [[nodiscard]] bool has_chain() const { return chain_.size() > 1; }
  [[nodiscard]] bool is_issued_under(const STACK_OF(CRYPTO_BUFFER) * authorities) const;

 private:
  Key key_;
  std::vector<bssl::UniquePtr<CRYPTO_BUFFER>> chain_;
  std::vector<bssl::UniquePtr<X509_NAME>> issuers_;
  std::string fingerprint_;
  proto::OwnCertificate description_;
};

using Credentials = std::vector<std::shared_ptr<const Credential>>;

// Which kinds of key the TLS 1.2 suites that both sides allow can be used with.
struct SuiteKeys {
  bool rsa = true;
  bool ecdsa = true;
};

// The credential that suits the peer best, from inside the certificate callback. Null if none suits it.
const Credential* choose_credential(const Credentials& credentials, const SSL* ssl, const Algorithms& algorithms,
                                    SuiteKeys suite_keys);

}  // namespace ssl2::tls
