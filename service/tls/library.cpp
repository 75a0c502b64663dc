#include "service/tls/library.h"

#include "service/tls/boringssl.h"

namespace ssl2::tls {
namespace {

// The first with ML-KEM key exchange, from late 2024. Older ones also lack fixes to CRL and ALPN handling.
constexpr int kOldestProductionApi = 33;

}  // namespace

std::string describe_library() {
  std::string text = "BoringSSL (API " + std::to_string(BORINGSSL_API_VERSION) + ")";
  if (BORINGSSL_API_VERSION < kOldestProductionApi) {
    text += ", too old for production: it lacks later security fixes; scripts/build-boringssl builds a current one";
  }
  return text;
}

}  // namespace ssl2::tls
