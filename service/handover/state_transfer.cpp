#include "service/handover/state_transfer.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "ipc/descriptor_passing.h"

namespace ssl2::handover {
namespace {

[[noreturn]] void throw_hangup() { throw std::runtime_error("the new process has ended"); }

auto map_file(const ipc::Fd& file, std::size_t size) {
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (address == MAP_FAILED) ipc::throw_errno("mapping the state");
  const auto unmap = [size](std::uint8_t* bytes) { ::munmap(bytes, size); };
  return std::unique_ptr<std::uint8_t, decltype(unmap)>(static_cast<std::uint8_t*>(address), unmap);
}

// Makes the file if there is none.
ipc::Fd resized(ipc::Fd file, std::size_t size) {
  if (!file) file = ipc::Fd(::memfd_create("ssl2-state", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(size)) != 0) ipc::throw_errno("saving the state");
  return file;
}

}  // namespace

const char* const kFormat = "ssl2-handover 1";

std::chrono::milliseconds time_until(Clock::time_point deadline) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline - Clock::now(), Clock::duration::zero()));
}

std::uint32_t Outgoing::add(int fd) {
  if (fd < 0) return 0;
  fds_.push_back(fd);
  return static_cast<std::uint32_t>(fds_.size());
}

ipc::Fd Incoming::take(std::uint32_t number) {
  if (number == 0 || number > fds_.size() || !fds_[number - 1]) throw std::runtime_error("a descriptor is missing");
  return std::move(fds_[number - 1]);
}

std::vector<ipc::Fd> Incoming::take(const google::protobuf::RepeatedField<std::uint32_t>& numbers) {
  std::vector<ipc::Fd> taken;
  for (const std::uint32_t number : numbers) taken.push_back(take(number));
  return taken;
}

ipc::Fd prefaulted_file(std::size_t size) {
  ipc::Fd file = resized({}, size);
  map_file(file, size);
  return file;
}

ipc::Fd write_file(const google::protobuf::MessageLite& message, ipc::Fd file) {
  const std::size_t size = message.ByteSizeLong();
  if (size > INT_MAX) throw std::runtime_error("the state is larger than 2 GiB");
  file = resized(std::move(file), size);
  message.SerializeWithCachedSizesToArray(map_file(file, size).get());
  return file;
}

void read_file(const ipc::Fd& file, google::protobuf::MessageLite& message) {
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  if (size <= 0 || size > INT_MAX ||
      !message.ParseFromArray(map_file(file, static_cast<std::size_t>(size)).get(), static_cast<int>(size))) {
    throw std::runtime_error("the state is malformed");
  }
}

// A packet is two bytes: whether it is the last, and how many descriptors it carries. The last has the message's file.
void StateSocket::send(const google::protobuf::MessageLite& message, const Outgoing& descriptors, ipc::Fd file) const {
  file = write_file(message, std::move(file));
  for (std::span<const int> rest = descriptors.all(); !rest.empty();) {
    const std::size_t count = std::min(rest.size(), ipc::kKernelDescriptorsPerMessage);
    send_packet(false, std::exchange(rest, rest.subspan(count)).first(count));
  }
  send_packet(true, std::array{file.get()});
}

void StateSocket::send_packet(bool is_last, std::span<const int> fds) const {
  const std::array packet{static_cast<char>(is_last), static_cast<char>(fds.size())};
  while (ipc::send_with_descriptors(fd(), packet, fds) < 0) {
    if (errno == EPIPE || errno == ECONNRESET) throw_hangup();
    // ETOOMANYREFS means that this user has too many descriptors in transit, until the other side has taken some.
    if (errno != EAGAIN && errno != ETOOMANYREFS && errno != EINTR) ipc::throw_errno("sending the state");
    await(POLLOUT);
  }
}

// Returns true for the last packet of a message.
bool StateSocket::receive_packet(std::vector<ipc::Fd>& fds) const {
  await(POLLIN);
  std::array<char, 2> packet{};
  const std::size_t before = fds.size();
  const ssize_t size = ipc::receive_with_descriptors(fd(), packet, fds, ipc::kKernelDescriptorsPerMessage);
  if (size == 0 || (size < 0 && errno == ECONNRESET)) throw_hangup();
  if (size < 0) ipc::throw_errno("receiving the state");
  if (fds.size() - before != static_cast<unsigned char>(packet[1])) {
    throw std::system_error(EMFILE, std::generic_category(), "receiving the state");
  }
  return packet[0] != 0;
}

void StateSocket::await_commit() const {
  std::vector<ipc::Fd> fds;
  if (!receive_packet(fds) || !fds.empty()) throw std::runtime_error("a state message came in place of the commit");
}

Incoming StateSocket::receive(google::protobuf::MessageLite& message) const {
  std::vector<ipc::Fd> fds;
  while (!receive_packet(fds)) {
  }
  if (fds.empty()) throw std::runtime_error("the commit came in place of a state message");
  read_file(fds.back(), message);
  fds.pop_back();
  return Incoming(std::move(fds));
}

void StateSocket::await(short events) const {
  for (pollfd socket{fd(), events, 0};;) {
    const int timeout = deadline_ ? static_cast<int>(time_until(*deadline_).count()) : -1;
    if (timeout == 0) throw std::runtime_error("the new process did not answer in time");
    if (::poll(&socket, 1, timeout) > 0) return;
  }
}

}  // namespace ssl2::handover
