#pragma once

#include "service/supervisor/settings.h"

namespace ssl2::supervisor {

// Runs the engine until it is told to stop. Throws std::runtime_error if it cannot start.
void run(const Flags& flags);

}  // namespace ssl2::supervisor
