// What an end is willing to negotiate, in words for operators.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

struct Offer {
  std::vector<std::uint16_t> versions;
  std::vector<std::uint16_t> ciphers;
  std::vector<std::uint16_t> groups;
  std::vector<std::uint16_t> signature_schemes;
  std::vector<std::string> protocols;
};

enum class OfferPart : std::uint8_t { versions, ciphers, groups, signature_schemes, protocols, all };

// Of a list that is malformed or too long to be worth reading, it takes the start.
Offer offer_of(const SSL_CLIENT_HELLO& hello);

// Such as "groups X25519, P-256". Protocols are the peer's bytes as they came.
std::string describe_offer(const Offer& offer, OfferPart part);

}  // namespace ssl2::tls
