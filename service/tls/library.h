#pragma once

#include <string>

namespace ssl2::tls {

// Names the TLS library in use.
std::string describe_library();

}  // namespace ssl2::tls
