#include "service/tls/path_search.h"

#include <algorithm>
#include <iterator>
#include <tuple>

namespace ssl2::tls {
namespace {

bool sorts_before(const X509_NAME* left, const X509_NAME* right) { return X509_NAME_cmp(left, right) < 0; }

bool has_other_key_id(X509* issuer, X509* subject) {
  const ASN1_OCTET_STRING* wanted = X509_get0_authority_key_id(subject);
  const ASN1_OCTET_STRING* found = X509_get0_subject_key_id(issuer);
  return wanted != nullptr && found != nullptr && ASN1_OCTET_STRING_cmp(wanted, found) != 0;
}

bool has_other_serial(const X509* issuer, X509* subject) {
  const ASN1_INTEGER* wanted = X509_get0_authority_serial(subject);
  return wanted != nullptr && ASN1_INTEGER_cmp(wanted, X509_get0_serialNumber(issuer)) != 0;
}

}  // namespace

TrustStore::TrustStore(std::span<const Certificate> certificates) {
  by_subject_.reserve(certificates.size());
  for (const Certificate& each : certificates) by_subject_.push_back(each.parsed.get());
  std::ranges::stable_sort(by_subject_, sorts_before, X509_get_subject_name);
}

std::span<X509* const> TrustStore::named(const X509_NAME* subject) const {
  // Clang 14 cannot compile the subrange that equal_range returns.
  return {std::ranges::lower_bound(by_subject_, subject, sorts_before, X509_get_subject_name),
          std::ranges::upper_bound(by_subject_, subject, sorts_before, X509_get_subject_name)};
}

X509* TrustStore::find(const X509* certificate) const {
  const auto namesakes = named(X509_get_subject_name(certificate));
  const auto found = std::ranges::find_if(namesakes, [&](X509* each) { return X509_cmp(each, certificate) == 0; });
  return found == namesakes.end() ? nullptr : *found;
}

PathSearch::PathSearch(const TrustStore& store, Path sent, Preferences preferences, Budget& budget)
    : store_(store), preferences_(preferences), budget_(budget), path_{sent.front()} {
  for (X509* each : sent.subspan(1)) {
    if (std::ranges::any_of(sent_, [&](const Issuer& seen) { return X509_cmp(seen.certificate, each) == 0; })) continue;
    X509* stored = store.find(each);
    sent_.push_back({stored != nullptr ? stored : each, true, stored != nullptr && is_self_issued(stored)});
  }
}

void PathSearch::run(const Visit& visit) {
  const X509* peer = path_.front();
  if (preferences_.peer_can_be_root && is_self_issued(peer) && store_.find(peer) != nullptr) {
    visit(path_, true);
  } else {
    extend(visit);
  }
}

// The peer's word that a certificate is the issuer is taken for now: a stranger's keys could be slow to check with,
// and a false claim must show as a flaw. One from the store is an issuer only if it did sign.
bool PathSearch::extend(const Visit& visit) {  // NOLINT(misc-no-recursion): each level spends a step.
  X509* subject = path_.back();
  bool is_dead_end = true;
  for (const Issuer& issuer : issuers_of(subject)) {
    if (!issuer.is_sent && !budget_.has_signed(issuer.certificate, subject)) continue;
    budget_.spend_step();
    is_dead_end = false;
    path_.push_back(issuer.certificate);
    if (issuer.is_root ? visit(path_, true) : extend(visit)) return true;
    path_.pop_back();
  }
  return is_dead_end && visit(path_, false);
}

// The likeliest issuers come first, so that usually only one path has to be tried.
std::vector<PathSearch::Issuer> PathSearch::issuers_of(X509* subject) const {
  const X509_NAME* name = X509_get_issuer_name(subject);
  std::vector<Issuer> issuers;
  std::ranges::copy_if(sent_, std::back_inserter(issuers), [&](const Issuer& each) {
    return X509_NAME_cmp(X509_get_subject_name(each.certificate), name) == 0 && !would_loop(each.certificate);
  });
  const std::size_t sent = issuers.size();
  for (X509* each : store_.named(name)) {
    const bool is_sent = std::ranges::count(std::span(issuers).first(sent), each, &Issuer::certificate) > 0;
    if (is_sent || would_loop(each) || has_other_serial(each, subject)) continue;
    issuers.push_back({each, false, is_self_issued(each)});
  }
  std::ranges::stable_sort(issuers, {}, [&](const Issuer& each) {
    return std::tuple(has_other_key_id(each.certificate, subject), wrong_dates_of(each.certificate).has_value(),
                      preferences_.follows_peer ? !each.is_sent : !each.is_root);
  });
  return issuers;
}

// Nothing is gained by passing through one authority twice, in whichever of its certificates.
bool PathSearch::would_loop(const X509* issuer) const {
  return std::ranges::any_of(path_, [&](const X509* each) {
    return X509_NAME_cmp(X509_get_subject_name(each), X509_get_subject_name(issuer)) == 0 &&
           ASN1_STRING_cmp(X509_get0_pubkey_bitstr(each), X509_get0_pubkey_bitstr(issuer)) == 0;
  });
}

}  // namespace ssl2::tls
