// When a session stops being resumable. Resumption checks no certificate, so the end is fixed in the full handshake,
// inside the session, where it binds tickets, renewed tickets and cached sessions alike.
#pragma once

#include <cstdint>

#include "schemas/tls.pb.h"
#include "service/tls/boringssl.h"

namespace ssl2::tls {

// Sessions end after their lifetime, or when a certificate that either side presented expires.
void limit_sessions(SSL_CTX* context, const proto::TlsConfig& settings);

// Ends the session of the full handshake under way no later than this POSIX time. It is for certificates that nobody
// presented, such as a root.
void end_session_at(SSL* ssl, std::uint64_t time);

}  // namespace ssl2::tls
