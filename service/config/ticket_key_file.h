#pragma once

#include <string>
#include <string_view>

#include "schemas/tls.pb.h"

namespace ssl2::config {

// docs/operations.md describes the format. Throws std::runtime_error with `source` and the line, but none of its text.
proto::TicketKeys parse_ticket_keys(std::string_view text, const std::string& source);

}  // namespace ssl2::config
