#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "service/tls/boringssl.h"
#include "service/tls/pem.h"

namespace ssl2::tls {

using Key = bssl::UniquePtr<EVP_PKEY>;
using Password = std::optional<std::string>;

// What decrypting the block would cost; ask before reading it. Throws DamagedBlock if that is too much for one key.
std::uint64_t password_iterations(const Block& block);

// Reads PKCS #8, PKCS #1 or SEC 1, encrypted or not. Null if the block is no key and its label does not claim so.
// Throws DamagedBlock.
Key read_private_key(const Block& block, const Password& password);

}  // namespace ssl2::tls
