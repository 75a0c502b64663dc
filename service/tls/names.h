#pragma once

#include <cstdint>
#include <string>

// Names for operators, of things that the protocol gives by number.
namespace ssl2::tls {

std::string cipher_name(std::uint32_t number);  // "TLS_AES_128_GCM_SHA256", or empty.
std::string alert_name(std::uint32_t number);   // "unknown_ca", or "unknown".

}  // namespace ssl2::tls
