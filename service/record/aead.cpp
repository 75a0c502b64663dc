#include "service/record/aead.h"

#include <openssl/err.h>

#include <algorithm>
#include <stdexcept>

namespace ssl2::record {
namespace {

constexpr std::size_t kSequenceBytes = sizeof(std::uint64_t);

const EVP_AEAD* algorithm_of(Cipher cipher) {
  if (cipher == Cipher::chacha20_poly1305) return EVP_aead_chacha20_poly1305();
  return cipher == Cipher::aes128_gcm ? EVP_aead_aes_128_gcm() : EVP_aead_aes_256_gcm();
}

// Only AES-GCM in TLS 1.2 sends a part of its nonce.
std::size_t explicit_nonce_bytes(Suite suite) {
  return suite.version == Version::tls12 && suite.cipher != Cipher::chacha20_poly1305 ? kSequenceBytes : 0;
}

}  // namespace

Aead::Aead(const TrafficKey& key) : key_(key), explicit_nonce_bytes_(explicit_nonce_bytes(key.suite)) {
  const Cipher cipher = key.suite.cipher;
  if (!EVP_AEAD_CTX_init(&context_, algorithm_of(cipher), raw(key.key), key_bytes(cipher), kTagBytes, nullptr)) {
    throw std::logic_error("BoringSSL refused a traffic key");
  }
}

Aead::~Aead() {
  EVP_AEAD_CTX_cleanup(&context_);
  wipe(std::as_writable_bytes(std::span(&context_, 1)));
}

std::size_t Aead::sealed_size(std::size_t content_bytes) const {
  return kHeaderBytes + explicit_nonce_bytes_ + content_bytes + (key_.is_tls13() ? sizeof(ContentType) : 0) + kTagBytes;
}

void Aead::seal(ContentType type, ConstBytes content, Bytes record) const {
  record[0] = static_cast<std::byte>(key_.is_tls13() ? ContentType::data : type);
  write_big_endian(kRecordVersion, record.subspan(1, 2));
  write_big_endian(record.size() - kHeaderBytes, record.subspan(3, 2));
  write_big_endian(key_.sequence, record.subspan(kHeaderBytes, explicit_nonce_bytes_));

  std::uint8_t* ciphertext = writable_raw(record.subspan(kHeaderBytes + explicit_nonce_bytes_));
  const auto inner_type = static_cast<std::uint8_t>(type);
  const std::array<CRYPTO_IOVEC, 2> pieces{
      {{ciphertext, raw(content), content.size()}, {ciphertext + content.size(), &inner_type, 1}}};
  const auto nonce = nonce_of(record);
  Tls12Header storage;
  const CRYPTO_IVEC header = additional_data(record, content.size(), storage);
  std::size_t tag_bytes = 0;
  if (!EVP_AEAD_CTX_sealv(&context_, pieces.data(), key_.is_tls13() ? 2 : 1, writable_raw(record.last(kTagBytes)),
                          &tag_bytes, kTagBytes, raw(nonce), nonce.size(), &header, 1)) {
    throw std::logic_error("BoringSSL refused to seal a record");
  }
}

std::optional<Bytes> Aead::ciphertext_of(Bytes record) const {
  const std::size_t start = kHeaderBytes + explicit_nonce_bytes_;
  if (record.size() < start + kTagBytes) return std::nullopt;
  return record.subspan(start, record.size() - start - kTagBytes);
}

bool Aead::open(ConstBytes record, Bytes head, Bytes tail) const {
  const std::uint8_t* ciphertext = raw(record.subspan(kHeaderBytes + explicit_nonce_bytes_));
  const std::array<CRYPTO_IOVEC, 2> pieces{
      {{writable_raw(head), ciphertext, head.size()}, {writable_raw(tail), ciphertext + head.size(), tail.size()}}};
  const auto nonce = nonce_of(record);
  Tls12Header storage;
  const CRYPTO_IVEC header = additional_data(record, head.size() + tail.size(), storage);
  if (EVP_AEAD_CTX_openv_detached(&context_, pieces.data(), tail.empty() ? 1 : 2, raw(nonce), nonce.size(),
                                  raw(record.last(kTagBytes)), kTagBytes, &header, 1)) {
    return true;
  }
  ERR_clear_error();
  return false;
}

// Where the record has a part of the nonce, the IV ends in zeros.
std::array<std::byte, kNonceBytes> Aead::nonce_of(ConstBytes record) const {
  const ConstBytes sent = record.subspan(kHeaderBytes, explicit_nonce_bytes_);
  std::array<std::byte, kNonceBytes> nonce{};
  write_big_endian(sent.empty() ? key_.sequence : read_big_endian(sent), Bytes(nonce).last(kSequenceBytes));
  std::ranges::transform(nonce, key_.iv, nonce.begin(), std::bit_xor());
  return nonce;
}

CRYPTO_IVEC Aead::additional_data(ConstBytes record, std::size_t content_bytes, Tls12Header& storage) const {
  if (key_.is_tls13()) return {raw(record), kHeaderBytes};
  write_big_endian(key_.sequence, Bytes(storage).first(kSequenceBytes));
  std::ranges::copy(record.first(3), storage.begin() + kSequenceBytes);
  write_big_endian(content_bytes, Bytes(storage).last(2));
  return {raw(storage), storage.size()};
}

}  // namespace ssl2::record
