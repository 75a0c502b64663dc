#include "shm/segment.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <boost/interprocess/mapped_region.hpp>
#include <system_error>

namespace ssl2::shm {
namespace {

namespace interprocess = boost::interprocess;

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

// What mapped_region needs of a file.
struct Mappable {
  int fd;
  [[nodiscard]] interprocess::mapping_handle_t get_mapping_handle() const { return {fd, false}; }
};

// A memfd of huge pages can be sealed too, but faults when the host runs out of them.
bool is_safe_to_map(int fd, std::size_t size) {
  const int seals = ::fcntl(fd, F_GET_SEALS);
  struct stat status {};
  struct statfs filesystem {};
  return seals >= 0 && (seals & kSeals) == kSeals && ::fstat(fd, &status) == 0 &&
         static_cast<std::size_t>(status.st_size) == size && ::fstatfs(fd, &filesystem) == 0 &&
         filesystem.f_type == TMPFS_MAGIC;
}

}  // namespace

Lane::Lane(std::byte* base, Geometry geometry)
    : base_(base), geometry_(geometry), rings_(reinterpret_cast<RingState*>(base + geometry.rings_offset())) {
  for (std::uint32_t size_class = 0; size_class <= kLargestClass; ++size_class) {
    classes_.at(size_class) = {base + geometry.blocks_offset(size_class),
                               geometry.blocks(size_class) * kBlockBytes.at(size_class)};
  }
}

std::span<std::byte> Lane::block(BlockId id) const {
  if (id.size_class > kLargestClass) throw Violation("a ring names a size class that does not exist");
  const std::size_t size = kBlockBytes[id.size_class];
  if (id.index * size >= classes_[id.size_class].size()) throw Violation("a ring names a block outside its pool");
  return classes_[id.size_class].subspan(id.index * size, size);
}

ipc::Fd Segment::create(Geometry geometry) {
  ipc::Fd memfd(::memfd_create("ssl2-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memfd) ipc::throw_errno("memfd_create");
  if (::ftruncate(memfd.get(), static_cast<off_t>(geometry.segment_bytes())) != 0) ipc::throw_errno("ftruncate");
  if (::fcntl(memfd.get(), F_ADD_SEALS, kSeals) != 0) ipc::throw_errno("sealing a segment");
  return memfd;
}

Segment::Segment(const ipc::Fd& memfd, Geometry geometry) : geometry_(geometry) {
  if (!geometry.valid()) throw Violation("the segment's geometry is impossible");
  const std::size_t size = geometry.segment_bytes();
  if (!is_safe_to_map(memfd.get(), size)) throw Violation("the segment is not a sealed memfd of the stated size");
  try {
    region_ = std::make_shared<interprocess::mapped_region>(Mappable{memfd.get()}, interprocess::read_write, 0, size);
  } catch (const interprocess::interprocess_exception& error) {
    throw std::system_error(error.get_native_error(), std::generic_category(), "mapping a channel's shared memory");
  }
  // Plaintext belongs in no core dump and no child process.
  ::madvise(region_->get_address(), size, MADV_DONTDUMP);
  ::madvise(region_->get_address(), size, MADV_DONTFORK);
}

Lane Segment::lane(Side producer) const {
  auto* base = static_cast<std::byte*>(region_->get_address());
  return {producer == Side::client ? base : base + geometry_.lane_bytes(), geometry_};
}

}  // namespace ssl2::shm
