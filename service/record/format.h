// The numbers of the TLS record protocol, from RFC 5246 and RFC 8446.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ssl2::record {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

enum class Version : std::uint8_t { tls12, tls13 };
// In every suite that we support, the cipher also decides the hash.
enum class Cipher : std::uint8_t { aes128_gcm, aes256_gcm, chacha20_poly1305 };
enum class Role : std::uint8_t { client, server };

struct Suite {
  Version version;
  Cipher cipher;
};

enum class ContentType : std::uint8_t { alert = 21, handshake = 22, data = 23 };
enum class MessageType : std::uint8_t { hello_request = 0, new_session_ticket = 4, key_update = 24 };
enum class AlertLevel : std::uint8_t { warning = 1, fatal = 2 };

// A peer may send any other value too.
enum class Alert : std::uint8_t {
  close_notify = 0,
  unexpected_message = 10,
  bad_record_mac = 20,
  record_overflow = 22,
  illegal_parameter = 47,
  decode_error = 50,
  decrypt_error = 51,
  protocol_version = 70,
  internal_error = 80,
  user_canceled = 90,
  no_renegotiation = 100,
};

// Why a connection has failed.
struct Fault {
  Alert alert;
  const char* reason;  // Null if the peer sent the alert.

  [[nodiscard]] bool received() const { return reason == nullptr; }
};

inline constexpr std::size_t kHeaderBytes = 5;
inline constexpr std::size_t kMessageHeaderBytes = 4;
inline constexpr std::size_t kTagBytes = 16;
inline constexpr std::size_t kMaxPlaintextBytes = std::size_t{16} * 1024;
// TLS 1.3 also labels its records as TLS 1.2.
inline constexpr std::uint16_t kRecordVersion = 0x0303;

inline std::uint64_t read_big_endian(ConstBytes bytes) {
  std::uint64_t number = 0;
  for (const std::byte each : bytes) number = number << 8U | std::to_integer<std::uint64_t>(each);
  return number;
}

inline void write_big_endian(std::uint64_t number, Bytes into) {
  for (auto each = into.rbegin(); each != into.rend(); ++each, number >>= 8U) *each = static_cast<std::byte>(number);
}

// For BoringSSL, whose bytes are unsigned chars.
inline const std::uint8_t* raw(ConstBytes bytes) { return reinterpret_cast<const std::uint8_t*>(bytes.data()); }
inline std::uint8_t* writable_raw(Bytes bytes) { return reinterpret_cast<std::uint8_t*>(bytes.data()); }

}  // namespace ssl2::record
