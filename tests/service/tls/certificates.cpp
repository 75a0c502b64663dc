#include "tests/service/tls/certificates.h"

#include <openssl/pem.h>

namespace ssl2::tls::test {
namespace {

constexpr long kDaySeconds = 86400;

Key make_key() {
  const auto curve_key = own(EC_KEY_new_by_curve_name(NID_X9_62_prime256v1));
  must(EC_KEY_generate_key(curve_key.get()));
  Key key = own(EVP_PKEY_new());
  must(EVP_PKEY_set1_EC_KEY(key.get(), curve_key.get()));
  return key;
}

Issued issue(const std::string& name, const Issued* issuer, int extension, const std::string& value) {
  static long serial = 0;
  Issued issued{make_key(), own(X509_new())};
  X509* certificate = issued.certificate.get();
  const Issued& signer = issuer != nullptr ? *issuer : issued;
  must(X509_set_version(certificate, X509_VERSION_3));
  must(ASN1_INTEGER_set(X509_get_serialNumber(certificate), ++serial));
  must(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8, bytes_of(name),
                                  static_cast<int>(name.size()), -1, 0));
  must(X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get())));
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDaySeconds);
  X509_gmtime_adj(X509_getm_notAfter(certificate), kDaySeconds);
  must(X509_set_pubkey(certificate, issued.key.get()));
  must(X509_add_ext(certificate, own(X509V3_EXT_nconf_nid(nullptr, nullptr, extension, value.c_str())).get(), -1));
  must(X509_sign(certificate, signer.key.get(), EVP_sha256()));
  return issued;
}

}  // namespace

std::string Issued::der() const {
  return written([&](BIO* out) { return i2d_X509_bio(out, certificate.get()); });
}

std::string Issued::pem() const {
  return written([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

std::string Issued::key_pem() const {
  return written(
      [&](BIO* out) { return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

proto::Credential Issued::credential() const {
  proto::Credential credential;
  *credential.add_certificates() = source_of(pem());
  *credential.mutable_key() = source_of(key_pem());
  return credential;
}

Issued make_authority(const std::string& name, const Issued* issuer) {
  return issue(name, issuer, NID_basic_constraints, "critical,CA:TRUE");
}

Issued make_leaf(const std::string& name, const Issued& issuer) {
  return issue(name, &issuer, NID_subject_alt_name, "DNS:" + name);
}

std::string written(const std::function<int(BIO*)>& write) {
  const auto out = own(BIO_new(BIO_s_mem()));
  must(write(out.get()));
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  must(BIO_mem_contents(out.get(), &bytes, &size));
  return std::string(view_of(bytes, size));
}

proto::Source source_of(const std::string& bytes) {
  proto::Source source;
  source.set_option("certfile");
  source.set_file("a.pem");
  source.add_parts(bytes);
  return source;
}

std::string failure_of(const std::function<void()>& run) {
  try {
    run();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "no failure";
}

}  // namespace ssl2::tls::test
