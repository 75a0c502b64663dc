#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <vector>

#include "ipc/fd.h"

namespace ssl2::ipc {

inline constexpr std::size_t kMaxDescriptorsPerMessage = 4;

// sendmsg and recvmsg with SCM_RIGHTS. Neither blocks, whatever the socket's flags; results are the system calls' own.
ssize_t send_with_descriptors(int socket, std::span<const char> bytes, std::span<const Fd> fds);

// Appends what arrived to `fds`. If the process is out of descriptors, some or all of them are missing.
ssize_t receive_with_descriptors(int socket, std::span<char> bytes, std::vector<Fd>& fds);

}  // namespace ssl2::ipc
