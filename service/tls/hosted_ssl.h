#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "schemas/error.pb.h"
#include "service/tls/boringssl.h"
#include "service/tls/session.h"

namespace ssl2::tls {

// An SSL tied to its host: ciphertext and notices go there, and alerts become errors.
class HostedSsl {
 public:
  static void install_callbacks(SSL_CTX* context, bool log_keys);

  HostedSsl(SSL_CTX* context, SessionHost& host);
  HostedSsl(const HostedSsl&) = delete;
  HostedSsl& operator=(const HostedSsl&) = delete;

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }

  void note_hello_version(std::uint16_t version) { peer_knows_tls12_ = version >= TLS1_2_VERSION; }

  // Gives the reason for a failure that we are about to cause. The first one given stands.
  void explain(std::string reason);
  // Sends a fatal alert, outside any call into BoringSSL.
  void refuse(std::uint8_t alert, std::string reason);
  // Keeps the reason why a call has just failed, and empties the thread's error queue.
  void record_failure();

  [[nodiscard]] bool has_failed() const { return failed_; }
  [[nodiscard]] proto::Error error() const;

 private:
  static HostedSsl& of(const SSL* ssl);
  static const BIO_METHOD* bio_method();
  void push(std::span<const std::byte> records);

  SessionHost& host_;
  bssl::UniquePtr<SSL> ssl_;
  std::string reason_;
  std::optional<std::uint8_t> alert_;
  std::uint8_t tickets_ = 0;
  bool alert_received_ = false;
  bool failed_ = false;
  bool peer_knows_tls12_ = false;
};

// Empty if it cannot be resumed.
std::string encode_session(const SSL_SESSION* session);

}  // namespace ssl2::tls
