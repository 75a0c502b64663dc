#pragma once

#include <memory>
#include <optional>
#include <string>

#include "service/tls/compiled_context.h"
#include "service/tls/hosted_ssl.h"
#include "service/tls/session.h"

namespace ssl2::tls {

// The decisions that BoringSSL asks for during one handshake. It is dropped when the handshake ends.
class Handshake {
 public:
  static void install_callbacks(SSL_CTX* context);

  // Throws Failure.
  Handshake(HostedSsl& hosted, std::shared_ptr<const Context> context, proto::HandshakeParameters parameters);
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;
  ~Handshake();

  Session::Step advance(proto::HandshakeProgress& progress);
  void answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context);

  [[nodiscard]] const Context& context() const { return *context_; }

 private:
  static Handshake& of(const SSL* ssl);

  void adopt(std::shared_ptr<const Context> context);
  void start_client();
  void set_verify_mode();
  std::string bind_sessions(std::string_view server_name);
  Session::Step fail();
  Session::Step finish(proto::Established& established);

  ssl_select_cert_result_t on_client_hello(const SSL_CLIENT_HELLO& hello);
  bool on_certificate_needed();
  ssl_verify_result_t on_peer_certificates(std::uint8_t& alert);
  ssl_verify_result_t judge_peer(std::uint8_t& alert);

  HostedSsl& hosted_;
  SSL* ssl_;
  std::shared_ptr<const Context> context_;
  Credentials credentials_;
  proto::HandshakeParameters parameters_;
  SuiteKeys suite_keys_;
  std::optional<proto::HandshakeProgress> question_;
  // A TLS 1.2 client that is given a ticket takes its SHA-256 for the session's id.
  std::string ticket_digest_;
  bool hello_answered_ = false;
  bool peer_accepted_ = false;
};

}  // namespace ssl2::tls
