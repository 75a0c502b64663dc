#pragma once

#include <span>

#include "service/record/layer.h"
#include "service/tls/boringssl.h"
#include "service/tls/hosted_ssl.h"
#include "service/tls/session.h"

namespace ssl2::tls {

// A record layer that goes on where the finished handshake of `ssl` has stopped. `ssl` must write nothing more, as it
// would repeat the layer's nonces.
record::Layer record_layer_of(const SSL* ssl, record::Writer::Limits limits);

// A session after its handshake: the record layer, and the little that its client can still ask about.
class Established final : private record::Host {
 public:
  // Takes the SSL if it needs it. Either way `hosted` is of no further use.
  Established(HostedSsl& hosted, const proto::TlsConfig& settings);
  Established(const saved::Session& session, SessionHost& host);

  // As in Session.
  void save(saved::Session& into) const;
  Session::Read read(std::span<std::byte> into);
  bool write(std::span<const std::byte> plaintext) { return layer_.write(plaintext, host_); }
  void send_close_notify() { layer_.send_close_notify(host_); }
  proto::TlsResult run(const proto::TlsCommand& command);
  [[nodiscard]] proto::Error error() const;
  [[nodiscard]] std::size_t held_bytes() const { return layer_.held_bytes(); }

 private:
  record::Bytes append_ciphertext(std::size_t size) override { return host_.append_ciphertext(size); }
  void on_ticket(record::ConstBytes message) override;

  [[nodiscard]] bool is_tls13() const { return exporter_.suite.version == record::Version::tls13; }
  [[nodiscard]] std::string export_key(const proto::ExportKey& request) const;
  void report_secrets(proto::TlsResult& result) const;

  SessionHost& host_;
  record::Layer layer_;
  record::Exporter exporter_;
  bssl::UniquePtr<SSL> ticket_maker_;  // A TLS 1.3 client's SSL, while it expects tickets.
  std::string tls12_session_;          // A TLS 1.2 client's, encoded.
  std::uint8_t tickets_ = 0;
  bool is_server_;
};

}  // namespace ssl2::tls
