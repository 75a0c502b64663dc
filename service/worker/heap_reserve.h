#pragma once

#include <cstddef>
#include <vector>

#include "service/worker/heap_trimmer.h"

namespace ssl2::worker {

// Leaves the heap with free space whose pages are already there, so that later allocations take no page faults. In a
// virtual machine those can cost more than all the work that is done on the pages. What is still free at the end
// goes back to the kernel.
class HeapReserve {
 public:
  HeapReserve() = default;
  HeapReserve(const HeapReserve&) = delete;
  HeapReserve& operator=(const HeapReserve&) = delete;
  ~HeapReserve() { trim_heap(); }

  void prefault(std::size_t bytes) {
    std::vector<std::vector<std::byte>> blocks(bytes / kBlockBytes + 1);
    for (std::vector<std::byte>& block : blocks) block.resize(kBlockBytes);
    last_block_ = std::move(blocks.back());
  }

 private:
  // Below the size at which malloc gives a block a mapping of its own.
  static constexpr std::size_t kBlockBytes = std::size_t{64} << 10U;

  std::vector<std::byte> last_block_;  // Keeps malloc from returning the space below it to the kernel.
};

}  // namespace ssl2::worker
