#include "service/tls/offer.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <utility>

namespace ssl2::tls {
namespace {

// The most entries of a list that are shown. A hello can list 30,000 suites.
constexpr std::size_t kMaxOffered = 40;
constexpr std::size_t kMaxOfferedProtocols = 8;
constexpr std::size_t kMaxProtocolBytes = 32;

using Named = std::pair<std::uint16_t, const char*>;

// What peers are commonly refused for, and BoringSSL has no name for.
constexpr auto kOtherCiphers = std::to_array<Named>({
    {0x0004, "TLS_RSA_WITH_RC4_128_MD5"},
    {0x0005, "TLS_RSA_WITH_RC4_128_SHA"},
    {0x0033, "TLS_DHE_RSA_WITH_AES_128_CBC_SHA"},
    {0x0039, "TLS_DHE_RSA_WITH_AES_256_CBC_SHA"},
    {0x003c, "TLS_RSA_WITH_AES_128_CBC_SHA256"},
    {0x003d, "TLS_RSA_WITH_AES_256_CBC_SHA256"},
    {0x0067, "TLS_DHE_RSA_WITH_AES_128_CBC_SHA256"},
    {0x006b, "TLS_DHE_RSA_WITH_AES_256_CBC_SHA256"},
    {0x009e, "TLS_DHE_RSA_WITH_AES_128_GCM_SHA256"},
    {0x009f, "TLS_DHE_RSA_WITH_AES_256_GCM_SHA384"},
    {0x1304, "TLS_AES_128_CCM_SHA256"},
    {0x1305, "TLS_AES_128_CCM_8_SHA256"},
    {0xc024, "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA384"},
    {0xc028, "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA384"},
    {0xc0ac, "TLS_ECDHE_ECDSA_WITH_AES_128_CCM"},
    {0xc0ae, "TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8"},
    {0xccaa, "TLS_DHE_RSA_WITH_CHACHA20_POLY1305_SHA256"},
});
constexpr auto kOtherGroups = std::to_array<Named>({
    {0x0016, "secp256k1"},
    {0x001a, "brainpoolP256r1"},
    {0x001b, "brainpoolP384r1"},
    {0x001c, "brainpoolP512r1"},
    {0x001e, "X448"},
    {0x0100, "ffdhe2048"},
    {0x0101, "ffdhe3072"},
    {0x0102, "ffdhe4096"},
});

// Nearly every old client lists it among its suites, and it is none.
constexpr std::uint16_t kRenegotiationSignal = 0x00ff;

// RFC 8701: values that mean nothing.
bool is_grease(std::uint16_t id) { return (id & 0x0f0fU) == 0x0a0aU && id >> 8U == (id & 0xffU); }

std::vector<std::uint16_t> read_ids(CBS list) {
  std::vector<std::uint16_t> ids;
  for (std::uint16_t id = 0; ids.size() <= kMaxOffered && CBS_get_u16(&list, &id);) {
    if (!is_grease(id)) ids.push_back(id);
  }
  return ids;
}

// Empty if the hello lacks the extension.
CBS list_in(const SSL_CLIENT_HELLO& hello, std::uint16_t extension, int (*read_list)(CBS*, CBS*)) {
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  if (!SSL_early_callback_ctx_extension_get(&hello, extension, &bytes, &size)) return reader_of("");
  CBS body = reader_of(view_of(bytes, size));
  CBS list;
  return read_list(&body, &list) ? list : reader_of("");
}

std::string name_or_number(const char* name, std::uint16_t id, std::span<const Named> others = {}) {
  if (name != nullptr) return name;
  if (const auto other = std::ranges::find(others, id, &Named::first); other != others.end()) return other->second;
  std::array<char, sizeof "0xffff"> number{};
  std::snprintf(number.data(), number.size(), "0x%04x", id);
  return number.data();
}

std::string version_text(std::uint16_t id) {
  if (id < TLS1_VERSION || id > TLS1_3_VERSION) return name_or_number(id == SSL3_VERSION ? "SSL 3.0" : nullptr, id);
  return "TLS 1." + std::to_string(id - TLS1_VERSION);
}

std::string cipher_text(std::uint16_t id) {
  const SSL_CIPHER* cipher = SSL_get_cipher_by_value(id);
  return name_or_number(cipher != nullptr ? SSL_CIPHER_standard_name(cipher) : nullptr, id, kOtherCiphers);
}

std::string group_text(std::uint16_t id) { return name_or_number(SSL_get_group_name(id), id, kOtherGroups); }

std::string scheme_text(std::uint16_t id) { return name_or_number(SSL_get_signature_algorithm_name(id, 1), id); }

std::string protocol_text(const std::string& protocol) { return protocol.substr(0, kMaxProtocolBytes); }

std::string listing(const std::string& what, const auto& items, std::size_t most, const auto& text_of_item) {
  if (items.empty()) return "no " + what;
  std::string text = what;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (index == most) return text + " and more";
    text.append(index == 0 ? " " : ", ").append(text_of_item(items[index]));
  }
  return text;
}

}  // namespace

Offer offer_of(const SSL_CLIENT_HELLO& hello) {
  Offer offer{
      .versions = read_ids(list_in(hello, TLSEXT_TYPE_supported_versions, CBS_get_u8_length_prefixed)),
      .ciphers = read_ids(reader_of(view_of(hello.cipher_suites, hello.cipher_suites_len))),
      .groups = read_ids(list_in(hello, TLSEXT_TYPE_supported_groups, CBS_get_u16_length_prefixed)),
      .signature_schemes = read_ids(list_in(hello, TLSEXT_TYPE_signature_algorithms, CBS_get_u16_length_prefixed)),
      .protocols = {}};
  std::erase(offer.ciphers, kRenegotiationSignal);
  if (offer.versions.empty()) offer.versions.push_back(hello.version);
  CBS protocols = list_in(hello, TLSEXT_TYPE_application_layer_protocol_negotiation, CBS_get_u16_length_prefixed);
  for (CBS name; offer.protocols.size() <= kMaxOfferedProtocols && CBS_get_u8_length_prefixed(&protocols, &name);) {
    offer.protocols.emplace_back(view_of(name));
  }
  return offer;
}

std::string describe_offer(const Offer& offer, OfferPart part) {
  std::string text;
  const auto add = [&](OfferPart each, const std::string& list) {
    if (part == each || part == OfferPart::all) text.append(text.empty() ? "" : "; ").append(list);
  };
  add(OfferPart::versions, listing("versions", offer.versions, kMaxOffered, version_text));
  add(OfferPart::ciphers, listing("cipher suites", offer.ciphers, kMaxOffered, cipher_text));
  add(OfferPart::groups, listing("groups", offer.groups, kMaxOffered, group_text));
  add(OfferPart::signature_schemes, listing("signature schemes", offer.signature_schemes, kMaxOffered, scheme_text));
  add(OfferPart::protocols, listing("ALPN protocols", offer.protocols, kMaxOfferedProtocols, protocol_text));
  return text;
}

}  // namespace ssl2::tls
