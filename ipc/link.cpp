#include "ipc/link.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <stdexcept>

#include "ipc/descriptor_passing.h"
#include "ipc/unix_address.h"

namespace ssl2::ipc {
namespace {

constexpr std::size_t kHeaderBytes = 4;
constexpr std::size_t kReadBytes = 32 * std::size_t{1024};
// Without this limit a peer could park any number of descriptors here behind an unfinished frame.
constexpr std::size_t kMaxUnclaimedArrivals = 4;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Link::Link(Fd socket, std::size_t max_incoming_bytes)
    : socket_(std::move(socket)), max_incoming_bytes_(max_incoming_bytes) {}

Link::Link(Fd socket, Transit transit) : Link(std::move(socket)) {
  transit_ = std::move(transit);
  for (const Batch& batch : transit_.outgoing) unsent_bytes_ += batch.bytes.size() - batch.sent;
}

Fd Link::connect(const std::string& path) {
  const UnixAddress address(path);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw_errno("socket");
  if (::connect(socket.get(), address.get(), address.size()) != 0) throw_errno("connect");
  return socket;
}

void Link::queue(std::string_view payload, std::vector<Fd> fds) {
  const std::size_t size = payload.size();
  if (size > kMaxFrameBytes) throw std::length_error("a control message is limited to 16 MiB");
  const std::array<char, kHeaderBytes> header{static_cast<char>(fds.size()), static_cast<char>(size >> 16U),
                                              static_cast<char>(size >> 8U), static_cast<char>(size)};
  // A frame with descriptors is sent alone, so that the read which brings them ends inside that frame.
  const bool joins_last = fds.empty() && !transit_.outgoing.empty() && transit_.outgoing.back().bytes.front() == 0 &&
                          transit_.outgoing.back().bytes.size() < kReadBytes;
  if (!joins_last) transit_.outgoing.push_back({{}, 0, std::move(fds)});
  transit_.outgoing.back().bytes.append(header.data(), header.size()).append(payload);
  unsent_bytes_ += kHeaderBytes + size;
}

bool Link::flush() {
  while (!transit_.outgoing.empty()) {
    Batch& batch = transit_.outgoing.front();
    const ssize_t sent = send_with_descriptors(fd(), std::span(batch.bytes).subspan(batch.sent), batch.fds);
    if (sent < 0 && would_block()) return false;
    // Descriptors that other peers leave unread count against this user. Receivers cope with a frame that lacks its
    // own.
    if (sent < 0 && errno == ETOOMANYREFS && !batch.fds.empty()) {
      batch.fds.clear();
      continue;
    }
    if (sent < 0) {
      // Frames are lost, so the link is of no more use. Both sides learn that by reading.
      ::shutdown(fd(), SHUT_RDWR);
      transit_.outgoing.clear();
      unsent_bytes_ = 0;
      break;
    }
    batch.fds.clear();
    batch.sent += static_cast<std::size_t>(sent);
    unsent_bytes_ -= static_cast<std::size_t>(sent);
    if (batch.sent == batch.bytes.size()) transit_.outgoing.pop_front();
  }
  return true;
}

bool Link::fill() {
  if (transit_.ended) return false;
  discard_taken_bytes();
  std::array<char, kReadBytes> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
  std::vector<Fd> fds;
  const ssize_t received = receive_with_descriptors(fd(), buffer, fds);
  if (received <= 0) {
    transit_.ended = received == 0 || !would_block();
    return false;
  }
  transit_.incoming.append(buffer.data(), static_cast<std::size_t>(received));
  if (!fds.empty()) transit_.arrivals.push_back({transit_.incoming.size(), std::move(fds)});
  transit_.ended = transit_.arrivals.size() > kMaxUnclaimedArrivals;
  return true;
}

std::optional<Frame> Link::next() {
  const std::string_view waiting = std::string_view(transit_.incoming).substr(transit_.taken);
  if (waiting.size() < kHeaderBytes) return std::nullopt;
  const auto byte = [&](std::size_t i) { return std::size_t{static_cast<unsigned char>(waiting[i])}; };
  const std::size_t size = byte(1) << 16U | byte(2) << 8U | byte(3);
  if (size > max_incoming_bytes_ || byte(0) > kMaxDescriptorsPerMessage) {
    transit_.ended = true;
    return std::nullopt;
  }
  if (waiting.size() < kHeaderBytes + size) return std::nullopt;
  const std::size_t start = std::exchange(transit_.taken, transit_.taken + kHeaderBytes + size);
  return Frame{std::string(waiting.substr(kHeaderBytes, size)), take_descriptors(start, transit_.taken, byte(0))};
}

void Link::discard_taken_bytes() {
  transit_.incoming.erase(0, transit_.taken);
  for (Arrival& arrival : transit_.arrivals) arrival.read_end -= transit_.taken;
  transit_.taken = 0;
  if (transit_.incoming.empty() && transit_.incoming.capacity() > 2 * kReadBytes) transit_.incoming.shrink_to_fit();
}

// Descriptors that the frame did not announce are closed.
std::vector<Fd> Link::take_descriptors(std::size_t frame_start, std::size_t frame_end, std::size_t count) {
  std::vector<Fd> fds;
  for (; !transit_.arrivals.empty() && transit_.arrivals.front().read_end <= frame_end; transit_.arrivals.pop_front()) {
    if (fds.empty() && transit_.arrivals.front().read_end > frame_start) fds = std::move(transit_.arrivals.front().fds);
  }
  if (fds.size() > count) fds.resize(count);
  return fds;
}

}  // namespace ssl2::ipc
