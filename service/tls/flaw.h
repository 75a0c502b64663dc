#pragma once

#include <cstddef>
#include <string>

#include "schemas/tls.pb.h"

namespace ssl2::tls {

// A flaw in the certificate at `index`, with the alert that OTP's ssl sends for its kind.
proto::Flaw make_flaw(proto::Flaw::Kind kind, std::size_t index, const std::string& text);

// The same for one of BoringSSL's X509_V_ERR codes.
proto::Flaw flaw_from_x509_error(int error, std::size_t index);

}  // namespace ssl2::tls
