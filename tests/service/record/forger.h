#pragma once

#include <openssl/aead.h>

#include <stdexcept>
#include <string>

#include "tests/service/record/pipe.h"

namespace ssl2::record::test {

inline std::string big_endian(std::uint64_t number, std::size_t width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
  return bytes;
}

inline std::string with_length(std::size_t width, const std::string& bytes) {
  return big_endian(bytes.size(), width) + bytes;
}

inline std::string message(MessageType type, const std::string& body) {
  return static_cast<char>(type) + with_length(3, body);
}

inline std::string ticket(const std::string& identity, const std::string& extensions = "") {
  return message(MessageType::new_session_ticket,
                 "lifeage_" + with_length(1, "n") + with_length(2, identity) + with_length(2, extensions));
}

// A peer that holds a key and seals whatever it likes. It shares no framing code with the product.
struct Forger {
  std::string seal(ContentType type, const std::string& content, std::size_t padding = 0) {
    if (!key.is_tls13()) return seal_as_is(type, content);
    return seal_as_is(ContentType::data, content + static_cast<char>(type) + std::string(padding, '\0'));
  }

  std::string update_key(bool ask) {
    std::string record = seal(ContentType::handshake, message(MessageType::key_update, big_endian(ask ? 1 : 0, 1)));
    if (key.is_tls13()) key = key.next();
    return record;
  }

  std::string seal_as_is(ContentType outer_type, const std::string& plaintext) {
    const bool is_chacha = key.suite.cipher == Cipher::chacha20_poly1305;
    const std::string sequence = big_endian(key.sequence, 8);
    // A peer may choose the part of its nonce that it sends, so this one is not the sequence number.
    const std::string sent = key.is_tls13() || is_chacha ? "" : big_endian(~key.sequence, 8);
    std::string nonce = std::string(4, '\0') + (sent.empty() ? sequence : sent);
    for (std::size_t at = 0; at < nonce.size(); ++at) nonce[at] ^= static_cast<char>(key.iv[at]);
    const std::string start = static_cast<char>(outer_type) + std::string("\3\3");
    std::string sealed(plaintext.size() + kTagBytes, '\0');
    const std::string header = start + big_endian(sent.size() + sealed.size(), 2);
    const std::string covered = key.is_tls13() ? header : sequence + start + big_endian(plaintext.size(), 2);

    const EVP_AEAD* gcm = key.suite.cipher == Cipher::aes128_gcm ? EVP_aead_aes_128_gcm() : EVP_aead_aes_256_gcm();
    const EVP_AEAD* aead = is_chacha ? EVP_aead_chacha20_poly1305() : gcm;
    bssl::ScopedEVP_AEAD_CTX context;
    std::size_t size = 0;
    if (!EVP_AEAD_CTX_init(context.get(), aead, raw(key.key), EVP_AEAD_key_length(aead), kTagBytes, nullptr) ||
        !EVP_AEAD_CTX_seal(context.get(), writable_raw(std::as_writable_bytes(std::span(sealed))), &size, sealed.size(),
                           raw(bytes_of(nonce)), nonce.size(), raw(bytes_of(plaintext)), plaintext.size(),
                           raw(bytes_of(covered)), covered.size())) {
      throw std::logic_error("the forger could not seal");
    }
    ++key.sequence;
    return header + sent + sealed;
  }

  TrafficKey key;
};

}  // namespace ssl2::record::test
