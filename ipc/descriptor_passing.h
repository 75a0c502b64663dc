#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <vector>

#include "ipc/fd.h"

namespace ssl2::ipc {

inline constexpr std::size_t kMaxDescriptorsPerMessage = 4;
// What Linux allows. Only the engine's own processes are trusted with more than the limit above.
inline constexpr std::size_t kKernelDescriptorsPerMessage = 253;

// sendmsg and recvmsg with SCM_RIGHTS. Neither blocks, whatever the socket's flags; results are the system calls' own.
ssize_t send_with_descriptors(int socket, std::span<const char> bytes, std::span<const Fd> fds);
ssize_t send_with_descriptors(int socket, std::span<const char> bytes, std::span<const int> fds);

// Appends what arrived to `fds`. If the process is out of descriptors, some or all of them are missing.
ssize_t receive_with_descriptors(int socket, std::span<char> bytes, std::vector<Fd>& fds,
                                 std::size_t most = kMaxDescriptorsPerMessage);

}  // namespace ssl2::ipc
