// Turns a Source into certificates, CRLs or keys. Each function takes its own kind of block and passes over the
// others. Each throws Failure, naming the option, the file and the block, if one is damaged or a part has none.
#pragma once

#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/failure.h"
#include "service/tls/boringssl.h"
#include "service/tls/private_key.h"

namespace ssl2::tls {

struct Certificate {
  bssl::UniquePtr<CRYPTO_BUFFER> der;
  bssl::UniquePtr<X509> parsed;

  [[nodiscard]] Certificate share() const { return {bssl::UpRef(der), bssl::UpRef(parsed)}; }
};

using Crl = bssl::UniquePtr<X509_CRL>;

std::vector<Certificate> load_certificates(const proto::Source& source);
std::vector<Crl> load_crls(const proto::Source& source);
std::vector<Key> load_keys(const proto::Source& source, const Password& password);

// Adds to `total` what decrypting these keys would cost, and throws Failure if that is too much for one configuration.
void add_iterations(const proto::Source& keys, std::uint64_t& total);

Failure source_failure(const proto::Source& source, const std::string& cause);

}  // namespace ssl2::tls
