#include "bindings/cpp/stream.h"

namespace ssl2::client {

std::shared_ptr<shm::Endpoint> map_channel(shm::Geometry geometry, const ipc::Fd& memfd, ipc::Fd doorbell) {
  return std::make_shared<shm::Endpoint>(shm::Side::client, memfd, geometry, std::move(doorbell));
}

shm::Slot slot_of(const shm::Endpoint& channel, std::uint64_t handle) {
  const auto index = static_cast<std::uint32_t>(handle);
  if (index >= channel.own.geometry().slots) throw shm::Violation("a handle names a slot that does not exist");
  return shm::Slot{index};
}

Outgoing::Outgoing(std::shared_ptr<shm::Endpoint> channel, shm::Slot slot)
    : channel_(std::move(channel)), slot_(slot), ring_(*channel_, slot) {
  channel_->own.ring(slot_).held = 1;
}

Outgoing::~Outgoing() { channel_->own.ring(slot_).held = 0; }

void Outgoing::flush() {
  ring_.publish();
  channel_->ready_out.wake_reader();
}

std::size_t Incoming::read(std::span<std::byte> into) {
  const std::size_t count = ring_.copy(into);
  ring_.consume(count);
  return count;
}

void Incoming::release() {
  ring_.release();
  channel_->ready_out.wake_reader();
}

}  // namespace ssl2::client
