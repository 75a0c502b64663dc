#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// The kernel's random numbers. Both throw std::system_error.
namespace ssl2::supervisor {

std::string random_bytes(std::size_t count);  // At most 256.
std::uint64_t random_number();

}  // namespace ssl2::supervisor
