#pragma once

#include <mutex>
#include <unordered_set>
#include <vector>

#include "shm/segment.h"

namespace ssl2::shm {

// Leases the blocks of a producer's own lane. All its state is private to the process. Thread-safe.
class Pool {
 public:
  explicit Pool(const Lane& lane) : lane_(lane) {}

  // The largest block up to `size_class` that the budget allows. It cannot fail while each slot holds at most one.
  BlockId lease(Slot holder, std::uint32_t size_class);
  // A block that has been `idle` since the last sweep loses its pages in this one.
  void give_back(Slot holder, BlockId block, bool idle);

  [[nodiscard]] std::uint32_t largest_affordable_class() const;
  [[nodiscard]] std::size_t resident_bytes() const;  // An upper bound: blocks that are leased or not yet punched.
  [[nodiscard]] std::vector<Slot> holders() const;

  // A sweep, about once a second, is: RingWriter::sweep on each holder, punch_some() until it is false, end_sweep().

  // True once, when sweeps must start. They go on while end_sweep() returns true.
  bool claim_sweeps() { return sweeps_wanted_.load(std::memory_order_relaxed) && sweeps_wanted_.exchange(false); }
  // Returns to the kernel a few blocks that stayed free since the last sweep. True if there are more.
  bool punch_some();
  bool end_sweep();

  struct FreeBlocks {
    std::vector<std::uint32_t> recent;   // Freed since the last sweep.
    std::vector<std::uint32_t> idle;     // Freed before it.
    std::vector<std::uint32_t> punched;  // These have no pages.
    std::uint32_t never_used_from = 0;
  };
  // What another process needs to go on leasing.
  struct State {
    std::array<FreeBlocks, kBlockBytes.size()> free;
    std::vector<Slot> holders;
    std::size_t resident_bytes = 0;
    std::size_t budget_used = 0;
  };
  [[nodiscard]] State state() const;
  void resume_at(State state);

 private:
  std::uint32_t take(std::uint32_t size_class);

  Lane lane_;
  mutable std::mutex mutex_;
  std::array<FreeBlocks, kBlockBytes.size()> free_;
  std::unordered_set<Slot> holders_;
  std::size_t resident_bytes_ = 0;
  bool sweeping_ = false;
  std::atomic<std::size_t> budget_used_ = 0;
  std::atomic<bool> sweeps_wanted_ = false;
};

}  // namespace ssl2::shm
