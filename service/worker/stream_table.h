#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "service/worker/stream.h"

namespace ssl2::worker {

// A channel's slots, their occupants, and the lines in which those wait for a turn.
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

  // Null if there is none, whatever the argument.
  [[nodiscard]] Stream* find(Handle handle) const;
  [[nodiscard]] Stream* occupant(shm::Slot slot) const;
  [[nodiscard]] std::vector<Handle> handles() const;

  // For the worker's successor, which calls the second, place() for each stream, and then the third.
  [[nodiscard]] std::vector<std::uint32_t> generations() const;
  void restore_slots(const std::vector<std::uint32_t>& generations);
  void restore_vacancies();

  void schedule(shm::Slot slot);
  [[nodiscard]] bool is_scheduled(shm::Slot slot) const { return entries_.at(index_of(slot)).scheduled; }
  [[nodiscard]] std::size_t waiting(Weight weight) const { return line(weight).size(); }
  // Gives the first in a line its turn. The line must not be empty.
  // Returns the weight that the stream has after its turn.
  Weight serve_next(Weight weight);

 private:
  struct Entry {
    std::shared_ptr<Stream> stream;
    std::uint32_t generation = 0;
    bool scheduled = false;
  };

  [[nodiscard]] Handle handle_at(std::uint32_t index) const;
  [[nodiscard]] const std::deque<shm::Slot>& line(Weight weight) const {
    return lines_.at(static_cast<std::size_t>(weight));
  }
  std::deque<shm::Slot>& line(Weight weight) { return lines_.at(static_cast<std::size_t>(weight)); }

  shm::Lane client_;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::vector<std::uint32_t> vacated_;  // Without an occupant, but the client may not know that yet.
  std::vector<std::shared_ptr<Stream>> removed_;
  std::array<std::deque<shm::Slot>, 3> lines_;
};

}  // namespace ssl2::worker
