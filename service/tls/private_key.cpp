#include "service/tls/private_key.h"

#include <openssl/pkcs8.h>

#include <algorithm>
#include <array>

#include "service/hex.h"

namespace ssl2::tls {
namespace {

// Deriving a key stalls the worker. BoringSSL alone would allow a client a hundred times this.
constexpr std::uint64_t kMaxPasswordIterations = 1'000'000;
constexpr int kMaxParameterNesting = 6;

// OTP's public_key writes an Ed25519 key in the form of SEC 1, with its OID in the place of a curve.
Key parse_sec1_ed25519(std::string_view der) {
  CBS reader = reader_of(der);
  CBS fields;
  CBS secret;
  CBS parameters;
  CBS curve;
  const bool fits = CBS_get_asn1(&reader, &fields, CBS_ASN1_SEQUENCE) &&
                    CBS_get_asn1(&fields, nullptr, CBS_ASN1_INTEGER) &&
                    CBS_get_asn1(&fields, &secret, CBS_ASN1_OCTETSTRING) &&
                    CBS_get_asn1(&fields, &parameters, CBS_ASN1_CONTEXT_SPECIFIC | CBS_ASN1_CONSTRUCTED) &&
                    CBS_get_asn1(&parameters, &curve, CBS_ASN1_OBJECT) && OBJ_cbs2nid(&curve) == NID_ED25519;
  return Key(fits ? EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, CBS_data(&secret), CBS_len(&secret))
                  : nullptr);
}

Key parse_plain(std::string_view der) {
  const std::uint8_t* bytes = bytes_of(der);
  Key key(d2i_AutoPrivateKey(nullptr, &bytes, static_cast<long>(der.size())));
  return key ? std::move(key) : parse_sec1_ed25519(der);
}

// The algorithm of an EncryptedPrivateKeyInfo.
std::optional<CBS> pkcs8_encryption(std::string_view der) {
  CBS reader = reader_of(der);
  CBS info;
  CBS algorithm;
  const bool fits = CBS_get_asn1(&reader, &info, CBS_ASN1_SEQUENCE) &&
                    CBS_get_asn1(&info, &algorithm, CBS_ASN1_SEQUENCE) &&
                    CBS_peek_asn1_tag(&info, CBS_ASN1_OCTETSTRING);
  return fits ? std::optional(algorithm) : std::nullopt;
}

// Every scheme keeps its iteration count in an INTEGER, each at a depth of its own.
std::uint64_t largest_integer(CBS parameters, int nesting = 0) {  // NOLINT(misc-no-recursion)
  std::uint64_t largest = 0;
  while (CBS_len(&parameters) > 0 && nesting < kMaxParameterNesting) {
    std::uint64_t value = 0;
    CBS inner;
    const bool nested = CBS_peek_asn1_tag(&parameters, CBS_ASN1_SEQUENCE) != 0;
    if (CBS_peek_asn1_tag(&parameters, CBS_ASN1_INTEGER)) {
      if (!CBS_get_asn1_uint64(&parameters, &value)) return UINT64_MAX;
    } else if (!CBS_get_any_asn1(&parameters, &inner, nullptr)) {
      break;
    } else if (nested) {
      value = largest_integer(inner, nesting + 1);
    }
    largest = std::max(largest, value);
  }
  return largest;
}

Key decrypt_pkcs8(const Block& block, const std::string& password) {
  CBS reader = reader_of(block.der);
  return Key(PKCS8_parse_encrypted_private_key(&reader, password.data(), password.size()));
}

Key decrypt_traditional(const Block& block, const std::string& password) {
  const std::size_t comma = block.dek_info.find(',');
  const EVP_CIPHER* cipher = EVP_get_cipherbyname(block.dek_info.substr(0, comma).c_str());
  const std::string iv = from_hex(block.dek_info.substr(comma + 1)).value_or("");
  if (cipher == nullptr || EVP_CIPHER_mode(cipher) != EVP_CIPH_CBC_MODE || iv.size() != EVP_CIPHER_iv_length(cipher)) {
    throw DamagedBlock(block.place + " has a DEK-Info that is damaged or names an unsupported cipher");
  }
  std::array<std::uint8_t, EVP_MAX_KEY_LENGTH> key{};
  must(EVP_BytesToKey(cipher, EVP_md5(), bytes_of(iv), bytes_of(password), password.size(), 1, key.data(), nullptr));
  std::string plain(block.der.size() + EVP_MAX_BLOCK_LENGTH, '\0');
  std::uint8_t* out = writable_bytes_of(plain);
  int size = 0;
  int last = 0;
  bssl::ScopedEVP_CIPHER_CTX state;
  const bool opened =
      EVP_DecryptInit_ex(state.get(), cipher, nullptr, key.data(), bytes_of(iv)) &&
      EVP_DecryptUpdate(state.get(), out, &size, bytes_of(block.der), static_cast<int>(block.der.size())) &&
      EVP_DecryptFinal_ex(state.get(), out + size, &last);
  return opened ? parse_plain(view_of(out, size + last)) : nullptr;
}

}  // namespace

std::uint64_t password_iterations(const Block& block) {
  const auto algorithm = pkcs8_encryption(block.der);
  const std::uint64_t iterations = algorithm ? largest_integer(*algorithm) : 0;
  if (iterations <= kMaxPasswordIterations) return iterations;
  throw DamagedBlock(block.place + " is encrypted with more than " + std::to_string(kMaxPasswordIterations) +
                     " iterations");
}

Key read_private_key(const Block& block, const Password& password) {
  const auto algorithm = pkcs8_encryption(block.der);
  if (!algorithm && block.dek_info.empty()) {
    Key key = parse_plain(block.der);
    if (key || !block.label.ends_with("PRIVATE KEY")) return key;
    throw DamagedBlock(block.place + " is damaged, or is not an RSA, Ed25519, P-256, P-384 or P-521 key");
  }
  if (!password) throw DamagedBlock(block.place + " is encrypted, and no password was given");
  Key key =
      block.dek_info.empty() && algorithm ? decrypt_pkcs8(block, *password) : decrypt_traditional(block, *password);
  if (key) return key;
  throw DamagedBlock(block.place + " cannot be decrypted: the password is wrong, or the cipher is unsupported");
}

}  // namespace ssl2::tls
