#pragma once

#include <string>
#include <string_view>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

// A line of text about what BoringSSL's message callback was given, or nothing if that is neither a handshake message
// nor an alert. It shows a message's type and size, and what a ClientHello offers: no other content, and so no secret.
std::string trace_line(const SSL* ssl, bool is_sent, int content_type, std::string_view message);
// The same line, for a hello that has been received already.
std::string trace_line(const SSL_CLIENT_HELLO& hello);

}  // namespace ssl2::tls
