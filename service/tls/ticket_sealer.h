#pragma once

#include <openssl/aead.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

// Encrypts session tickets. A ticket is its key's name, a random nonce, and the session under XChaCha20-Poly1305,
// whose nonce is long enough to be drawn at random by any number of workers and hosts.
class TicketSealer {
 public:
  static constexpr std::size_t kNameBytes = 16;
  static constexpr std::size_t kNonceBytes = 24;
  static constexpr std::size_t kOverheadBytes = kNameBytes + kNonceBytes + 16;

  // The first secret seals, and all of them open.
  explicit TicketSealer(const std::vector<std::string>& secrets);

  // Each returns how many bytes it wrote, or nothing on failure.
  [[nodiscard]] std::optional<std::size_t> seal(std::span<const std::uint8_t> session,
                                                std::span<std::uint8_t> into) const;
  [[nodiscard]] std::optional<std::size_t> open(std::span<const std::uint8_t> ticket,
                                                std::span<std::uint8_t> into) const;

 private:
  struct NamedKey {
    std::string name;
    bssl::UniquePtr<EVP_AEAD_CTX> cipher;
  };

  std::vector<NamedKey> keys_;
};

std::string random_bytes(std::size_t size);

}  // namespace ssl2::tls
