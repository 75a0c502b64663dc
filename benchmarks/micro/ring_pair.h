#pragma once

#include <sys/socket.h>

#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace ssl2::bench {

// Both ends of one ring, each in a mapping of its own, as two processes would have them.
class RingPair {
  static constexpr shm::Geometry kGeometry{.slots = 16, .budget_bytes = 1024 * shm::kKiB};

  ipc::Fd memfd_ = shm::Segment::create(kGeometry);
  std::pair<ipc::Fd, ipc::Fd> doorbells_ = ipc::socket_pair(SOCK_STREAM);

 public:
  shm::Endpoint producer{shm::Side::client, memfd_, kGeometry, std::move(doorbells_.first)};
  shm::Endpoint consumer{shm::Side::engine, memfd_, kGeometry, std::move(doorbells_.second)};
  shm::RingWriter writer{producer, shm::Slot{0}};
  shm::RingReader reader{consumer, shm::Slot{0}};
};

}  // namespace ssl2::bench
