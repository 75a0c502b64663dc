#include "service/tls/library.h"

#include "schemas/boringssl_origin.h"
#include "service/tls/boringssl.h"

namespace ssl2::tls {

std::string describe_library() {
  return "BoringSSL (API " + std::to_string(BORINGSSL_API_VERSION) + ", " + kBoringsslOrigin + ")";
}

}  // namespace ssl2::tls
