#include "service/tls/algorithms.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "service/failure.h"

namespace ssl2::tls {
namespace {

using Ids = google::protobuf::RepeatedField<std::uint32_t>;

constexpr int kMinRsaBits = 2048;
constexpr int kMinCurveBits = 256;

constexpr std::uint16_t kAes128 = 0x1301;
constexpr std::uint16_t kAes256 = 0x1302;
constexpr std::uint16_t kChaCha = 0x1303;

// Each list is everything that may be used, in the default order of preference.
constexpr auto kCiphers =
    std::to_array<std::uint16_t>({kAes128, kAes256, kChaCha, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8});

constexpr auto kSignatureSchemes = std::to_array<std::uint16_t>({
    SSL_SIGN_ECDSA_SECP256R1_SHA256,
    SSL_SIGN_ECDSA_SECP384R1_SHA384,
    SSL_SIGN_ECDSA_SECP521R1_SHA512,
    SSL_SIGN_ED25519,
    SSL_SIGN_RSA_PSS_RSAE_SHA256,
    SSL_SIGN_RSA_PSS_RSAE_SHA384,
    SSL_SIGN_RSA_PSS_RSAE_SHA512,
    SSL_SIGN_RSA_PKCS1_SHA256,
    SSL_SIGN_RSA_PKCS1_SHA384,
    SSL_SIGN_RSA_PKCS1_SHA512,
});

constexpr auto kCurves =
    std::to_array<std::uint16_t>({SSL_GROUP_X25519, SSL_GROUP_SECP256R1, SSL_GROUP_SECP384R1, SSL_GROUP_SECP521R1});

bool contains(const auto& ids, auto id) {
  return std::any_of(ids.begin(), ids.end(), [&](auto each) { return std::cmp_equal(each, id); });
}

bool is_tls13_cipher(std::uint16_t id) { return id >= kAes128 && id <= kChaCha; }

std::vector<std::uint16_t> choose(const Ids& wanted, std::span<const std::uint16_t> known, const std::string& option) {
  if (wanted.empty()) return {known.begin(), known.end()};
  std::vector<std::uint16_t> chosen;
  for (const std::uint32_t id : wanted) {
    if (contains(known, id) && !contains(chosen, id)) chosen.push_back(static_cast<std::uint16_t>(id));
  }
  if (chosen.empty()) throw Failure(proto::Error::OPTION, "the engine supports none of these", option);
  return chosen;
}

// TLS 1.3 has the curves of TLS 1.2, and post-quantum groups. ML-KEM alone is used only on request.
std::vector<std::uint16_t> choose_groups(const Ids& wanted) {
  std::vector<std::uint16_t> known{SSL_GROUP_X25519_MLKEM768};
  if (!wanted.empty()) known.push_back(SSL_GROUP_MLKEM1024);
  known.insert(known.end(), kCurves.begin(), kCurves.end());
  return choose(wanted, known, "supported_groups");
}

}  // namespace

Algorithms::Algorithms(const proto::TlsConfig& config)
    : ciphers_(choose(config.ciphers(), kCiphers, "ciphers")),
      groups_(choose_groups(config.groups())),
      curves_(choose(config.curves(), kCurves, "eccs")),
      signature_schemes_(choose(config.signature_schemes(), kSignatureSchemes, "signature_algs")),
      follows_client_order_(config.server() && !config.honor_cipher_order()) {
  for (const std::uint16_t id : ciphers_) {
    if (is_tls13_cipher(id)) continue;
    if (!tls12_cipher_names_.empty()) tls12_cipher_names_ += ':';
    tls12_cipher_names_ += SSL_CIPHER_get_name(SSL_get_cipher_by_value(id));
  }
  choose_versions(config);
  offered_groups_ = max_version_ < TLS1_3_VERSION ? curves_ : groups_;
  // A client's hello has one list for both versions. A server that takes TLS 1.2 should find an allowed curve first.
  if (!config.server() && min_version_ < TLS1_3_VERSION) {
    std::stable_partition(offered_groups_.begin(), offered_groups_.end(),
                          [&](std::uint16_t id) { return contains(curves_, id) || !contains(kCurves, id); });
  }
}

// A version for which no suite is left is not offered.
void Algorithms::choose_versions(const proto::TlsConfig& config) {
  const auto wanted = [&](std::uint16_t id) { return config.versions().empty() || contains(config.versions(), id); };
  const bool tls12 = wanted(TLS1_2_VERSION) && !tls12_cipher_names_.empty();
  const bool tls13 = wanted(TLS1_3_VERSION) && std::ranges::any_of(ciphers_, is_tls13_cipher);
  if (!tls12 && !tls13) throw Failure(proto::Error::OPTION, "none of these suits the versions asked for", "ciphers");
  min_version_ = tls12 ? TLS1_2_VERSION : TLS1_3_VERSION;
  max_version_ = tls13 ? TLS1_3_VERSION : TLS1_2_VERSION;
}

void Algorithms::apply(SSL_CTX* context) const {
  if (!tls12_cipher_names_.empty()) must(SSL_CTX_set_strict_cipher_list(context, tls12_cipher_names_.c_str()));
}

void Algorithms::apply(SSL* ssl) const {
  set_tls13_ciphers(ssl);
  SSL_clear_options(ssl, SSL_OP_CIPHER_SERVER_PREFERENCE);
  if (!follows_client_order_) SSL_set_options(ssl, SSL_OP_CIPHER_SERVER_PREFERENCE);
  must(SSL_set_min_proto_version(ssl, min_version_));
  must(SSL_set_max_proto_version(ssl, max_version_));
  must(SSL_set1_group_ids(ssl, offered_groups_.data(), offered_groups_.size()));
  must(SSL_set_verify_algorithm_prefs(ssl, signature_schemes_.data(), signature_schemes_.size()));
  must(SSL_set_signing_algorithm_prefs(ssl, signature_schemes_.data(), signature_schemes_.size()));
}

void Algorithms::apply_version(SSL* ssl) const {
  if (SSL_version(ssl) < TLS1_3_VERSION) must(SSL_set1_group_ids(ssl, curves_.data(), curves_.size()));
}

void Algorithms::set_tls13_ciphers(SSL* ssl) const {
  std::vector<std::uint16_t> ids;
  std::ranges::copy_if(ciphers_, std::back_inserter(ids), is_tls13_cipher);
  if (ids.empty()) return;
  std::vector<std::uint32_t> flags(ids.size(), follows_client_order_ ? SSL_CIPHER_FLAG_EQUAL_PREFERENCE_WITH_NEXT : 0);
  flags.back() = 0;
  must(SSL_set1_tls13_ciphers(ssl, ids.data(), flags.data(), ids.size()));
}

std::optional<std::string> Algorithms::objection(const SSL* ssl) const {
  const auto left_out = [](const std::string& what, const std::string& option) {
    return what + " was negotiated, which the option " + option + " leaves out";
  };
  const SSL_CIPHER* cipher = SSL_get_current_cipher(ssl);
  if (SSL_version(ssl) < min_version_ || SSL_version(ssl) > max_version_) {
    return left_out(SSL_get_version(ssl), "versions");
  }
  if (!allows_cipher(SSL_CIPHER_get_protocol_id(cipher))) return left_out(SSL_CIPHER_standard_name(cipher), "ciphers");
  const bool is_tls13 = SSL_version(ssl) >= TLS1_3_VERSION;
  const std::uint16_t group = SSL_get_group_id(ssl);
  if (!contains(is_tls13 ? groups_ : curves_, group)) {
    const char* name = SSL_get_group_name(group);
    return left_out(name != nullptr ? name : "an unknown group", is_tls13 ? "supported_groups" : "eccs");
  }
  const std::uint16_t scheme = SSL_get_peer_signature_algorithm(ssl);
  if (scheme != 0 && !contains(signature_schemes_, scheme)) return left_out("a signature scheme", "signature_algs");
  return std::nullopt;
}

Offer Algorithms::offer() const {
  Offer offer{{max_version_}, {}, offered_groups_, signature_schemes_, {}};
  if (min_version_ < max_version_) offer.versions.push_back(min_version_);
  std::ranges::copy_if(ciphers_, std::back_inserter(offer.ciphers), [&](std::uint16_t id) {
    return is_tls13_cipher(id) ? max_version_ == TLS1_3_VERSION : min_version_ == TLS1_2_VERSION;
  });
  return offer;
}

bool Algorithms::allows_cipher(std::uint16_t id) const { return contains(ciphers_, id); }

bool can_sign(const EVP_PKEY* key, std::uint16_t scheme, int version) {
  const int type = EVP_PKEY_id(key);
  if (SSL_get_signature_algorithm_key_type(scheme) != type) return false;
  if (version < TLS1_3_VERSION || type == EVP_PKEY_ED25519) return true;
  if (type == EVP_PKEY_RSA) return SSL_is_signature_algorithm_rsa_pss(scheme) != 0;
  const int bits = EVP_PKEY_bits(key);
  return (scheme == SSL_SIGN_ECDSA_SECP256R1_SHA256 && bits == 256) ||
         (scheme == SSL_SIGN_ECDSA_SECP384R1_SHA384 && bits == 384) ||
         (scheme == SSL_SIGN_ECDSA_SECP521R1_SHA512 && bits == 521);
}

std::optional<std::string> weakness_of(const EVP_PKEY* key) {
  const int type = EVP_PKEY_id(key);
  if (type == EVP_PKEY_DSA) return "DSA keys are not supported";
  if (type != EVP_PKEY_RSA && type != EVP_PKEY_EC) return std::nullopt;
  const int least = type == EVP_PKEY_RSA ? kMinRsaBits : kMinCurveBits;
  if (EVP_PKEY_bits(key) >= least) return std::nullopt;
  return "the key has " + std::to_string(EVP_PKEY_bits(key)) + " bits, and " + std::to_string(least) + " are needed";
}

}  // namespace ssl2::tls
