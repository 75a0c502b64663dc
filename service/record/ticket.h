#pragma once

#include <optional>

#include "service/record/format.h"

namespace ssl2::record {

// What is wrong with the body of a TLS 1.3 NewSessionTicket, if anything. A connection that keeps no tickets checks
// them too, so that a server is held to the same rules by every client.
std::optional<Fault> check_ticket(ConstBytes body);

}  // namespace ssl2::record
