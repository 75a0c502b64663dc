#pragma once

#include <string_view>

namespace ssl2::supervisor {

// Sends a state such as "READY=1" to the service manager, if one asked for that through NOTIFY_SOCKET.
void notify_service_manager(std::string_view state);

}  // namespace ssl2::supervisor
