#pragma once

#include <memory>
#include <span>

#include "ipc/fd.h"
#include "shm/layout.h"

namespace boost::interprocess {
class mapped_region;
}

namespace ssl2::shm {

// What one side produces. Slots must be in range; blocks are checked.
class Lane {
 public:
  Lane(std::byte* base, Geometry geometry);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] QueueState& queue() const { return *reinterpret_cast<QueueState*>(base_); }
  [[nodiscard]] ExitState& exit() const { return *reinterpret_cast<ExitState*>(base_ + sizeof(QueueState)); }
  [[nodiscard]] std::atomic<std::uint32_t>& entry(std::uint32_t count) const {
    auto* entries = reinterpret_cast<std::atomic<std::uint32_t>*>(base_ + Geometry::entries_offset());
    return entries[count & (geometry_.slots - 1)];
  }
  [[nodiscard]] RingState& ring(Slot slot) const { return rings_[index_of(slot)]; }
  // Throws Violation if there is no such block.
  [[nodiscard]] std::span<std::byte> block(BlockId id) const;

 private:
  std::byte* base_;
  Geometry geometry_;
  RingState* rings_;
  std::array<std::span<std::byte>, kBlockBytes.size()> classes_;
};

// A mapping of a channel's memfd. Copies share it.
class Segment {
 public:
  // A zeroed memfd whose size is sealed. Its pages cost nothing until they are touched.
  static ipc::Fd create(Geometry geometry);

  // Throws Violation unless the file has the geometry's size and cannot shrink, since a missing page is SIGBUS.
  // Throws std::system_error if it cannot be mapped.
  Segment(const ipc::Fd& memfd, Geometry geometry);

  [[nodiscard]] Lane lane(Side producer) const;

 private:
  Geometry geometry_;
  std::shared_ptr<boost::interprocess::mapped_region> region_;
};

}  // namespace ssl2::shm
