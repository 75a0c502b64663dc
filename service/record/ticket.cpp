#include "service/record/ticket.h"

#include <openssl/bytestring.h>
#include <openssl/tls1.h>

namespace ssl2::record {
namespace {

constexpr Fault kMalformedTicket{Alert::decode_error, "a session ticket is malformed"};
constexpr Fault kIllegalTicket{Alert::illegal_parameter, "a session ticket has an illegal extension"};

std::optional<Fault> check_flags(CBS extension) {
  CBS flags;
  std::uint8_t last = 0;
  if (!CBS_get_u8_length_prefixed(&extension, &flags) || CBS_len(&extension) != 0 || !CBS_get_last_u8(&flags, &last)) {
    return kMalformedTicket;
  }
  return last == 0 ? std::optional(kIllegalTicket) : std::nullopt;
}

// BoringSSL reads two extensions, and ignores the others.
std::optional<Fault> check_extensions(CBS extensions) {
  std::optional<CBS> early_data;
  std::optional<CBS> flags;
  while (CBS_len(&extensions) > 0) {
    std::uint16_t type = 0;
    CBS content;
    if (!CBS_get_u16(&extensions, &type) || !CBS_get_u16_length_prefixed(&extensions, &content)) {
      return kMalformedTicket;
    }
    if (type != TLSEXT_TYPE_early_data && type != TLSEXT_TYPE_tls_flags) continue;
    std::optional<CBS>& known = type == TLSEXT_TYPE_early_data ? early_data : flags;
    if (known) return kIllegalTicket;
    known = content;
  }
  if (early_data && CBS_len(&*early_data) != sizeof(std::uint32_t)) return kMalformedTicket;
  return flags ? check_flags(*flags) : std::nullopt;
}

}  // namespace

std::optional<Fault> check_ticket(ConstBytes body) {
  constexpr std::size_t kLifetimeAndAgeBytes = 8;
  CBS rest;
  CBS nonce;
  CBS ticket;
  CBS extensions;
  CBS_init(&rest, raw(body), body.size());
  if (!CBS_skip(&rest, kLifetimeAndAgeBytes) || !CBS_get_u8_length_prefixed(&rest, &nonce) ||
      !CBS_get_u16_length_prefixed(&rest, &ticket) || CBS_len(&ticket) == 0 ||
      !CBS_get_u16_length_prefixed(&rest, &extensions) || CBS_len(&rest) != 0) {
    return kMalformedTicket;
  }
  return check_extensions(extensions);
}

}  // namespace ssl2::record
