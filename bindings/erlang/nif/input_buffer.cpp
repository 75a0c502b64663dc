#include "bindings/erlang/nif/input_buffer.h"

#include <cstring>

namespace ssl2::nif {
namespace {

// A packet's final binary is reserved once this share of it has arrived; until then it waits in small chunks. So a
// claimed length costs nothing, and only this share is copied twice.
constexpr std::size_t kReserveAtOneIn = 16;
constexpr std::size_t kSmallestChunk = 1024;
// Anything shorter is copied out of its chunk, so that it does not keep the chunk alive.
constexpr std::size_t kSmallestShare = 4096;

}  // namespace

InputBuffer::Chunk::Chunk(std::size_t capacity) {
  // A binary this large stays where it is when it becomes a term.
  if (enif_alloc_binary(std::max(capacity, kSmallestChunk), &binary_) == 0) throw std::bad_alloc();
  storage_ = std::as_writable_bytes(std::span(binary_.data, capacity));
}

InputBuffer::Chunk::~Chunk() {
  if (!sealed_) enif_release_binary(&binary_);
}

Term InputBuffer::Chunk::share(Env env, std::size_t offset, std::size_t length) {
  if (!sealed_) {
    sealed_ = new_env();
    term_ = enif_make_binary(sealed_.get(), &binary_);
  }
  return enif_make_sub_binary(env, enif_make_copy(env, term_), begin_ + offset, length);
}

std::size_t InputBuffer::first_run() { return private_bytes_ == 0 ? size() : chunks_.front().bytes().size(); }

void InputBuffer::peek(std::span<std::byte> into) {
  for (auto chunk = chunks_.begin(); chunk != chunks_.end() && !into.empty(); ++chunk) {
    const std::size_t count = std::min(into.size(), chunk->bytes().size());
    std::memcpy(into.data(), chunk->bytes().data(), count);
    into = into.subspan(count);
  }
  if (!into.empty()) ring_->peek(into);
}

InputBuffer::Gathered InputBuffer::gather(std::size_t total, Budget& budget) {
  if (first_run() >= total) return Gathered::done;
  const std::size_t arrived = size();
  if (arrived == 0) return Gathered::incomplete;
  if (budget.left() == 0) return Gathered::out_of_budget;
  const bool reserved = !chunks_.empty() && chunks_.front().bytes().size() + chunks_.front().spare().size() >= total;
  if (reserved || total <= std::max(arrived * kReserveAtOneIn, kSmallestChunk)) {
    if (!reserved) chunks_.emplace_front(total);
    fill_first(total, budget);
    if (first_run() >= total) return Gathered::done;
  } else {
    empty_ring(budget);
    // The rest may have come meanwhile. No further byte would then wake a caller that waits.
    if (private_bytes_ >= total) return Gathered::out_of_budget;
  }
  return budget.left() == 0 ? Gathered::out_of_budget : Gathered::incomplete;
}

void InputBuffer::fill_first(std::size_t total, Budget& budget) {
  Chunk& first = chunks_.front();
  const auto wanted = [&] { return std::min(total - first.bytes().size(), budget.left()); };
  while (chunks_.size() > 1 && wanted() > 0) {
    const auto second = std::next(chunks_.begin());
    const std::size_t count = std::min(wanted(), second->bytes().size());
    std::memcpy(first.spare().data(), second->bytes().data(), count);
    first.grow(count);
    second->skip(count);
    budget.spend(count);
    if (second->bytes().empty()) chunks_.erase(second);
  }
  if (chunks_.size() == 1) read_ring(first, wanted(), budget);
}

void InputBuffer::empty_ring(Budget& budget) {
  while (budget.left() > 0 && ring_ && ring_->available() > 0) {
    if (chunks_.empty() || chunks_.back().spare().empty()) {
      chunks_.emplace_back(std::max(ring_->available(), std::clamp(private_bytes_, kSmallestChunk, Budget::kBytes)));
    }
    read_ring(chunks_.back(), std::min(chunks_.back().spare().size(), budget.left()), budget);
  }
}

void InputBuffer::read_ring(Chunk& chunk, std::size_t limit, Budget& budget) {
  const std::size_t count = ring_ ? ring_->read(chunk.spare().first(limit)) : 0;
  chunk.grow(count);
  private_bytes_ += count;
  budget.spend(count);
}

Term InputBuffer::binary(Env env, std::size_t offset, std::size_t length, Budget& budget) {
  if (!chunks_.empty() && length >= kSmallestShare) return chunks_.front().share(env, offset, length);
  Term term = 0;
  const std::span<std::byte> into = new_binary(env, length, term);
  if (chunks_.empty()) {
    ring_->peek(into, offset);
  } else {
    std::ranges::copy(chunks_.front().bytes().subspan(offset, length), into.begin());
  }
  budget.spend(length);
  return term;
}

void InputBuffer::skip(std::size_t bytes) {
  while (bytes > 0 && !chunks_.empty()) {
    const std::size_t count = std::min(bytes, chunks_.front().bytes().size());
    chunks_.front().skip(count);
    private_bytes_ -= count;
    bytes -= count;
    if (chunks_.front().bytes().empty()) chunks_.pop_front();
  }
  if (bytes > 0) ring_->skip(bytes);
}

void InputBuffer::release() {
  if (ring_) ring_->release();
}

void InputBuffer::check_end(shm::Position position) {
  if (ring_ && ring_->position() + ring_->available() != position) {
    throw shm::Violation("a stream ends at a position that its ring does not");
  }
}

void InputBuffer::leave_ring() {
  Budget one_ring(nullptr);
  static_assert(Budget::kBytes >= shm::kBlockBytes.back());
  empty_ring(one_ring);
  ring_.reset();
}

void InputBuffer::discard() {
  ring_.reset();
  chunks_.clear();
  private_bytes_ = 0;
}

}  // namespace ssl2::nif
