#pragma once

#include <atomic>

namespace ssl2::shm {

// Orders this thread's earlier stores before its later loads. Every wake-up pairs two of these: one side stores its
// wish and loads the other's progress, the other stores its progress and loads the wish, so one of them sees both.
inline void store_load_fence() {
#if defined(__SANITIZE_THREAD__)
  // ThreadSanitizer does not model fences; a read-modify-write of one shared word gives the same order.
  static std::atomic<int> word;
  word.fetch_add(0);
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

}  // namespace ssl2::shm
