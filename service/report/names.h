#pragma once

#include <cstdint>
#include <string>

namespace ssl2::report {

std::string version_name(std::uint32_t number);  // "TLSv1.3", or empty.
std::string group_name(std::uint32_t number);    // As in the option supported_groups, or else the number.

}  // namespace ssl2::report
