// What an operator needs to know about a failed handshake, beyond its reason. Nothing here runs for one that succeeds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "schemas/tls.pb.h"
#include "service/tls/compiled_context.h"

namespace ssl2::tls {

// The certificate with the flaw that `reason` starts with, or else the peer's own.
std::string diagnose_refusal(const proto::Verification& verification, std::string_view reason);

// What each side offered, if the library's error says that they share nothing. `hello` is null for a client.
std::string diagnose_mismatch(std::uint32_t library_error, const SSL_CLIENT_HELLO* hello, const Context& context,
                              const Credentials& credentials);

// What of ours the peer's alert may be about: our certificate, or a client's offer.
std::string diagnose_alert(const SSL* ssl, std::uint8_t alert, bool answers_hello, const Context& context);

}  // namespace ssl2::tls
