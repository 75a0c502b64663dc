#include "service/tls/trust.h"

#include <algorithm>
#include <string>
#include <tuple>

#include "service/tls/flaw.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

// Each certificate that a peer sends costs a parse.
constexpr std::size_t kMaxPeerCertificates = 32;
// The caller's funs may be run over each path.
constexpr std::size_t kMaxReportedPaths = 16;

struct Finding {
  std::vector<X509*> path;
  proto::Path result;
};

std::vector<bssl::UniquePtr<X509>> parse_chain(const STACK_OF(CRYPTO_BUFFER) * presented) {
  if (sk_CRYPTO_BUFFER_num(presented) > kMaxPeerCertificates) {
    throw Failure(proto::Error::TLS_ALERT,
                  "the peer sent more than " + std::to_string(kMaxPeerCertificates) + " certificates");
  }
  std::vector<bssl::UniquePtr<X509>> chain;
  for (std::size_t index = 0; index < sk_CRYPTO_BUFFER_num(presented); ++index) {
    chain.emplace_back(X509_parse_from_buffer(sk_CRYPTO_BUFFER_value(presented, index)));
    if (chain.back()) continue;
    proto::Error error = make_error(proto::Error::TLS_ALERT, "the peer sent a certificate that cannot be parsed");
    error.set_unsupported(true);
    throw Failure(error);
  }
  return chain;
}

Flaw lack_of_anchor(Path path, const TrustStore& store) {
  const std::size_t top = path.size() - 1;
  if (top == 0 && is_self_issued(path.front())) {
    return make_flaw(Flaw::SELFSIGNED_PEER, 0, 1, "it is self-signed");
  }
  std::string text = "no trusted root has signed it";
  const auto namesakes = store.named(X509_get_issuer_name(path.back()));
  if (!namesakes.empty()) {
    text += ", though one has its issuer's name; it is signed with " + signature_name_of(path.back());
  }
  Flaw flaw = make_flaw(Flaw::UNKNOWN_CA, top, top + 1, text);
  flaw.set_unsupported(
      std::ranges::any_of(namesakes, [&](X509* root) { return !can_check_signature(root, path.back()); }));
  return flaw;
}

bool is_valid(const Finding& finding) { return finding.result.flaws().empty(); }

// A refusal names the first flaw of the first path. So a path that is forged comes last, and before it one that leads
// nowhere.
auto distance_from_valid(const Finding& finding) {
  const auto& flaws = finding.result.flaws();
  const bool is_forged = std::ranges::count(flaws, Flaw::INVALID_SIGNATURE, &Flaw::kind) > 0;
  return std::tuple(!is_valid(finding), is_forged, !finding.result.anchored());
}

std::vector<Finding> search_paths(const TrustStore& store, const PathRules& rules, Path sent,
                                  const proto::HandshakeParameters& parameters) {
  const bool thorough = parameters.pause_to_verify();
  Budget budget;
  PathCheck check(rules, thorough, budget);
  const bool finds_all = parameters.find_every_path();
  PathSearch search(store, sent, {.follows_peer = finds_all, .peer_can_be_root = !parameters.refuse_self_signed()},
                    budget);
  std::vector<Finding> findings;
  try {
    search.run([&](Path path, bool anchored) {
      proto::Path result;
      result.set_anchored(anchored);
      if (!anchored) *result.add_flaws() = lack_of_anchor(path, store);
      if (anchored || thorough || (!rules.peer_is_client && !shows_distrust(result))) check.check(path, result);
      findings.push_back({{path.begin(), path.end()}, std::move(result)});
      return !finds_all && is_valid(findings.back());
    });
  } catch (const Budget::Exhausted& exhausted) {
    if (std::ranges::none_of(findings, is_valid)) {
      throw Failure(proto::Error::TLS_ALERT,
                    std::string("the search for a path from the peer's certificates took ") + exhausted.what());
    }
  }
  std::ranges::stable_sort(findings, {}, distance_from_valid);
  findings.resize(std::min(findings.size(), thorough ? kMaxReportedPaths : 1));
  return findings;
}

// The caller's funs may settle on any path. An expired certificate outside the best one is most often a dead end.
std::uint64_t earliest_expiry(const std::vector<Finding>& findings) {
  std::int64_t earliest = INT64_MAX;
  for (const Finding& finding : findings) {
    for (const X509* certificate : finding.path) {
      std::int64_t not_after = 0;
      ASN1_TIME_to_posix(X509_get0_notAfter(certificate), &not_after);
      if (&finding == &findings.front() || !wrong_dates_of(certificate)) earliest = std::min(earliest, not_after);
    }
  }
  return static_cast<std::uint64_t>(std::max<std::int64_t>(earliest, 0));
}

std::string encode_certificate(const X509* certificate) {
  std::uint8_t* der = nullptr;
  const int size = i2d_X509(certificate, &der);
  const auto owned = own(der);
  return std::string(view_of(der, size));
}

}  // namespace

proto::Verification Trust::examine(const STACK_OF(CRYPTO_BUFFER) * presented,
                                   const proto::HandshakeParameters& parameters) const {
  const auto chain = parse_chain(presented);
  std::vector<X509*> sent(chain.size());
  std::ranges::transform(chain, sent.begin(), [](const auto& each) { return each.get(); });

  proto::Verification verification;
  std::vector<const X509*> used;
  std::vector<Finding> findings = search_paths(roots_->store(), rules_, sent, parameters);
  verification.set_not_after(earliest_expiry(findings));
  for (Finding& finding : findings) {
    for (const X509* certificate : finding.path) {
      const auto index = static_cast<std::uint32_t>(std::ranges::find(used, certificate) - used.begin());
      if (index == used.size()) used.push_back(certificate);
      finding.result.add_certificates(index);
    }
    *verification.add_paths() = std::move(finding.result);
  }
  if (const auto wrong = wrong_name_of(sent.front(), parameters)) {
    *verification.mutable_wrong_name() = make_flaw(Flaw::HOSTNAME_CHECK_FAILED, 0, 0, *wrong);
  }
  if (is_left_to_caller(verification, parameters) || verification.has_wrong_name() ||
      !verification.paths(0).flaws().empty()) {
    for (const X509* certificate : used) verification.add_certificates(encode_certificate(certificate));
  }
  return verification;
}

bool is_left_to_caller(const proto::Verification& verification, const proto::HandshakeParameters& parameters) {
  const bool has_only_wrong_name = verification.has_wrong_name() && !shows_distrust(verification.paths(0));
  return parameters.pause_to_verify() || (parameters.pause_on_wrong_name() && has_only_wrong_name);
}

}  // namespace ssl2::tls
