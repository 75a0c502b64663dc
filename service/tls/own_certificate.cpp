#include "service/tls/own_certificate.h"

#include <openssl/sha.h>

#include <boost/algorithm/hex.hpp>

#include "service/printable.h"
#include "service/tls/certificate_text.h"

namespace ssl2::tls {
namespace {

// A client chooses these texts, and they are copied into logs and metrics.
constexpr int kMaxShownNames = 16;
constexpr std::size_t kMaxTextBytes = 255;

std::string bounded(std::string_view text) { return printable(text.substr(0, kMaxTextBytes)).substr(0, kMaxTextBytes); }

void add_names(const X509* certificate, proto::OwnCertificate& into) {
  for (const std::string& host : host_texts(certificate)) {
    into.names_size() < kMaxShownNames ? into.add_names(bounded(host)) : into.set_more_names(into.more_names() + 1);
  }
  if (into.names().empty()) into.add_names(bounded(distinguished_name_text(X509_get_subject_name(certificate))));
}

// 0 if it is malformed.
std::int64_t seconds_of(const ASN1_TIME* time) {
  std::int64_t seconds = 0;
  return ASN1_TIME_to_posix_nonstandard(time, &seconds) == 1 ? seconds : 0;
}

}  // namespace

proto::OwnCertificate describe_own(const Certificate& certificate, const std::string& file) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(CRYPTO_BUFFER_data(certificate.der.get()), CRYPTO_BUFFER_len(certificate.der.get()),
         writable_bytes_of(digest));
  proto::OwnCertificate described;
  described.set_fingerprint(boost::algorithm::hex_lower(digest));
  add_names(certificate.parsed.get(), described);
  described.set_not_before(seconds_of(X509_get0_notBefore(certificate.parsed.get())));
  described.set_not_after(seconds_of(X509_get0_notAfter(certificate.parsed.get())));
  described.set_file(bounded(file));
  return described;
}

}  // namespace ssl2::tls
