#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "service/worker/stream.h"

namespace ssl2::worker {

class Connection;

// A channel's slots, and the stream in each.
class StreamTable {
 public:
  explicit StreamTable(const shm::Lane& client) : client_(client) {}

  [[nodiscard]] std::size_t size() const { return entries_.size() - free_.size() - vacated_.size(); }
  // No slot from this one on has ever been used.
  [[nodiscard]] std::size_t slots_end() const { return entries_.size(); }
  // Also takes back the slots that the client has let go of.
  [[nodiscard]] std::size_t free_slots();

  // Needs a free slot. Follow with place(), or with remove() if the occupant cannot be made.
  Handle reserve();
  void place(Handle handle, std::shared_ptr<Stream> stream);
  // The occupant lives on until destroy_removed().
  void remove(Handle handle);
  void destroy_removed() { removed_.clear(); }

  // Both return null if there is no such stream, and are safe with any argument.
  [[nodiscard]] Stream* find(Handle handle) const;
  [[nodiscard]] Stream* occupant(shm::Slot slot) const;
  [[nodiscard]] std::vector<Handle> handles() const;
  // For a handle that a client has sent. Both throw Failure if it names no stream of that type.
  [[nodiscard]] Stream& stream(std::uint64_t handle) const;
  [[nodiscard]] Connection& connection(std::uint64_t handle) const;

  // For an upgrade. The successor calls restore_slots(), place() for each stream, and then restore_vacancies().
  [[nodiscard]] std::vector<std::uint32_t> generations() const;
  void restore_slots(const std::vector<std::uint32_t>& generations);
  void restore_vacancies();

  // Whether the slot is in one of the Scheduler's run queues. The setter returns the previous value.
  [[nodiscard]] bool is_scheduled(shm::Slot slot) const { return entries_.at(index_of(slot)).scheduled; }
  bool set_scheduled(shm::Slot slot, bool value) { return std::exchange(entries_[index_of(slot)].scheduled, value); }

 private:
  struct Entry {
    std::shared_ptr<Stream> stream;
    std::uint32_t generation = 0;
    bool scheduled = false;
  };

  [[nodiscard]] Handle handle_at(std::uint32_t index) const;

  shm::Lane client_;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::vector<std::uint32_t> vacated_;  // Without an occupant, but the client may not know that yet.
  std::vector<std::shared_ptr<Stream>> removed_;
};

}  // namespace ssl2::worker
