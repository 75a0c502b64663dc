#pragma once

#include <cstddef>
#include <string>

#include "schemas/tls.pb.h"

namespace ssl2::tls {

// A flaw in the certificate at `index`, with the alert that OTP's ssl sends for its kind. It holds for every part of
// the path that goes up as far as `reach`.
proto::Flaw make_flaw(proto::Flaw::Kind kind, std::size_t index, std::size_t reach, const std::string& text);

// Whether it has a flaw that would stand even if the engine took every algorithm and encoding.
bool shows_distrust(const proto::Path& path);

}  // namespace ssl2::tls
