#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/boringssl.h"
#include "service/tls/offer.h"

namespace ssl2::tls {

// The versions, cipher suites, groups and signature schemes that a configuration allows and the library has.
class Algorithms {
 public:
  // Throws Failure if a list leaves nothing to use.
  explicit Algorithms(const proto::TlsConfig& config);

  void apply(SSL_CTX* context) const;
  void apply(SSL* ssl) const;
  // For a server, once the version is settled.
  void apply_version(SSL* ssl) const;

  // What is wrong with a finished handshake's algorithms. A client offers one list of groups for both versions, and
  // one that paused may have been given new lists after it sent its hello.
  [[nodiscard]] std::optional<std::string> objection(const SSL* ssl) const;

  // The result has no ALPN protocols.
  [[nodiscard]] Offer offer() const;
  [[nodiscard]] bool allows_cipher(std::uint16_t id) const;
  [[nodiscard]] std::span<const std::uint16_t> signature_schemes() const { return signature_schemes_; }

 private:
  void choose_versions(const proto::TlsConfig& config);
  void set_tls13_ciphers(SSL* ssl) const;

  std::vector<std::uint16_t> ciphers_;
  std::string tls12_cipher_names_;
  std::vector<std::uint16_t> groups_;  // For TLS 1.3.
  std::vector<std::uint16_t> curves_;  // For TLS 1.2.
  std::vector<std::uint16_t> offered_groups_;
  std::vector<std::uint16_t> signature_schemes_;
  bool follows_client_order_;
  std::uint16_t min_version_ = 0;
  std::uint16_t max_version_ = 0;
};

// Whether `key` can sign a handshake of this version under this scheme.
bool can_sign(const EVP_PKEY* key, std::uint16_t scheme, int version);

// Says what is wrong with a key that is below the strength floor.
std::optional<std::string> weakness_of(const EVP_PKEY* key);

}  // namespace ssl2::tls
