#include "service/tls/trace.h"

#include <algorithm>
#include <array>
#include <utility>

#include "service/tls/names.h"
#include "service/tls/offer.h"

namespace ssl2::tls {
namespace {

constexpr auto kMessageNames = std::to_array<std::pair<int, const char*>>({
    {SSL3_MT_CLIENT_HELLO, "ClientHello"},
    {SSL3_MT_SERVER_HELLO, "ServerHello"},
    {SSL3_MT_NEW_SESSION_TICKET, "NewSessionTicket"},
    {SSL3_MT_ENCRYPTED_EXTENSIONS, "EncryptedExtensions"},
    {SSL3_MT_CERTIFICATE, "Certificate"},
    {SSL3_MT_SERVER_KEY_EXCHANGE, "ServerKeyExchange"},
    {SSL3_MT_CERTIFICATE_REQUEST, "CertificateRequest"},
    {SSL3_MT_SERVER_HELLO_DONE, "ServerHelloDone"},
    {SSL3_MT_CERTIFICATE_VERIFY, "CertificateVerify"},
    {SSL3_MT_CLIENT_KEY_EXCHANGE, "ClientKeyExchange"},
    {SSL3_MT_FINISHED, "Finished"},
});

std::string message_name(int type) {
  const auto* known = std::ranges::find(kMessageNames, type, &std::pair<int, const char*>::first);
  return known != kMessageNames.end() ? known->second : "message " + std::to_string(type);
}

}  // namespace

std::string trace_line(const SSL* ssl, bool is_sent, int content_type, std::string_view message) {
  const std::string verb = is_sent ? "sent " : "received ";
  const std::uint8_t* bytes = bytes_of(message);
  if (content_type == SSL3_RT_ALERT && message.size() == 2) return verb + "the alert " + alert_name(bytes[1]);
  if (content_type != SSL3_RT_HANDSHAKE || message.size() < SSL3_HM_HEADER_LENGTH) return "";
  std::string line = verb + message_name(bytes[0]) + " of " + std::to_string(message.size()) + " bytes";
  if (bytes[0] != SSL3_MT_CLIENT_HELLO) return line;
  const std::string_view body = message.substr(SSL3_HM_HEADER_LENGTH);
  SSL_CLIENT_HELLO hello;
  if (SSL_parse_client_hello(ssl, &hello, bytes_of(body), body.size())) {
    line += ": " + describe_offer(offer_of(hello), OfferPart::all);
  }
  return line;
}

std::string trace_line(const SSL_CLIENT_HELLO& hello) {
  return "received ClientHello of " + std::to_string(SSL3_HM_HEADER_LENGTH + hello.client_hello_len) +
         " bytes: " + describe_offer(offer_of(hello), OfferPart::all);
}

}  // namespace ssl2::tls
