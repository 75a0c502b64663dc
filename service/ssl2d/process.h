// The limits, signals and privileges that each kind of process starts with. Both throw std::system_error.
#pragma once

#include <optional>

#include "service/config/users.h"

namespace ssl2::ssl2d {

// A shared engine also shuts out debuggers run by its own user: it holds keys that the user's VMs must not see.
// The supervisor unblocks its signals itself, once it handles them.
void prepare_supervisor(bool shared);
void prepare_worker(bool shared, const std::optional<config::User>& user);

}  // namespace ssl2::ssl2d
