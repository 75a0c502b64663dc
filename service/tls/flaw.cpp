#include "service/tls/flaw.h"

#include <algorithm>
#include <cctype>

#include "service/tls/boringssl.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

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
    case Flaw::KEY_USAGE_MISMATCH:
      return SSL_AD_UNSUPPORTED_CERTIFICATE;
    case Flaw::MAX_PATH_LENGTH_REACHED:
    case Flaw::MISSING_BASIC_CONSTRAINT:
    case Flaw::INVALID_KEY_USAGE:
    case Flaw::POLICY_REQUIREMENT_NOT_MET:
      return SSL_AD_HANDSHAKE_FAILURE;
    default:
      return SSL_AD_BAD_CERTIFICATE;
  }
}

}  // namespace

Flaw make_flaw(Flaw::Kind kind, std::size_t index, std::size_t reach, const std::string& text) {
  Flaw flaw;
  flaw.set_kind(kind);
  flaw.set_index(static_cast<std::uint32_t>(index));
  flaw.set_reach(static_cast<std::uint32_t>(reach));
  flaw.set_alert(alert_for(kind));
  flaw.set_unsupported(kind == Flaw::WEAK_KEY);
  std::string name = Flaw::Kind_Name(kind);
  for (char& each : name) each = static_cast<char>(std::tolower(each));
  const std::string which = index == 0 ? "the peer's certificate" : "issuer " + std::to_string(index) + " of the peer";
  flaw.set_text(which + " is refused (" + name + "): " + text);
  return flaw;
}

bool shows_distrust(const proto::Path& path) { return !std::ranges::all_of(path.flaws(), &Flaw::unsupported); }

}  // namespace ssl2::tls
