#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "schemas/tls.pb.h"
#include "service/tls/keyring.h"

namespace ssl2::tls {

// A compiled TlsConfig.
class Context;
class Roots;

// Equal content gives the same object. Throws Failure.
std::shared_ptr<const Roots> load_roots(const proto::Source& source);

// Tells configurations apart by their encoding and their roots, which may be null.
std::string fingerprint(const std::string& encoded, const Roots* roots);

// When the identities that a configuration names must be there.
enum class IdentitiesNeeded : std::uint8_t { now, at_handshake };

// Throws Failure, naming the option at fault. The keyring must outlive the context.
// `roots`, unless it is null, stands in for those of the configuration.
std::shared_ptr<const Context> compile(const proto::TlsConfig& config, std::uint32_t uid, Keyring& keyring,
                                       std::shared_ptr<const Roots> roots = nullptr,
                                       IdentitiesNeeded needed = IdentitiesNeeded::now);

// In the order of its credentials, without those of identities. They last as long as the context.
std::vector<const proto::OwnCertificate*> own_certificates(const Context& context);

}  // namespace ssl2::tls
