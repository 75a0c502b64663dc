#include "service/tls/own_certificate.h"

#include <arpa/inet.h>
#include <openssl/sha.h>

#include <array>
#include <boost/algorithm/hex.hpp>

#include "service/printable.h"

namespace ssl2::tls {
namespace {

// A client chooses these texts, and they are copied into logs and metrics.
constexpr int kMaxShownNames = 16;
constexpr std::size_t kMaxTextBytes = 255;

std::string bounded(std::string_view text) { return printable(text.substr(0, kMaxTextBytes)).substr(0, kMaxTextBytes); }

std::string_view content_of(const ASN1_STRING* text) {
  return view_of(ASN1_STRING_get0_data(text), static_cast<std::size_t>(ASN1_STRING_length(text)));
}

// Empty for other kinds of name.
std::string alt_name_text(const GENERAL_NAME* name) {
  if (name->type == GEN_DNS) return bounded(content_of(name->d.dNSName));
  if (name->type == GEN_URI) return bounded(content_of(name->d.uniformResourceIdentifier));
  if (name->type != GEN_IPADD) return {};
  const std::string_view address = content_of(name->d.iPAddress);
  if (address.size() != sizeof(in_addr) && address.size() != sizeof(in6_addr)) return {};
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(address.size() == sizeof(in_addr) ? AF_INET : AF_INET6, address.data(), text.data(), text.size());
  return text.data();
}

std::string subject_text(const X509* certificate) {
  const auto text = own(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  BIO_mem_contents(text.get(), &bytes, &size);
  return bounded(view_of(bytes, size));
}

void add_names(const X509* certificate, proto::OwnCertificate& into) {
  const bssl::UniquePtr<GENERAL_NAMES> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (const GENERAL_NAME* name : names.get()) {
    std::string text = alt_name_text(name);
    if (text.empty()) continue;
    into.names_size() < kMaxShownNames ? into.add_names(std::move(text)) : into.set_more_names(into.more_names() + 1);
  }
  if (into.names().empty()) into.add_names(subject_text(certificate));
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
