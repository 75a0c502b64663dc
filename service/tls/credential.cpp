#include "service/tls/credential.h"

#include <algorithm>
#include <tuple>

#include "service/tls/digest.h"
#include "service/tls/own_certificate.h"
#include "service/tls/path.h"

namespace ssl2::tls {
namespace {

// Ordering a chain takes time that grows with the square of its length.
constexpr std::size_t kMaxOwnCertificates = 256;

bool holds(std::span<const Certificate> certificates, const Certificate& wanted) {
  return std::ranges::any_of(certificates,
                             [&](auto& each) { return view_of(each.der.get()) == view_of(wanted.der.get()); });
}

bool has_issued(const Certificate& issuer, const Certificate& subject) {
  return X509_check_issued(issuer.parsed.get(), subject.parsed.get()) == X509_V_OK;
}

// The signature is checked, because names alone could pick an unrelated authority of the same name.
bool has_signed(const Certificate& issuer, const Certificate& subject) {
  if (!has_issued(issuer, subject)) return false;
  const Key key(X509_get_pubkey(issuer.parsed.get()));
  return key && X509_verify(subject.parsed.get(), key.get()) == 1;
}

// A file often holds an issuer that has expired beside its renewal.
const Certificate* next_issuer(std::span<const Certificate> chain, std::span<const Certificate> candidates) {
  const Certificate* expired = nullptr;
  for (const Certificate& each : candidates) {
    if (holds(chain, each) || !has_signed(each, chain.back())) continue;
    if (!wrong_dates_of(each.parsed.get())) return &each;
    if (expired == nullptr) expired = &each;
  }
  return expired;
}

// Like OTP's ssl, this sends the root only with a certificate that came with no chain of its own.
std::vector<Certificate> build_chain(const Certificate& leaf, std::span<const Certificate> given,
                                     std::span<const Certificate> trusted) {
  std::vector<Certificate> chain;
  for (const Certificate* next = &leaf; next != nullptr && chain.size() < kMaxOwnCertificates;) {
    chain.push_back(next->share());
    if (has_issued(*next, *next)) break;
    next = next_issuer(chain, given);
    if (next != nullptr) continue;
    next = next_issuer(chain, trusted);
    if (next != nullptr && given.size() > 1 && has_issued(*next, *next)) break;
  }
  for (const Certificate& each : given) {
    if (!holds(chain, each)) chain.push_back(each.share());
  }
  return chain;
}

std::vector<Certificate> load_given(const proto::Credential& credential) {
  std::vector<Certificate> given;
  for (const proto::Source& source : credential.certificates()) {
    for (Certificate& each : load_certificates(source)) {
      if (!holds(given, each)) given.push_back(std::move(each));
      if (given.size() > kMaxOwnCertificates) throw source_failure(source, "there are too many certificates in it");
    }
  }
  if (given.empty()) throw Failure(proto::Error::OPTION, "no certificate was given", "certfile");
  return given;
}

std::string describe_unreadable_key(const X509* certificate) {
  ASN1_OBJECT* type = nullptr;
  X509_ALGOR* algorithm = nullptr;
  X509_PUBKEY_get0_param(&type, nullptr, nullptr, &algorithm, X509_get_X509_PUBKEY(certificate));
  if (OBJ_obj2nid(type) == NID_rsassaPss) return "RSA-PSS keys are not supported";
  if (OBJ_obj2nid(type) == NID_rsaEncryption && algorithm->parameter == nullptr) {
    return "the certificate's RSA key lacks the NULL parameter that RFC 3279 demands";
  }
  return "the certificate's key is not an RSA, Ed25519, P-256, P-384 or P-521 key";
}

// Reports a certificate whose type of key the library cannot read. Without this check, a sound private key would be
// reported as damaged or as not matching.
void require_readable_key(const proto::Credential& credential, std::span<const Certificate> given) {
  const auto is_readable = [](const Certificate& each) {
    const EVP_PKEY* key = X509_get0_pubkey(each.parsed.get());
    return key != nullptr && EVP_PKEY_id(key) != EVP_PKEY_RSA_PSS;
  };
  const auto is_leaf = [](const Certificate& each) { return X509_check_ca(each.parsed.get()) == 0; };
  if (is_readable(given.front()) ||
      std::ranges::any_of(given, [&](auto& each) { return is_leaf(each) && is_readable(each); })) {
    return;
  }
  ERR_clear_error();
  throw source_failure(credential.certificates(0), describe_unreadable_key(given.front().parsed.get()));
}

std::pair<const Certificate*, Key> find_pair(const proto::Credential& credential, std::span<const Certificate> given) {
  require_readable_key(credential, given);
  if (credential.key().parts().empty()) throw Failure(proto::Error::OPTION, "no key was given", "keyfile");
  auto keys = load_keys(credential.key(), credential.has_password() ? Password(credential.password()) : std::nullopt);
  for (const Certificate& certificate : given) {
    for (Key& key : keys) {
      if (X509_check_private_key(certificate.parsed.get(), key.get()) == 1) return {&certificate, std::move(key)};
    }
  }
  ERR_clear_error();
  const std::string& file = credential.certificates(0).file();
  throw source_failure(credential.key(),
                       "the key does not match the certificate" + (file.empty() ? "" : " in " + file));
}

bool suits(const Credential& credential, const SSL* ssl, const Algorithms& algorithms, SuiteKeys suite_keys) {
  const int version = SSL_version(ssl);
  const bool is_rsa = EVP_PKEY_id(credential.key()) == EVP_PKEY_RSA;
  if (version < TLS1_3_VERSION && !(is_rsa ? suite_keys.rsa : suite_keys.ecdsa)) return false;
  const std::uint16_t* first = nullptr;
  const std::size_t count = SSL_get0_peer_verify_algorithms(ssl, &first);
  return std::ranges::any_of(algorithms.signature_schemes(), [&](std::uint16_t scheme) {
    return can_sign(credential.key(), scheme, version) && std::find(first, first + count, scheme) != first + count;
  });
}

// Ranks keys in the order of OTP's ssl. Few peers of TLS 1.2 can take Ed25519.
int rank_of(const EVP_PKEY* key, int version) {
  if (EVP_PKEY_id(key) == EVP_PKEY_ED25519) return version >= TLS1_3_VERSION ? 3 : 1;
  return EVP_PKEY_id(key) == EVP_PKEY_EC ? 2 : 0;
}

}  // namespace

Credential::Credential(const proto::Credential& credential, std::span<const Certificate> trusted) {
  const std::vector<Certificate> given = load_given(credential);
  auto [leaf, key] = find_pair(credential, given);
  if (const auto weakness = weakness_of(key.get())) throw source_failure(credential.key(), *weakness);
  key_ = std::move(key);
  fingerprint_ = Digest().add(view_of(leaf->der.get())).finish();
  description_ = describe_own(*leaf, credential.certificates(0).file());
  for (Certificate& each : build_chain(*leaf, given, trusted)) {
    issuers_.push_back(own(X509_NAME_dup(X509_get_issuer_name(each.parsed.get()))));
    chain_.push_back(std::move(each.der));
  }
  ERR_clear_error();

  const auto context = own(SSL_CTX_new(TLS_with_buffers_method()));
  if (!install(own(SSL_new(context.get())).get())) {
    ERR_clear_error();
    throw source_failure(credential.certificates(0), "the certificate's key type or key usage is not one for TLS");
  }
}

bool Credential::install(SSL* ssl) const {
  std::vector<CRYPTO_BUFFER*> chain;
  chain.reserve(chain_.size());
  for (const auto& each : chain_) chain.push_back(each.get());
  return SSL_set_chain_and_key(ssl, chain.data(), chain.size(), key_.get(), nullptr) == 1;
}

bool Credential::is_issued_under(const STACK_OF(CRYPTO_BUFFER) * authorities) const {
  for (std::size_t index = 0; index < sk_CRYPTO_BUFFER_num(authorities); ++index) {
    const CRYPTO_BUFFER* der = sk_CRYPTO_BUFFER_value(authorities, index);
    const std::uint8_t* bytes = CRYPTO_BUFFER_data(der);
    const bssl::UniquePtr<X509_NAME> name(d2i_X509_NAME(nullptr, &bytes, static_cast<long>(CRYPTO_BUFFER_len(der))));
    const auto is_named = [&](const auto& issuer) { return X509_NAME_cmp(issuer.get(), name.get()) == 0; };
    if (name && std::ranges::any_of(issuers_, is_named)) return true;
  }
  ERR_clear_error();
  return false;
}

// An authority that the server named counts most. Then elliptic curves, which sign many times faster than RSA.
//
// Like OTP's ssl, a TLS 1.3 client keeps back a chain that leads to none of the named authorities. A certificate
// without a chain is sent all the same, since the server may have the issuers that are missing.
const Credential* choose_credential(const Credentials& credentials, const SSL* ssl, const Algorithms& algorithms,
                                    SuiteKeys suite_keys) {
  const auto* authorities = SSL_is_server(ssl) ? nullptr : SSL_get0_server_requested_CAs(ssl);
  const bool must_be_named = sk_CRYPTO_BUFFER_num(authorities) > 0 && SSL_version(ssl) >= TLS1_3_VERSION;
  const Credential* best = nullptr;
  std::tuple<bool, int> best_merit;
  for (const auto& each : credentials) {
    if (!suits(*each, ssl, algorithms, suite_keys)) continue;
    const bool is_named = each->is_issued_under(authorities);
    if (must_be_named && !is_named && each->has_chain()) continue;
    const std::tuple merit(is_named, rank_of(each->key(), SSL_version(ssl)));
    if (best != nullptr && merit <= best_merit) continue;
    best = each.get();
    best_merit = merit;
  }
  return best;
}

}  // namespace ssl2::tls
