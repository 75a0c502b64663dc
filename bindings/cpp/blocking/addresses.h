#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/socket.pb.h"
#include "ssl2/client.h"

namespace ssl2::blocking {

// The 4 or 16 bytes of an IP address in text.
std::optional<std::string> parse_ip(const std::string& text);
// At least one address. Throws Error.
std::vector<proto::Address> resolve(const std::string& host, std::uint16_t port);
Address to_address(const proto::Address& address);

}  // namespace ssl2::blocking
