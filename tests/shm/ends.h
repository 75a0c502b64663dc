#pragma once

#include <sys/socket.h>

#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace ssl2::shm {

// The descriptors of a channel, from which each side maps its own end.
struct Wiring {
  explicit Wiring(Geometry shape) : geometry(shape), memfd(Segment::create(shape)) {}

  Endpoint map(Side side) {
    return {side, memfd, geometry, std::move(side == Side::client ? doorbell.first : doorbell.second)};
  }

  Geometry geometry;
  ipc::Fd memfd;
  std::pair<ipc::Fd, ipc::Fd> doorbell = ipc::socket_pair(SOCK_STREAM);
};

// The byte that a test stream holds at a position. It differs between slots, and has no period that a ring could hide.
inline std::byte pattern(Slot slot, Position position) {
  return static_cast<std::byte>(((position + 1) * 0x9E3779B97F4A7C15U + index_of(slot) * 0xC2B2AE3D27D4EB4FU) >> 56U);
}

inline std::vector<std::byte> pattern(Slot slot, Position from, std::size_t count) {
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = pattern(slot, from++);
  return bytes;
}

}  // namespace ssl2::shm
