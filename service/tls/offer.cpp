#include "service/tls/offer.h"

#include <array>
#include <cstdio>

namespace ssl2::tls {
namespace {

// A hello can list 30,000 suites.
constexpr std::size_t kMaxOffered = 40;
constexpr std::size_t kMaxOfferedProtocols = 8;
constexpr std::size_t kMaxProtocolBytes = 32;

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

std::string name_or_number(const char* name, std::uint16_t id) {
  if (name != nullptr) return name;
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
  return name_or_number(cipher != nullptr ? SSL_CIPHER_standard_name(cipher) : nullptr, id);
}

std::string group_text(std::uint16_t id) { return name_or_number(SSL_get_group_name(id), id); }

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
