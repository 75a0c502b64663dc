#pragma once

#include <string>
#include <string_view>

namespace ssl2 {

// Writes every byte that is not printable ASCII as \xNN, which makes untrusted text safe for a terminal or a log.
std::string printable(std::string_view bytes);

}  // namespace ssl2
