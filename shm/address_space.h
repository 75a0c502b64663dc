#pragma once

#include <cstdint>

namespace ssl2::shm {

// How much this process may still spend on segments. A segment's pages cost nothing until they are touched, but all of
// them count against `ulimit -v`. Without that limit the result is the largest number.
std::uint64_t spare_address_space();

}  // namespace ssl2::shm
