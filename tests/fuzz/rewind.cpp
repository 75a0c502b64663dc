#include "tests/fuzz/rewind.h"

#include <sys/mman.h>

#include <cstring>
#include <span>

#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {
namespace {

constexpr std::size_t kAlignment = alignof(std::max_align_t);
constexpr std::size_t kArenaBytes = std::size_t{64} << 20U;

// Mapped, since every search for leaks would scan a static array.
const std::span<std::byte> arena(static_cast<std::byte*>(::mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE,
                                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                                 kArenaBytes);
std::size_t used = 0;
std::size_t used_by_snapshots = 0;

}  // namespace

Snapshot::Snapshot(const std::function<void()>& build) : start_(used) {
  build();
  bytes_.assign(&arena[start_], &arena[used]);
  used_by_snapshots = used;
}

void Snapshot::rewind() const {
  std::memcpy(&arena[start_], bytes_.data(), bytes_.size());
  used = used_by_snapshots;
}

// BoringSSL calls these three if a program defines them. Each block follows its size.
extern "C" void* OPENSSL_memory_alloc(std::size_t size) {
  const std::size_t start = used + kAlignment;
  used = start + (size + kAlignment - 1) / kAlignment * kAlignment;
  require(used < arena.size(), "the arena is large enough");
  std::memcpy(&arena[start - kAlignment], &size, sizeof size);
  return &arena[start];
}

extern "C" void OPENSSL_memory_free(void* /*block*/) {}

extern "C" std::size_t OPENSSL_memory_get_size(void* block) {
  std::size_t size = 0;
  std::memcpy(&size, static_cast<std::byte*>(block) - kAlignment, sizeof size);
  return size;
}

}  // namespace ssl2::fuzz
