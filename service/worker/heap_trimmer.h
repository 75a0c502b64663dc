#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstddef>

namespace ssl2::worker {

// Returns the heap's free pages to the kernel, since malloc holds on to them unless it is asked.
inline void trim_heap() {
#ifdef __GLIBC__  // musl has no such call, and returns pages unasked.
  ::malloc_trim(0);
#endif
}

// Trims the heap after a burst. The heap grows with a channel's rings, so their size shows when a burst is over.
class HeapTrimmer {
 public:
  void note_peak(std::size_t ring_bytes) { peak_ring_bytes_ = std::max(peak_ring_bytes_, ring_bytes); }

  void trim_if_shrunk(std::size_t ring_bytes) {
    if (ring_bytes >= peak_ring_bytes_ / 4) return;
    peak_ring_bytes_ = ring_bytes;
    trim_heap();
  }

 private:
  std::size_t peak_ring_bytes_ = 0;  // Since the last trim.
};

}  // namespace ssl2::worker
