#include "service/tls/flaw.h"

#include <cctype>

#include "service/tls/boringssl.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

Flaw::Kind kind_of(int error) {
  switch (error) {
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_UNTRUSTED:
      return Flaw::UNKNOWN_CA;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      return Flaw::SELFSIGNED_PEER;
    case X509_V_ERR_CERT_NOT_YET_VALID:
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return Flaw::CERT_EXPIRED;
    case X509_V_ERR_SUBJECT_ISSUER_MISMATCH:
      return Flaw::INVALID_ISSUER;
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
    case X509_V_ERR_UNABLE_TO_DECODE_ISSUER_PUBLIC_KEY:
      return Flaw::INVALID_SIGNATURE;
    case X509_V_ERR_PERMITTED_VIOLATION:
    case X509_V_ERR_EXCLUDED_VIOLATION:
    case X509_V_ERR_NAME_CONSTRAINTS_WITHOUT_SANS:
      return Flaw::NAME_NOT_PERMITTED;
    case X509_V_ERR_INVALID_CA:
      return Flaw::MISSING_BASIC_CONSTRAINT;
    case X509_V_ERR_KEYUSAGE_NO_CERTSIGN:
      return Flaw::INVALID_KEY_USAGE;
    case X509_V_ERR_INVALID_PURPOSE:
      return Flaw::INVALID_EXT_KEYUSAGE;
    case X509_V_ERR_UNHANDLED_CRITICAL_EXTENSION:
      return Flaw::UNKNOWN_CRITICAL_EXTENSION;
    case X509_V_ERR_PATH_LENGTH_EXCEEDED:
    case X509_V_ERR_CERT_CHAIN_TOO_LONG:
      return Flaw::MAX_PATH_LENGTH_REACHED;
    case X509_V_ERR_CERT_REVOKED:
      return Flaw::REVOKED;
    case X509_V_ERR_UNABLE_TO_GET_CRL:
    case X509_V_ERR_UNABLE_TO_GET_CRL_ISSUER:
    case X509_V_ERR_CRL_SIGNATURE_FAILURE:
    case X509_V_ERR_CRL_NOT_YET_VALID:
    case X509_V_ERR_CRL_HAS_EXPIRED:
    case X509_V_ERR_KEYUSAGE_NO_CRL_SIGN:
    case X509_V_ERR_DIFFERENT_CRL_SCOPE:
    case X509_V_ERR_UNHANDLED_CRITICAL_CRL_EXTENSION:
      return Flaw::REVOCATION_STATUS_UNDETERMINED;
    default:
      return Flaw::OTHER;
  }
}

std::uint32_t alert_for(Flaw::Kind kind) {
  switch (kind) {
    case Flaw::UNKNOWN_CA:
      return SSL_AD_UNKNOWN_CA;
    case Flaw::CERT_EXPIRED:
      return SSL_AD_CERTIFICATE_EXPIRED;
    case Flaw::REVOKED:
      return SSL_AD_CERTIFICATE_REVOKED;
    case Flaw::UNSUPPORTED_SIGNATURE:
    case Flaw::UNKNOWN_CRITICAL_EXTENSION:
    case Flaw::INVALID_EXT_KEYUSAGE:
      return SSL_AD_UNSUPPORTED_CERTIFICATE;
    case Flaw::MAX_PATH_LENGTH_REACHED:
    case Flaw::MISSING_BASIC_CONSTRAINT:
    case Flaw::INVALID_KEY_USAGE:
      return SSL_AD_HANDSHAKE_FAILURE;
    default:
      return SSL_AD_BAD_CERTIFICATE;
  }
}

}  // namespace

Flaw make_flaw(Flaw::Kind kind, std::size_t index, const std::string& text) {
  Flaw flaw;
  flaw.set_kind(kind);
  flaw.set_index(static_cast<std::uint32_t>(index));
  flaw.set_alert(alert_for(kind));
  std::string name = Flaw::Kind_Name(kind);
  for (char& each : name) each = static_cast<char>(std::tolower(each));
  const std::string which = index == 0 ? "the peer's certificate" : "issuer " + std::to_string(index) + " of the peer";
  flaw.set_text(which + " is refused (" + name + "): " + text);
  return flaw;
}

Flaw flaw_from_x509_error(int error, std::size_t index) {
  return make_flaw(kind_of(error), index, X509_verify_cert_error_string(error));
}

}  // namespace ssl2::tls
