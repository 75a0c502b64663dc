#include "service/record/keys.h"

#include <openssl/digest.h>
#include <openssl/hkdf.h>
#include <openssl/mem.h>
#include <openssl/tls_prf.h>

#include <algorithm>
#include <new>

namespace ssl2::record {
namespace {

constexpr std::string_view kLabelPrefix = "tls13 ";
constexpr std::size_t kGcmSaltBytes = 4;

const EVP_MD* hash_of(Cipher cipher) { return cipher == Cipher::aes256_gcm ? EVP_sha384() : EVP_sha256(); }

ConstBytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

// With the sizes that are used here, BoringSSL fails only when memory runs out.
void require_memory(int result) {
  if (result != 1) throw std::bad_alloc();
}

void append_length(std::string& text, std::size_t length, std::size_t width) {
  text.resize(text.size() + width);
  write_big_endian(length, std::as_writable_bytes(std::span(text)).last(width));
}

// HKDF-Expand-Label, of section 7.1 of RFC 8446.
void expand_label(Cipher cipher, ConstBytes secret, std::string_view label, std::string_view context, Bytes into) {
  std::string info;
  append_length(info, into.size(), 2);
  append_length(info, kLabelPrefix.size() + label.size(), 1);
  info.append(kLabelPrefix).append(label);
  append_length(info, context.size(), 1);
  info.append(context);
  require_memory(HKDF_expand(writable_raw(into), into.size(), hash_of(cipher), raw(secret), hash_bytes(cipher),
                             raw(bytes_of(info)), info.size()));
}

std::string hash(Cipher cipher, std::string_view text) {
  std::string digest(hash_bytes(cipher), '\0');
  require_memory(EVP_Digest(text.data(), text.size(), writable_raw(std::as_writable_bytes(std::span(digest))), nullptr,
                            hash_of(cipher), nullptr));
  return digest;
}

bool export_tls13(const Exporter& from, std::string_view label, std::string_view context, Bytes into) {
  if (kLabelPrefix.size() + label.size() > UINT8_MAX) return false;
  const Cipher cipher = from.suite.cipher;
  Secret<kMaxHashBytes> derived;
  expand_label(cipher, from.secret, label, hash(cipher, ""), Bytes(derived).first(hash_bytes(cipher)));
  expand_label(cipher, derived, "exporter", hash(cipher, context), into);
  return true;
}

bool export_tls12(const Exporter& from, std::string_view label, std::optional<std::string_view> context, Bytes into) {
  std::string seed(reinterpret_cast<const char*>(from.server_random.data()), from.server_random.size());
  if (context) {
    if (context->size() > UINT16_MAX) return false;
    append_length(seed, context->size(), 2);
    seed.append(*context);
  }
  require_memory(CRYPTO_tls1_prf(hash_of(from.suite.cipher), writable_raw(into), into.size(), raw(from.secret),
                                 from.secret.size(), raw(bytes_of(label)), label.size(), raw(from.client_random),
                                 from.client_random.size(), raw(bytes_of(seed)), seed.size()));
  return true;
}

}  // namespace

void wipe(Bytes bytes) { OPENSSL_cleanse(bytes.data(), bytes.size()); }

std::size_t hash_bytes(Cipher cipher) { return EVP_MD_size(hash_of(cipher)); }

std::size_t key_bytes(Cipher cipher) { return cipher == Cipher::aes128_gcm ? 16 : 32; }

TrafficKey TrafficKey::from_secret(Cipher cipher, ConstBytes secret, std::uint64_t sequence) {
  TrafficKey made;
  made.sequence = sequence;
  made.suite = {Version::tls13, cipher};
  std::ranges::copy(secret.first(hash_bytes(cipher)), made.secret.begin());
  expand_label(cipher, secret, "key", "", Bytes(made.key).first(key_bytes(cipher)));
  expand_label(cipher, secret, "iv", "", made.iv);
  return made;
}

// The block holds the client's key, the server's key, the client's IV and the server's IV.
TrafficKey TrafficKey::from_key_block(Cipher cipher, ConstBytes block, Role sender, std::uint64_t sequence) {
  const std::size_t key_size = key_bytes(cipher);
  const std::size_t iv_size = cipher == Cipher::chacha20_poly1305 ? kNonceBytes : kGcmSaltBytes;
  const std::size_t index = sender == Role::client ? 0 : 1;
  TrafficKey made;
  made.sequence = sequence;
  made.suite = {Version::tls12, cipher};
  std::ranges::copy(block.subspan(index * key_size, key_size), made.key.begin());
  std::ranges::copy(block.subspan(2 * key_size + index * iv_size, iv_size), made.iv.begin());
  return made;
}

TrafficKey TrafficKey::next() const {
  Secret<kMaxHashBytes> updated;
  expand_label(suite.cipher, secret, "traffic upd", "", Bytes(updated).first(hash_bytes(suite.cipher)));
  return from_secret(suite.cipher, updated);
}

std::optional<std::string> Exporter::derive(std::string_view label, std::optional<std::string_view> context,
                                            std::size_t size) const {
  std::string key(size, '\0');
  const Bytes into = std::as_writable_bytes(std::span(key));
  const bool fits = suite.version == Version::tls13 ? export_tls13(*this, label, context.value_or(""), into)
                                                    : export_tls12(*this, label, context, into);
  return fits ? std::optional(std::move(key)) : std::nullopt;
}

}  // namespace ssl2::record
