#pragma once

#include <openssl/aead.h>

#include "service/record/keys.h"

namespace ssl2::record {

// Seals and opens single records under a key's current sequence number, which the caller advances.
//
// An expanded key takes 576 bytes and about as long to make as to fetch from a cold cache. So a connection keeps none,
// and this object lives on the stack for one batch of records.
class Aead {
 public:
  explicit Aead(const TrafficKey& key);
  Aead(const Aead&) = delete;
  Aead& operator=(const Aead&) = delete;
  ~Aead();

  // The size of the whole record that carries this much content.
  [[nodiscard]] std::size_t sealed_size(std::size_t content_bytes) const;
  // `content` may change meanwhile: the tag is computed from the ciphertext, which is in `record`.
  void seal(ContentType type, ConstBytes content, Bytes record) const;

  // What lies between a record's nonce and its tag. Nothing if the record is too short to have them.
  [[nodiscard]] std::optional<Bytes> ciphertext_of(Bytes record) const;
  // Decrypts the ciphertext's first bytes into `head`, and the rest into `tail`. Returns false if the tag is wrong.
  // `head` may be the ciphertext itself.
  [[nodiscard]] bool open(ConstBytes record, Bytes head, Bytes tail = {}) const;

 private:
  // RFC 5246's additional data: the sequence number, the type, the version and the content's length.
  using Tls12Header = std::array<std::byte, sizeof(std::uint64_t) + kHeaderBytes>;

  [[nodiscard]] std::array<std::byte, kNonceBytes> nonce_of(ConstBytes record) const;
  CRYPTO_IVEC additional_data(ConstBytes record, std::size_t content_bytes, Tls12Header& storage) const;

  const TrafficKey& key_;
  std::size_t explicit_nonce_bytes_;
  EVP_AEAD_CTX context_;
};

}  // namespace ssl2::record
