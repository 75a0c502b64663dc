#include "service/worker/stream_table.h"

#include "service/failure.h"
#include "service/worker/connection.h"

namespace ssl2::worker {

std::size_t StreamTable::free_slots() {
  std::erase_if(vacated_, [this](std::uint32_t index) {
    if (client_.ring(shm::Slot{index}).held != 0) return false;
    free_.push_back(index);
    return true;
  });
  return client_.geometry().slots - entries_.size() + free_.size();
}

Handle StreamTable::reserve() {
  if (free_.empty()) {
    free_.push_back(static_cast<std::uint32_t>(entries_.size()));
    entries_.emplace_back();
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  std::uint32_t& generation = entries_[index].generation;
  if (++generation == 0) generation = 1;  // No handle is 0.
  return handle_at(index);
}

void StreamTable::place(Handle handle, std::shared_ptr<Stream> stream) {
  entries_.at(index_of(slot_of(handle))).stream = std::move(stream);
}

void StreamTable::remove(Handle handle) {
  const std::uint32_t index = index_of(slot_of(handle));
  removed_.push_back(std::exchange(entries_.at(index).stream, nullptr));
  vacated_.push_back(index);
}

Handle StreamTable::handle_at(std::uint32_t index) const {
  return Handle{std::uint64_t{entries_[index].generation} << 32U | index};
}

Stream* StreamTable::find(Handle handle) const {
  Stream* stream = occupant(slot_of(handle));
  return stream != nullptr && handle_at(index_of(slot_of(handle))) == handle ? stream : nullptr;
}

Stream* StreamTable::occupant(shm::Slot slot) const {
  return index_of(slot) < entries_.size() ? entries_[index_of(slot)].stream.get() : nullptr;
}

std::vector<Handle> StreamTable::handles() const {
  std::vector<Handle> handles;
  for (std::uint32_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].stream) handles.push_back(handle_at(index));
  }
  return handles;
}

Stream& StreamTable::stream(std::uint64_t handle) const {
  Stream* found = find(Handle{handle});
  if (found == nullptr) throw Failure(proto::Error::CLOSED, "no connection has this handle");
  return *found;
}

Connection& StreamTable::connection(std::uint64_t handle) const {
  auto* found = dynamic_cast<Connection*>(&stream(handle));
  if (found == nullptr) throw Failure(posix_error(ENOTSOCK, "this stream only carries ciphertext"));
  return *found;
}

std::vector<std::uint32_t> StreamTable::generations() const {
  std::vector<std::uint32_t> generations;
  for (const Entry& entry : entries_) generations.push_back(entry.generation);
  return generations;
}

void StreamTable::restore_slots(const std::vector<std::uint32_t>& generations) {
  for (const std::uint32_t generation : generations) entries_.emplace_back().generation = generation;
}

void StreamTable::restore_vacancies() {
  for (std::uint32_t index = 0; index < entries_.size(); ++index) {
    if (!entries_[index].stream) vacated_.push_back(index);
  }
}

}  // namespace ssl2::worker
