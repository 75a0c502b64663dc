#include "ipc/descriptor_passing.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace ssl2::ipc {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(sizeof(int) * kKernelDescriptorsPerMessage)> bytes{};
};

}  // namespace

ssize_t send_with_descriptors(int socket, std::span<const char> bytes, std::span<const Fd> fds) {
  if (fds.size() > kMaxDescriptorsPerMessage) throw std::length_error("too many descriptors for one message");
  std::array<int, kMaxDescriptorsPerMessage> numbers{};
  std::ranges::transform(fds, numbers.begin(), &Fd::get);
  return send_with_descriptors(socket, bytes, std::span<const int>(numbers).first(fds.size()));
}

ssize_t send_with_descriptors(int socket, std::span<const char> bytes, std::span<const int> fds) {
  if (fds.size() > kKernelDescriptorsPerMessage) throw std::length_error("too many descriptors for the kernel");
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(sizeof(int) * fds.size());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(int) * fds.size());
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t receive_with_descriptors(int socket, std::span<char> bytes, std::vector<Fd>& fds, std::size_t most) {
  iovec data{bytes.data(), bytes.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = CMSG_SPACE(sizeof(int) * std::min(most, kKernelDescriptorsPerMessage));
  const ssize_t received = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received < 0) return received;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr; header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; at + sizeof(int) <= header->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return received;
}

}  // namespace ssl2::ipc
