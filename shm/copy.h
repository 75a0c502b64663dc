#pragma once

#include <algorithm>
#include <cstring>
#include <span>

namespace ssl2::shm {

// Takes a cache line away from other cores. On x86, __builtin_prefetch() only shares it, unless all code is built for
// newer processors; older ones ignore this instruction.
inline void prefetch_to_write(const std::byte* address) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Copies as much as both spans hold, and returns how much that is.
// The other process has just touched a ring's bytes, so they are in another core's cache. Asking for them ahead of the
// copy spares the fence after a small write its wait, and makes streams a little faster than memcpy alone does.
inline std::size_t copy_prefetching(std::span<std::byte> into, std::span<const std::byte> from) {
  constexpr std::size_t kCacheLineBytes = 64;
  constexpr std::size_t kAheadBytes = 1024;
  const std::size_t count = std::min(into.size(), from.size());
  std::size_t done = 0;
  for (; done + kCacheLineBytes <= count; done += kCacheLineBytes) {
    prefetch_to_write(into.data() + std::min(done + kAheadBytes, into.size()));
    __builtin_prefetch(from.data() + std::min(done + kAheadBytes, from.size()));
    std::memcpy(into.data() + done, from.data() + done, kCacheLineBytes);
  }
  if (done < count) {
    prefetch_to_write(into.data() + std::min(done + kAheadBytes, into.size()));
    std::memcpy(into.data() + done, from.data() + done, count - done);
  }
  return count;
}

}  // namespace ssl2::shm
