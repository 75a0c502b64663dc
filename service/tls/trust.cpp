#include "service/tls/trust.h"

#include <algorithm>
#include <set>

#include "service/tls/algorithms.h"
#include "service/tls/credential.h"
#include "service/tls/flaw.h"

namespace ssl2::tls {
namespace {

using proto::Flaw;

constexpr std::size_t kDefaultDepth = 10;
// Each certificate that a peer sends costs a parse and may cost a signature check.
constexpr std::size_t kMaxPeerCertificates = 32;
// The list's length field has 16 bits, and shares them with the request's other extensions.
constexpr std::size_t kMaxAuthorityBytes = 60'000;

bssl::UniquePtr<STACK_OF(X509)> parse_chain(const STACK_OF(CRYPTO_BUFFER) * presented) {
  if (sk_CRYPTO_BUFFER_num(presented) > kMaxPeerCertificates) {
    throw Failure(proto::Error::TLS_ALERT,
                  "the peer sent more than " + std::to_string(kMaxPeerCertificates) + " certificates");
  }
  auto chain = own(sk_X509_new_null());
  for (std::size_t index = 0; index < sk_CRYPTO_BUFFER_num(presented); ++index) {
    bssl::UniquePtr<X509> parsed(X509_parse_from_buffer(sk_CRYPTO_BUFFER_value(presented, index)));
    if (!parsed) throw Failure(proto::Error::TLS_ALERT, "the peer sent a certificate that cannot be parsed");
    must(bssl::PushToStack(chain.get(), std::move(parsed)));
  }
  return chain;
}

std::string encode(X509* certificate) {
  std::uint8_t* der = nullptr;
  const int size = i2d_X509(certificate, &der);
  const auto owned = own(der);
  return std::string(view_of(der, size));
}

bool is_self_issued(X509* certificate) {
  return X509_NAME_cmp(X509_get_subject_name(certificate), X509_get_issuer_name(certificate)) == 0;
}

bool is_signed_under(const X509* certificate, std::uint32_t id) {
  const auto scheme = static_cast<std::uint16_t>(id);
  const int signature = X509_get_signature_nid(certificate);
  if (SSL_is_signature_algorithm_rsa_pss(scheme)) return signature == NID_rsassaPss;
  if (scheme == SSL_SIGN_ED25519) return signature == NID_ED25519;
  const EVP_MD* digest = SSL_get_signature_algorithm_digest(scheme);
  int expected = NID_undef;
  return digest != nullptr &&
         OBJ_find_sigid_by_algs(&expected, EVP_MD_type(digest), SSL_get_signature_algorithm_key_type(scheme)) &&
         expected == signature;
}

bool has_weak_digest(const X509* certificate) {
  int digest = NID_undef;
  OBJ_find_sigid_algs(X509_get_signature_nid(certificate), &digest, nullptr);
  return digest == NID_sha1 || digest == NID_md5 || digest == NID_md4;
}

void check_name(X509* leaf, const proto::HandshakeParameters& parameters, proto::Verification& verification) {
  const std::string& ip = parameters.expected_ip();
  const std::string& name = parameters.expected_name();
  const unsigned flags = (parameters.refuse_wildcards() ? X509_CHECK_FLAG_NO_WILDCARDS : 0) |
                         (parameters.allow_common_name() ? 0 : X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  if (!ip.empty() && X509_check_ip(leaf, bytes_of(ip), ip.size(), 0) != 1) {
    *verification.add_flaws() = make_flaw(Flaw::HOSTNAME_CHECK_FAILED, 0, "no subjectAltName has the IP address");
  }
  // To some versions of X509_check_host, a leading dot stands for any subdomain.
  if (!name.empty() && (name.front() == '.' || X509_check_host(leaf, name.data(), name.size(), flags, nullptr) != 1)) {
    *verification.add_flaws() = make_flaw(Flaw::HOSTNAME_CHECK_FAILED, 0, "no subjectAltName matches " + name);
  }
}

bool lacks_anchor(const Flaw& flaw) { return flaw.kind() == Flaw::UNKNOWN_CA || flaw.kind() == Flaw::SELFSIGNED_PEER; }

}  // namespace

struct Trust::Examination {
  const Trust& trust;
  bool wants_every_flaw;
  std::vector<std::pair<int, std::size_t>> errors;
};

Trust::Trust(const proto::TlsConfig& config)
    : server_(config.server()),
      depth_(config.has_depth() ? config.depth() : kDefaultDepth),
      crl_check_(config.crl_check()),
      signature_schemes_(config.certificate_signature_schemes().begin(), config.certificate_signature_schemes().end()),
      roots_(load_certificates(config.roots())),
      crls_(load_crls(config.crls())),
      store_(own(X509_STORE_new())) {
  // Adding fails for a duplicate in some versions.
  for (const Certificate& root : roots_) X509_STORE_add_cert(store_.get(), root.parsed.get());
  for (const Crl& crl : crls_) X509_STORE_add_crl(store_.get(), crl.get());
  ERR_clear_error();
  unsigned long flags = X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_POLICY_CHECK;
  if (!crls_.empty() || crl_check_ != proto::TlsConfig::WHERE_GIVEN) {
    flags |= X509_V_FLAG_CRL_CHECK | (crl_check_ == proto::TlsConfig::PEER_ONLY ? 0 : X509_V_FLAG_CRL_CHECK_ALL);
  }
  must(X509_STORE_set_flags(store_.get(), flags));
  must(X509_VERIFY_PARAM_add0_policy(X509_STORE_get0_param(store_.get()), OBJ_dup(OBJ_nid2obj(NID_any_policy))));
}

proto::Verification Trust::examine(const STACK_OF(CRYPTO_BUFFER) * presented,
                                   const proto::HandshakeParameters& parameters) const {
  const auto chain = parse_chain(presented);
  X509* leaf = sk_X509_value(chain.get(), 0);
  const auto state = own(X509_STORE_CTX_new());
  Examination examination{*this, parameters.pause_to_verify(), {}};
  must(X509_STORE_CTX_init(state.get(), store_.get(), leaf, chain.get()));
  must(X509_STORE_CTX_set_default(state.get(), server_ ? "ssl_client" : "ssl_server"));
  must(X509_STORE_CTX_set_ex_data(state.get(), 0, &examination));
  X509_STORE_CTX_set_verify_cb(state.get(), on_x509_result);
  // BoringSSL takes a certificate for self-signed only if its key usage lets it sign others, which many do not.
  if (is_self_issued(leaf) && is_root(leaf)) X509_STORE_CTX_set_flags(state.get(), X509_V_FLAG_PARTIAL_CHAIN);
  const bool finished = X509_verify_cert(state.get()) == 1;
  if (!finished && (examination.wants_every_flaw || examination.errors.empty())) {
    throw Failure(proto::Error::TLS_ALERT, std::string("the peer's certificates cannot be verified: ") +
                                               X509_verify_cert_error_string(X509_STORE_CTX_get_error(state.get())));
  }
  ERR_clear_error();

  proto::Verification verification;
  for (const auto& [error, index] : examination.errors) *verification.add_flaws() = flaw_from_x509_error(error, index);
  if (!finished) return verification;
  verification.set_anchored(std::ranges::none_of(verification.flaws(), lacks_anchor));
  STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(state.get());
  check_path(path, verification);
  check_name(leaf, parameters, verification);
  if (parameters.pause_to_verify()) {
    for (X509* certificate : path) verification.add_path(encode(certificate));
  }
  return verification;
}

int Trust::on_x509_result(int ok, X509_STORE_CTX* state) {
  if (ok != 0) return 1;
  auto& examination = *static_cast<Examination*>(X509_STORE_CTX_get_ex_data(state, 0));
  int error = X509_STORE_CTX_get_error(state);
  if (error == X509_V_ERR_UNABLE_TO_GET_CRL && (examination.trust.crl_check_ == proto::TlsConfig::WHERE_GIVEN ||
                                                is_self_issued(X509_STORE_CTX_get_current_cert(state)))) {
    return 1;
  }
  const int index = std::max(0, X509_STORE_CTX_get_error_depth(state));
  const bool lacks_issuer =
      error == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY || error == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE;
  if (lacks_issuer && index == 0 && is_self_issued(X509_STORE_CTX_get0_cert(state))) {
    error = X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
  }
  // In an old BoringSSL the policy check can take exponential time, so it is kept from chains that anyone could make.
  X509_VERIFY_PARAM_clear_flags(X509_STORE_CTX_get0_param(state), X509_V_FLAG_POLICY_CHECK);
  examination.errors.emplace_back(error, index);
  return examination.wants_every_flaw ? 1 : 0;
}

bool Trust::is_root(const X509* certificate) const {
  return std::ranges::any_of(roots_,
                             [&](const Certificate& root) { return X509_cmp(root.parsed.get(), certificate) == 0; });
}

// BoringSSL consults one CRL for each issuer, and none of a kind that it cannot use, such as an indirect one.
bool Trust::is_listed(X509* certificate) const {
  return std::ranges::any_of(crls_, [&](const Crl& crl) {
    X509_REVOKED* entry = nullptr;
    return X509_CRL_get0_by_cert(crl.get(), &entry, certificate) == 1;
  });
}

// Depth is counted here because the two supported BoringSSLs count it differently.
void Trust::check_path(STACK_OF(X509) * path, proto::Verification& verification) const {
  std::size_t intermediates = 0;
  for (std::size_t index = 0; index < sk_X509_num(path); ++index) {
    X509* certificate = sk_X509_value(path, index);
    const bool self_issued = is_self_issued(certificate);
    const bool is_anchor = index + 1 == sk_X509_num(path) && (verification.anchored() || self_issued);
    check_strength(certificate, index, is_anchor, verification);
    if ((index == 0 || crl_check_ != proto::TlsConfig::PEER_ONLY) && is_listed(certificate)) {
      *verification.add_flaws() = flaw_from_x509_error(X509_V_ERR_CERT_REVOKED, index);
    }
    if (index > 0 && !is_anchor && !self_issued && intermediates++ == depth_) {
      *verification.add_flaws() = make_flaw(Flaw::MAX_PATH_LENGTH_REACHED, index,
                                            "the option depth allows " + std::to_string(depth_) + " intermediates");
    }
  }
}

// A root is trusted for its key, so its own signature does not matter.
void Trust::check_strength(X509* certificate, std::size_t index, bool is_anchor,
                           proto::Verification& verification) const {
  const Key key(X509_get_pubkey(certificate));
  if (const auto weakness = key ? weakness_of(key.get()) : "the key is of an unsupported type") {
    *verification.add_flaws() = make_flaw(Flaw::WEAK_KEY, index, *weakness);
  }
  const auto is_used = [&](std::uint32_t scheme) { return is_signed_under(certificate, scheme); };
  const bool allowed =
      signature_schemes_.empty() ? !has_weak_digest(certificate) : std::ranges::any_of(signature_schemes_, is_used);
  if (is_anchor || allowed) return;
  const char* name = OBJ_nid2ln(X509_get_signature_nid(certificate));
  *verification.add_flaws() =
      make_flaw(Flaw::UNSUPPORTED_SIGNATURE, index,
                std::string("it is signed with ") + (name != nullptr ? name : "an unknown algorithm"));
}

bssl::UniquePtr<STACK_OF(CRYPTO_BUFFER)> Trust::authorities() const {
  std::set<std::string> names;
  std::size_t bytes = 0;
  for (const Certificate& root : roots_) {
    const auto [name, is_new] = names.insert(encode_name(X509_get_subject_name(root.parsed.get())));
    if (is_new) bytes += name->size() + 2;
  }
  auto list = own(sk_CRYPTO_BUFFER_new_null());
  if (bytes > kMaxAuthorityBytes) return list;
  for (const std::string& name : names) {
    must(bssl::PushToStack(list.get(), own(CRYPTO_BUFFER_new(bytes_of(name), name.size(), nullptr))));
  }
  return list;
}

}  // namespace ssl2::tls
