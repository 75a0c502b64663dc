#pragma once

#include <string>

namespace ssl2::tls {

// Names the TLS library in use, and says so if it is too old for production.
std::string describe_library();

}  // namespace ssl2::tls
