#pragma once

#include "ipc/fd.h"

namespace ssl2::worker {

// Serves until the supervisor's link closes, or until a drain is complete. Returns the exit status.
int run(ipc::Fd supervisor);

}  // namespace ssl2::worker
