#pragma once

#include <openssl/sha.h>

#include <string>
#include <string_view>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

// SHA-256 over a list of strings. Different lists never run together into the same input.
class Digest {
 public:
  Digest() { SHA256_Init(&state_); }

  Digest& add(std::string_view bytes) {
    const std::string size = std::to_string(bytes.size()) + ":";
    SHA256_Update(&state_, size.data(), size.size());
    SHA256_Update(&state_, bytes.data(), bytes.size());
    return *this;
  }

  std::string finish() {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    SHA256_Final(writable_bytes_of(digest), &state_);
    return digest;
  }

 private:
  SHA256_CTX state_{};
};

}  // namespace ssl2::tls
