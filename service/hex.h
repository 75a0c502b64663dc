#pragma once

#include <boost/algorithm/hex.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace ssl2 {

// Nothing unless the text is pairs of hexadecimal digits.
inline std::optional<std::string> from_hex(std::string_view digits) {
  try {
    return boost::algorithm::unhex(std::string(digits));
  } catch (const boost::algorithm::hex_decode_error&) {
    return std::nullopt;
  }
}

}  // namespace ssl2
