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

// An SSL tied to its host for the handshake: ciphertext and notices go there, and alerts become errors.
class HostedSsl {
 public:
  static void install_callbacks(SSL_CTX* context, bool log_keys);

  HostedSsl(SSL_CTX* context, SessionHost& host);
  HostedSsl(const HostedSsl&) = delete;
  HostedSsl& operator=(const HostedSsl&) = delete;

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }
  [[nodiscard]] SessionHost& host() const { return *host_; }
  void set_host(SessionHost& host) { host_ = &host; }
  // Gives the SSL away, unable to read or write.
  bssl::UniquePtr<SSL> disconnect();

  // From now on, the host gets a notice for each message, and for a hello at which a server has paused.
  void trace();

  void note_client_hello(const SSL_CLIENT_HELLO& hello, bool alerts_like_otp);
  // The ClientHello that a server has received, inside BoringSSL's buffer. That may move at the next read, and from
  // then on this is null.
  [[nodiscard]] const SSL_CLIENT_HELLO* client_hello() const { return client_hello_ ? &*client_hello_ : nullptr; }
  // From here on, an alert from the peer may be its verdict on our own certificate.
  void note_peer_certificates() { has_peer_certificates_ = true; }
  [[nodiscard]] bool has_peer_certificates() const { return has_peer_certificates_; }
  // The most plaintext that the peer wants in one record.
  [[nodiscard]] std::uint16_t fragment_bytes() const { return fragment_bytes_; }
  // TLS 1.3's, once the handshake has finished.
  [[nodiscard]] const record::Secret<record::kMaxHashBytes>& exporter_secret() const { return exporter_secret_; }

  // Gives the reason for a failure that we are about to cause. The first one given stands.
  // `unsupported` is that of proto::Error.
  void explain(std::string reason, bool unsupported = false);
  // The same for the diagnosis of proto::Error.
  void diagnose(std::string diagnosis);
  // Sends a fatal alert, outside any call into BoringSSL.
  void refuse(std::uint8_t alert, std::string reason);
  // Keeps the reason why a call has just failed, and empties the thread's error queue.
  void record_failure();

  [[nodiscard]] bool has_failed() const { return failed_; }
  [[nodiscard]] std::optional<std::uint8_t> received_alert() const { return alert_received_ ? alert_ : std::nullopt; }
  [[nodiscard]] std::string_view server_name() const;
  [[nodiscard]] proto::Error error() const;

 private:
  static HostedSsl& of(const SSL* ssl);
  static const BIO_METHOD* bio_method();
  std::size_t pull(std::span<std::byte> into);
  void push(std::span<const std::byte> records);
  void watch_for_plain_alert(std::span<const std::byte> pulled);
  void note_key_line(std::string_view line);
  void notify_trace(std::string line) const;

  SessionHost* host_;
  bssl::UniquePtr<SSL> ssl_;
  std::optional<SSL_CLIENT_HELLO> client_hello_;
  std::string reason_;
  std::string diagnosis_;
  std::optional<std::uint8_t> alert_;
  record::Secret<record::kMaxHashBytes> exporter_secret_;
  std::uint16_t fragment_bytes_ = record::kMaxPlaintextBytes;
  bool alert_received_ = false;
  bool after_plain_alert_header_ = false;
  bool traced_ = false;
  bool failed_ = false;
  bool unsupported_ = false;
  bool has_peer_certificates_ = false;
  bool alerts_like_otp_ = false;
  bool peer_knows_tls12_ = false;
};

proto::Error closed_error();
// `reason` explains an alert that we have raised, and may be empty.
proto::Error alert_error(bool is_server, std::uint8_t alert, bool received, std::string_view reason);

// Empty if it cannot be resumed.
std::string encode_session(const SSL_SESSION* session);

}  // namespace ssl2::tls
