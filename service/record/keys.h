// What a handshake leaves behind, and the keys that are derived from it. All of these are plain values.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "service/record/format.h"

namespace ssl2::saved {
class Session;
}

namespace ssl2::record {

void wipe(Bytes bytes);
void wipe(saved::Session& session);

template <std::size_t kSize>
struct Secret : std::array<std::byte, kSize> {
  Secret() : std::array<std::byte, kSize>{} {}
  Secret(const Secret&) = default;
  Secret& operator=(const Secret&) = default;
  ~Secret() { wipe(*this); }
};

inline constexpr std::size_t kMaxHashBytes = 48;
inline constexpr std::size_t kNonceBytes = 12;

std::size_t hash_bytes(Cipher cipher);
std::size_t key_bytes(Cipher cipher);

// Protects one direction.
struct TrafficKey {
  // TLS 1.3. The secret has hash_bytes(cipher) bytes.
  static TrafficKey from_secret(Cipher cipher, ConstBytes secret, std::uint64_t sequence = 0);
  // TLS 1.2: the part of the key block with which `sender` writes.
  static TrafficKey from_key_block(Cipher cipher, ConstBytes block, Role sender, std::uint64_t sequence);

  // The key that follows a KeyUpdate.
  [[nodiscard]] TrafficKey next() const;
  // One more record would repeat a sequence number, and so a nonce.
  [[nodiscard]] bool exhausted() const { return sequence == UINT64_MAX; }
  [[nodiscard]] bool is_tls13() const { return suite.version == Version::tls13; }

  std::uint64_t sequence = 0;  // Of the next record.
  Suite suite{};
  Secret<kMaxHashBytes> secret;
  Secret<32> key;
  Secret<kNonceBytes> iv;
};

// Keying material for the application: RFC 5705, and section 7.5 of RFC 8446.
struct Exporter {
  // The most that TLS 1.3 can derive with SHA-256.
  static constexpr std::size_t kMaxBytes = std::size_t{255} * 32;

  // Nothing if the label or the context is too long for the version. `size` is at most kMaxBytes.
  [[nodiscard]] std::optional<std::string> derive(std::string_view label, std::optional<std::string_view> context,
                                                  std::size_t size) const;

  // With the suite, which the record layer's restore() needs too.
  void save(saved::Session& into) const;
  static Exporter restore(const saved::Session& session);

  Suite suite{};
  Secret<kMaxHashBytes> secret;  // The master secret in TLS 1.2, and the exporter secret in TLS 1.3.
  std::array<std::byte, 32> client_random{};
  std::array<std::byte, 32> server_random{};
};

}  // namespace ssl2::record
