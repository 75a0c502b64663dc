// What the search for a certification path and the checks on one have in common.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

// The peer's certificate, and then each one's issuer. The last is the anchor: it is taken on trust.
using Path = std::span<X509* const>;

bool is_self_issued(const X509* certificate);

// Says why a certificate is not valid today.
std::optional<const char*> wrong_dates_of(const X509* certificate);

// The work that one peer's certificates may cost. A worker serves nobody else meanwhile, and a few dozen certificates
// can form more paths than could ever be tried. Each function throws Exhausted at its limit.
class Budget {
 public:
  struct Exhausted : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  void spend_step();
  void spend_signatures(std::size_t count);
  void spend_name_comparisons(std::size_t count);

  // Checks each pair's signature only once, however many paths hold it.
  bool has_signed(const X509* issuer, const X509* subject);

 private:
  std::size_t steps_ = 0;
  std::size_t signatures_ = 0;
  std::size_t name_comparisons_ = 0;
  std::map<std::pair<const X509*, const X509*>, bool> checked_;
};

}  // namespace ssl2::tls
