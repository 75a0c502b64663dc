#include "service/tls/ticket_sealer.h"

#include <openssl/rand.h>

#include <algorithm>

#include "service/tls/digest.h"

namespace ssl2::tls {
namespace {

constexpr std::size_t kHeaderBytes = TicketSealer::kNameBytes + TicketSealer::kNonceBytes;

}  // namespace

TicketSealer::TicketSealer(const std::vector<std::string>& secrets) {
  for (const std::string& secret : secrets) {
    const std::string key = Digest().add("ssl2 ticket key").add(secret).finish();
    keys_.push_back({Digest().add("ssl2 ticket name").add(secret).finish().substr(0, kNameBytes),
                     own(EVP_AEAD_CTX_new(EVP_aead_xchacha20_poly1305(), bytes_of(key), key.size(), 0))});
  }
}

std::optional<std::size_t> TicketSealer::seal(std::span<const std::uint8_t> session,
                                              std::span<std::uint8_t> into) const {
  if (into.size() < session.size() + kOverheadBytes) return std::nullopt;
  // BoringSSL may pass the same memory for both, and the header would overwrite the session.
  const std::vector<std::uint8_t> plain(session.begin(), session.end());
  std::ranges::copy(keys_.front().name, into.begin());
  RAND_bytes(&into[kNameBytes], kNonceBytes);
  std::size_t size = 0;
  const int sealed =
      EVP_AEAD_CTX_seal(keys_.front().cipher.get(), &into[kHeaderBytes], &size, into.size() - kHeaderBytes,
                        &into[kNameBytes], kNonceBytes, plain.data(), plain.size(), nullptr, 0);
  return sealed == 1 ? std::optional(kHeaderBytes + size) : std::nullopt;
}

std::optional<std::size_t> TicketSealer::open(std::span<const std::uint8_t> ticket,
                                              std::span<std::uint8_t> into) const {
  if (ticket.size() < kOverheadBytes) return std::nullopt;
  const auto key = std::ranges::find(keys_, view_of(ticket.data(), kNameBytes), &NamedKey::name);
  std::size_t size = 0;
  if (key != keys_.end() &&
      EVP_AEAD_CTX_open(key->cipher.get(), into.data(), &size, into.size(), &ticket[kNameBytes], kNonceBytes,
                        &ticket[kHeaderBytes], ticket.size() - kHeaderBytes, nullptr, 0)) {
    return size;
  }
  ERR_clear_error();
  return std::nullopt;
}

std::string random_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  RAND_bytes(writable_bytes_of(bytes), size);
  return bytes;
}

}  // namespace ssl2::tls
