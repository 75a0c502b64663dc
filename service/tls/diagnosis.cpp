#include "service/tls/diagnosis.h"

#include <array>
#include <ctime>
#include <optional>

#include "service/tls/certificate_text.h"
#include "service/tls/offer.h"

namespace ssl2::tls {
namespace {

// The peer chooses how long each field of its certificate is.
constexpr std::size_t kMaxFieldBytes = 200;

std::string clipped(std::string_view field) {
  return std::string(field.substr(0, kMaxFieldBytes)) + (field.size() > kMaxFieldBytes ? "..." : "");
}

std::string quoted_name(const X509_NAME* name) { return '"' + clipped(distinguished_name_text(name)) + '"'; }

std::string utc_text(const ASN1_TIME* time) {
  std::time_t seconds = 0;
  std::tm fields{};
  std::array<char, 32> text{};
  if (!ASN1_TIME_to_time_t(time, &seconds) || ::gmtime_r(&seconds, &fields) == nullptr) return "?";
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &fields)};
}

std::string hosts_text(const X509* certificate) {
  std::string text;
  for (const std::string& host : host_texts(certificate)) text.append(" ").append(host);
  return text.empty() ? "no host names" : "names" + clipped(text);
}

std::string certificate_text(std::string_view der) {
  const std::uint8_t* bytes = bytes_of(der);
  const bssl::UniquePtr<X509> owned(d2i_X509(nullptr, &bytes, static_cast<long>(der.size())));
  const X509* certificate = owned.get();
  if (certificate == nullptr) return "no readable content";
  return "subject " + quoted_name(X509_get_subject_name(certificate)) + ", issuer " +
         quoted_name(X509_get_issuer_name(certificate)) + ", serial " +
         clipped(printed([&](BIO* into) { i2a_ASN1_INTEGER(into, X509_get0_serialNumber(certificate)); })) +
         ", valid from " + utc_text(X509_get0_notBefore(certificate)) + " to " +
         utc_text(X509_get0_notAfter(certificate)) + ", " + hosts_text(certificate);
}

int refused_certificate(const proto::Verification& verification, std::string_view reason) {
  const proto::Path& best = verification.paths(0);
  for (const proto::Flaw& flaw : best.flaws()) {
    const int index = static_cast<int>(flaw.index());
    if (!reason.starts_with(flaw.text()) || index >= best.certificates_size()) continue;
    return static_cast<int>(best.certificates(index));
  }
  return 0;
}

std::optional<OfferPart> part_at_fault(std::uint32_t library_error) {
  switch (ERR_GET_LIB(library_error) == ERR_LIB_SSL ? ERR_GET_REASON(library_error) : 0) {
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_INAPPROPRIATE_FALLBACK:
      return OfferPart::versions;
    case SSL_R_NO_SHARED_GROUP:
      return OfferPart::groups;
    case SSL_R_NO_COMMON_SIGNATURE_ALGORITHMS:
      return OfferPart::signature_schemes;
    case SSL_R_NO_APPLICATION_PROTOCOL:
      return OfferPart::protocols;
    // Under TLS 1.2 a suite is also ruled out for want of a curve or a signature scheme.
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_WRONG_CURVE:
    case SSL_R_WRONG_SIGNATURE_TYPE:
      return OfferPart::all;
    default:
      return std::nullopt;
  }
}

std::string own_offer(const Context& context, OfferPart part) {
  Offer offer = context.algorithms().offer();
  offer.protocols.assign(context.settings().alpn().begin(), context.settings().alpn().end());
  return (context.settings().server() ? "This server allows " : "This client offers ") + describe_offer(offer, part);
}

std::string key_types_of(const Credentials& credentials) {
  std::string text;
  for (const auto& credential : credentials) {
    const int type = EVP_PKEY_id(credential->key());
    text += text.empty() ? "" : ", ";
    text += type == EVP_PKEY_RSA  ? "RSA"
            : type == EVP_PKEY_EC ? "ECDSA P-" + std::to_string(EVP_PKEY_bits(credential->key()))
                                  : "Ed25519";
  }
  return text;
}

bool is_about_certificate(std::uint8_t alert) {
  return (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) || alert == SSL_AD_UNKNOWN_CA ||
         alert == SSL_AD_HANDSHAKE_FAILURE || alert == SSL_AD_DECRYPT_ERROR;
}

}  // namespace

std::string diagnose_refusal(const proto::Verification& verification, std::string_view reason) {
  return "That certificate has " +
         certificate_text(verification.certificates(refused_certificate(verification, reason)));
}

std::string diagnose_mismatch(std::uint32_t library_error, const SSL_CLIENT_HELLO* hello, const Context& context,
                              const Credentials& credentials) {
  const std::optional<OfferPart> part = part_at_fault(library_error);
  if (!part) return "";
  std::string text = hello != nullptr ? "The client offers " + describe_offer(offer_of(*hello), *part) + ". " : "";
  text += own_offer(context, *part);
  const bool depends_on_key = *part == OfferPart::all || *part == OfferPart::signature_schemes;
  if (depends_on_key && !credentials.empty()) text += ". Its key is " + key_types_of(credentials);
  return text;
}

std::string diagnose_alert(const SSL* ssl, std::uint8_t alert, bool answers_hello, const Context& context) {
  if (alert == SSL_AD_NO_APPLICATION_PROTOCOL) return own_offer(context, OfferPart::protocols);
  if (alert == SSL_AD_PROTOCOL_VERSION) return own_offer(context, OfferPart::versions);
  if (answers_hello) return own_offer(context, OfferPart::all);
  if (!is_about_certificate(alert)) return "";
  const STACK_OF(CRYPTO_BUFFER)* chain = SSL_get0_chain(ssl);
  if (sk_CRYPTO_BUFFER_num(chain) == 0) return "This end presented no certificate";
  return "This end presented a chain of " + std::to_string(sk_CRYPTO_BUFFER_num(chain)) + ", whose first has " +
         certificate_text(view_of(sk_CRYPTO_BUFFER_value(chain, 0)));
}

}  // namespace ssl2::tls
