#include "service/tls/signature_rules.h"

#include <algorithm>

namespace ssl2::tls {
namespace {

// BoringSSL has no names for rsa_pss_pss_sha256 and its two followers, which OTP's ssl takes for PSS in a certificate.
constexpr std::uint32_t kRsaPssPssSha256 = 0x0809;
constexpr std::uint32_t kRsaPssPssSha384 = 0x080a;
constexpr std::uint32_t kRsaPssPssSha512 = 0x080b;

int pss_digest_of(const X509* certificate) {
  const ASN1_TYPE* encoded = X509_get0_tbs_sigalg(certificate)->parameter;
  if (encoded == nullptr || encoded->type != V_ASN1_SEQUENCE) return NID_undef;
  const std::uint8_t* bytes = ASN1_STRING_get0_data(encoded->value.sequence);
  const bssl::UniquePtr<RSA_PSS_PARAMS> parameters(
      d2i_RSA_PSS_PARAMS(nullptr, &bytes, ASN1_STRING_length(encoded->value.sequence)));
  return parameters && parameters->hashAlgorithm ? OBJ_obj2nid(parameters->hashAlgorithm->algorithm) : NID_undef;
}

// A scheme for RSA keys stands for PKCS #1 with its digest, whichever padding it gives a handshake.
bool is_signed_under(const X509* certificate, std::uint32_t id) {
  const int signature = X509_get_signature_nid(certificate);
  if (signature == NID_rsassaPss) {
    const int digest = pss_digest_of(certificate);
    return (id == kRsaPssPssSha256 && digest == NID_sha256) || (id == kRsaPssPssSha384 && digest == NID_sha384) ||
           (id == kRsaPssPssSha512 && digest == NID_sha512);
  }
  const auto scheme = static_cast<std::uint16_t>(id);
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
  return digest == NID_sha224 || digest == NID_sha1 || digest == NID_md5 || digest == NID_md4;
}

}  // namespace

SignatureRules::SignatureRules(const proto::TlsConfig& config)
    : has_own_list_(!config.certificate_signature_schemes().empty()) {
  const auto& schemes = has_own_list_ ? config.certificate_signature_schemes() : config.signature_schemes();
  schemes_.assign(schemes.begin(), schemes.end());
}

bool SignatureRules::allow(const X509* certificate) const {
  return (has_own_list_ || !has_weak_digest(certificate)) && options_allow(certificate);
}

bool SignatureRules::options_allow(const X509* certificate) const {
  const auto is_used = [&](std::uint32_t scheme) { return is_signed_under(certificate, scheme); };
  return schemes_.empty() || std::ranges::any_of(schemes_, is_used);
}

bool can_check_signature(const X509* issuer, const X509* subject) {
  const EVP_PKEY* key = X509_get0_pubkey(issuer);
  return key != nullptr && EVP_PKEY_id(key) != EVP_PKEY_DSA && X509_get_signature_nid(subject) != NID_undef;
}

std::string signature_name_of(const X509* certificate) {
  const int id = X509_get_signature_nid(certificate);
  return id == NID_undef ? "an unknown algorithm" : OBJ_nid2ln(id);
}

}  // namespace ssl2::tls
