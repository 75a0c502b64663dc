#include "service/tls/path.h"

#include <string>

namespace ssl2::tls {
namespace {

constexpr std::size_t kMaxSearchSteps = 256;
constexpr std::size_t kMaxSignatureChecks = 100;
constexpr std::size_t kMaxNameComparisons = 1 << 20;

void spend(std::size_t& spent, std::size_t count, std::size_t limit, const char* unit) {
  spent += count;
  if (spent > limit) throw Budget::Exhausted("more than " + std::to_string(limit) + " " + unit);
}

}  // namespace

bool is_self_issued(const X509* certificate) {
  return X509_NAME_cmp(X509_get_subject_name(certificate), X509_get_issuer_name(certificate)) == 0;
}

std::optional<const char*> wrong_dates_of(const X509* certificate) {
  const int start = X509_cmp_current_time(X509_get0_notBefore(certificate));
  const int end = X509_cmp_current_time(X509_get0_notAfter(certificate));
  if (start == 0 || end == 0) return "its dates are malformed";
  if (start > 0) return "certificate is not yet valid";
  if (end < 0) return "certificate has expired";
  return std::nullopt;
}

void Budget::spend_step() { spend(steps_, 1, kMaxSearchSteps, "steps"); }

void Budget::spend_signatures(std::size_t count) { spend(signatures_, count, kMaxSignatureChecks, "signature checks"); }

void Budget::spend_name_comparisons(std::size_t count) {
  spend(name_comparisons_, count, kMaxNameComparisons, "comparisons with name constraints");
}

bool Budget::has_signed(const X509* issuer, const X509* subject) {
  if (const auto known = checked_.find({issuer, subject}); known != checked_.end()) return known->second;
  spend_signatures(1);
  EVP_PKEY* key = X509_get0_pubkey(issuer);
  return checked_[{issuer, subject}] = key != nullptr && X509_verify(subject, key) == 1;
}

}  // namespace ssl2::tls
