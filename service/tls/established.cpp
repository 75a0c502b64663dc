#include "service/tls/established.h"

#include <algorithm>

#include "service/failure.h"
#include "service/handover/state.pb.h"

namespace ssl2::tls {
namespace {

// The most tickets that one connection passes on. A server can send a ticket in 18 bytes, and each is passed on with a
// copy of the whole chain.
constexpr std::uint8_t kMaxTickets = 32;

record::Suite suite_of(const SSL* ssl) {
  const auto version = SSL_version(ssl) >= TLS1_3_VERSION ? record::Version::tls13 : record::Version::tls12;
  switch (SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(ssl))) {
    case NID_aes_128_gcm:
      return {version, record::Cipher::aes128_gcm};
    case NID_aes_256_gcm:
      return {version, record::Cipher::aes256_gcm};
    case NID_chacha20_poly1305:
      return {version, record::Cipher::chacha20_poly1305};
    default:
      throw std::logic_error("a cipher was negotiated that the record layer lacks");
  }
}

struct TrafficKeys {
  record::TrafficKey reading;
  record::TrafficKey writing;
};

TrafficKeys tls13_keys_of(const SSL* ssl, record::Cipher cipher) {
  bssl::Span<const std::uint8_t> reading;
  bssl::Span<const std::uint8_t> writing;
  must(bssl::SSL_get_traffic_secrets(ssl, &reading, &writing));
  const auto key = [cipher](bssl::Span<const std::uint8_t> secret, std::uint64_t sequence) {
    return record::TrafficKey::from_secret(cipher, std::as_bytes(std::span(secret.data(), secret.size())), sequence);
  };
  return {key(reading, SSL_get_read_sequence(ssl)), key(writing, SSL_get_write_sequence(ssl))};
}

TrafficKeys tls12_keys_of(const SSL* ssl, record::Cipher cipher, record::Role role) {
  record::Secret<2 * (sizeof(record::TrafficKey::key) + record::kNonceBytes)> block;
  must(SSL_generate_key_block(ssl, record::writable_raw(block), block.size()));
  const record::Role peer = role == record::Role::server ? record::Role::client : record::Role::server;
  return {record::TrafficKey::from_key_block(cipher, block, peer, SSL_get_read_sequence(ssl)),
          record::TrafficKey::from_key_block(cipher, block, role, SSL_get_write_sequence(ssl))};
}

record::Exporter exporter_of(const HostedSsl& hosted) {
  const SSL* ssl = hosted.ssl();
  record::Exporter exporter{.suite = suite_of(ssl), .secret = hosted.exporter_secret()};
  if (exporter.suite.version == record::Version::tls12) {
    SSL_SESSION_get_master_key(SSL_get_session(ssl), record::writable_raw(exporter.secret), exporter.secret.size());
  }
  SSL_get_client_random(ssl, record::writable_raw(exporter.client_random), exporter.client_random.size());
  SSL_get_server_random(ssl, record::writable_raw(exporter.server_random), exporter.server_random.size());
  return exporter;
}

record::Writer::Limits limits_of(const HostedSsl& hosted, const proto::TlsConfig& settings) {
  record::Writer::Limits limits{.fragment_bytes = hosted.fragment_bytes()};
  if (settings.key_update_bytes() > 0) limits.bytes_per_key = settings.key_update_bytes();
  return limits;
}

}  // namespace

record::Layer record_layer_of(const SSL* ssl, record::Writer::Limits limits) {
  const record::Suite suite = suite_of(ssl);
  const record::Role role = SSL_is_server(ssl) ? record::Role::server : record::Role::client;
  const TrafficKeys keys = suite.version == record::Version::tls13 ? tls13_keys_of(ssl, suite.cipher)
                                                                   : tls12_keys_of(ssl, suite.cipher, role);
  return {record::Reader(keys.reading, role, SSL_get_max_cert_list(ssl)), record::Writer(keys.writing, limits)};
}

Established::Established(HostedSsl& hosted, const proto::TlsConfig& settings)
    : host_(hosted.host()),
      layer_(record_layer_of(hosted.ssl(), limits_of(hosted, settings))),
      exporter_(exporter_of(hosted)),
      is_server_(SSL_is_server(hosted.ssl()) != 0) {
  if (is_server_) return;
  if (!is_tls13()) {
    tls12_session_ = encode_session(SSL_get_session(hosted.ssl()));
  } else if (settings.resume_tls13()) {
    ticket_maker_ = hosted.disconnect();
  }
}

Established::Established(const saved::Session& session, SessionHost& host)
    : host_(host),
      layer_(record::Layer::restore(session)),
      exporter_(record::Exporter::restore(session)),
      tls12_session_(session.tls12_session()),
      is_server_(session.is_server()) {}

void Established::save(saved::Session& into) const {
  into.set_is_server(is_server_);
  exporter_.save(into);
  layer_.save(into);
  if (!tls12_session_.empty()) into.set_tls12_session(tls12_session_);
}

// A client frees its SSL once data has followed a ticket, since servers send all their tickets at the start.
Session::Read Established::read(std::span<std::byte> into) {
  const Session::Read read = layer_.read(host_.waiting_ciphertext(), into, *this);
  if (read.bytes > 0 && tickets_ > 0) ticket_maker_.reset();
  return read;
}

void Established::on_ticket(record::ConstBytes message) {
  if (!ticket_maker_) return;
  const auto session =
      own(SSL_process_tls13_new_session_ticket(ticket_maker_.get(), record::raw(message), message.size()));
  if (++tickets_ == kMaxTickets) ticket_maker_.reset();
  proto::TlsNotice notice;
  notice.set_ticket(encode_session(session.get()));
  host_.notify(std::move(notice));
}

proto::TlsResult Established::run(const proto::TlsCommand& command) {
  proto::TlsResult result;
  if (command.has_export_key()) {
    result.set_key(export_key(command.export_key()));
  } else if (command.has_get_secrets()) {
    report_secrets(result);
  } else if (!command.has_update_keys()) {
    throw Failure(proto::Error::BAD_REQUEST, "the TLS command is unknown");
  } else if (!is_tls13()) {
    throw Failure(proto::Error::BAD_REQUEST, "only TLS 1.3 can update its keys");
  } else if (!layer_.update_key(command.update_keys(), host_)) {
    throw Failure(error());
  }
  return result;
}

std::string Established::export_key(const proto::ExportKey& request) const {
  constexpr std::size_t kMaxBytes = record::Exporter::kMaxBytes;
  if (request.size() > kMaxBytes) {
    throw Failure(proto::Error::BAD_REQUEST, "at most " + std::to_string(kMaxBytes) + " bytes can be exported");
  }
  const auto context = request.has_context() ? std::optional<std::string_view>(request.context()) : std::nullopt;
  std::optional<std::string> key = exporter_.derive(request.label(), context, request.size());
  if (!key) throw Failure(proto::Error::BAD_REQUEST, "the label or the context is too long");
  return std::move(*key);
}

void Established::report_secrets(proto::TlsResult& result) const {
  result.set_client_random(exporter_.client_random.data(), exporter_.client_random.size());
  result.set_server_random(exporter_.server_random.data(), exporter_.server_random.size());
  if (!is_tls13()) result.set_master_secret(exporter_.secret.data(), exporter_.secret.size());
  if (!is_server_ && !is_tls13()) result.set_session(tls12_session_);
}

proto::Error Established::error() const {
  const std::optional<record::Fault>& fault = layer_.fault();
  if (!fault) return closed_error();
  return alert_error(is_server_, static_cast<std::uint8_t>(fault->alert), fault->received(),
                     fault->received() ? "" : fault->reason);
}

}  // namespace ssl2::tls
