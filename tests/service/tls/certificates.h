// Keys and certificates, made at test time.
#pragma once

#include <functional>
#include <string>

#include "schemas/tls.pb.h"
#include "service/tls/loader.h"

namespace ssl2::tls::test {

struct Issued {
  Key key;
  bssl::UniquePtr<X509> certificate;

  [[nodiscard]] std::string der() const;
  [[nodiscard]] std::string pem() const;
  [[nodiscard]] std::string key_pem() const;
  [[nodiscard]] proto::Credential credential() const;
};

// A CA, which signs itself if there is no issuer.
Issued make_authority(const std::string& name, const Issued* issuer = nullptr);
// For the host `name`.
Issued make_leaf(const std::string& name, const Issued& issuer);

std::string written(const std::function<int(BIO*)>& write);
proto::Source source_of(const std::string& bytes);
// The text of the Failure that `run` throws, or "no failure".
std::string failure_of(const std::function<void()>& run);

}  // namespace ssl2::tls::test
