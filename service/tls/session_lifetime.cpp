#include "service/tls/session_lifetime.h"

#include <algorithm>
#include <string_view>

namespace ssl2::tls {
namespace {

// How long a stolen ticket is of use, and a revoked peer can stay away from a full handshake.
constexpr std::uint32_t kMaxSessionSeconds = 2 * 60 * 60;

std::uint32_t lifetime(std::uint32_t wanted) {
  return wanted == 0 ? kMaxSessionSeconds : std::min(wanted, kMaxSessionSeconds);
}

// A certificate's notAfter in POSIX time, or 0 if it has none. It is on every handshake's path, so it parses no more.
std::uint64_t not_after(std::string_view certificate) {
  CBS reader = reader_of(certificate);
  CBS whole;
  CBS fields;
  CBS validity;
  const bool found =
      CBS_get_asn1(&reader, &whole, CBS_ASN1_SEQUENCE) && CBS_get_asn1(&whole, &fields, CBS_ASN1_SEQUENCE) &&
      CBS_get_optional_asn1(&fields, nullptr, nullptr, CBS_ASN1_CONTEXT_SPECIFIC | CBS_ASN1_CONSTRUCTED) &&  // version
      CBS_get_asn1(&fields, nullptr, CBS_ASN1_INTEGER) &&   // serialNumber
      CBS_get_asn1(&fields, nullptr, CBS_ASN1_SEQUENCE) &&  // signature
      CBS_get_asn1(&fields, nullptr, CBS_ASN1_SEQUENCE) &&  // issuer
      CBS_get_asn1(&fields, &validity, CBS_ASN1_SEQUENCE) && CBS_get_any_asn1(&validity, nullptr, nullptr);
  if (!found) return 0;
  const std::uint8_t* bytes = CBS_data(&validity);
  const bssl::UniquePtr<ASN1_TIME> time(d2i_ASN1_TIME(nullptr, &bytes, static_cast<long>(CBS_len(&validity))));
  std::int64_t seconds = 0;
  if (time && ASN1_TIME_to_posix(time.get(), &seconds) && seconds > 0) return static_cast<std::uint64_t>(seconds);
  ERR_clear_error();
  return 0;
}

// Setting the timeout also sets how far renewed TLS 1.3 tickets may extend it, which is seven days otherwise.
void end_at(SSL_SESSION* session, std::uint64_t time) {
  const std::uint64_t start = SSL_SESSION_get_time(session);
  const std::uint64_t end = std::clamp(time, start, start + SSL_SESSION_get_timeout(session));
  SSL_SESSION_set_timeout(session, static_cast<std::uint32_t>(end - start));
}

// Chains often carry an issuer that expired long ago, and that no path uses.
void end_with_chain(SSL_SESSION* session, const STACK_OF(CRYPTO_BUFFER) * chain) {
  for (std::size_t index = 0; index < sk_CRYPTO_BUFFER_num(chain); ++index) {
    const std::uint64_t expiry = not_after(view_of(sk_CRYPTO_BUFFER_value(chain, index)));
    if (index == 0 || expiry >= SSL_SESSION_get_time(session)) end_at(session, expiry);
  }
}

// The peer's Finished is the one point, in both roles and versions, after both chains and before any ticket.
void on_message(int is_write, int, int type, const void* message, std::size_t size, SSL* ssl, void*) {
  if (is_write != 0 || type != SSL3_RT_HANDSHAKE || size == 0) return;
  if (*static_cast<const std::uint8_t*>(message) != SSL3_MT_FINISHED) return;
  SSL_SESSION* session = SSL_get_session(ssl);
  if (session == nullptr || !SSL_in_init(ssl) || SSL_session_reused(ssl)) return;
  end_at(session, SSL_SESSION_get_time(session) + kMaxSessionSeconds);
  end_with_chain(session, SSL_get0_peer_certificates(ssl));
  end_with_chain(session, SSL_get0_chain(ssl));
}

}  // namespace

void limit_sessions(SSL_CTX* context, const proto::TlsConfig& settings) {
  SSL_CTX_set_timeout(context, lifetime(settings.tls12_session_seconds()));
  SSL_CTX_set_session_psk_dhe_timeout(context, lifetime(settings.tls13_session_seconds()));
  SSL_CTX_set_msg_callback(context, on_message);
}

void end_session_at(SSL* ssl, std::uint64_t time) { end_at(SSL_get_session(ssl), time); }

}  // namespace ssl2::tls
