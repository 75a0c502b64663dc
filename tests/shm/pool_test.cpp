#include <gtest/gtest.h>

#include "tests/shm/ends.h"

namespace ssl2::shm {
namespace {

// With the usual budget, each of a thousand connections that want the largest block gets room for a whole record.
TEST(Pools, RationLargeBlocksInABurst) {
  Wiring wiring({1024, 64 * kKiB * kKiB});
  Endpoint end = wiring.map(Side::client);
  std::array<int, kBlockBytes.size()> leased{};
  for (std::uint32_t slot = 0; slot < 1000; ++slot) ++leased.at(end.pool.lease(Slot{slot}, kLargestClass).size_class);
  EXPECT_EQ(leased[0], 0);
  EXPECT_GE(leased[kLargestClass], 128);
}

}  // namespace
}  // namespace ssl2::shm
