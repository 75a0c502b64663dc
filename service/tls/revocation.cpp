#include "service/tls/revocation.h"

#include <algorithm>

#include "service/tls/flaw.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

// No particular policy is required, so policies matter only where an issuer constrains or maps them, or they are
// malformed.
bool has_policy_rules(const X509* certificate) {
  const auto has = [&](int nid) { return X509_get_ext_by_NID(certificate, nid, -1) >= 0; };
  if (has(NID_policy_constraints) || has(NID_policy_mappings) || has(NID_inhibit_any_policy)) return true;
  const bssl::UniquePtr<CERTIFICATEPOLICIES> policies(
      static_cast<CERTIFICATEPOLICIES*>(X509_get_ext_d2i(certificate, NID_certificate_policies, nullptr, nullptr)));
  return !policies && has(NID_certificate_policies);
}

// Every other error is one that PathCheck looks for by itself.
bool is_about_crls(int error) {
  switch (error) {
    case X509_V_ERR_UNABLE_TO_GET_CRL:
    case X509_V_ERR_UNABLE_TO_GET_CRL_ISSUER:
    case X509_V_ERR_UNABLE_TO_DECODE_ISSUER_PUBLIC_KEY:
    case X509_V_ERR_CRL_SIGNATURE_FAILURE:
    case X509_V_ERR_CRL_NOT_YET_VALID:
    case X509_V_ERR_CRL_HAS_EXPIRED:
    case X509_V_ERR_ERROR_IN_CRL_LAST_UPDATE_FIELD:
    case X509_V_ERR_ERROR_IN_CRL_NEXT_UPDATE_FIELD:
    case X509_V_ERR_KEYUSAGE_NO_CRL_SIGN:
    case X509_V_ERR_DIFFERENT_CRL_SCOPE:
    case X509_V_ERR_INVALID_EXTENSION:
    case X509_V_ERR_UNHANDLED_CRITICAL_CRL_EXTENSION:
      return true;
    default:
      return false;
  }
}

bssl::UniquePtr<STACK_OF(X509)> stack_of(Path certificates) {
  auto stack = own(sk_X509_new_null());
  for (X509* each : certificates) must(bssl::PushToStack(stack.get(), bssl::UpRef(each)));
  return stack;
}

}  // namespace

struct RevocationAndPolicies::Run {
  bool needs_crls;
  bool has_policies;
  bool is_past_crls = false;
  std::vector<std::pair<int, std::size_t>> errors;
};

RevocationAndPolicies::RevocationAndPolicies(const proto::TlsConfig& config)
    : mode_(config.crl_check()), crls_(load_crls(config.crls())), store_(own(X509_STORE_new())) {
  for (const Crl& crl : crls_) must(X509_STORE_add_crl(store_.get(), crl.get()));
  unsigned long flags = X509_V_FLAG_PARTIAL_CHAIN;
  if (checks_crls()) flags |= X509_V_FLAG_CRL_CHECK;
  if (checks_crls() && mode_ != proto::TlsConfig::PEER_ONLY) flags |= X509_V_FLAG_CRL_CHECK_ALL;
  must(X509_STORE_set_flags(store_.get(), flags));
}

// Whether the CRLs themselves are validated, beyond looking for the certificate in them.
bool RevocationAndPolicies::checks_crls() const {
  return mode_ == proto::TlsConfig::WHERE_GIVEN ? !crls_.empty() : mode_ != proto::TlsConfig::LISTED_ONLY;
}

void RevocationAndPolicies::check(Path path, Budget& budget, proto::Path& result) const {
  for (std::size_t index = 0; index < (mode_ == proto::TlsConfig::PEER_ONLY ? 1 : path.size()); ++index) {
    if (is_listed(path[index])) *result.add_flaws() = make_flaw(Flaw::REVOKED, index, index, "certificate revoked");
  }
  const bool has_policies = std::ranges::any_of(path.first(path.size() - 1), has_policy_rules);
  if (path.size() == 1 || !(has_policies || checks_crls())) return;
  budget.spend_signatures(path.size());
  run_library(path, has_policies, result);
}

void RevocationAndPolicies::run_library(Path path, bool has_policies, proto::Path& result) const {
  const std::size_t top = path.size() - 1;
  const auto intermediates = stack_of(path.subspan(1, top - 1));
  const auto anchor = stack_of(path.last(1));
  const auto state = own(X509_STORE_CTX_new());
  Run run{.needs_crls = mode_ != proto::TlsConfig::WHERE_GIVEN, .has_policies = has_policies, .errors = {}};
  must(X509_STORE_CTX_init(state.get(), store_.get(), path.front(), intermediates.get()));
  must(X509_STORE_CTX_set_ex_data(state.get(), 0, &run));
  X509_STORE_CTX_set0_trusted_stack(state.get(), anchor.get());
  X509_STORE_CTX_set_verify_cb(state.get(), on_result);
  const bool finished = X509_verify_cert(state.get()) == 1 || (run.is_past_crls && !has_policies);

  for (const auto& [error, index] : run.errors) {
    const char* text = X509_verify_cert_error_string(error);
    if (error == X509_V_ERR_NO_EXPLICIT_POLICY || error == X509_V_ERR_INVALID_POLICY_EXTENSION) {
      *result.add_flaws() = make_flaw(Flaw::POLICY_REQUIREMENT_NOT_MET, 0, 1, text);
    } else if (is_about_crls(error) && index < top) {
      *result.add_flaws() = make_flaw(Flaw::REVOCATION_STATUS_UNDETERMINED, index, index + 1, text);
    }
  }
  // The library builds the path anew, and says nothing about ours if it took another.
  std::vector<X509*> built;
  for (X509* each : X509_STORE_CTX_get0_chain(state.get())) built.push_back(each);
  if (finished && std::ranges::equal(path, built)) return;
  const auto kind = checks_crls() ? Flaw::REVOCATION_STATUS_UNDETERMINED : Flaw::POLICY_REQUIREMENT_NOT_MET;
  *result.add_flaws() = make_flaw(kind, 0, 1, "CRLs and policies need issuers that key identifiers tell apart");
}

int RevocationAndPolicies::on_result(int ok, X509_STORE_CTX* state) {
  Run& run = *static_cast<Run*>(X509_STORE_CTX_get_ex_data(state, 0));
  if (ok != 0) {
    // The signatures come next, and would be checked a second time only to get to the policies behind them.
    run.is_past_crls = true;
    return run.has_policies ? 1 : 0;
  }
  const int error = X509_STORE_CTX_get_error(state);
  const bool may_lack_crl = error == X509_V_ERR_UNABLE_TO_GET_CRL &&
                            (!run.needs_crls || is_self_issued(X509_STORE_CTX_get_current_cert(state)));
  if (!may_lack_crl) run.errors.emplace_back(error, std::max(0, X509_STORE_CTX_get_error_depth(state)));
  return 1;
}

// BoringSSL consults one CRL for each issuer, and none of a kind that it cannot use, such as an indirect one.
bool RevocationAndPolicies::is_listed(X509* certificate) const {
  return std::ranges::any_of(crls_, [&](const Crl& crl) {
    X509_REVOKED* entry = nullptr;
    return X509_CRL_get0_by_cert(crl.get(), &entry, certificate) == 1;
  });
}

}  // namespace ssl2::tls
