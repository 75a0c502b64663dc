#pragma once

#include <atomic>

namespace ssl2::shm {

// Orders this thread's earlier stores before its later loads. Every wake-up pairs two of these: the waiting side stores
// its flag and loads the other side's cursor, and the other side stores its cursor and loads the flag. So at least one
// of them sees the other's store.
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
