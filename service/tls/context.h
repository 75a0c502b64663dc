#pragma once

#include <cstdint>
#include <memory>

#include "schemas/tls.pb.h"
#include "service/tls/keyring.h"

namespace ssl2::tls {

// A compiled TlsConfig.
class Context;

// Throws Failure, naming the option at fault. The keyring must outlive the context.
std::shared_ptr<const Context> compile(const proto::TlsConfig& config, std::uint32_t uid, Keyring& keyring);

}  // namespace ssl2::tls
