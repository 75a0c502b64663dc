#pragma once

#include <string>

#include "schemas/admin.pb.h"
#include "service/tls/loader.h"

namespace ssl2::tls {

// What operators are told about a certificate that is presented to peers.
proto::OwnCertificate describe_own(const Certificate& certificate, const std::string& file);

}  // namespace ssl2::tls
