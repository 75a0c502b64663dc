#include "service/tls/context.h"

#include <tuple>

#include "service/tls/compiled_context.h"
#include "service/tls/digest.h"
#include "service/tls/handshake.h"
#include "service/tls/hosted_ssl.h"
#include "service/tls/session_lifetime.h"

namespace ssl2::tls {
namespace {

// What a peer can make a handshake buffer with one message, such as its chain.
constexpr std::uint32_t kDefaultMaxHandshakeBytes = 128 * 1024;
// For TLS 1.2 clients that know no tickets, such as OTP's ssl.
constexpr unsigned long kMaxCachedSessions = 1024;
constexpr int kMaxCredentials = 16;
// Raised when the rules for sessions tighten, so that the tickets of an earlier release do not resume.
constexpr std::string_view kSessionRules = "2";

// Connections to the same peer share one copy of its certificates. It is never freed: sessions may outlive statics.
CRYPTO_BUFFER_POOL* certificate_pool() {
  static CRYPTO_BUFFER_POOL* const pool = CRYPTO_BUFFER_POOL_new();
  return pool;
}

proto::TlsConfig settings_of(proto::TlsConfig config) {
  config.clear_credentials();
  config.clear_roots();
  config.clear_crls();
  config.clear_ticket_seed();
  return {config};  // A fresh copy keeps none of the cleared fields' storage.
}

std::string digest_policy(proto::TlsConfig settings, std::uint32_t uid, const Trust& trust, const proto::Source& crls) {
  if (!settings.server()) {  // A client may resume a session whichever way it came by it.
    settings.clear_resume_tls12();
    settings.clear_resume_tls13();
  }
  Digest digest;
  digest.add(kSessionRules);
  digest.add(std::to_string(uid)).add(settings.SerializeAsString()).add(trust.roots().digest());
  for (const std::string& part : crls.parts()) digest.add(part);
  return digest.finish();
}

std::string encode_alpn(const proto::TlsConfig& config) {
  std::string list;
  for (const std::string& protocol : config.alpn()) {
    if (protocol.empty() || protocol.size() > UINT8_MAX) {
      throw Failure(proto::Error::OPTION, "a protocol's name takes 1 to 255 bytes",
                    config.server() ? "alpn_preferred_protocols" : "alpn_advertised_protocols");
    }
    list += static_cast<char>(protocol.size()) + protocol;
  }
  return list;
}

// Chooses the protocol by the server's order of preference.
int select_alpn(SSL*, const std::uint8_t** chosen, std::uint8_t* size, const std::uint8_t* offered,
                unsigned offered_size, void* list) {
  const std::string& preferred = *static_cast<const std::string*>(list);
  std::uint8_t* protocol = nullptr;
  const int result =
      SSL_select_next_proto(&protocol, size, bytes_of(preferred), preferred.size(), offered, offered_size);
  *chosen = protocol;
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

std::shared_ptr<const Context> compile(const proto::TlsConfig& config, std::uint32_t uid, Keyring& keyring,
                                       std::shared_ptr<const Roots> roots, IdentitiesNeeded needed) {
  auto context = std::make_shared<Context>(config, uid, keyring, roots ? std::move(roots) : load_roots(config.roots()));
  if (needed == IdentitiesNeeded::now) std::ignore = context->credentials();
  return context;
}

std::vector<const proto::OwnCertificate*> own_certificates(const Context& context) {
  std::vector<const proto::OwnCertificate*> certificates;
  for (const auto& each : context.own_credentials()) certificates.push_back(&each->description());
  return certificates;
}

Context::Context(const proto::TlsConfig& config, std::uint32_t uid, const Keyring& keyring,
                 std::shared_ptr<const Roots> roots)
    : uid_(uid),
      keyring_(keyring),
      settings_(settings_of(config)),
      algorithms_(config),
      trust_(config, std::move(roots)),
      policy_(digest_policy(settings_, uid, trust_, config.crls())),
      native_(own(SSL_CTX_new(TLS_with_buffers_method()))) {
  if (config.credentials_size() > kMaxCredentials) {
    throw Failure(proto::Error::OPTION, "at most " + std::to_string(kMaxCredentials) + " are allowed", "certs_keys");
  }
  std::uint64_t iterations = 0;
  for (const proto::Credential& credential : config.credentials()) add_iterations(credential.key(), iterations);
  for (const proto::Credential& credential : config.credentials()) {
    if (credential.has_identity()) {
      identities_.push_back(credential.identity());
    } else {
      own_credentials_.push_back(std::make_shared<Credential>(credential, trust_.roots().certificates()));
    }
  }
  if (!config.ticket_seed().empty()) seeded_sealer_.emplace(std::vector{config.ticket_seed()});
  set_up_native();
}

void Context::set_up_native() {
  SSL_CTX* native = native_.get();
  algorithms_.apply(native);
  Handshake::install_callbacks(native);
  HostedSsl::install_callbacks(native, settings_.log_keys());
  SSL_CTX_set0_buffer_pool(native, certificate_pool());
  limit_sessions(native, settings_);
  alpn_ = encode_alpn(settings_);
  if (!settings_.server()) {
    must(SSL_CTX_set_alpn_protos(native, bytes_of(alpn_), alpn_.size()) == 0);
    SSL_CTX_set_session_cache_mode(native, settings_.resume_tls13() ? SSL_SESS_CACHE_CLIENT : SSL_SESS_CACHE_OFF);
    return;
  }
  if (!alpn_.empty() || settings_.refuse_alpn()) SSL_CTX_set_alpn_select_cb(native, select_alpn, &alpn_);
  SSL_CTX_set_session_cache_mode(native, settings_.resume_tls12() ? SSL_SESS_CACHE_SERVER : SSL_SESS_CACHE_OFF);
  SSL_CTX_sess_set_cache_size(native, kMaxCachedSessions);
  if (settings_.verify_peer() && !settings_.hide_authorities()) {
    SSL_CTX_set0_client_CAs(native, trust_.roots().authorities().release());
  }
}

void Context::configure(SSL* ssl) const {
  algorithms_.apply(ssl);
  const std::uint32_t limit = settings_.max_handshake_bytes();
  SSL_set_max_cert_list(ssl, limit == 0 ? kDefaultMaxHandshakeBytes : limit);
  if (settings_.fallback()) SSL_set_mode(ssl, SSL_MODE_SEND_FALLBACK_SCSV);
}

const TicketSealer& Context::ticket_sealer() const {
  return seeded_sealer_ ? *seeded_sealer_ : keyring_.ticket_sealer();
}

Credentials Context::credentials() const {
  Credentials all = own_credentials_;
  for (const std::string& name : identities_) all.push_back(keyring_.identity(name, uid_));
  return all;
}

}  // namespace ssl2::tls
