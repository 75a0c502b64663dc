#include "shm/pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace ssl2::shm {
namespace {

// Keep one call, and its hold on the mutex, to a fraction of a millisecond.
constexpr std::size_t kPunchBytes = 512 * kKiB;
constexpr std::size_t kPunchBlocks = 16;

// How much of the budget may be in use when a block of each class is leased. In a burst on many connections, most then
// get room for a whole record, where the first few would otherwise take everything.
constexpr std::array<std::size_t, kBlockBytes.size()> kQuartersOpenTo{4, 4, 3, 2};

std::uint32_t pop(std::vector<std::uint32_t>& blocks) {
  const std::uint32_t index = blocks.back();
  blocks.pop_back();
  return index;
}

std::size_t budget_cost(std::uint32_t size_class) { return size_class == 0 ? 0 : kBlockBytes.at(size_class); }

}  // namespace

BlockId Pool::lease(Slot holder, std::uint32_t size_class) {
  const std::scoped_lock lock(mutex_);
  size_class = std::min(size_class, largest_affordable_class());
  const BlockId block{size_class, take(size_class)};
  budget_used_ += budget_cost(size_class);
  holders_.insert(holder);
  if (!std::exchange(sweeping_, true)) sweeps_wanted_ = true;
  return block;
}

void Pool::give_back(Slot holder, BlockId block, bool idle) {
  const std::scoped_lock lock(mutex_);
  FreeBlocks& blocks = free_.at(block.size_class);
  (idle ? blocks.idle : blocks.recent).push_back(block.index);
  budget_used_ -= budget_cost(block.size_class);
  holders_.erase(holder);
}

// The block that was freed last is the likeliest to be in the cache.
std::uint32_t Pool::take(std::uint32_t size_class) {
  FreeBlocks& blocks = free_.at(size_class);
  if (!blocks.recent.empty()) return pop(blocks.recent);
  if (!blocks.idle.empty()) return pop(blocks.idle);
  resident_bytes_ += kBlockBytes.at(size_class);
  return blocks.punched.empty() ? blocks.never_used_from++ : pop(blocks.punched);
}

std::uint32_t Pool::largest_affordable_class() const {
  const std::size_t budget = lane_.geometry().budget_bytes;
  const std::size_t used = budget_used_.load(std::memory_order_relaxed);
  std::uint32_t size_class = kLargestClass;
  while (budget_cost(size_class) > budget - used || used * 4 > budget * kQuartersOpenTo.at(size_class)) --size_class;
  return size_class;
}

std::size_t Pool::resident_bytes() const {
  const std::scoped_lock lock(mutex_);
  return resident_bytes_;
}

std::vector<Slot> Pool::holders() const {
  const std::scoped_lock lock(mutex_);
  return {holders_.begin(), holders_.end()};
}

Pool::State Pool::state() const {
  const std::scoped_lock lock(mutex_);
  return {free_, {holders_.begin(), holders_.end()}, resident_bytes_, budget_used_};
}

void Pool::resume_at(State state) {
  const std::scoped_lock lock(mutex_);
  free_ = std::move(state.free);
  holders_ = {state.holders.begin(), state.holders.end()};
  resident_bytes_ = state.resident_bytes;
  budget_used_ = state.budget_used;
  sweeping_ = resident_bytes_ > 0;
  sweeps_wanted_ = sweeping_;
}

bool Pool::punch_some() {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  std::size_t count = 0;
  for (std::uint32_t size_class = 0; size_class <= kLargestClass; ++size_class) {
    for (FreeBlocks& blocks = free_.at(size_class); !blocks.idle.empty(); ++count) {
      if (bytes >= kPunchBytes || count == kPunchBlocks) return true;
      blocks.punched.push_back(pop(blocks.idle));
      const std::span<std::byte> block = lane_.block({size_class, blocks.punched.back()});
      // MADV_DONTNEED would free nothing on a memfd. A block smaller than a page shares it with others, and stays.
      if (block.size() >= static_cast<std::size_t>(::getpagesize())) ::madvise(block.data(), block.size(), MADV_REMOVE);
      bytes += block.size();
      resident_bytes_ -= block.size();
    }
  }
  return false;
}

bool Pool::end_sweep() {
  const std::scoped_lock lock(mutex_);
  for (FreeBlocks& blocks : free_) {
    blocks.idle.insert(blocks.idle.end(), blocks.recent.begin(), blocks.recent.end());
    blocks.recent.clear();
  }
  sweeping_ = resident_bytes_ > 0;
  return sweeping_;
}

}  // namespace ssl2::shm
