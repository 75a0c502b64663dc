// A side maps only what cannot give it SIGBUS.

#include "shm/segment.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ssl2::shm {
namespace {

constexpr Geometry kGeometry{.slots = 4, .budget_bytes = 0};

TEST(Segment, CannotBeResized) {
  const ipc::Fd memfd = Segment::create(kGeometry);
  EXPECT_NE(::ftruncate(memfd.get(), 0), 0);
  EXPECT_NO_THROW(Segment(memfd, kGeometry));
}

TEST(Segment, RefusesAnUnsealedFile) {
  const ipc::Fd memfd(::memfd_create("unsealed", MFD_ALLOW_SEALING));
  ASSERT_EQ(::ftruncate(memfd.get(), kGeometry.segment_bytes()), 0);
  EXPECT_THROW(Segment(memfd, kGeometry), Violation);
}

TEST(Segment, RefusesAnotherSize) {
  EXPECT_THROW(Segment(Segment::create(kGeometry), {.slots = 1024, .budget_bytes = 0}), Violation);
}

TEST(Segment, RefusesAnImpossibleGeometry) {
  for (const Geometry geometry : {Geometry{0, 0}, Geometry{3, 0}, Geometry{1U << 31U, 0}, Geometry{4, ~0ULL}}) {
    EXPECT_THROW(Segment(Segment::create(kGeometry), geometry), Violation);
  }
}

}  // namespace
}  // namespace ssl2::shm
