// A lane's ready queue names the slots on which its side has made progress that the other side asked to hear of.
// A slot is in it at most once, so it cannot overflow. An entry is only a hint to look at both of the slot's rings.
#pragma once

#include <mutex>
#include <optional>

#include "shm/doorbell.h"
#include "shm/segment.h"

namespace ssl2::shm {

// Thread-safe: a private mutex makes many threads one producer.
class ReadyWriter {
 public:
  ReadyWriter(const Lane& own, const Doorbell& doorbell) : lane_(own), doorbell_(doorbell) {}

  // The reader may sleep on until wake_reader() is called.
  void push(Slot slot);
  // Rings the doorbell if something was pushed and the reader sleeps.
  void wake_reader() {
    if (unannounced_.load(std::memory_order_relaxed)) announce();
  }
  // Tells the reader whether this side defers to other threads. A polling reader shares the flag's cache line.
  void set_defers(bool defers) {
    std::atomic<std::uint32_t>& flag = lane_.queue().defers;
    if ((flag.load(std::memory_order_relaxed) != 0) != defers) flag.store(defers ? 1 : 0, std::memory_order_relaxed);
  }

  // For a process that takes this side of the channel over.
  [[nodiscard]] std::uint32_t pushed() const { return pushed_; }
  void resume_at(std::uint32_t pushed) { pushed_ = pushed; }

 private:
  void announce();

  Lane lane_;
  const Doorbell& doorbell_;
  std::mutex mutex_;
  std::uint32_t pushed_ = 0;
  std::atomic<bool> unannounced_ = false;
};

// One thread at a time.
class ReadyReader {
 public:
  explicit ReadyReader(const Lane& other) : lane_(other) {}

  [[nodiscard]] bool empty() const { return lane_.queue().pushed.load(std::memory_order_acquire) == popped_; }
  // Throws Violation.
  std::optional<Slot> pop();

  [[nodiscard]] bool writer_defers() const { return lane_.queue().defers.load(std::memory_order_relaxed) != 0; }
  // Asks for the doorbell. Returns false if an entry came meanwhile: do not sleep.
  bool prepare_to_sleep();
  // Spares the writer a system call while this side is awake.
  void cancel_sleep();

  // As in ReadyWriter.
  [[nodiscard]] std::uint32_t popped() const { return popped_; }
  void resume_at(std::uint32_t popped) { popped_ = popped; }

 private:
  Lane lane_;
  std::uint32_t popped_ = 0;
};

}  // namespace ssl2::shm
