#include "service/tls/path_check.h"

#include <algorithm>
#include <array>

#include "service/tls/algorithms.h"
#include "service/tls/flaw.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

constexpr std::size_t kDefaultDepth = 10;

// The uses of a key, of which a purpose needs one, by RFC 5280 section 4.2.1.12.
struct PurposeNeeds {
  std::uint32_t purposes;
  std::uint32_t uses;
  bool binds_authorities;
};

constexpr std::uint32_t kSigning = X509v3_KU_DIGITAL_SIGNATURE | X509v3_KU_NON_REPUDIATION;
constexpr auto kPurposeNeeds = std::to_array<PurposeNeeds>({
    {XKU_SSL_SERVER, X509v3_KU_DIGITAL_SIGNATURE | X509v3_KU_KEY_AGREEMENT | X509v3_KU_KEY_ENCIPHERMENT, false},
    {XKU_SSL_CLIENT, X509v3_KU_DIGITAL_SIGNATURE | X509v3_KU_KEY_AGREEMENT, false},
    {XKU_CODE_SIGN, X509v3_KU_DIGITAL_SIGNATURE, true},
    {XKU_SMIME, kSigning | X509v3_KU_KEY_AGREEMENT | X509v3_KU_KEY_ENCIPHERMENT, true},
    {XKU_TIMESTAMP | XKU_OCSP_SIGN, kSigning, true},
});

bool has_flag(X509* certificate, std::uint32_t flag) { return (X509_get_extension_flags(certificate) & flag) != 0; }

bool has_critical_purposes(const X509* certificate) {
  const int position = X509_get_ext_by_NID(certificate, NID_ext_key_usage, -1);
  return position >= 0 && X509_EXTENSION_get_critical(X509_get_ext(certificate, position)) != 0;
}

}  // namespace

PathRules::PathRules(const proto::TlsConfig& config)
    : peer_is_client(config.server()),
      depth(config.has_depth() ? config.depth() : kDefaultDepth),
      signatures(config),
      revocation_and_policies(config) {}

// A certificate's signature, purposes and right to be an authority are its issuer's business. So they are not checked
// in the anchor, and those flaws reach one certificate further up.
void PathCheck::check(Path path, proto::Path& result) {
  path_ = path;
  result_ = &result;
  check_certificate(path.size() - 1);
  for (std::size_t index = path.size() - 1; index-- > 0 && !is_over();) {
    check_signature(index);
    if (is_over()) return;
    check_certificate(index);
    check_authority(index);
    check_purpose(index);
    check_names(index);
  }
  if (!is_over()) rules_.revocation_and_policies.check(path, budget_, result);
}

void PathCheck::check_signature(std::size_t index) {
  if (!rules_.signatures.allow(path_[index])) {
    note(Flaw::UNSUPPORTED_SIGNATURE, index, index + 1, "it is signed with " + signature_name_of(path_[index]))
        .set_unsupported(rules_.signatures.options_allow(path_[index]));
  }
  if (!budget_.has_signed(path_[index + 1], path_[index])) {
    note(Flaw::INVALID_SIGNATURE, index, index + 1, "its issuer's key did not sign it")
        .set_unsupported(!can_check_signature(path_[index + 1], path_[index]));
  }
}

void PathCheck::check_certificate(std::size_t index) {
  X509* certificate = path_[index];
  if (has_flag(certificate, EXFLAG_INVALID)) note(Flaw::OTHER, index, index, "an extension is malformed");
  if (const auto wrong = wrong_dates_of(certificate)) note(Flaw::CERT_EXPIRED, index, index, *wrong);
  const EVP_PKEY* key = X509_get0_pubkey(certificate);
  if (const auto weakness = key != nullptr ? weakness_of(key) : "the key is of an unsupported type") {
    note(Flaw::WEAK_KEY, index, index, *weakness);
  }
  if (index > 0 && (X509_get_key_usage(certificate) & X509v3_KU_KEY_CERT_SIGN) == 0) {
    note(Flaw::INVALID_KEY_USAGE, index, index, "its key usage does not let it sign certificates");
  }
}

void PathCheck::check_authority(std::size_t index) {
  X509* certificate = path_[index];
  const bool claims_signing =
      has_flag(certificate, EXFLAG_KUSAGE) && (X509_get_key_usage(certificate) & X509v3_KU_KEY_CERT_SIGN) != 0;
  if ((index > 0 || claims_signing) && !has_flag(certificate, EXFLAG_CA)) {
    note(Flaw::MISSING_BASIC_CONSTRAINT, index, index + 1, "it signs certificates, but is not marked as an authority");
  }
  if (index == 0) return;
  const auto counts = [](const X509* each) { return !is_self_issued(each); };
  const auto below = static_cast<std::size_t>(std::ranges::count_if(path_.subspan(1, index - 1), counts));
  if (const long limit = X509_get_pathlen(certificate); limit >= 0 && below > static_cast<std::size_t>(limit)) {
    note(Flaw::MAX_PATH_LENGTH_REACHED, index, index + 1, "it allows " + std::to_string(limit) + " intermediates");
  }
  if (counts(certificate) && below == rules_.depth) {
    note(Flaw::MAX_PATH_LENGTH_REACHED, index, index + 1,
         "the option depth allows " + std::to_string(rules_.depth) + " intermediates");
  }
}

void PathCheck::check_purpose(std::size_t index) {
  X509* certificate = path_[index];
  if (has_flag(certificate, EXFLAG_CRITICAL)) {
    note(Flaw::UNKNOWN_CRITICAL_EXTENSION, index, index + 1, "it has a critical extension that is not known");
  }
  const std::uint32_t wanted = rules_.peer_is_client ? XKU_SSL_CLIENT : XKU_SSL_SERVER;
  const std::uint32_t purposes =
      has_flag(certificate, EXFLAG_XKUSAGE) ? X509_get_extended_key_usage(certificate) : wanted;
  const bool has_any_purpose = (purposes & XKU_ANYEKU) != 0;
  if ((purposes & wanted) == 0) {
    note(Flaw::INVALID_EXT_KEYUSAGE, index, index + 1,
         std::string("it is not meant for TLS ") + (rules_.peer_is_client ? "clients" : "servers"));
  } else if (index > 0 && has_any_purpose && has_critical_purposes(certificate)) {
    note(Flaw::INVALID_EXT_KEYUSAGE, index, index + 1, "its critical extended key usage has anyExtendedKeyUsage");
  }
  const auto is_unmet = [&](const PurposeNeeds& needs) {
    return (needs.purposes & (has_any_purpose ? wanted : purposes)) != 0 && (index == 0 || needs.binds_authorities) &&
           (needs.uses & X509_get_key_usage(certificate)) == 0;
  };
  if (std::ranges::any_of(kPurposeNeeds, is_unmet)) {
    note(Flaw::KEY_USAGE_MISMATCH, index, index + 1, "its key usage does not allow all of its purposes");
  }
}

// The anchor's constraints hold too.
void PathCheck::check_names(std::size_t index) {
  if (index > 0 && is_self_issued(path_[index])) return;
  for (std::size_t above = index + 1; above < path_.size(); ++above) {
    const NameConstraints& constraints = constraints_.try_emplace(path_[above], path_[above]).first->second;
    if (const auto violation = constraints.violation_by(path_[index], index == 0, budget_)) {
      note(Flaw::NAME_NOT_PERMITTED, index, above, *violation);
      return;
    }
  }
}

Flaw& PathCheck::note(Flaw::Kind kind, std::size_t index, std::size_t reach, const std::string& text) {
  return *result_->add_flaws() = make_flaw(kind, index, reach, text);
}

}  // namespace ssl2::tls
